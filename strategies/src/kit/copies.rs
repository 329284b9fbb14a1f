//! Merging the copies of some code that unrolling and inlining left, so that lanes at any of them can run it together.

use super::melding::{MOST_COST, meld_for};
use super::{Kernel, Result};
use reconverge_plan::{Context, Failure, Plan};
use reconverge_ptx::analysis::{BlockSet, Cfg, Dominators, Flow, Loop};
use reconverge_ptx::{BlockId, Guard, Terminator, Type};

/// The most copies of a loop that are merged.
const MOST_COPIES: usize = 8;
/// The moves into and out of a merged loop count towards its length, though they run only once.
const MOST_LOOP_COST: f64 = 2.0;

/// Makes two arms one, entered with a flag that says where to go on afterwards. Gives its first block. If they are
/// not alike, the kernel stays as it was.
pub fn merge_arms(kernel: &mut Kernel, starts: [BlockId; 2]) -> Result<BlockId> {
    let cfg = Cfg::new(&kernel.body);
    let dominators = Dominators::new(&cfg);
    merge(
        kernel,
        starts,
        starts.map(|start| cfg.reach([start], |block| !dominators.dominates(start, block))),
        MOST_COST,
    )
}

/// Runs `rewrite` on the plan, after making one loop of the busy copies of the one that loses most. Threads then go
/// round that once for each copy, as they do the inner loop of a nest.
pub fn with_one_copy<T>(plan: Plan, context: &Context, rewrite: impl FnOnce(Plan, &Context) -> Result<T>) -> Result<T> {
    let mut kernel = Kernel::new(plan, context.profile, "merge")?;
    let mut copies = copies_of_worst_loop(&kernel, context).into_iter();
    let (Some(mut header), mut merged) = (copies.next(), false) else { return rewrite(kernel.plan, context) };
    for copy in copies {
        let flow = Flow::new(&kernel.body);
        let Some((first, second)) = with_its_exits(&flow, header).zip(with_its_exits(&flow, copy)) else { continue };
        if let Ok(head) = merge(&mut kernel, [header, copy], [first, second], MOST_LOOP_COST) {
            (header, merged) = (kernel.body[head].terminator.targets()[0], true);
        }
    }
    if !merged {
        return rewrite(kernel.plan, context);
    }
    let plan = kernel.finish_in_place().normalised();
    let profile = context.bench.profile(&plan)?;
    rewrite(plan, &Context { profile: &profile, ..*context })
}

/// The headers of the loops that come from the same line as the one at the worst site, and are about as long and busy.
fn copies_of_worst_loop(kernel: &Kernel, context: &Context) -> Vec<BlockId> {
    let (flow, sites) = (Flow::new(&kernel.body), kernel.sites(context.options).unwrap_or_default());
    let Some(worst) = sites.first().and_then(|site| flow.loops.innermost(site.block)) else { return Vec::new() };
    let line = |found: &Loop| &kernel.body[found.latches[0]].origin;
    let length = |found: &Loop| found.blocks.iter().map(|&block| kernel.body[block].insts.len()).sum::<usize>();
    let issued = |found: &Loop| kernel.issued(found.blocks.iter().copied());
    let is_copy = |other: &&Loop| {
        (other.parent, other.blocks.len(), line(other)) == (worst.parent, worst.blocks.len(), line(worst))
            && length(other).abs_diff(length(worst)) <= length(worst) / 4
            && issued(other) >= issued(worst) / 8.0
    };
    flow.loops.iter().filter(is_copy).take(MOST_COPIES).map(|found| found.header).collect()
}

/// A loop's blocks, and those on its ways out until they meet.
fn with_its_exits(flow: &Flow, header: BlockId) -> Option<BlockSet> {
    let found = flow.loops.headed_by(header)?;
    let after = flow.post.ancestors(header).find(|&block| !found.contains(block))?;
    let blocks = flow.cfg.reach([header], |block| block == after);
    blocks.iter().all(|&block| flow.dominators.dominates(header, block)).then_some(blocks)
}

fn merge(kernel: &mut Kernel, starts: [BlockId; 2], own: [BlockSet; 2], most_cost: f64) -> Result<BlockId> {
    let before = kernel.body.clone();
    let merged = behind_one_branch(kernel, starts, own).and_then(|head| Ok((head, meld_for(kernel, head, most_cost)?)));
    let (head, body) = merged.inspect_err(|_| kernel.body = before)?;
    kernel.body = body;
    Ok(head)
}

fn behind_one_branch(kernel: &mut Kernel, starts: [BlockId; 2], own: [BlockSet; 2]) -> Result<BlockId> {
    let cfg = Cfg::new(&kernel.body);
    let leaves_to = |own: &BlockSet| {
        let targets: BlockSet =
            own.iter().flat_map(|&block| cfg.successors(block)).copied().filter(|next| !own.contains(next)).collect();
        targets.first().copied().filter(|target| targets.len() == 1 && !starts.contains(target))
    };
    let (Some(first), Some(second), true) = (leaves_to(&own[0]), leaves_to(&own[1]), own[0].is_disjoint(&own[1]))
    else {
        return Err(Failure::declined("an arm has several ways out"));
    };
    let mut cursor = kernel.cursor();
    let (flag, head, join) = (Guard::when(cursor.reg(Type::Pred)), cursor.block(), cursor.block());
    cursor.go_to(head).end(Terminator::branch(flag, starts[0], starts[1]));
    cursor.go_to(join).end(Terminator::branch(flag, first, second));
    for (((start, own), after), value) in starts.into_iter().zip(&own).zip([first, second]).zip([1, 0]) {
        let enter = cursor.start();
        cursor.emit(format!("mov.pred {}, {value}; bra {head};", flag.reg))?;
        let entries = cfg.predecessors(start).iter().filter(|from| !own.contains(from));
        entries.for_each(|&from| cursor.body[from].terminator.retarget(start, enter));
        own.iter().for_each(|&block| cursor.body[block].terminator.retarget(after, join));
    }
    Ok(head)
}
