//! Natural loops and their nesting. A cycle with two ways in is not a loop here.

use super::{BlockSet, Cfg, Dominators};
use crate::ir::BlockId;

/// The blocks that a header dominates and that lead back to it.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The only way in.
    pub header: BlockId,
    /// All blocks, those of inner loops included.
    pub blocks: BlockSet,
    /// The blocks with an edge back to the header.
    pub latches: Vec<BlockId>,
    /// The edges that leave the loop.
    pub exits: Vec<(BlockId, BlockId)>,
    /// The header of the loop around this one.
    pub parent: Option<BlockId>,
}

impl Loop {
    /// Whether the block is in this loop or one inside it.
    pub fn contains(&self, block: BlockId) -> bool {
        self.blocks.contains(&block)
    }
}

/// All loops of a body.
#[derive(Clone, Debug)]
pub struct Loops {
    all: Vec<Loop>,
    innermost: Vec<Option<usize>>,
}

impl Loops {
    /// Finds the loops.
    pub fn new(cfg: &Cfg, dominators: &Dominators) -> Loops {
        let mut loops = Loops { all: Vec::new(), innermost: vec![None; cfg.block_count()] };
        for &header in cfg.order() {
            let from_inside = |&block: &BlockId| dominators.dominates(header, block);
            let latches: Vec<BlockId> = cfg.predecessors(header).iter().copied().filter(from_inside).collect();
            if latches.is_empty() {
                continue;
            }
            let mut blocks = cfg.reach_back(latches.iter().copied(), |block| block == header);
            blocks.insert(header);
            let edges = blocks.iter().flat_map(|&from| cfg.successors(from).iter().map(move |&to| (from, to)));
            let exits = edges.filter(|(_, to)| !blocks.contains(to)).collect();
            let parent = loops.innermost(header).map(|outer| outer.header);
            blocks.iter().for_each(|block| loops.innermost[block.index()] = Some(loops.all.len()));
            loops.all.push(Loop { header, blocks, latches, exits, parent });
        }
        loops
    }

    /// Every loop, outer ones before those inside them.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Loop> {
        self.all.iter()
    }

    /// The smallest loop that holds the block.
    pub fn innermost(&self, block: BlockId) -> Option<&Loop> {
        self.innermost[block.index()].map(|at| &self.all[at])
    }

    /// The loop that starts at this block.
    pub fn headed_by(&self, block: BlockId) -> Option<&Loop> {
        self.innermost(block).filter(|found| found.header == block)
    }

    /// The loops that hold the block, from the inside out.
    pub fn around(&self, block: BlockId) -> impl Iterator<Item = &Loop> {
        std::iter::successors(self.innermost(block), |inner| self.innermost(inner.parent?))
    }
}
