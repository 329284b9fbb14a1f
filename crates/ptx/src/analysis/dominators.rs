//! Dominator and post-dominator trees.

use super::Cfg;
use crate::ir::{BlockId, Body, Terminator};
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};

/// A dominator tree, or a post-dominator tree rooted at a virtual exit.
#[derive(Clone, Debug)]
pub struct Dominators {
    parent: Vec<Option<BlockId>>,
    children: Vec<Vec<BlockId>>,
    /// When a walk of the tree enters and leaves each block.
    interval: Vec<(u32, u32)>,
}

impl Dominators {
    /// `a` dominates `b` when every path from the entry to `b` passes `a`.
    pub fn new(cfg: &Cfg) -> Dominators {
        Self::of(&cfg.graph(), NodeIndex::new(0), cfg.block_count())
    }

    /// `a` post-dominates `b` when every path from `b` to a `ret` or `exit` passes `a`.
    ///
    /// Paths that end in `trap`, or never end, do not count: lanes do not wait for them to reconverge.
    pub fn post(body: &Body, cfg: &Cfg) -> Dominators {
        let mut graph = cfg.graph();
        graph.reverse();
        let exit = graph.add_node(());
        for &block in cfg.order() {
            if matches!(body[block].terminator, Terminator::Return | Terminator::Exit) {
                graph.add_edge(exit, NodeIndex::new(block.index()), ());
            }
        }
        Self::of(&graph, exit, cfg.block_count())
    }

    fn of(graph: &DiGraph<(), ()>, root: NodeIndex, count: usize) -> Dominators {
        let tree = simple_fast(graph, root);
        let parent_of = |at| tree.immediate_dominator(NodeIndex::new(at)).map(|node| BlockId(node.index() as u32));
        let parent: Vec<_> = (0..count).map(|at| parent_of(at).filter(|parent| parent.index() < count)).collect();
        let (mut children, mut stack) = (vec![Vec::new(); count], Vec::new());
        for (parent, block) in parent.iter().zip((0..).map(BlockId)) {
            match parent {
                Some(parent) => children[parent.index()].push(block),
                None => stack.push((block, true)),
            }
        }
        let (mut interval, mut clock) = (vec![(0, 0); count], 0);
        while let Some((block, entering)) = stack.pop() {
            clock += 1;
            if entering {
                interval[block.index()].0 = clock;
                stack.push((block, false));
                stack.extend(children[block.index()].iter().map(|&child| (child, true)));
            } else {
                interval[block.index()].1 = clock;
            }
        }
        Dominators { parent, children, interval }
    }

    /// The immediate dominator or post-dominator; `None` at a root.
    pub fn parent(&self, block: BlockId) -> Option<BlockId> {
        self.parent[block.index()]
    }

    /// The blocks whose parent this is.
    pub fn children(&self, block: BlockId) -> &[BlockId] {
        &self.children[block.index()]
    }

    /// The block itself, its parent, and so on up.
    pub fn ancestors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        std::iter::successors(Some(block), |&block| self.parent(block))
    }

    /// Whether `a` is `b` or one of its ancestors.
    pub fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        let (outer, inner) = (self.interval[a.index()], self.interval[b.index()]);
        outer.0 <= inner.0 && inner.1 <= outer.1
    }

    /// The nearest block that dominates all of `blocks`.
    pub fn common(&self, blocks: impl IntoIterator<Item = BlockId>) -> Option<BlockId> {
        let mut blocks = blocks.into_iter();
        let first = blocks.next()?;
        blocks.try_fold(first, |common, block| self.ancestors(common).find(|&above| self.dominates(above, block)))
    }
}
