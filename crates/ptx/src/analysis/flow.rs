//! The usual analyses of one body, computed together.

use super::{BlockSet, Cfg, Def, Dominators, Liveness, Loops, Point, Ssa, Value};
use crate::ir::{BlockId, Body, Inst};

/// A body with its graph, dominators, loops, liveness and SSA view.
pub struct Flow<'a> {
    /// The code.
    pub body: &'a Body,
    /// Its graph.
    pub cfg: Cfg,
    /// Its dominators.
    pub dominators: Dominators,
    /// Its post-dominators.
    pub post: Dominators,
    /// Its loops.
    pub loops: Loops,
    /// Its live registers.
    pub liveness: Liveness,
    /// Its values.
    pub ssa: Ssa,
}

impl<'a> Flow<'a> {
    /// Analyses a body.
    pub fn new(body: &'a Body) -> Flow<'a> {
        let cfg = Cfg::new(body);
        let (dominators, post, liveness) =
            (Dominators::new(&cfg), Dominators::post(body, &cfg), Liveness::new(body, &cfg));
        let (loops, ssa) = (Loops::new(&cfg, &dominators), Ssa::new(body, &cfg, &dominators, &liveness));
        Flow { body, cfg, dominators, post, loops, liveness, ssa }
    }

    /// The instruction at a point, which must not be a terminator's.
    pub fn inst(&self, point: Point) -> &'a Inst {
        &self.body[point.block].insts[point.index]
    }

    /// A block's instructions with their points.
    pub fn insts_of(&self, block: BlockId) -> impl Iterator<Item = (Point, &'a Inst)> + use<'a> {
        self.body[block].insts.iter().enumerate().map(move |(index, inst)| (Point { block, index }, inst))
    }

    /// The instructions of some blocks, with their points.
    pub fn insts_in(&self, blocks: &BlockSet) -> impl Iterator<Item = (Point, &'a Inst)> {
        blocks.iter().flat_map(|&block| self.insts_of(block))
    }

    /// Every reachable instruction with its point.
    pub fn insts(&self) -> impl Iterator<Item = (Point, &'a Inst)> {
        self.cfg.order().iter().flat_map(|&block| self.insts_of(block))
    }

    /// The instruction that gives a value, if one does and has no guard.
    pub fn definition(&self, value: Value) -> Option<(Point, &'a Inst)> {
        match *self.ssa.def(value) {
            Def::Inst(point, None) => Some((point, self.inst(point))),
            _ => None,
        }
    }

    /// The value that the operand at a position reads, if it is a register.
    pub fn operand(&self, point: Point, at: usize) -> Option<Value> {
        self.ssa.use_of(point, self.inst(point).operands.get(at)?.reg()?)
    }

    /// The blocks that lanes may run after a branch and before they are sure to meet again.
    pub fn divergent_region(&self, branch: BlockId) -> BlockSet {
        let join = self.post.parent(branch);
        self.cfg.reach(self.cfg.successors(branch).iter().copied(), |block| Some(block) == join)
    }

    /// For each block, the branches that decide whether it runs.
    pub fn control_dependences(&self) -> Vec<Vec<BlockId>> {
        let mut deciders = vec![Vec::new(); self.cfg.block_count()];
        for &branch in self.cfg.order().iter().filter(|&&block| self.cfg.successors(block).len() > 1) {
            let join = self.post.parent(branch);
            for &next in self.cfg.successors(branch) {
                let governed = self.post.ancestors(next).take_while(|&block| Some(block) != join);
                governed.for_each(|block| deciders[block.index()].push(branch));
            }
        }
        deciders
    }
}
