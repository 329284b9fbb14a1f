//! Which short branches ptxas turns into guarded instructions.

use reconverge_ptx::analysis::Cfg;
use reconverge_ptx::{BlockId, Body, Effect, Terminator};

/// The most machine instructions in the arm of an `if`, and in both arms of an `if` with an `else`.
const LONGEST_ARM: f32 = 7.0;
const LONGEST_PAIR: f32 = 10.0;

/// For each block that is an arm of such a branch, the block that ends in the branch.
pub fn predicated_arms(body: &Body, cfg: &Cfg, weight: impl Fn(BlockId) -> f32) -> Vec<Option<BlockId>> {
    let can_guard = |block: BlockId| {
        let is_plain = |effect| matches!(effect, Effect::Pure | Effect::Carry | Effect::Load | Effect::Store);
        cfg.predecessors(block).len() == 1 && body[block].insts.iter().all(|inst| is_plain(inst.effect()))
    };
    // The blocks of an arm, which nvcc may have split with a jump, and where it ends.
    let arm = |mut block: BlockId| {
        let mut blocks = Vec::new();
        while let (Terminator::Jump(next), true) = (&body[block].terminator, can_guard(block)) {
            blocks.push(std::mem::replace(&mut block, *next));
        }
        (blocks, block)
    };
    let mut parents = vec![None; body.blocks.len()];
    for &block in cfg.order() {
        let Terminator::Branch { targets, .. } = body[block].terminator else { continue };
        let [(first, join), (second, other_join)] = targets.map(arm);
        let weights = [&first, &second].map(|blocks| blocks.iter().map(|&block| weight(block)).sum::<f32>());
        if join == other_join && weights[0].max(weights[1]) <= LONGEST_ARM && weights[0] + weights[1] <= LONGEST_PAIR {
            first.iter().chain(&second).for_each(|arm| parents[arm.index()] = Some(block));
        }
    }
    parents
}
