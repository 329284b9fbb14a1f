//! Which registers hold a value that may still be read.

use super::Cfg;
use crate::ir::{BlockId, Body, Reg};

/// The registers live where each block starts. A guarded definition does not end a register's life.
#[derive(Clone, Debug)]
pub struct Liveness {
    /// Sorted.
    live_in: Vec<Vec<Reg>>,
}

impl Liveness {
    /// Walks back from each use to its definitions, so the cost follows the size of the answer.
    pub fn new(body: &Body, cfg: &Cfg) -> Liveness {
        let mut exposed: Vec<Vec<BlockId>> = vec![Vec::new(); body.regs.len()];
        let mut killed: Vec<Vec<BlockId>> = vec![Vec::new(); body.regs.len()];
        for &block in cfg.order() {
            let mut read = |reg: Reg, killed: &[Vec<BlockId>]| {
                if killed[reg.index()].last() != Some(&block) {
                    exposed[reg.index()].push(block);
                }
            };
            for inst in &body[block].insts {
                inst.uses().into_iter().for_each(|reg| read(reg, &killed));
                if inst.guard.is_none() {
                    inst.defs().into_iter().for_each(|reg| killed[reg.index()].push(block));
                }
            }
            body[block].terminator.condition().into_iter().for_each(|reg| read(reg, &killed));
        }
        let mut live_in: Vec<Vec<Reg>> = vec![Vec::new(); body.blocks.len()];
        let mut kills: Vec<Option<Reg>> = vec![None; body.blocks.len()];
        for ((mut pending, killed), reg) in exposed.into_iter().zip(&killed).zip((0..).map(Reg)) {
            killed.iter().for_each(|block| kills[block.index()] = Some(reg));
            while let Some(block) = pending.pop() {
                if live_in[block.index()].last() != Some(&reg) {
                    live_in[block.index()].push(reg);
                    pending.extend(cfg.predecessors(block).iter().filter(|from| kills[from.index()] != Some(reg)));
                }
            }
        }
        Liveness { live_in }
    }

    /// The registers live where the block starts, in order.
    pub fn live_in(&self, block: BlockId) -> &[Reg] {
        &self.live_in[block.index()]
    }

    /// Whether the register is live where the block starts.
    pub fn is_live_in(&self, block: BlockId, reg: Reg) -> bool {
        self.live_in(block).binary_search(&reg).is_ok()
    }

    /// The registers live after the block's terminator, in order.
    pub fn live_out(&self, cfg: &Cfg, block: BlockId) -> Vec<Reg> {
        let mut live: Vec<Reg> = cfg.successors(block).iter().flat_map(|&next| self.live_in(next)).copied().collect();
        live.sort_unstable();
        live.dedup();
        live
    }
}
