//! Estimates the registers that ptxas gives a thread.

use super::selection::Selection;
use reconverge_ptx::analysis::{Cfg, Liveness};
use reconverge_ptx::{Body, Reg, Type};
use std::collections::HashSet;

/// The stack pointer, and what ptxas spends on running loads and arithmetic ahead.
const SPARE: u32 = 8;
const FEWEST: u32 = 16;

/// The most words that are live at once, less those that stay in constant memory, and some to spare.
pub fn estimate(body: &Body, cfg: &Cfg, selection: &Selection) -> u32 {
    let liveness = Liveness::new(body, cfg);
    let words = |reg: Reg| match body.type_of(reg) {
        ty if ty == Type::Pred || selection.is_constant(reg) => 0,
        ty => ty.bytes().div_ceil(4),
    };
    let mut most = 0;
    for &block in cfg.order() {
        let mut live: HashSet<Reg> = liveness.live_out(cfg, block).into_iter().collect();
        let mut held: u32 = live.iter().map(|&reg| words(reg)).sum();
        for inst in body[block].insts.iter().rev() {
            most = most.max(held);
            held -=
                inst.defs().into_iter().filter(|reg| inst.guard.is_none() && live.remove(reg)).map(words).sum::<u32>();
            held += inst.uses().into_iter().filter(|&reg| live.insert(reg)).map(words).sum::<u32>();
        }
    }
    (most + SPARE).max(FEWEST)
}
