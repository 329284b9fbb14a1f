//! Each kind of file: valid samples of it, and all that the product does with one.

use reconverge::plan::{Array, Machine, Plan, launches};
use reconverge::soundness::RandomKernel;
use reconverge::workload::{Overrides, Size, Workload};
use reconverge::{Experiment, Lab, Rig, figures, ptx, results, strategies};
use std::fs;
use std::path::{Path, PathBuf};

type Outcome = Result<(), String>;

pub struct Reader {
    pub name: &'static str,
    /// Fills a folder, and gives the files in it that are to be mutated.
    pub samples: fn(&Path) -> Vec<PathBuf>,
    pub read: fn(&Path) -> Outcome,
    /// How many inputs a short run tries.
    pub short_run: usize,
}

pub const READERS: [Reader; 9] = [
    Reader { name: "ptx", samples: modules, read: read_module, short_run: 400 },
    Reader { name: "kernel", samples: kernels, read: rewrite_kernel, short_run: 60 },
    Reader { name: "workload", samples: |to| copy_samples(to, "workload-"), read: run_workload, short_run: 300 },
    Reader { name: "capture", samples: |to| copy_samples(to, "capture"), read: run_capture, short_run: 200 },
    Reader { name: "data", samples: data_files, read: read_data, short_run: 400 },
    Reader { name: "experiment", samples: |to| copy_samples(to, "experiment-"), read: read_experiment, short_run: 200 },
    Reader { name: "machine", samples: machines, read: run_on_machine, short_run: 100 },
    Reader { name: "results", samples: |to| copy_samples(to, "rows"), read: draw_results, short_run: 100 },
    Reader { name: "plan", samples: plan_folders, read: run_plan, short_run: 100 },
];

/// Built-ins that are small, and differ in what their code does.
const BUILT_INS: [&str; 8] = ["photon", "ragged", "twin_paths", "sparse_branch", "tree", "reduce", "bfs", "harris"];

fn text(problem: impl ToString) -> String {
    problem.to_string()
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    fs::write(folder.join(name), contents).unwrap();
    folder.join(name)
}

/// Copies the folder `samples`, and gives the files whose names start with `prefix`.
fn copy_samples(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let mut sources: Vec<PathBuf> =
        in_repository("tests/fuzz/samples").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    sources.push(in_repository("tests/kernels/program.ptx"));
    sources.sort();
    let mut chosen = Vec::new();
    for source in sources {
        let name = source.file_name().unwrap().to_str().unwrap();
        let copy = write(folder, name, fs::read(&source).unwrap());
        chosen.extend(name.starts_with(prefix).then_some(copy));
    }
    chosen
}

/// A lab on which nothing valid takes long.
fn lab(workload: &Workload, machine: &Machine) -> Result<Lab, String> {
    let data = workload.data(Size::Model, &Overrides::from([("n".into(), 256u32.into())])).map_err(text)?;
    let rig = Rig { runaway_instructions: 100_000, whole_profile_threads: 4096, ..Rig::new(machine.with_sms(1)) };
    Ok(Lab::new(&workload.plan, data, &rig))
}

fn load(path: &Path) -> Result<Workload, String> {
    // A mutated `source` must not start a compiler.
    Workload::load(path.to_str().unwrap(), Some("no-compiler")).map_err(text)
}

fn modules(folder: &Path) -> Vec<PathBuf> {
    [copy_samples(folder, "untidy"), vec![folder.join("program.ptx")], kernels(folder).split_off(36)].concat()
}

/// What is accepted must also print as text that is accepted, before and after the passes.
fn read_module(path: &Path) -> Outcome {
    let mut module = ptx::parse(&String::from_utf8_lossy(&fs::read(path).unwrap()), "k.ptx").map_err(text)?;
    ptx::verify(&module).map_err(text)?;
    ptx::passes::settle_contraction(&mut module);
    for kernel in module.kernels().map(|kernel| kernel.name.clone()).collect::<Vec<_>>() {
        ptx::normalise(&mut module, &kernel);
    }
    ptx::verify(&ptx::parse(&module.to_string(), "printed.ptx").map_err(text)?).map_err(text)
}

/// PTX files, each beside a workload file of the same name.
fn kernels(folder: &Path) -> Vec<PathBuf> {
    let random = (0..40).map(|seed| RandomKernel::new(seed).write(folder).unwrap().with_extension("ptx"));
    let built_in = BUILT_INS.map(|name| {
        let read = |ending| fs::read_to_string(in_repository(&format!("experiments/workloads/{name}.{ending}")));
        write(folder, &format!("{name}.toml"), read("toml").unwrap().replace(".cu\"", ".ptx\""));
        write(folder, &format!("{name}.ptx"), read("ptx").unwrap())
    });
    random.chain(built_in).collect()
}

/// A mutated kernel may have races, so a rewrite's outputs need not agree.
fn rewrite_kernel(path: &Path) -> Outcome {
    let (workload, registry) = (load(&path.with_extension("toml"))?, strategies::registry());
    let lab = lab(&workload, &Machine::h100())?;
    lab.check(lab.baseline()).map_err(text)?;
    for name in registry.iter().map(|strategy| strategy.name()).filter(|&name| name != "auto") {
        if let Ok(rewritten) = lab.rewrite(&registry, &registry.parse(name).unwrap()) {
            _ = lab.check(&rewritten.plan);
        }
    }
    Ok(())
}

fn run_workload(path: &Path) -> Outcome {
    let workload = load(path)?;
    let lab = lab(&workload, &Machine::h100())?;
    let plans = std::iter::once(&workload.plan).chain(workload.variants.iter().map(|(_, plan)| plan));
    plans.map(|plan| lab.inspect(plan)).try_for_each(|outcome| outcome.map(drop).map_err(text))
}

/// What `capture` saved of a kernel that walks linked lists.
fn run_capture(path: &Path) -> Outcome {
    run_workload(&path.with_file_name("capture.toml"))
}

fn data_files(folder: &Path) -> Vec<PathBuf> {
    let mut paths = copy_samples(folder, "data");
    for array in [Array::from(vec![1i64, -2, 3]), ndarray::ArrayD::<f32>::ones(vec![2, 3]).into()] {
        let mut bytes = Vec::new();
        array.write_npy(&mut bytes).unwrap();
        paths.push(write(folder, &format!("data-{}.npy", array.element()), bytes));
    }
    let fortran = fs::read(folder.join("data-f32.npy")).unwrap();
    let fortran = regex::bytes::Regex::new("False").unwrap().replace(&fortran, b"True ");
    paths.push(write(folder, "data-fortran.npy", fortran));

    write(folder, "empty.ptx", ".version 8.0 .target sm_80 .address_size 64 .entry k(.param .u64 data) { ret; }");
    for path in &paths {
        let name = path.file_name().unwrap().to_str().unwrap();
        let column = if name.ends_with("npy") || name.ends_with("txt") { "" } else { "column = 'offsets'" };
        let header = "source = 'empty.ptx'\nkernel = 'k'\ngrid = 1\nblock = 1";
        let workload = format!("{header}\n[[arg]]\nname = 'data'\ntype = 'i32'\nfile = '{name}'\n{column}");
        fs::write(path.with_added_extension("toml"), workload).unwrap();
    }
    paths
}

fn read_data(path: &Path) -> Outcome {
    load(&path.with_added_extension("toml"))?.data(Size::Model, &Overrides::new()).map(drop).map_err(text)
}

fn read_experiment(path: &Path) -> Outcome {
    let experiment = Experiment::open(path.to_str().unwrap(), &strategies::registry()).map_err(text)?;
    let rows = results::read_rows(&[path.with_file_name("rows.json")]).unwrap();
    experiment.figures.iter().for_each(|figure| drop(figure.svg(&rows, figures::Width::Column)));
    Ok(())
}

fn machines(folder: &Path) -> Vec<PathBuf> {
    RandomKernel::new(3).write(folder).unwrap();
    let whole = Machine::built_in().into_iter().map(|machine| write(folder, &machine.name, machine.to_toml()));
    whole.chain([write(folder, "changed", "base = 'h100'\nsms = 2\n[memory]\nl2_bytes = 4096\n")]).collect()
}

fn run_on_machine(path: &Path) -> Outcome {
    let (machine, registry) = (Machine::load(path.to_str().unwrap())?, strategies::registry());
    let lab = lab(&load(&path.with_file_name("random-3.toml"))?, &machine)?;
    lab.check(lab.baseline()).map_err(text)?;
    for name in ["compact", "sort", "queue"] {
        _ = lab.rewrite(&registry, &registry.parse(name).unwrap()).map(|rewritten| lab.check(&rewritten.plan));
    }
    Ok(())
}

fn draw_results(path: &Path) -> Outcome {
    let rows = results::read_rows(&[path.into()]).map_err(text)?;
    let file = path.with_file_name("experiment-figures.toml");
    let experiment = Experiment::open(file.to_str().unwrap(), &strategies::registry()).unwrap();
    experiment.figures.iter().for_each(|figure| drop(figure.svg(&rows, figures::Width::Column)));
    Ok(())
}

/// Rewrites of `ragged`, as an outside program would hand them back.
fn plan_folders(folder: &Path) -> Vec<PathBuf> {
    let registry = strategies::registry();
    let lab = lab(&load(Path::new("ragged")).unwrap(), &Machine::h100()).unwrap();
    let each = |spec: &str| {
        let own = folder.join(spec.replace(':', "-"));
        lab.rewrite(&registry, &registry.parse(spec).unwrap()).unwrap().plan.write_folder(&own).unwrap();
        own.join("plan.json")
    };
    ["baseline", "sort:scope=grid", "queue"].map(each).into()
}

fn run_plan(path: &Path) -> Outcome {
    let plan = Plan::read_folder(path.parent().unwrap())?;
    _ = reconverge::rewrite::write(&plan, "k", "", &path.with_file_name("launcher"));
    if is_a_long_job(&plan) {
        return Ok(());
    }
    lab(&load(Path::new("ragged"))?, &Machine::h100())?.inspect(&plan).map(drop).map_err(text)
}

/// Millions of threads take the model long enough to pass for a hang. Past 2^32 it must refuse them.
fn is_a_long_job(plan: &Plan) -> bool {
    launches(&plan.steps).iter().any(|launch| {
        let sizes = launch.grid.iter().chain(&launch.block).map(|size| size.count(&mut &plan.params).unwrap_or(1));
        (1 << 22..=1 << 32).contains(&sizes.fold(1, u64::saturating_mul))
    })
}
