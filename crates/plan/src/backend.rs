//! What runs plans: the warp model or a GPU.

use crate::{Arrays, Plan, Profile};
use reconverge_ptx::Origin;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Runs plans. `inputs` holds the contents of each [`Role::Input`](crate::Role::Input) buffer.
pub trait Backend: Sync {
    /// `model` or `gpu`.
    fn name(&self) -> &'static str;

    /// Runs the set-up and the steps once.
    fn run(&self, plan: &Plan, inputs: &Arrays, schedule: Schedule) -> Result<Run, RunError>;

    /// Measures the plans against each other. `None` if the back end predicts times, in each [`Run::profile`].
    fn measure(&self, _plans: &[&Plan], _inputs: &Arrays) -> Option<Vec<Result<Timing, RunError>>> {
        None
    }
}

/// The order in which a back end runs what CUDA leaves unordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Schedule {
    /// As the machine would.
    #[default]
    Usual,
    /// Another legal order, as different as the back end can make it, to see whether outputs depend on the order.
    /// The model also looks for races in shared memory.
    Other,
}

/// The result of running a plan once.
#[derive(Clone, Debug)]
pub struct Run {
    /// Every buffer but scratch, afterwards. Inputs keep their shape.
    pub outputs: Arrays,
    /// From the model only.
    pub profile: Option<Profile>,
    /// What the plan's own kernel takes of an SM: measured on a GPU, estimated by the model.
    pub resources: Option<Resources>,
    /// Races in shared memory, found by the model under [`Schedule::Other`].
    pub races: Vec<Race>,
}

/// What a kernel takes of an SM.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    /// For each thread.
    pub registers: u32,
    /// Static and dynamic, for each block.
    pub shared_bytes: u32,
    /// The warps that fit on an SM over the most that it holds, from 0 to 1.
    pub occupancy: f64,
}

/// Two accesses to shared memory by different threads, one at least a write, with no barrier between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Race {
    /// The variable's name in the source.
    pub variable: String,
    /// The write.
    pub write: Origin,
    /// The other access.
    pub other: Origin,
}

/// A measured time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The median of the repeats.
    pub median_ms: f64,
    /// The 95% confidence interval of the median.
    pub interval_ms: [f64; 2],
    /// How many timed runs there were.
    pub repeats: u32,
}

/// Why a plan did not run to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct RunError {
    /// Whose fault it is.
    pub kind: RunErrorKind,
    /// The cause, and the remedy if one is known.
    pub message: String,
    /// The line, if one is to blame.
    pub origin: Option<Origin>,
}

/// Whose fault a [`RunError`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunErrorKind {
    /// The plan is wrong: a missing argument, an impossible launch, a size past a limit.
    Invalid,
    /// The back end lacks something that the kernel uses.
    Unsupported,
    /// The kernel went wrong as it ran: a bad access, a trap, a deadlock, a runaway loop.
    Fault,
    /// The back end itself cannot run, as with no driver.
    Unavailable,
}

impl RunError {
    /// An error with no line.
    pub fn new(kind: RunErrorKind, message: impl Into<String>) -> RunError {
        RunError { kind, message: message.into(), origin: None }
    }

    /// An error in the plan.
    pub fn invalid(message: impl Into<String>) -> RunError {
        RunError::new(RunErrorKind::Invalid, message)
    }

    /// The same error, blamed on a line.
    pub fn at(self, origin: &Origin) -> RunError {
        RunError { origin: Some(origin.clone()), ..self }
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.iter().try_for_each(|origin| write!(f, "{origin}: "))?;
        f.write_str(&self.message)
    }
}
