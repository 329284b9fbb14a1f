//! Backward slices: the instructions and branches that some others depend on.

use super::{Def, Flow, Point, Value};
use crate::ir::{BlockId, Body, Effect, Terminator};
use std::collections::BTreeSet;

/// What is needed to run some instructions as the whole body would. Dependences through memory are not followed.
#[derive(Clone, Debug, Default)]
pub struct Slice {
    /// The instructions.
    pub insts: BTreeSet<Point>,
    /// The blocks whose branches decide whether those run, or which values they see.
    pub branches: BTreeSet<BlockId>,
}

impl Slice {
    /// The slice of the instructions at `roots`, and of the conditions of `branches`.
    pub fn new(
        flow: &Flow,
        roots: impl IntoIterator<Item = Point>,
        branches: impl IntoIterator<Item = BlockId>,
    ) -> Slice {
        enum Need {
            Inst(Point),
            Branch(BlockId),
            Value(Value),
        }
        let deciders = flow.control_dependences();
        let deciding = |block: BlockId| deciders[block.index()].iter().copied().map(Need::Branch);
        let (mut slice, mut seen) = (Slice::default(), vec![false; flow.ssa.len()]);
        let mut pending: Vec<Need> =
            roots.into_iter().map(Need::Inst).chain(branches.into_iter().map(Need::Branch)).collect();
        while let Some(need) = pending.pop() {
            match need {
                Need::Inst(point) if slice.insts.insert(point) => {
                    pending.extend(flow.ssa.uses(point).iter().copied().map(Need::Value).chain(deciding(point.block)));
                    if flow.inst(point).effect() == Effect::Carry {
                        let carries = flow.insts().filter(|(_, inst)| inst.effect() == Effect::Carry);
                        let sets_the_flag =
                            |earlier: &Point| earlier.block != point.block || earlier.index < point.index;
                        pending.extend(carries.map(|(earlier, _)| earlier).filter(sets_the_flag).map(Need::Inst));
                    }
                }
                Need::Branch(block) if slice.branches.insert(block) => {
                    pending.extend(flow.ssa.condition(block).map(Need::Value).into_iter().chain(deciding(block)));
                }
                Need::Value(value) if !std::mem::replace(&mut seen[value.index()], true) => match flow.ssa.def(value) {
                    Def::Undefined => {}
                    Def::Inst(point, kept) => {
                        pending.extend(kept.map(Need::Value).into_iter().chain([Need::Inst(*point)]))
                    }
                    Def::Phi(_, incoming) => {
                        for &(from, value) in incoming {
                            pending.extend(deciding(from).chain([Need::Value(value)]));
                            pending.extend((flow.cfg.successors(from).len() > 1).then_some(Need::Branch(from)));
                        }
                    }
                },
                _ => {}
            }
        }
        slice
    }

    /// A copy of the body with all else removed. Blocks keep their numbers.
    pub fn extract(&self, flow: &Flow) -> Body {
        let mut body = flow.body.clone();
        for block in body.block_ids() {
            let mut points = (0..).map(|index| Point { block, index });
            body[block].insts.retain(|_| points.next().is_some_and(|point| self.insts.contains(&point)));
            if body[block].terminator.condition().is_some() && !self.branches.contains(&block) {
                body[block].terminator = flow.post.parent(block).map_or(Terminator::Return, Terminator::Jump);
            }
        }
        body
    }
}
