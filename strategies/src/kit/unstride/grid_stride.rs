//! Running a grid-stride loop once in each thread of a larger grid.
//!
//! One thread's trips ran in order, and now will not. So this applies only when they provably do not depend on each
//! other: the index is all that the loop carries, the launch's shape matters only through it, and their accesses to
//! memory may come in any order.

use super::count::{Count, distance};
use super::size::Size;
use super::{groups, line_of};
use crate::kit::Kernel;
use crate::kit::memory::{Provenance, writes};
use crate::kit::trips::{Accesses, Counted};
use reconverge_plan::{Launch, Rewritten};
use reconverge_ptx::analysis::{Def, Flow, Loop, Point, Polynomial, Polynomials, Slice, Value};
use reconverge_ptx::{BlockId, Effect, Inst, Terminator};
use std::collections::HashSet;

/// A grid-stride loop. The compiler may leave several, of which a thread runs one, chosen by a parameter.
struct Strided<'a> {
    found: &'a Loop,
    index: Value,
    /// How many items there are, in the kernel's parameters.
    items: Polynomial,
    /// The block that skips the loop if the first index is out of range.
    guard: BlockId,
    latch: BlockId,
    after: BlockId,
}

impl<'a> Strided<'a> {
    fn of(kernel: &Kernel, flow: &Flow, polynomials: &Polynomials, found: &'a Loop) -> Option<Self> {
        let (&[latch], &[(leaves, after)]) = (&found.latches[..], &found.exits[..]) else { return None };
        let carried = |&&value: &&Value| matches!(flow.ssa.def(value), Def::Phi(block, _) if *block == found.header);
        let [&index] = flow.ssa.on_entry(found.header).iter().filter(carried).collect::<Vec<_>>()[..] else {
            return None;
        };
        let [thread, threads, block, blocks] = ["%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x"].map(Polynomial::special);
        let (own, stride) = (block.times(&threads).plus(&thread, 1), threads.times(&blocks));
        let (first, step) = polynomials.recurrence(index, found)?;
        let below = |block, target| distance(flow, polynomials, block, target).filter(|it| !it.1).map(|it| it.0);
        let room = below(latch, found.header)?.plus(&polynomials.of(index), 1).plus(&step, 1).plus(&first, -1);
        let (items, offset) = (room.clone().plus(&own, 1), first.plus(&own, -1));
        let is_fixed =
            |of: &Polynomial| Size::of(kernel, flow, polynomials, of).is_some_and(|it| !it.follows_the_shape());
        let in_parameters = is_fixed(&items) && is_fixed(&offset);
        (leaves == latch && step == stride && in_parameters).then_some(())?;
        let guards = |&above: &BlockId| {
            let only_way_in =
                |next: BlockId| flow.cfg.predecessors(next).iter().all(|&from| from == above || from == latch);
            let inward = flow.cfg.successors(above).iter().find(|&&next| flow.dominators.dominates(next, found.header));
            inward.is_some_and(|&next| only_way_in(next) && below(above, next).as_ref() == Some(&room))
        };
        let guard = flow.dominators.ancestors(found.header).skip(1).find(guards)?;
        Some(Strided { found, index, items, guard, latch, after })
    }

    fn has_independent_trips(&self, kernel: &Kernel, provenance: &Provenance) -> bool {
        let (flow, accesses) = (provenance.flow, Accesses::new(provenance, self.found));
        let mut outside = flow.insts().filter(|(point, _)| flow.loops.innermost(point.block).is_none());
        outside.all(|(point, inst)| inst.effect() != Effect::Load || accesses.unwritten_address(point).is_some())
            && Counted::new(flow, self.found, &accesses, &kernel.origin).is_ok_and(|counted| {
                groups(flow, &accesses, &counted, kernel).iter().all(|group| !group.ordered || group.points.is_empty())
            })
    }
}

pub fn unstride(whole: &Kernel, provenance: &Provenance) -> Option<Rewritten> {
    let &Provenance { flow, polynomials, .. } = provenance;
    let outermost = flow.loops.iter().filter(|found| found.parent.is_none());
    let loops: Vec<Strided> =
        outermost.map(|found| Strided::of(whole, flow, polynomials, found)).collect::<Option<_>>()?;
    let (first, count) = (loops.first()?, Count::of(whole, flow, polynomials, loops.first()?.found)?);
    let is_sound = |strided: &Strided| {
        let later = flow.cfg.reach([strided.after], |_| false);
        let is_last = loops.iter().all(|other| !later.contains(&other.latch));
        strided.items == first.items && is_last && strided.has_independent_trips(whole, provenance)
    };
    let is_linear = |launch: &&Launch| launch.grid[1..].iter().chain(&launch.block[1..]).all(|it| *it == 1u32.into());
    (whole.launches().iter().all(is_linear) && only_through_index(flow, &loops) && loops.iter().all(is_sound))
        .then_some(())?;

    let mut kernel = whole.clone();
    loops.iter().for_each(|strided| kernel.body[strided.latch].terminator = Terminator::Jump(strided.after));
    let plan = kernel.finish(|mut launch| {
        let blocks = count.span(&launch).max(0u32).div_ceil(launch.block[0].clone());
        // An empty grid stays empty.
        launch.grid[0] = blocks * launch.grid[0].clone().min(1u32);
        vec![launch.into()]
    });
    Some(Rewritten::new(plan, format!("{}: each trip gets a thread", line_of(flow, first.found))))
}

/// Whether nothing happens outside the loop, and nothing inside it reads the launch's shape but through the index.
fn only_through_index(flow: &Flow, loops: &[Strided]) -> bool {
    let tests: Vec<BlockId> = loops.iter().flat_map(|strided| [strided.guard, strided.latch]).collect();
    let harmless = |(point, inst): (Point, &Inst)| match inst.effect() {
        Effect::Pure | Effect::Load => !inst.is_synchronising(),
        Effect::Store | Effect::Atomic | Effect::Carry => {
            flow.loops.innermost(point.block).is_some() && !inst.is_synchronising()
        }
        _ => false,
    };
    let effects: Vec<Point> = flow.insts().filter(|(_, inst)| writes(inst)).map(|(point, _)| point).collect();
    let branches = Slice::new(flow, effects.clone(), []).branches.into_iter().filter(|block| !tests.contains(block));
    let mut pending: Vec<Value> = effects.into_iter().flat_map(|point| flow.ssa.uses(point).iter().copied()).collect();
    pending.extend(branches.filter_map(|block| flow.ssa.condition(block)));
    let mut seen: HashSet<Value> = loops.iter().map(|strided| strided.index).collect();
    while let Some(value) = pending.pop() {
        if seen.insert(value) {
            if matches!(flow.ssa.def(value), Def::Inst(point, _) if !flow.inst(*point).specials().is_empty()) {
                return false;
            }
            pending.extend(flow.ssa.inputs(value));
        }
    }
    flow.insts().all(harmless)
}
