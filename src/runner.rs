//! From a job, which is one workload at one size on one machine, to its rows.
//!
//! A strategy or kernel that fails costs its own row only. Rows do not depend on the order in which they ran.

use crate::lab::describe_race;
use crate::results::{Counters, Key, Position, Row, Status, Store, Stretch, VERSION};
use crate::workload::{Data, Overrides, Size, Workload};
use crate::{Error, Lab, Result, Rig, Verdict, files};
use rayon::prelude::*;
use reconverge_cuda::Gpu;
use reconverge_plan::{
    Arrays, Bench, Failure, Machine, Plan, Registry, Rewritten, RunError, RunErrorKind, Spec, Timing,
};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

/// How much of a warp's life a figure shows.
const TRACED_BLOCKS: usize = 2000;

/// A hash of this program, so that a rebuilt model or plug-in never reuses an old row.
static PROGRAM: LazyLock<blake3::Hash> = LazyLock::new(|| {
    let mut hasher = blake3::Hasher::new();
    let read =
        std::env::current_exe().and_then(std::fs::File::open).and_then(|file| hasher.update_reader(file).map(drop));
    if read.is_err() {
        hasher.update(format!("{:?}", std::time::SystemTime::now()).as_bytes());
    }
    hasher.finalize()
});

/// One workload at one size on one machine.
#[derive(Clone)]
pub struct Job {
    /// The workload.
    pub workload: Arc<Workload>,
    /// The machine, or the slice of it, that the model imitates.
    pub machine: Machine,
    /// Values in place of the workload's own.
    pub overrides: Overrides,
    /// What to try, the baseline first.
    pub specs: Vec<Spec>,
    /// The seed of the inputs that strategies are tuned on, if it is not the one that they are timed on.
    pub profile_seed: Option<u64>,
    /// Whether rows keep their first warp's lanes over time.
    pub traced: bool,
}

impl Job {
    /// Generates the inputs and sets up a lab for them. `rig`'s machine gives way to the job's.
    pub fn lab(&self, rig: &Rig) -> Result<Lab> {
        let (workload, traced_blocks) = (&self.workload, if self.traced { TRACED_BLOCKS } else { 0 });
        let rig = Rig { machine: self.machine.clone(), traced_blocks, ..rig.clone() };
        let size = if rig.gpu.is_some() { Size::Gpu } else { Size::Model };
        let lab = Lab::new(&workload.plan, workload.data(size, &self.overrides)?, &rig);

        let mut for_profiles = self.overrides.clone();
        let has_two_sizes = size == Size::Gpu && workload.parameters().any(|name| workload.sizes_gpu(name));
        for_profiles.retain(|name, _| !(has_two_sizes && workload.sizes_gpu(name)));
        for_profiles.extend(self.profile_seed.map(|seed| ("seed".into(), seed.into())));
        Ok(match has_two_sizes || self.profile_seed.is_some() {
            true => lab.profiling_on(Arc::new(workload.data(Size::Model, &for_profiles)?)),
            false => lab,
        })
    }

    /// How many rows it gives.
    pub fn row_count(&self) -> usize {
        self.specs.len() + self.workload.variants.len()
    }
}

pub(crate) struct Runner<'a> {
    pub registry: &'a Registry,
    pub rig: Rig,
    /// The same GPU as the rig's.
    pub gpu: Option<Arc<Gpu>>,
    pub store: Option<Store>,
    pub save_outputs: Option<PathBuf>,
    pub on_row: &'a (dyn Fn(&Row) + Sync),
    pub reused: AtomicUsize,
    /// Set when a baseline cannot run for another cause than a fault in the kernel.
    pub bad_input: AtomicBool,
}

/// A row on its way.
struct Trial {
    position: Position,
    key: Key,
    row: Row,
    /// The plan, while it waits for the GPU's clock.
    untimed: Option<Plan>,
}

impl Runner<'_> {
    /// `number` is the job's place in its run. Outputs are saved below `subfolder`.
    pub fn run(&self, job: &Job, lab: &Lab, number: usize, subfolder: &str) -> Result<Vec<Row>> {
        let blank = self.blank_row(job, lab);
        let job_hash = self.store.as_ref().map(|_| job_hash(job, lab, &blank));
        let trial = |at: usize| {
            let (strategy, rewritten) = match job.specs.get(at) {
                Some(spec) => (spec.to_string(), lab.rewrite(self.registry, spec)),
                None => {
                    let (name, plan) = job.workload.variants[at - job.specs.len()].clone();
                    (name, Ok(Rewritten { plan, notes: Vec::new() }))
                }
            };
            let row = Row { strategy, variant: at >= job.specs.len(), ..blank.clone() };
            let key = job_hash.as_ref().map(|hash| key(hash, job, &row, &rewritten)).unwrap_or_default();
            let mut trial = Trial { position: (number, at), key, row, untimed: None };
            self.attempt(lab, &mut trial, rewritten, subfolder)?;
            if trial.untimed.is_none() {
                self.record(&trial)?;
            }
            Ok(trial)
        };
        let mut trials = (0..job.row_count()).into_par_iter().with_max_len(1).map(trial).collect::<Result<Vec<_>>>()?;
        if let Some(gpu) = &self.gpu {
            let mut untimed: Vec<&mut Trial> = trials.iter_mut().filter(|trial| trial.untimed.is_some()).collect();
            time_on_gpu(gpu, &job.workload, lab, &mut untimed);
            untimed.iter().try_for_each(|trial| self.record(trial))?;
        }
        Ok(trials.into_iter().map(|trial| trial.row).collect())
    }

    fn blank_row(&self, job: &Job, lab: &Lab) -> Row {
        let (data, info) = (lab.data(), self.gpu.as_ref().map(|gpu| gpu.info()));
        let mut params = data.params.clone();
        params.retain(|name, _| job.workload.parameters().any(|own| own == name));
        let mut settings = params.clone();
        settings.retain(|name, _| job.overrides.contains_key(name));
        let sms = info.map_or(job.machine.sms, |info| info.sms);
        Row {
            version: VERSION,
            workload: job.workload.name.clone(),
            backend: if info.is_some() { "gpu" } else { "model" }.into(),
            timing: if info.is_some() { "measured" } else { "predicted" }.into(),
            device: info.map(ToString::to_string),
            machine: job.machine.name.clone(),
            sms,
            params,
            settings,
            ..Row::default()
        }
    }

    /// Fills in the row, but for a measured time.
    fn attempt(
        &self,
        lab: &Lab,
        trial: &mut Trial,
        rewritten: std::result::Result<Rewritten, Failure>,
        subfolder: &str,
    ) -> Result<()> {
        let row = &mut trial.row;
        let finished = self.store.as_ref().and_then(|store| store.finished(&trial.key));
        if let Some(finished) = finished.filter(|_| self.save_outputs.is_none()) {
            *row = finished.clone();
            self.reused.fetch_add(1, Ordering::Relaxed);
            return Ok(());
        }
        if let Err(error) = lab.run(lab.baseline()) {
            self.bad_input.fetch_or(error.kind != RunErrorKind::Fault, Ordering::Relaxed);
            row.reason = Some(if row.is_baseline() { error.to_string() } else { "the baseline failed".into() });
            return Ok(());
        }
        let plan = match rewritten {
            Ok(Rewritten { plan, notes }) => {
                row.notes = notes;
                plan
            }
            Err(failure) => {
                row.status = if matches!(failure, Failure::Declined { .. }) { Status::Declined } else { Status::Error };
                row.reason = Some(failure.to_string());
                return Ok(());
            }
        };
        if let Err(error) = evaluate(lab, &plan, row) {
            row.reason = Some(error.to_string());
            return Ok(());
        }
        if let Some(folder) = &self.save_outputs {
            let folder = folder.join(subfolder).join(files::path_part(&row.strategy));
            for (name, array) in lab.outputs(&plan).map_err(Error::new)? {
                files::write_with(&folder.join(files::path_part(&name) + ".npy"), |file| array.write_npy(file))?;
            }
        }
        trial.untimed = lab.measures().then_some(plan);
        Ok(())
    }

    fn record(&self, trial: &Trial) -> Result<()> {
        (self.on_row)(&trial.row);
        self.store.as_ref().map_or(Ok(()), |store| store.add(&trial.key, trial.position, &trial.row))
    }
}

/// Runs and checks a plan, and adds what the model says of it.
fn evaluate(lab: &Lab, plan: &Plan, row: &mut Row) -> std::result::Result<(), RunError> {
    let resources = lab.run(plan)?.resources;
    (row.status, row.reason) = match lab.check(plan)? {
        Verdict::Same => (Status::Ok, None),
        Verdict::Unverified(reason) => (Status::Unverified, Some(reason)),
        Verdict::Mismatch(reason) => (Status::Mismatch, Some(reason)),
    };
    (row.registers, row.occupancy) = resources.map(|used| (used.registers, used.occupancy)).unzip();
    row.transfer_bytes = transfer_bytes(&lab.data().inputs, &lab.run(lab.baseline())?.changed);
    // A slice has its share of the link, as it has of the input.
    let share = if lab.measures() { 1.0 } else { lab.machine().share() };
    row.transfer_ms = Some(row.transfer_bytes as f64 / (share * lab.machine().host_gb_per_s * 1e6));
    if row.is_baseline() && row.status == Status::Ok {
        row.notes.extend(lab.races().iter().map(describe_race));
    }
    let profile = |plan| lab.predict(plan).ok().and_then(|outcome| outcome.profile.clone());
    if let Some((own, baseline)) = profile(plan).zip(profile(lab.baseline())) {
        row.counters = Counters::new(&own, &baseline);
        row.trace = Stretch::all(plan, &own);
        row.predicted_speedup = (row.status == Status::Ok).then(|| ratio(baseline.time_ms, own.time_ms));
        if !lab.measures() {
            (row.time_ms, row.speedup) = (Some(own.time_ms), row.predicted_speedup);
        }
        if row.is_baseline() {
            row.notes.extend(crate::diagnosis::caveats(plan, &own, lab.machine()));
        }
    }
    Ok(())
}

/// Every input goes to the device, and every buffer that the baseline changes comes back.
fn transfer_bytes(inputs: &Arrays, outputs: &Arrays) -> u64 {
    let changed =
        outputs.iter().filter(|(name, after)| inputs.get(*name).is_none_or(|before| before.bytes() != after.bytes()));
    inputs.iter().chain(changed).map(|(_, array)| array.bytes().len() as u64).sum()
}

/// Two plans that launch nothing take equally long.
fn ratio(baseline: f64, own: f64) -> f64 {
    if baseline == own { 1.0 } else { baseline / own.max(1e-9) }
}

/// Times the trials against the baseline and, for the baseline's row, the PTX as the compiler wrote it.
fn time_on_gpu(gpu: &Gpu, workload: &Workload, lab: &Lab, trials: &mut [&mut Trial]) {
    if trials.is_empty() {
        return;
    }
    let (untouched, text) = &workload.untouched;
    gpu.use_text(&untouched.module, text.clone());
    let rewrites = trials.iter().filter(|trial| !trial.row.is_baseline()).flat_map(|trial| &trial.untimed);
    let plans: Vec<&Plan> = [lab.baseline(), untouched].into_iter().chain(rewrites).collect();
    let timings = lab.measure(&plans).unwrap_or_default();
    let [baseline, as_compiled, rewrites @ ..] = &timings[..] else { return };
    let mut rewrites = rewrites.iter();
    for Trial { row, .. } in trials.iter_mut().map(|trial| &mut **trial) {
        let own = if row.is_baseline() { baseline } else { rewrites.next().unwrap_or(baseline) };
        match (baseline, own) {
            (Ok(baseline), Ok(own)) => {
                set_time(row, baseline, own);
                if row.is_baseline() {
                    row.notes.push(untouched_note(lab, untouched, baseline, as_compiled));
                }
            }
            (Err(error), _) | (_, Err(error)) => (row.status, row.reason) = (Status::Error, Some(error.to_string())),
        }
    }
}

fn set_time(row: &mut Row, baseline: &Timing, own: &Timing) {
    (row.time_ms, row.interval_ms) = (Some(own.median_ms), Some(own.interval_ms));
    if row.status == Status::Ok {
        let ([base_low, base_high], [low, high]) = (baseline.interval_ms, own.interval_ms);
        row.speedup = Some(ratio(baseline.median_ms, own.median_ms));
        row.speedup_interval = (!row.is_baseline()).then(|| [ratio(base_low, high), ratio(base_high, low)]);
    }
}

fn untouched_note(lab: &Lab, plan: &Plan, baseline: &Timing, timing: &std::result::Result<Timing, RunError>) -> String {
    match timing.clone().and_then(|timing| Ok((timing, lab.differences(plan)?))) {
        Err(error) => format!("the untouched PTX failed: {error}"),
        Ok((timing, found)) => {
            let outputs = match found.first() {
                None => "and gives the same outputs".into(),
                Some(found) => format!("and in its `{}`, {}", found.buffer, found.detail),
            };
            format!(
                "the untouched PTX takes {:.3} times as long, {outputs}",
                ratio(timing.median_ms, baseline.median_ms)
            )
        }
    }
}

/// Everything that a job's rows depend on, but their own plans and this program.
fn job_hash(job: &Job, lab: &Lab, blank: &Row) -> String {
    let (mut hasher, Data { params, inputs }) = (blake3::Hasher::new(), lab.data());
    hasher.update(lab.baseline().fingerprint().as_bytes());
    hasher.update(format!("{:?}", (&job.machine, &blank.device, params)).as_bytes());
    for array in inputs.values() {
        hasher.update(blake3::hash(array.bytes()).as_bytes());
    }
    hasher.finalize().to_string()
}

fn key(job_hash: &str, job: &Job, row: &Row, rewritten: &std::result::Result<Rewritten, Failure>) -> Key {
    let outcome = rewritten.as_ref().map(|rewritten| rewritten.plan.fingerprint());
    let all = format!("{:?}", (*PROGRAM, job_hash, job.profile_seed, job.traced, row, outcome));
    Key { job: job_hash.into(), key: blake3::hash(all.as_bytes()).to_string() }
}
