//! Tidying the control-flow graph.

use crate::analysis::Cfg;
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
    let cfg = Cfg::new(body);
    for &block in cfg.order() {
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
    let cfg = Cfg::new(body);
    body.reorder(&body.block_ids().filter(|&block| cfg.is_reachable(block)).collect::<Vec<_>>());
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
