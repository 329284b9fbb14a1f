//! What ties a thread to its neighbours or to its place, and so forbids moving it or making it wait.

use super::identity::is_identity;
use super::memory::{Provenance, overlap, writes};
use super::{Kernel, Result};
use reconverge_plan::{Failure, Plan};
use reconverge_ptx::analysis::{Atom, Flow, Point, Polynomials, Slice};
use reconverge_ptx::{BlockId, Body, Effect, FunctionKind, Inst, Name, Space};
use std::collections::BTreeSet;

/// What a rewrite does to the threads that run some code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// They stay on their lanes, but wait for others of their warp or block.
    Wait,
    /// They also move to other lanes of their block.
    MoveInBlock,
    /// They move to any block, and run at any time.
    MoveInGrid,
}

/// Whether threads may wait for each other, or hand each other something, at an instruction.
pub fn is_tie(inst: &Inst) -> bool {
    matches!(inst.effect(), Effect::Barrier | Effect::Warp | Effect::Fence) || inst.is_synchronising()
}

/// Declines, with the line and the reason, unless the code in `blocks` and all that it calls can take the change.
pub fn require_free(kernel: &Kernel, blocks: impl IntoIterator<Item = BlockId>, change: Change) -> Result {
    let (module, blocks) = (&kernel.plan.module, BTreeSet::from_iter(blocks));
    let releases = module.insts().any(|inst| inst.has("exch"));
    // Every block has the same table.
    let change = if kernel.table.is_some() { change.min(Change::MoveInBlock) } else { change };
    check(&kernel.plan, &kernel.body, &blocks, change, false, releases)?;
    let calls: Vec<&Inst> =
        blocks.iter().flat_map(|&block| &kernel.body[block].insts).filter(|inst| inst.call().is_some()).collect();
    let indirect = |inst: &Inst| inst.call().is_some_and(|call| call.callee.reg().is_some());
    let called = module.reachable(calls.iter().flat_map(|inst| inst.symbols()).map(Name::as_str));
    let called_bodies = called.iter().filter_map(|name| module.function(name)?.body.as_ref());
    let calls_any = calls.iter().copied().chain(called_bodies.flat_map(Body::insts)).any(indirect);
    for function in module.functions.iter().filter(|function| function.kind == FunctionKind::Device) {
        if let Some(body) = function.body.as_ref().filter(|_| calls_any || called.contains(&function.name)) {
            check(&kernel.plan, body, &body.block_ids().collect(), change, true, releases)?;
        }
    }
    Ok(())
}

fn check(plan: &Plan, body: &Body, blocks: &BTreeSet<BlockId>, change: Change, called: bool, releases: bool) -> Result {
    let is_shared =
        |name: &&Name| body.variable(name).or(plan.module.variable(name)).is_some_and(|it| it.space == Space::Shared);
    let insts = || blocks.iter().flat_map(|&block| &body[block].insts);
    for inst in insts() {
        let placed = inst.specials().into_iter().find(|name| is_tied_to_place(name) || (called && is_identity(name)));
        let reason = match inst.effect() {
            Effect::Barrier => "a barrier ties the block's threads together".into(),
            Effect::Warp => format!("`{}` ties the warp's lanes together", inst.opcode),
            Effect::Unknown => format!("`{}` may tie threads together", inst.opcode),
            Effect::Fence => "a fence shows that threads signal each other".into(),
            Effect::Load | Effect::Store if inst.is_synchronising() => {
                "threads signal each other through this access".into()
            }
            Effect::Atomic if ["acquire", "release", "acq_rel"].iter().any(|order| inst.has(order)) => {
                "threads signal each other through this atomic".into()
            }
            _ if change == Change::Wait => continue,
            _ if change == Change::MoveInGrid
                && (inst.has("cta") || inst.space() == Some(Space::Shared) || inst.symbols().iter().any(is_shared)) =>
            {
                "memory shared within a block ties its threads together".into()
            }
            _ => match placed {
                Some(name) if called => format!("a function that cannot be inlined reads `{name}`"),
                Some(name) => format!("`{name}` depends on where the thread runs"),
                None => continue,
            },
        };
        return Err(Failure::declined_at(&inst.origin, reason));
    }
    let exits =
        blocks.iter().map(|&block| &body[block]).find(|block| block.terminator == reconverge_ptx::Terminator::Exit);
    if let Some(block) = exits.filter(|_| called) {
        return Err(Failure::declined_at(&block.origin, "a function that cannot be inlined ends the thread"));
    }
    let spins =
        insts().any(|inst| inst.opcode == "atom").then(|| spin_wait(plan, body, blocks, (releases, called))).flatten();
    spins.map_or(Ok(()), |inst| Err(Failure::declined_at(&inst.origin, "this atomic may wait for another thread")))
}

fn is_tied_to_place(special: &str) -> bool {
    ["%warpid", "%smid", "%lanemask", "%gridid", "%envreg"].iter().any(|stem| special.starts_with(stem))
        || special.contains("cluster")
        || special.contains("smem")
}

/// An atomic that takes a lock or polls. A retry with a fresh value or at the next address waits for nobody, unless
/// the code also releases locks.
fn spin_wait<'a>(
    plan: &Plan,
    body: &'a Body,
    blocks: &BTreeSet<BlockId>,
    (releases, called): (bool, bool),
) -> Option<&'a Inst> {
    let flow = Flow::new(body);
    let polynomials = Polynomials::new(&flow);
    let provenance = Provenance { plan, flow: &flow, polynomials: &polynomials };
    let waits = |&(point, inst): &(Point, &Inst)| {
        if !called && draws_from_a_counter(&provenance, point) {
            return false;
        }
        let steers = |branches: Vec<BlockId>| Slice::new(&flow, [], branches).insts.contains(&point);
        let locks = releases && (inst.has("cas") || inst.has("exch"));
        if locks || flow.loops.innermost(point.block).is_none() {
            return (locks || flow.cfg.is_on_a_cycle(point.block)) && steers(flow.cfg.order().to_vec());
        }
        flow.loops.around(point.block).any(|around| {
            let repeats =
                flow.ssa.uses(point).iter().all(|&value| polynomials.is_invariant(&Atom::Value(value), around));
            repeats && steers(around.exits.iter().map(|exit| exit.0).collect())
        })
    };
    let atomics = flow.insts().filter(|(point, inst)| inst.opcode == "atom" && blocks.contains(&point.block));
    atomics.into_iter().find(waits).map(|(point, _)| &body[point.block].insts[point.index])
}

/// Whether an atomic adds to a counter that the kernel only ever adds to, as a thread does to get its next item. It
/// gets further with each try, whatever the others do.
fn draws_from_a_counter(provenance: &Provenance, point: Point) -> bool {
    let (flow, counter) = (provenance.flow, provenance.targets(point));
    let adds = |point: Point| {
        let inst = flow.inst(point);
        let amount =
            inst.operands.last().and_then(|amount| provenance.polynomials.operand(point, amount)?.as_constant());
        inst.effect() == Effect::Atomic && inst.has("add") && amount.is_some_and(|it| (1..=1 << 16).contains(&it))
    };
    let mut others =
        flow.insts().filter(|&(other, inst)| writes(inst) && overlap(&counter, &provenance.targets(other)));
    adds(point) && others.all(|(other, _)| adds(other))
}
