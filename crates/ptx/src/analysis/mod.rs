//! Facts derived from a [`Body`](crate::Body). Each is a snapshot: compute it again after an edit.

mod cfg;
mod dominators;
mod flow;
mod liveness;
mod loops;
mod ssa;

pub use cfg::{BlockSet, Cfg};
pub use dominators::Dominators;
pub use flow::Flow;
pub use liveness::Liveness;
pub use loops::{Loop, Loops};
pub use ssa::{Def, Point, Ssa, Value};
