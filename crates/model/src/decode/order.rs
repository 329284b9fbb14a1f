//! Orders blocks so that running the earliest path first rejoins lanes where hardware does.
//!
//! Every block comes after all that lead to it, but for back edges, and each cycle is contiguous with a latch at
//! its end (Bourdoncle's weak topological order, which also covers irreducible graphs). So lanes that take a short
//! arm, `continue`, or leave a loop wait for the rest, as in Diamos et al., "SIMD re-convergence at thread
//! frontiers" (MICRO 2011).
//!
//! One thing is less tidy on hardware: lanes that `break` run the code on their way out at once, each trip's
//! apart, and only wait where the exits meet. That code is therefore ordered as part of its loop.

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use reconverge_ptx::analysis::{Cfg, Dominators, Loop, Loops};
use reconverge_ptx::{BlockId, Body};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Block(BlockId),
    /// Where lanes gather before they go back to this header.
    Latch(BlockId),
}

pub fn order(body: &Body, cfg: &Cfg) -> Vec<Place> {
    let mut edges: Vec<Vec<BlockId>> = body.block_ids().map(|block| cfg.successors(block).to_vec()).collect();
    let (dominators, post) = (Dominators::new(cfg), Dominators::post(body, cfg));
    for found in Loops::new(cfg, &dominators).iter() {
        ways_out(body, cfg, (&dominators, &post), found)
            .iter()
            .for_each(|block| edges[block.index()].push(found.header));
    }
    enum Work {
        Emit(Place),
        /// Blocks in reverse post-order.
        Arrange(Vec<BlockId>),
    }
    let (mut places, mut work) = (Vec::new(), vec![Work::Arrange(cfg.order().to_vec())]);
    while let Some(next) = work.pop() {
        let blocks = match next {
            Work::Emit(place) => {
                places.push(place);
                continue;
            }
            Work::Arrange(blocks) => blocks,
        };
        // The components come last first, which is how the stack wants them.
        for mut component in kosaraju_scc(&subgraph(&blocks, &edges)) {
            component.sort_by_key(|&block| cfg.position(block));
            let header = component.remove(0);
            if !component.is_empty() || edges[header.index()].contains(&header) {
                work.extend([Work::Emit(Place::Latch(header)), Work::Arrange(component)]);
            }
            work.push(Work::Emit(Place::Block(header)));
        }
    }
    places
}

fn subgraph(blocks: &[BlockId], edges: &[Vec<BlockId>]) -> DiGraphMap<BlockId, ()> {
    let mut graph = DiGraphMap::new();
    for &block in blocks {
        graph.add_node(block);
    }
    for &from in blocks {
        for &to in &edges[from.index()] {
            if graph.contains_node(to) {
                graph.add_edge(from, to, ());
            }
        }
    }
    graph
}

/// The blocks that belong to just one of a loop's several exits.
fn ways_out(body: &Body, cfg: &Cfg, (dominators, post): (&Dominators, &Dominators), found: &Loop) -> Vec<BlockId> {
    let mut targets: Vec<BlockId> = found.exits.iter().map(|&(_, target)| target).collect();
    targets.sort_unstable();
    targets.dedup();
    let join = post.common(targets.iter().copied());
    let is_private = |&target: &BlockId| {
        cfg.predecessors(target).iter().all(|&from| found.contains(from))
            && join.is_none_or(|join| !dominators.dominates(target, join))
    };
    let region = |target: BlockId| cfg.reach([target], |block| !dominators.dominates(target, block));
    let mut regions: Vec<_> = targets.into_iter().filter(is_private).map(region).collect();
    // Exits that meet only to end the thread are early returns, and lanes do wait at the loop's main exit.
    if join.is_none_or(|join| body[join].insts.is_empty() && body[join].terminator.targets().is_empty()) {
        regions.sort_by_cached_key(|blocks| blocks.iter().map(|&block| body[block].insts.len()).sum::<usize>());
        regions.pop();
    }
    regions.into_iter().flatten().collect()
}
