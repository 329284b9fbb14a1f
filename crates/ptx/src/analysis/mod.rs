//! Facts derived from a [`Body`](crate::Body). Each is a snapshot: compute it again after an edit.

mod cfg;
mod dominators;
mod flow;
mod liveness;
mod loops;
mod polynomial;
mod slice;
mod ssa;
mod uniformity;

pub use cfg::{BlockSet, Cfg};
pub use dominators::Dominators;
pub use flow::Flow;
pub use liveness::Liveness;
pub use loops::{Loop, Loops};
pub use polynomial::{Atom, Polynomial, Polynomials};
pub use slice::Slice;
pub use ssa::{Def, Point, Ssa, Value};
pub use uniformity::Uniformity;
