//! A plan on disk, for programs in other languages: `plan.json`, `module.ptx` and, for a strategy, `profile.json`
//! and `machine.toml`. docs/plug-ins.md describes the format.
//!
//! Block numbers mean nothing outside this process, so the profile goes by lines of `module.ptx`.

use crate::{Buffer, InstCounts, LaunchCounts, Machine, Params, Plan, Profile, SiteKind, Step};
use reconverge_ptx::{BlockId, Module, Name, Origin};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fmt::Display;
use std::fs;
use std::path::Path;

const VERSION: u32 = 1;
const PLAN: &str = "plan.json";
const MODULE: &str = "module.ptx";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PlanFile {
    version: u32,
    kernel: String,
    params: Params,
    buffers: Vec<Buffer>,
    setup: Vec<Step>,
    steps: Vec<Step>,
}

/// Read first, so that a later format is refused for its version and not for some new key.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize)]
struct ProfileFile<'a> {
    version: u32,
    warp_width: u32,
    time_ms: f64,
    efficiency: f64,
    sampled: bool,
    launches: &'a [LaunchCounts],
    sites: Vec<SiteEntry>,
    instructions: Vec<InstructionEntry<'a>>,
}

#[derive(Serialize)]
struct SiteEntry {
    kind: &'static str,
    function: Name,
    ptx_line: Option<usize>,
    origin: Origin,
    lost: f64,
    efficiency: f64,
}

#[derive(Serialize)]
struct InstructionEntry<'a> {
    ptx_line: usize,
    function: &'a Name,
    origin: &'a Origin,
    warps: u64,
    lanes: u64,
    splits: u64,
    #[serde(flatten)]
    counts: &'a InstCounts,
}

/// A function, a block, and a position in it; the terminator comes after the instructions.
type Place = (Name, BlockId, usize);

impl Plan {
    /// Writes `plan.json` and `module.ptx` into a folder, which it makes if need be.
    pub fn write_folder(&self, folder: &Path) -> Result<(), String> {
        let Plan { module, kernel, params, buffers, setup, steps } = self.clone();
        write_json(folder, PLAN, &PlanFile { version: VERSION, kernel, params, buffers, setup, steps })?;
        write(folder, MODULE, module.to_string())
    }

    /// Adds `profile.json` and `machine.toml` to the folder. `profile` must be this plan's.
    pub fn write_profile(&self, folder: &Path, profile: &Profile, machine: &Machine) -> Result<(), String> {
        let lines = ptx_lines(&self.module);
        let file = ProfileFile {
            version: VERSION,
            warp_width: profile.warp_width,
            time_ms: profile.time_ms,
            efficiency: profile.efficiency(),
            sampled: profile.sampled,
            launches: &profile.launches,
            sites: self.site_entries(profile, &lines),
            instructions: instruction_entries(&self.module, profile, &lines),
        };
        write_json(folder, "profile.json", &file)?;
        write(folder, "machine.toml", machine.to_toml())
    }

    /// Reads what [`Self::write_folder`] writes. Errors name the file, without its folder, and the line.
    pub fn read_folder(folder: &Path) -> Result<Plan, String> {
        let text = read(folder, PLAN)?;
        let Versioned { version } = serde_json::from_str(&text).map_err(about(PLAN))?;
        if version != VERSION {
            return Err(format!("{PLAN} has version {version}; this reconverge reads version {VERSION}"));
        }
        let PlanFile { kernel, params, buffers, setup, steps, .. } =
            serde_json::from_str(&text).map_err(about(PLAN))?;
        let module = reconverge_ptx::parse(&read(folder, MODULE)?, MODULE).map_err(|error| error.to_string())?;
        Ok(Plan { module, kernel, params, buffers, setup, steps })
    }

    fn site_entries(&self, profile: &Profile, lines: &HashMap<Place, usize>) -> Vec<SiteEntry> {
        let entry = |site: crate::Site| {
            let last = profile.block(&site.function, site.block).map_or(0, |block| block.insts.len().saturating_sub(1));
            let (kind, position) = if site.kind == SiteKind::Loop { ("loop", 0) } else { ("branch", last) };
            let ptx_line = lines.get(&(site.function.clone(), site.block, position)).copied();
            let crate::Site { function, origin, lost, efficiency, .. } = site;
            SiteEntry { kind, function, ptx_line, origin, lost, efficiency }
        };
        self.sites(profile).into_iter().map(entry).collect()
    }
}

fn instruction_entries<'a>(
    module: &'a Module,
    profile: &'a Profile,
    lines: &HashMap<Place, usize>,
) -> Vec<InstructionEntry<'a>> {
    let entry = |((function, id, position), &ptx_line): (&Place, &usize)| {
        let (function, ran) = (module.function(function)?, profile.block(function, *id)?);
        let block = &function.body.as_ref()?[*id];
        let inst = block.insts.get(*position);
        Some(InstructionEntry {
            ptx_line,
            function: &function.name,
            origin: inst.map_or(&block.origin, |inst| &inst.origin),
            warps: ran.warps,
            lanes: ran.lanes,
            splits: if inst.is_none() { ran.splits } else { 0 },
            counts: ran.insts.get(*position)?,
        })
    };
    let mut entries: Vec<_> = lines.iter().filter_map(entry).collect();
    entries.sort_by_key(|entry| entry.ptx_line);
    entries
}

/// The line on which each instruction is printed. A jump to the next block is on none.
fn ptx_lines(module: &Module) -> HashMap<Place, usize> {
    // In a copy where each instruction has an origin of its own, the `.loc` before it says which one it is.
    let (mut tagged, mut places) = (module.clone(), Vec::new());
    for function in &mut tagged.functions {
        for (block, id) in function.body.iter_mut().flat_map(|body| &mut body.blocks).zip(0..) {
            let origins = block.insts.iter_mut().map(|inst| &mut inst.origin).chain([&mut block.origin]);
            for (position, origin) in origins.enumerate() {
                *origin = Origin::Source { file: Name::default(), line: places.len() as u32 };
                places.push((function.name.clone(), BlockId(id), position));
            }
        }
    }
    let (real, tagged) = (module.to_string(), tagged.to_string());
    let mut numbers = real.lines().zip(1..).filter(|(line, _)| !line.starts_with("\t.loc ")).map(|(_, number)| number);
    let (mut lines, mut pending) = (HashMap::new(), None);
    for line in tagged.lines() {
        if let Some(loc) = line.strip_prefix("\t.loc ") {
            pending = loc.split(' ').nth(1).and_then(|tag| places.get(tag.parse::<usize>().ok()?));
        } else if let Some(number) = numbers.next().filter(|_| !line.starts_with("\t.") && !line.starts_with("\t$")) {
            lines.extend(pending.take().map(|place| (place.clone(), number)));
        }
    }
    lines
}

fn about<E: Display>(name: impl Display) -> impl Fn(E) -> String {
    move |error| format!("{name}: {error}")
}

fn read(folder: &Path, name: &str) -> Result<String, String> {
    let text = fs::read_to_string(folder.join(name)).map_err(about(name))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn write(folder: &Path, name: &str, text: String) -> Result<(), String> {
    let path = folder.join(name);
    fs::create_dir_all(folder).and_then(|()| fs::write(&path, text)).map_err(about(path.display()))
}

fn write_json(folder: &Path, name: &str, value: &impl Serialize) -> Result<(), String> {
    write(folder, name, serde_json::to_string_pretty(value).map_err(about(name))? + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Arg, Element, Launch, Number};

    const TEXT: &str = ".version 8.0\n.target sm_90\n.address_size 64
        .entry k(.param .u64 out) {
            .reg .b32 a; .reg .pred p;
            .loc 1 7 0
            mov.u32 a, %tid.x;
            setp.eq.u32 p, a, 0;
            @p bra done;
            .loc 1 8 0
            add.u32 a, a, 1;
        done:
            ret;
        }
        .file 1 \"k.cu\"";

    fn plan() -> Plan {
        let module = reconverge_ptx::parse(TEXT, "k.ptx").unwrap();
        let params = Params::from([("seed".into(), Number::Int(u64::MAX.into())), ("p".into(), Number::Float(0.1))]);
        let mut plan = Plan { module, kernel: "k".into(), params, buffers: vec![], setup: vec![], steps: vec![] };
        let queue = plan.add_scratch("queue", Element::U32, "2 * sms".parse::<crate::Expr>().unwrap());
        let launch = Launch::linear("k", crate::Expr::resident_blocks(), 32u32, vec![Arg::Buffer(queue)]);
        plan.steps = vec![Step::Repeat { condition: "queue[1]".parse().unwrap(), steps: vec![launch.into()] }];
        plan
    }

    #[test]
    fn a_plan_reads_back_the_same() {
        let folder = tempfile::tempdir().unwrap();
        plan().write_folder(folder.path()).unwrap();
        assert_eq!(Plan::read_folder(folder.path()).unwrap().fingerprint(), plan().fingerprint());
    }

    #[test]
    fn another_version_is_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(PLAN), "\u{feff}{\"version\": 2, \"streams\": []}").unwrap();
        assert!(Plan::read_folder(folder.path()).unwrap_err().starts_with("plan.json has version 2"));
    }

    #[test]
    fn each_instruction_is_on_the_line_given_for_it() {
        let module = plan().module;
        let (text, lines) = (module.to_string(), ptx_lines(&module));
        let at = |block, position| text.lines().nth(lines[&("k".into(), BlockId(block), position)] - 1).unwrap().trim();
        assert!(at(0, 1).starts_with("setp.eq") && at(0, 2).contains("bra") && at(1, 0).starts_with("add.u32"));
        assert_eq!((at(2, 0), lines.len()), ("ret;", 5));
    }
}
