//! Which trips of a loop can run apart from each other, and which parts of them have to keep their order.

mod counter;
mod hazards;
mod parts;
mod reduction;

pub use counter::Counted;
pub use hazards::{Accesses, Group};
pub use parts::{Trip, inputs};
pub use reduction::Reduction;
