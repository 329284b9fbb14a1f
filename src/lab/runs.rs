//! One back end with one set of inputs, which runs no plan twice.
//!
//! Callers may be rayon workers. One that waits for a run in progress simply blocks, and the run itself happens on a
//! thread of its own, so a worker never steals a task that waits for the run that it is in the middle of.

use crate::workload::Data;
use reconverge_plan::{Arrays, Backend, Plan, Profile, Race, Resources, Run, RunError, RunErrorKind, Schedule};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

/// Does the back ends' parallel work. Its workers never wait for the cache.
static POOL: LazyLock<rayon::ThreadPool> =
    LazyLock::new(|| rayon::ThreadPoolBuilder::new().build().expect("threads can be started"));

/// What is kept of a run.
#[derive(Debug)]
pub struct Outcome {
    /// The buffers whose bits are not the baseline's; all of them for the baseline itself.
    pub changed: Arrays,
    /// From the model only.
    pub profile: Option<Arc<Profile>>,
    /// Registers, shared memory and occupancy.
    pub resources: Option<Resources>,
    /// Found under [`Schedule::Other`].
    pub races: Vec<Race>,
}

type Cell = Arc<OnceLock<Result<Arc<Outcome>, RunError>>>;

pub struct Runs {
    pub backend: Arc<dyn Backend + Send>,
    pub data: Arc<Data>,
    pub baseline: Plan,
    baseline_hash: blake3::Hash,
    /// By the plan's hash, and whether the schedule is the usual one.
    cache: Mutex<HashMap<(blake3::Hash, bool), Cell>>,
}

impl Runs {
    pub fn new(backend: Arc<dyn Backend + Send>, data: Arc<Data>, baseline: &Plan) -> Runs {
        let baseline = data.bind(baseline);
        Runs { backend, data, baseline_hash: baseline.fingerprint(), baseline, cache: Mutex::default() }
    }

    pub fn run(&self, plan: &Plan, schedule: Schedule) -> Result<Arc<Outcome>, RunError> {
        let plan = self.data.bind(plan);
        self.cached(&plan, plan.fingerprint(), schedule)
    }

    pub fn run_baseline(&self) -> Result<Arc<Outcome>, RunError> {
        self.cached(&self.baseline, self.baseline_hash, Schedule::Usual)
    }

    fn cached(&self, plan: &Plan, hash: blake3::Hash, schedule: Schedule) -> Result<Arc<Outcome>, RunError> {
        let key = (hash, schedule == Schedule::Usual);
        let cell = Arc::clone(self.cache.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default());
        let outcome = cell.get_or_init(|| {
            let baseline = (key != (self.baseline_hash, true)).then(|| self.run_baseline()).transpose()?;
            let Run { mut outputs, profile, resources, races } = self.uncached(plan, schedule)?;
            if let Some(baseline) = baseline {
                outputs.retain(|name, array| baseline.changed.get(name).is_none_or(|own| own.bytes() != array.bytes()));
            }
            Ok(Arc::new(Outcome { changed: outputs, profile: profile.map(Arc::new), resources, races }))
        });
        outcome.clone()
    }

    /// A panic in the back end costs this run only.
    pub fn uncached(&self, plan: &Plan, schedule: Schedule) -> Result<Run, RunError> {
        let work = || POOL.install(|| self.backend.run(plan, &self.data.inputs, schedule));
        std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|_| {
            Err(RunError::new(RunErrorKind::Fault, format!("the {} back end panicked", self.backend.name())))
        })
    }
}
