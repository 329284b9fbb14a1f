//! The parts that strategies are built from. Outside plug-ins can use them too.

mod copies;
mod counts;
pub mod cycle;
pub mod emit;
pub mod identity;
mod isolate;
mod kernel;
pub mod melding;
pub mod memory;
pub mod pool;
pub mod regather;
pub mod region;
pub mod state;
mod table;
pub mod ties;
pub mod tiles;
pub(crate) mod trips;
mod unstride;
pub mod words;

pub use copies::with_one_copy;
pub use counts::{Arm, SITE, allows, at_line, is_outside_loops, weight};
pub use kernel::Kernel;
pub use unstride::ITEMS;

/// What a step of a rewrite gives.
pub type Result<T = ()> = std::result::Result<T, reconverge_plan::Failure>;

/// The first few distinct lines, for a note.
pub fn list_lines(lines: impl IntoIterator<Item = reconverge_ptx::Origin>) -> String {
    let lines: std::collections::BTreeSet<_> = lines.into_iter().collect();
    let shown: Vec<String> = lines.iter().take(3).map(ToString::to_string).collect();
    shown.join(", ") + &if lines.len() > 3 { format!(" and {} more", lines.len() - 3) } else { String::new() }
}
