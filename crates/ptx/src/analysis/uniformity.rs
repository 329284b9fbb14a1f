//! Which values and blocks are the same for all threads of a thread block.
//!
//! After Coutinho et al., "Divergence Analysis and Optimizations" (PACT 2011), and as cautious as barriers need.
//! Divergence starts at thread indices and at anything read from memory that may change. It spreads to whatever
//! reads a divergent value, to every block between a divergent branch and its post-dominator, to the values defined
//! there, and to the phis where those paths meet.

use super::{Def, Flow, Value};
use crate::ir::{Base, BlockId, Effect, Inst, Space};

/// The verdict on each value and block.
#[derive(Clone, Debug)]
pub struct Uniformity {
    divergent: Vec<bool>,
    /// For each block, a divergent branch that decides whether, or how often, a thread runs it.
    governed_by: Vec<Option<BlockId>>,
}

impl Uniformity {
    /// Analyses a kernel's body.
    pub fn new(flow: &Flow) -> Uniformity {
        let ssa = &flow.ssa;
        let mut readers: Vec<Vec<Value>> = vec![Vec::new(); ssa.len()];
        let mut defined: Vec<Vec<Value>> = vec![Vec::new(); flow.cfg.block_count()];
        let mut branches: Vec<Vec<BlockId>> = vec![Vec::new(); ssa.len()];
        let mut pending = Vec::new();
        for value in ssa.values() {
            ssa.inputs(value).iter().for_each(|input| readers[input.index()].push(value));
            match ssa.def(value) {
                Def::Undefined => pending.push(value),
                Def::Inst(point, _) if differs_by_thread(flow, flow.inst(*point)) => pending.push(value),
                _ => defined[ssa.block(value).index()].push(value),
            }
        }
        for &block in flow.cfg.order() {
            ssa.condition(block).iter().for_each(|condition| branches[condition.index()].push(block));
        }

        let mut result = Uniformity { divergent: vec![false; ssa.len()], governed_by: vec![None; defined.len()] };
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut result.divergent[value.index()], true) {
                continue;
            }
            pending.extend(&readers[value.index()]);
            for &branch in &branches[value.index()] {
                for block in flow.divergent_region(branch) {
                    result.governed_by[block.index()].get_or_insert(branch);
                    pending.append(&mut defined[block.index()]);
                }
                let joined = flow.post.parent(branch).map_or(&[][..], |join| &defined[join.index()]);
                pending.extend(joined.iter().filter(|&&value| matches!(ssa.def(value), Def::Phi(..))));
            }
        }
        result
    }

    /// Whether all threads of a block compute the same value.
    pub fn is_uniform(&self, value: Value) -> bool {
        !self.divergent[value.index()]
    }

    /// A divergent branch that lets only some threads run the block; `None` if all run it, equally often.
    pub fn governing_branch(&self, block: BlockId) -> Option<BlockId> {
        self.governed_by[block.index()]
    }
}

fn differs_by_thread(flow: &Flow, inst: &Inst) -> bool {
    let per_block = |name: &str| ["%ctaid", "%nctaid", "%ntid"].iter().any(|stem| name.starts_with(stem));
    let of_the_kernel = |base: &Base| !matches!(base, Base::Symbol(name) if flow.body.variable(name).is_some());
    match inst.effect() {
        Effect::Pure => !inst.specials().iter().all(|name| per_block(name)),
        Effect::Load if inst.space() == Some(Space::Param) => !inst.address().is_some_and(|at| of_the_kernel(&at.base)),
        Effect::Load => inst.space() != Some(Space::Const) && !inst.has("nc"),
        Effect::Barrier => false,
        _ => true,
    }
}
