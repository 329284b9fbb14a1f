//! Giving each trip of a loop over items a thread of its own, so that strategies which move threads move items.
//!
//! There are three ways, tried in this order:
//!
//! - [`grid_stride`] enlarges the grid, where the trips of a grid-stride loop have nothing to do with each other.
//! - [`single`] drops loops that the launch is large enough to run once.
//! - [`ahead`] runs the independent part of every trip first, in a launch of its own.
//!
//! All of them assume that the loop's index and bound do not wrap.

mod addresses;
mod ahead;
mod count;
mod grid_stride;
mod single;
mod size;

use super::memory::{Provenance, writes};
use super::ties::is_tie;
use super::trips::{Accesses, Counted, Group};
use super::{Kernel, Result};
use reconverge_plan::{Context, Expr, Knob, Launch, Plan, Rewritten, Values};
use reconverge_ptx::analysis::{Flow, Loop, Polynomials};
use reconverge_ptx::{Inst, Space};

/// The knob with which a user keeps each thread's trips together.
pub const ITEMS: Knob = Knob {
    name: "items",
    values: Values::OneOf(&["trips", "threads"]),
    help: "What moves, if threads loop over items: each trip, or the whole thread; by default trips, where sound",
};

impl Kernel {
    /// As [`Self::new`], but first gives each trip of a loop over items a thread of its own, where that is sound and
    /// [`ITEMS`] allows it.
    pub fn with_one_item_a_thread(plan: Plan, context: &Context, strategy: &str) -> Result<Kernel> {
        let whole = Kernel::new(plan, context.profile, "unstride")?;
        let is_wanted = context.options.text(ITEMS.name) != Some("threads");
        let Some(flat) = is_wanted.then(|| flatten(&whole, context)).flatten() else {
            return Ok(whole.in_the_name_of(strategy));
        };
        let plan = flat.plan.normalised();
        let profile = context.bench.profile(&plan)?;
        let mut kernel = Kernel::new(plan, &profile, strategy)?;
        kernel.notes = flat.notes;
        Ok(kernel)
    }
}

fn flatten(whole: &Kernel, context: &Context) -> Option<Rewritten> {
    let flow = Flow::new(&whole.body);
    let provenance = Provenance { plan: &whole.plan, flow: &flow, polynomials: &Polynomials::new(&flow) };
    grid_stride::unstride(whole, &provenance)
        .or_else(|| single::cut(whole, &provenance, context))
        .or_else(|| ahead::lift(whole, &provenance, context))
}

/// The loop's accesses that go together. What belongs to a warp, a block or a place on the GPU stays with its thread.
fn groups(flow: &Flow, accesses: &Accesses, counted: &Counted, kernel: &Kernel) -> Vec<Group> {
    let has_shared = kernel.variables(Space::Shared).next().is_some();
    let stays = |inst: &Inst| {
        let may_be_shared = inst.space().map_or(has_shared, |space| space == Space::Shared) || inst.has("cta");
        (writes(inst) && may_be_shared) || reads_its_place(inst) || is_tie(inst)
    };
    let points = flow.insts_in(&counted.found.blocks).filter(|(_, inst)| stays(inst)).map(|(point, _)| point).collect();
    accesses.groups(counted).into_iter().chain([Group { points, ordered: true }]).collect()
}

fn reads_its_place(inst: &Inst) -> bool {
    !inst.specials().iter().all(|name| super::identity::is_identity(name))
}

/// The line of a loop's test.
fn line_of(flow: &Flow, found: &Loop) -> String {
    flow.body[found.latches[0]].origin.to_string()
}

/// The launch if `condition` is 1. If it is 0, its grid is empty and nothing runs.
fn only_if(mut launch: Launch, condition: Expr) -> Launch {
    launch.grid[0] = launch.grid[0].clone() * condition;
    launch
}

/// 1 if a whole number is at most `limit`, and else 0.
fn at_most(number: Expr, limit: u32) -> Expr {
    (Expr::from(limit + 1) - number).max(0u32).min(1u32)
}
