//! Tidying the control-flow graph.

use crate::analysis::{Cfg, Dominators, Loops};
use crate::ir::{Block, BlockId, Body, Terminator};

/// Sends every `ret` and `exit` of a kernel to one empty block that returns, and gives that block.
pub fn unify_exits(body: &mut Body) -> BlockId {
    let ends = |block: &Block| matches!(block.terminator, Terminator::Return | Terminator::Exit);
    let origin = body.blocks.iter().rfind(|block| ends(block)).unwrap_or(&body[BlockId::ENTRY]).origin.clone();
    let exit = BlockId(body.blocks.len() as u32);
    body.blocks.iter_mut().filter(|block| ends(block)).for_each(|block| block.terminator = Terminator::Jump(exit));
    body.add_block(Block::new(Terminator::Return, origin))
}

/// Drops unreachable blocks and blocks that only jump, and joins straight-line blocks, but never to one that
/// returns. The blocks that stay keep their order, and are renumbered.
pub fn simplify(body: &mut Body) {
    skip_jumps(body);
    join_blocks(body, |_| true);
    let cfg = Cfg::new(body);
    body.reorder(&body.block_ids().filter(|&block| cfg.is_reachable(block)).collect::<Vec<_>>());
}

/// Where one latch of a loop comes before all the others, makes it an inner loop and the rest a loop around that.
pub(super) fn nest_shared_headers(body: &mut Body) {
    let cfg = Cfg::new(body);
    let dominators = Dominators::new(&cfg);
    let mut before: Vec<Vec<BlockId>> = vec![Vec::new(); body.blocks.len()];
    for found in Loops::new(&cfg, &dominators).iter() {
        let (mut header, mut latches, mut from) =
            (found.header, found.latches.clone(), cfg.predecessors(found.header).to_vec());
        latches.sort_by_key(|&latch| cfg.position(latch));
        while latches.len() > 1 && latches.iter().all(|&latch| dominators.dominates(latches[0], latch)) {
            let inner = latches.remove(0);
            let outer = body.add_block(Block::new(Terminator::Jump(header), body[latches[0]].origin.clone()));
            from.retain(|&block| block != inner);
            from.iter().for_each(|&block| body[block].terminator.retarget(header, outer));
            before[found.header.index()].insert(0, outer);
            header = outer;
        }
    }
    let order =
        before.into_iter().zip((0..).map(BlockId)).flat_map(|(headers, block)| headers.into_iter().chain([block]));
    body.reorder(&order.collect::<Vec<_>>());
}

/// Orders the blocks so that each loop lies in one piece and, but for loops, every edge leads forward.
pub fn lay_out(body: &mut Body) {
    let cfg = Cfg::new(body);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    // A depth-first walk puts last what it visits first, so it must try the ways out of a loop first.
    let mut outermost_first = body.clone();
    for block in &mut outermost_first.blocks {
        block.terminator.targets_mut().sort_by_key(|&target| loops.around(target).count());
    }
    body.reorder(Cfg::new(&outermost_first).order());
}

/// Joins each allowed block to the one that it jumps to, if nothing else leads there and it does not return. No
/// block is renumbered.
pub fn join_blocks(body: &mut Body, allowed: impl Fn(BlockId) -> bool) {
    let cfg = Cfg::new(body);
    for &block in cfg.order().iter().filter(|&&block| allowed(block)) {
        while let Terminator::Jump(next) = body[block].terminator
            && cfg.predecessors(next).len() == 1
            && next != block
            && next != BlockId::ENTRY
            && body[next].terminator != Terminator::Return
        {
            let emptied = Block::new(Terminator::Trap, body[next].origin.clone());
            let Block { insts, terminator, origin, nounroll } = std::mem::replace(&mut body[next], emptied);
            let joined = &mut body[block];
            joined.insts.extend(insts);
            (joined.terminator, joined.origin, joined.nounroll) = (terminator, origin, joined.nounroll || nounroll);
        }
    }
}

fn skip_jumps(body: &mut Body) {
    let mut changed = true;
    while std::mem::take(&mut changed) {
        // Resolved from the end backwards, so a chain costs one pass and a cycle of jumps stays a cycle.
        let mut destination: Vec<BlockId> = body.block_ids().collect();
        for &id in Cfg::new(body).order().iter().rev() {
            let block = &mut body[id];
            block.terminator.map_targets(|target| destination[target.index()]);
            if let [first, rest @ ..] = block.terminator.targets()
                && block.terminator.condition().is_some()
                && rest.iter().all(|target| target == first)
            {
                (block.terminator, changed) = (Terminator::Jump(*first), true);
            }
            if let Terminator::Jump(target) = block.terminator
                && block.insts.is_empty()
                && !block.nounroll
            {
                destination[id.index()] = target;
            }
        }
    }
}
