//! The GPU back end, as the calling process sees it. All that touches the driver is in [`crate::worker`].

mod process;
mod reorder;

use crate::protocol::{Info, Job, Key, Reply, Request};
use process::Process;
use reconverge_plan::{Arrays, Backend, Plan, Role, Run, RunError, RunErrorKind, Schedule, Timing};
use reconverge_ptx::Module;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The first GPU that the driver lists; `CUDA_VISIBLE_DEVICES` chooses another.
///
/// The driver cannot recover from a kernel's fault, nor stop a kernel that hangs, without ending the process. So
/// plans run in a worker: a second copy of the current executable, whose `main` must begin with
/// [`serve_if_worker`](crate::serve_if_worker). A plan that faults, writes just outside a buffer or passes the time
/// limit gets an error of its own, and the next plan gets a new worker.
///
/// Calls from several threads take turns on the card, and their modules go to the driver's compiler together.
/// Compiled modules, the latest inputs and the results of their set-up stay on the card between calls.
///
/// ```no_run
/// reconverge_cuda::serve_if_worker();
/// println!("{}", reconverge_cuda::Gpu::open()?.info());
/// # Ok::<(), reconverge_plan::RunError>(())
/// ```
pub struct Gpu {
    info: Info,
    limit: Duration,
    /// The text to load in place of the printed module with this key.
    untouched: Mutex<HashMap<Key, Arc<str>>>,
    /// The modules of calls that wait their turn.
    queued: Mutex<Vec<Text>>,
    /// `None` once it has died, until it is needed again.
    worker: Mutex<Option<Process>>,
}

/// PTX and its hash.
type Text = (Key, Arc<str>);

/// The inputs of a call, and their hash.
#[derive(Clone, Copy)]
struct Inputs<'a> {
    key: Key,
    arrays: &'a Arrays,
}

impl Gpu {
    /// Starts a worker and has it load the driver. Without a driver or a card, the error says how to go on.
    pub fn open() -> Result<Gpu, RunError> {
        let (worker, info) = Process::start()?;
        let (untouched, queued, worker) = (Mutex::default(), Mutex::default(), Mutex::new(Some(worker)));
        Ok(Gpu { info, limit: Duration::from_secs(30), untouched, queued, worker })
    }

    /// How long one run of a plan may take before it counts as hung; 30 seconds unless set.
    pub fn with_time_limit(self, limit: Duration) -> Gpu {
        Gpu { limit, ..self }
    }

    /// The card and its driver.
    pub fn info(&self) -> &Info {
        &self.info
    }

    /// Loads `text` as it is, and not as we would print it, whenever a plan has exactly this module.
    pub fn use_text(&self, module: &Module, text: impl AsRef<str>) {
        lock(&self.untouched).insert(printed(module).0, text.as_ref().into());
    }

    /// Runs each plan once and leaves its outputs on the card, which is all that a profiler needs.
    pub fn launch(&self, plans: &[Plan], inputs: &Arrays) -> Vec<Result<(), RunError>> {
        let inputs = Inputs::new(inputs);
        let each = |plan: &Plan| {
            let text = self.text(&plan.module);
            let request = Request::Run { job: job(plan, &text), junk: 0xA5, fetch: false, limit: self.limit };
            self.turn(&[text], inputs, |worker| {
                worker.send(&request)?;
                Ok(match worker.receive()? {
                    Reply::Ran(_) => Ok(()),
                    other => Err(failure(other)),
                })
            })
        };
        plans.iter().map(each).collect()
    }

    fn text(&self, module: &Module) -> Text {
        let ours = printed(module);
        lock(&self.untouched).get(&ours.0).map_or(ours, |text| (blake3::hash(text.as_bytes()), text.clone()))
    }

    /// Waits for the card, sends what the worker lacks, and talks to it. `talk` fails only if the worker has died.
    fn turn<T>(
        &self,
        texts: &[Text],
        inputs: Inputs,
        mut talk: impl FnMut(&mut Process) -> std::io::Result<Result<T, RunError>>,
    ) -> Result<T, RunError> {
        lock(&self.queued).extend_from_slice(texts);
        let mut slot = lock(&self.worker);
        let mut worker = match slot.take() {
            Some(worker) => worker,
            None => Process::start()?.0,
        };
        // Calls whose modules are loaded leave the queue to grow, or each turn would compile just one newcomer.
        let mut wanted = texts.to_vec();
        if texts.iter().all(|text| worker.has(text)) {
            lock(&self.queued).retain(|text| !worker.has(text));
        } else {
            wanted.append(&mut lock(&self.queued));
        }
        let compiles_for_others = wanted.iter().any(|text| !worker.has(text) && !texts.contains(text));
        let mut attempt = |worker: &mut Process, texts: &[Text]| {
            worker.load(texts).and_then(|()| worker.set_inputs(inputs)).and_then(|()| talk(worker))
        };
        let mut answer = attempt(&mut worker, &wanted);
        // Another call's module may have crashed the driver's compiler.
        if answer.is_err() && compiles_for_others && !worker.timed_out() {
            worker = Process::start()?.0;
            answer = attempt(&mut worker, texts);
        }
        let Ok(answer) = answer else { return Err(worker.cause_of_death(self.limit)) };
        if !answer.as_ref().is_err_and(|error| error.kind == RunErrorKind::Fault) {
            *slot = Some(worker);
        }
        answer
    }

    /// Times all the plans, or names the first that failed by its position.
    fn measure_all(&self, plans: &[(&Plan, Text)], inputs: Inputs) -> Result<Vec<Timing>, (usize, RunError)> {
        let texts: Vec<Text> = plans.iter().map(|(_, text)| text.clone()).collect();
        let jobs = plans.iter().map(|(plan, text)| job(plan, text)).collect();
        let request = Request::Measure { jobs, limit: self.limit };
        let mut working = 0;
        let timings = self.turn(&texts, inputs, |worker| {
            worker.send(&request)?;
            loop {
                match worker.receive()? {
                    Reply::Working(at) => working = at,
                    Reply::Measured(timings) => return Ok(Ok(timings)),
                    other => return Ok(Err(failure(other))),
                }
            }
        });
        timings.map_err(|error| (working, error))
    }
}

impl Backend for Gpu {
    fn name(&self) -> &'static str {
        "gpu"
    }

    fn run(&self, plan: &Plan, inputs: &Arrays, schedule: Schedule) -> Result<Run, RunError> {
        let (text, junk) = match schedule {
            Schedule::Usual => (self.text(&plan.module), 0xA5),
            Schedule::Other => (printed(&reorder::reordered(&plan.module)), 0x3C),
        };
        let request = Request::Run { job: job(plan, &text), junk, fetch: true, limit: self.limit };
        self.turn(&[text], Inputs::new(inputs), |worker| {
            worker.send(&request)?;
            let resources = match worker.receive()? {
                Reply::Ran(resources) => resources,
                other => return Ok(Err(failure(other))),
            };
            let mut outputs = Arrays::new();
            for buffer in plan.buffers.iter().filter(|buffer| buffer.role != Role::Scratch) {
                let mut array = plan.blank_output(buffer, inputs, self.info.sms).map_err(std::io::Error::other)?;
                worker.receive_bytes(array.bytes_mut())?;
                outputs.insert(buffer.name.clone(), array);
            }
            Ok(Ok(Run { outputs, profile: None, resources, races: Vec::new() }))
        })
    }

    fn measure(&self, plans: &[&Plan], inputs: &Arrays) -> Option<Vec<Result<Timing, RunError>>> {
        let inputs = Inputs::new(inputs);
        let mut remaining: Vec<_> = plans.iter().map(|&plan| (plan, self.text(&plan.module))).collect();
        let mut failures = Vec::new();
        let mut results = Vec::new();
        while !remaining.is_empty() {
            match self.measure_all(&remaining, inputs) {
                Ok(timings) => {
                    results.extend(timings.into_iter().map(Ok));
                    break;
                }
                Err((at, error)) => {
                    remaining.remove(at);
                    failures.push((at, error));
                }
            }
        }
        // Undoing the removals, last first, puts each failure back in its place.
        failures.into_iter().rev().for_each(|(at, error)| results.insert(at, Err(error)));
        Some(results)
    }
}

impl Inputs<'_> {
    fn new(arrays: &Arrays) -> Inputs<'_> {
        let mut hasher = blake3::Hasher::new();
        for (name, array) in arrays {
            hasher.update(format!("{:?}", (name, array.element(), array.len())).as_bytes()).update(array.bytes());
        }
        Inputs { key: hasher.finalize(), arrays }
    }
}

fn printed(module: &Module) -> Text {
    let text = module.without_lines().to_string();
    (blake3::hash(text.as_bytes()), text.into())
}

fn job(plan: &Plan, (module, _): &Text) -> Job {
    Job {
        module: *module,
        kernel: plan.kernel.clone(),
        params: plan.params.clone(),
        buffers: plan.buffers.clone(),
        setup: plan.setup.clone(),
        steps: plan.steps.clone(),
    }
}

/// The error in a reply that is not the one hoped for.
fn failure(reply: Reply) -> RunError {
    match reply {
        Reply::Failed(kind, message) => RunError::new(kind, message),
        other => RunError::new(RunErrorKind::Fault, format!("the GPU's worker answered out of turn: {other:?}")),
    }
}

/// A panic under these locks leaves nothing half done: the worker is taken out of its slot while it is in use.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
