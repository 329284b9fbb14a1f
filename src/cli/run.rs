//! `reconverge run`

use super::options::{BackendName, GPU_SECONDS, WorkloadOptions};
use super::{BAD_INPUT, FAULT, chart, json, print, progress};
use crate::diagnosis::Diagnosis;
use crate::experiment::{Choices, Experiment, is_experiment};
use crate::figures::Figure;
use crate::files::{self, Document, EXPERIMENTS, Folder, WORKLOADS};
use crate::report::{self, Section};
use crate::results::{self, Row, Status, Store};
use crate::runner::{Job, Runner};
use crate::workload::Workload;
use crate::{Error, Lab, Result, Rig};
use rayon::prelude::*;
use reconverge_plan::{Bench, Registry};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in's name, a workload file or an experiment file
    #[arg(required = true, value_name = "TARGET")]
    targets: Vec<String>,
    /// Such as sort:scope=grid+queue:idle=8; repeatable [default: every strategy but auto]
    #[arg(long = "strategy", value_name = "SPEC")]
    strategies: Vec<String>,
    /// What runs and times the kernels
    #[arg(long, value_enum, default_value_t)]
    backend: BackendName,
    #[command(flatten)]
    options: WorkloadOptions,
    /// On a GPU, a run that takes longer than this counts as hung
    #[arg(long, value_name = "SECONDS", default_value_t = GPU_SECONDS, value_parser = clap::value_parser!(u32).range(1..))]
    max_seconds: u32,
    /// Tune the strategies on inputs from this seed, not on those that are timed
    #[arg(long, value_name = "SEED")]
    profile_seed: Option<u64>,
    /// Write results and figures here, and reuse the rows that are there and still hold
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Reuse no rows
    #[arg(long, requires = "out")]
    fresh: bool,
    /// Run every Nth job, starting with the Ith (from 1); `chart` joins the shards
    #[arg(long, value_name = "I/N", requires = "out", value_parser = shard)]
    shard: Option<(usize, usize)>,
    /// Write each buffer afterwards, as DIR/SPEC/ARG.npy
    #[arg(long, value_name = "DIR")]
    save_outputs: Option<PathBuf>,
    /// Print the rows as one JSON array
    #[arg(long)]
    json: bool,
}

fn shard(text: &str) -> std::result::Result<(usize, usize), String> {
    let parts = text.split_once('/').and_then(|(own, all)| own.parse().ok().zip(all.parse().ok()));
    parts.filter(|&(own, all)| (1..=all).contains(&own)).ok_or("write it as I/N, with I from 1 to N".into())
}

pub fn run(args: &Args, registry: &Registry) -> Result<ExitCode> {
    let choices = Choices { profile_seed: args.profile_seed, ..args.options.choices(&args.strategies, registry)? };
    let experiments = load(&args.targets, &choices, registry)?;
    let gpu = args.backend.open_with_limit(args.max_seconds)?;
    let (own, shards) = args.shard.unwrap_or((1, 1));
    let mut numbered = (0..).map(|number| number % shards + 1 == own);
    let chosen: Vec<Vec<(usize, &Job)>> = experiments
        .iter()
        .map(|experiment| experiment.jobs.iter().enumerate().filter(|_| numbered.next() == Some(true)).collect())
        .collect();

    let bar = progress::bar(chosen.iter().flatten().map(|(_, job)| job.row_count()).sum());
    let on_row = |row: &Row| {
        bar.set_message(format!("{} {}", row.workload, row.strategy));
        bar.inc(1);
    };
    let (mut all, mut bad_input) = (Vec::new(), false);
    for (experiment, jobs) in experiments.iter().zip(&chosen) {
        let within =
            |folder: &PathBuf| if experiments.len() > 1 { folder.join(&experiment.name) } else { folder.clone() };
        let out = args.out.as_ref().map(within);
        let file = args.shard.map_or("rows.jsonl".into(), |_| format!("rows-{own}-of-{shards}.jsonl"));
        let runner = Runner {
            registry,
            rig: Rig { progress: progress::launch_reporter(&bar), ..args.options.rig(gpu.as_ref()) },
            gpu: gpu.clone(),
            store: out.as_ref().map(|out| Store::open(out, &file, !args.fresh)).transpose()?,
            save_outputs: args.save_outputs.as_ref().map(within),
            on_row: &on_row,
            reused: 0.into(),
            bad_input: false.into(),
        };
        let rows = run_jobs(&runner, experiment, jobs, out.as_deref(), args.shard.is_none())?;
        if let reused @ 1.. = runner.reused.into_inner() {
            bar.suspend(|| eprintln!("Reused {reused} of {} rows; --fresh runs them again.", rows.len()));
        }
        bad_input |= runner.bad_input.into_inner();
        all.extend(rows);
    }
    drop(bar);

    print(if args.json { json(&all)? } else { results::table(&all) })?;
    let failed: Vec<&Row> = all.iter().filter(|row| matches!(row.status, Status::Mismatch | Status::Error)).collect();
    for (at, row) in failed.iter().enumerate() {
        if !failed[..at].iter().any(|earlier| earlier.workload == row.workload) {
            eprintln!("error: {} on {}: {}", row.strategy, row.workload, row.reason.as_deref().unwrap_or_default());
        }
    }
    Ok(if bad_input {
        BAD_INPUT.into()
    } else if failed.is_empty() {
        ExitCode::SUCCESS
    } else {
        FAULT.into()
    })
}

/// One experiment for each experiment file, and one for all the workloads.
fn load(targets: &[String], choices: &Choices, registry: &Registry) -> Result<Vec<Experiment>> {
    let (mut experiments, mut jobs, mut names) = (Vec::new(), Vec::new(), Vec::new());
    for target in targets {
        let document = Document::open(target, &Folder::Disk("".into()), &[WORKLOADS, EXPERIMENTS])?;
        if names.contains(&document.name) {
            return Err(Error(format!("two targets are called `{}`; rows are told apart by name", document.name)));
        }
        names.push(document.name.clone());
        if is_experiment(&document)? {
            experiments.push(Experiment::load(&document, choices, registry)?);
        } else {
            jobs.push(choices.job(Workload::from_document(document, choices.compiler.as_deref())?, registry)?);
        }
    }
    if !jobs.is_empty() {
        experiments.push(Experiment { name: "workloads".into(), jobs, figures: Figure::usual() });
    }
    choices.check(experiments.iter().flat_map(|experiment| &experiment.jobs))?;
    Ok(experiments)
}

/// What tells a job's saved outputs from the other jobs'.
fn outputs_folder(experiment: &Experiment, job: &Job) -> String {
    let varies = |differs: &dyn Fn(&Job) -> bool| experiment.jobs.iter().any(differs);
    let mut parts = Vec::new();
    parts.extend((experiment.jobs.len() > 1).then(|| job.workload.name.clone()));
    parts.extend(varies(&|other| other.machine.name != job.machine.name).then(|| job.machine.name.clone()));
    let swept = job.overrides.iter().filter(|(name, value)| varies(&|other| other.overrides.get(*name) != Some(value)));
    parts.extend(swept.map(|(name, value)| format!("{name}={value}")));
    if parts.is_empty() { String::new() } else { files::path_part(&parts.join(",")) }
}

/// Runs an experiment's jobs, given with their numbers. If they are all of them, writes its figures and report.
fn run_jobs(
    runner: &Runner,
    experiment: &Experiment,
    jobs: &[(usize, &Job)],
    out: Option<&Path>,
    whole: bool,
) -> Result<Vec<Row>> {
    out.iter().try_for_each(|out| chart::remember_figures(out, &experiment.figures))?;
    let out = out.filter(|_| whole);
    let each = |&(number, job): &(usize, &Job)| {
        let lab = job.lab(&runner.rig)?;
        let subfolder = runner.save_outputs.as_ref().map(|_| outputs_folder(experiment, job));
        let rows = runner.run(job, &lab, number, &subfolder.unwrap_or_default())?;
        let first = number == 0 || experiment.jobs[number - 1].workload.name != job.workload.name;
        Ok((rows, (first && out.is_some()).then(|| section(job, &lab)).flatten()))
    };
    // Jobs take turns on a GPU, so that nothing else runs while one is timed.
    let done: Result<Vec<_>> = match runner.gpu {
        Some(_) => jobs.iter().map(each).collect(),
        None => jobs.par_iter().with_max_len(1).map(each).collect(),
    };
    let (rows, sections): (Vec<Vec<Row>>, Vec<Option<Section>>) = done?.into_iter().unzip();
    let (rows, sections) = (rows.concat(), sections.into_iter().flatten().collect::<Vec<_>>());
    if let Some(out) = out {
        let figures = chart::write_results(out, &rows, &experiment.figures)?;
        files::write(&out.join("report.html"), report::page(&experiment.name, &figures, &rows, &sections))?;
    }
    Ok(rows)
}

/// The workload's part of the report, from runs that have been made already.
fn section(job: &Job, lab: &Lab) -> Option<Section> {
    let profile = lab.predict(lab.baseline()).ok()?.profile.clone()?;
    let plan = if lab.measures() { lab.baseline().clone() } else { lab.data().bind(lab.baseline()) };
    let diagnosis = Diagnosis::new(&job.workload, &plan, lab.machine(), &profile, lab.races());
    Some(Section::new(&job.workload, &plan, &profile, &diagnosis))
}
