//! A profile in the user's terms: losses by source line, and what to try.

mod advice;
mod caveats;
mod compiler;
mod text;

pub use caveats::caveats;

use crate::results::Counters;
use crate::workload::{SourceName, Workload};
use reconverge_plan::{BlockCounts, LaunchCounts, Machine, Params, Plan, Profile, Race, Site, SiteKind};
use reconverge_ptx::{BlockId, Body, Origin};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// The kind of a loss that is no branch or loop.
const GUARD: &str = "guard";

/// What `profile` prints; docs/commands.md explains each field.
#[derive(Serialize)]
pub struct Diagnosis {
    pub version: u32,
    pub workload: String,
    pub kernel: String,
    pub machine: String,
    pub sms: u32,
    pub params: Params,
    pub sampled: bool,
    /// Always `predicted`.
    pub timing: &'static str,
    pub time_ms: f64,
    #[serde(flatten)]
    pub counters: Counters,
    pub launches: Vec<LaunchCounts>,
    /// The greatest loss first.
    pub sites: Vec<Loss>,
    /// In the order of the source.
    pub lines: Vec<Line>,
    pub races: Vec<String>,
    pub notes: Vec<String>,
    pub advice: Vec<String>,
}

/// A line of the source.
#[derive(Clone, Default, Serialize)]
pub struct Place {
    pub file: String,
    /// 0 for code that a strategy added.
    pub line: u32,
    /// Its text, if the file can be found.
    pub source: String,
    /// `ragged.cu:5`
    #[serde(skip)]
    pub label: String,
}

/// A branch, loop or guard that leaves lanes idle.
#[derive(Serialize)]
pub struct Loss {
    #[serde(flatten)]
    pub place: Place,
    pub kind: &'static str,
    pub lost_slots: u64,
    /// Of all lane slots.
    pub lost: f64,
    /// In the code that it governs.
    pub efficiency: f64,
}

/// The counts of the instructions that came from one line.
#[derive(Clone, Default, Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub place: Place,
    /// How often a warp ran the line's most often run instruction.
    pub runs: u64,
    pub warp_instructions: f64,
    pub efficiency: f64,
    pub requests: u64,
    pub sectors: u64,
    pub shared_requests: u64,
    pub bank_conflicts: u64,
}

/// The lines of each source file that the plan's instructions name.
pub struct Sources(pub BTreeMap<String, Vec<String>>);

impl Sources {
    pub fn of(workload: &Workload) -> Sources {
        let mut files = BTreeMap::new();
        for inst in workload.plan.module.insts() {
            if let Origin::Source { file, .. } = &inst.origin
                && !files.contains_key(file.as_str())
            {
                let text = workload.source_text(file).unwrap_or_default();
                files.insert(file.to_string(), text.lines().map(str::to_owned).collect());
            }
        }
        Sources(files)
    }

    fn place(&self, origin: &Origin) -> Place {
        let label = origin.to_string();
        let Origin::Source { file, line } = origin else { return Place { label, ..Place::default() } };
        let text = self.0.get(file.as_str()).and_then(|lines| lines.get((*line as usize).checked_sub(1)?));
        Place { file: file.to_string(), line: *line, source: text.map_or("", |text| text.trim()).into(), label }
    }
}

impl Diagnosis {
    /// Whether the advice is to try some strategy.
    pub fn names_a_strategy(&self) -> bool {
        self.advice.iter().any(|advice| advice.contains("try `"))
    }

    /// `plan` is the workload's baseline at the size that was profiled.
    pub fn new(workload: &Workload, plan: &Plan, machine: &Machine, profile: &Profile, races: &[Race]) -> Diagnosis {
        let (sources, sites) = (Sources::of(workload), plan.sites(profile));
        let loss = |site: &Site| Loss {
            place: sources.place(&site.origin),
            kind: kind_name(site),
            lost_slots: site.lost.round() as u64,
            lost: site.lost / profile.lane_slots(),
            efficiency: site.efficiency,
        };
        let lines = lines(plan, profile, &sources);
        let losses = by_line(sites.iter().map(loss).chain(guard_losses(plan, profile, &sources)));
        Diagnosis {
            version: crate::results::VERSION,
            workload: workload.name.clone(),
            kernel: SourceName::of(&plan.kernel).full().into(),
            machine: machine.name.clone(),
            sms: machine.sms,
            params: workload.own_params(&plan.params),
            sampled: profile.sampled,
            timing: "predicted",
            time_ms: profile.time_ms,
            counters: Counters::new(profile, profile),
            launches: profile.launches.clone(),
            races: races.iter().map(crate::lab::describe_race).collect(),
            notes: [caveats(plan, profile, machine), compiler::notes(plan, profile, &lines)].concat(),
            advice: advice::advise(plan, profile, &sites, &losses, &lines),
            sites: losses,
            lines,
        }
    }
}

fn kind_name(site: &Site) -> &'static str {
    if site.kind == SiteKind::Loop { "loop" } else { "branch" }
}

/// Each block that ran, with its function's name and body, and its counts.
fn blocks_run<'a>(
    plan: &'a Plan,
    profile: &'a Profile,
) -> impl Iterator<Item = (&'a str, &'a Body, BlockId, &'a BlockCounts)> {
    let bodies = profile
        .functions
        .iter()
        .filter_map(|(name, counts)| Some((name.as_str(), plan.module.function(name)?.body.as_ref()?, counts)));
    let blocks = bodies.flat_map(|(name, body, counts)| {
        body.block_ids().zip(counts).map(move |(block, counts)| (name, body, block, counts))
    });
    blocks.filter(|(.., counts)| counts.warps > 0)
}

/// Slots lost to false guards, where the PTX has guards or ptxas will use them in place of a short branch.
fn guard_losses(plan: &Plan, profile: &Profile, sources: &Sources) -> Vec<Loss> {
    let mut branches: HashMap<(&str, BlockId), &Origin> = HashMap::new();
    for (function, body, block, _) in
        blocks_run(plan, profile).filter(|(_, body, block, _)| body[*block].terminator.targets().len() > 1)
    {
        branches.extend(body[block].terminator.targets().iter().map(|&side| ((function, side), &body[block].origin)));
    }
    let mut losses = Vec::new();
    for (function, body, block, counts) in blocks_run(plan, profile) {
        let branch = branches.get(&(function, block)).filter(|_| counts.predicated);
        for (inst, own) in
            body[block].insts.iter().zip(&counts.insts).filter(|(_, own)| own.guarded_off > 0 && own.weight > 0.0)
        {
            let (lost, slots) =
                (f64::from(own.weight) * own.guarded_off as f64, counts.warps * u64::from(profile.warp_width));
            losses.push(Loss {
                place: sources.place(branch.copied().unwrap_or(&inst.origin)),
                kind: GUARD,
                lost_slots: lost.round() as u64,
                lost: lost / profile.lane_slots(),
                efficiency: counts.lanes.saturating_sub(own.guarded_off) as f64 / slots as f64,
            });
        }
    }
    losses
}

/// Adds up the copies of a site that unrolling and inlining make.
fn by_line(losses: impl Iterator<Item = Loss>) -> Vec<Loss> {
    let mut merged: BTreeMap<(String, u32, &str), Loss> = BTreeMap::new();
    for loss in losses {
        let key = (loss.place.file.clone(), loss.place.line, loss.kind);
        if let Some(sum) = merged.get_mut(&key) {
            sum.efficiency = (sum.efficiency * sum.lost + loss.efficiency * loss.lost) / (sum.lost + loss.lost);
            (sum.lost, sum.lost_slots) = (sum.lost + loss.lost, sum.lost_slots + loss.lost_slots);
        } else {
            merged.insert(key, loss);
        }
    }
    let mut merged: Vec<Loss> = merged.into_values().filter(|loss| loss.kind != GUARD || loss.lost >= 0.005).collect();
    merged.sort_by(|a, b| b.lost.total_cmp(&a.lost));
    merged
}

fn lines(plan: &Plan, profile: &Profile, sources: &Sources) -> Vec<Line> {
    // Each line with the thread instructions that it ran.
    let mut lines: BTreeMap<&Origin, (Line, f64)> = BTreeMap::new();
    for (_, body, block, counts) in blocks_run(plan, profile) {
        let block = &body[block];
        let origins = block.insts.iter().map(|inst| &inst.origin).chain([&block.origin]);
        for (origin, inst) in origins.zip(&counts.insts) {
            let (line, work) = lines.entry(origin).or_default();
            line.runs = line.runs.max(counts.warps);
            line.warp_instructions += f64::from(inst.weight) * counts.warps as f64;
            *work += f64::from(inst.weight) * counts.lanes.saturating_sub(inst.guarded_off) as f64;
            line.requests += inst.requests;
            line.sectors += inst.sectors;
            line.shared_requests += inst.shared_requests;
            line.bank_conflicts += inst.bank_conflicts;
        }
    }
    let finish = |(origin, (line, work)): (&Origin, (Line, f64))| {
        let efficiency = work / (f64::from(profile.warp_width) * line.warp_instructions);
        Line { place: sources.place(origin), efficiency, ..line }
    };
    lines.into_iter().filter(|(_, (line, _))| line.warp_instructions > 0.0).map(finish).collect()
}
