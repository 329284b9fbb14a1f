//! Where a kernel can be cut, so that the part with a site holds no barrier and no warp intrinsic.

use crate::kit::ties::is_tie;
use reconverge_ptx::analysis::{BlockSet, Cfg, Dominators, Flow, Loops};
use reconverge_ptx::{Block, BlockId, Body, Effect, Inst, Terminator};

/// The blocks where the second and the third part start. A thread comes to each at most once.
#[derive(Clone, Copy)]
pub struct Cuts {
    pub middle: Option<BlockId>,
    pub last: Option<BlockId>,
}

/// Ends each block after its last tie, and each heavy one after its last instruction. Gives, for each block that the body
/// had, the one that now has its terminator.
pub fn split_after_ties(body: &mut Body, heavy: &BlockSet) -> Vec<BlockId> {
    let blocks = body.block_ids();
    let split = |block: BlockId| match body[block].insts.iter().rposition(|it| is_tie(it) || heavy.contains(&block)) {
        Some(at) => body.split(block, at + 1),
        None => block,
    };
    blocks.map(split).collect()
}

/// Puts an empty block before each outermost loop, so that there is a place to cut between two of them.
pub fn add_preheaders(body: &mut Body) {
    let cfg = Cfg::new(body);
    for found in Loops::new(&cfg, &Dominators::new(&cfg)).iter().filter(|found| found.parent.is_none()) {
        let before = body.add_block(Block::new(Terminator::Jump(found.header), body[found.header].origin.clone()));
        let entries = cfg.predecessors(found.header).iter().filter(|&&from| !found.contains(from));
        entries.for_each(|&from| body[from].terminator.retarget(found.header, before));
    }
}

impl Cuts {
    /// Cuts that part the first of `hot` from all ties and heavy blocks, and keep as many of the others with it as they can.
    pub fn around(flow: &Flow, hot: &[BlockId], heavy: &BlockSet) -> Option<Cuts> {
        let onward = |block: BlockId| flow.cfg.reach([block], |_| false);
        let ties = flow.insts().filter(|(_, inst)| is_tie(inst)).map(|(point, _)| point.block).chain(heavy.clone());
        let (to_site, from_site) = (flow.cfg.reach_back([hot[0]], |_| false), onward(hot[0]));
        let (early, late): (BlockSet, BlockSet) = ties.partition(|tie| to_site.contains(tie));
        // With a count of threads, a barrier before the site could be the partner of one after it.
        let is_named =
            |inst: &Inst| inst.effect() == Effect::Barrier && inst.operands.len() > if inst.has("red") { 3 } else { 1 };
        (early.is_disjoint(&from_site) && !flow.insts().any(|(_, inst)| is_named(inst))).then_some(())?;

        let once = |block: &BlockId| !flow.cfg.is_on_a_cycle(*block);
        let before_a_tie = flow.cfg.reach_back(early.iter().copied(), |_| false);
        let middle = flow.dominators.ancestors(hot[0]).take_while(|it| !before_a_tie.contains(it)).filter(once).last();
        let middle = if early.is_empty() { None } else { Some(middle?) };
        let Some(tied) = flow.dominators.common(late) else { return Some(Cuts { middle, last: None }) };
        let choices: Vec<BlockId> = flow.dominators.ancestors(tied).take_while(|it| !to_site.contains(it)).collect();
        let sites_left = |block: &BlockId| onward(*block).iter().filter(|it| hot.contains(it)).count();
        let last = choices.into_iter().rev().filter(once).min_by_key(sites_left)?;
        middle.is_none_or(|middle| flow.dominators.dominates(middle, last)).then_some(Cuts { middle, last: Some(last) })
    }

    /// The blocks that each of the three parts runs.
    pub fn parts(self, flow: &Flow) -> [BlockSet; 3] {
        let part = |from: Option<BlockId>, to: Option<BlockId>| flow.cfg.reach(from, |block| Some(block) == to);
        let start = Some(BlockId::ENTRY);
        [part(self.middle.and(start), self.middle), part(self.middle.or(start), self.last), part(self.last, None)]
    }
}
