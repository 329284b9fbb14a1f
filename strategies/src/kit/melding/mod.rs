//! Writing the two sides of a branch as one: they are matched block by block, their instructions lined up, and each
//! pair written once.

mod align;
mod shape;
mod weave;

use super::ties::{Change, require_free};
use super::{Kernel, Result};
use reconverge_plan::Failure;
use reconverge_ptx::analysis::{Cfg, Dominators};
use reconverge_ptx::passes::{Hammock, join_blocks};
use reconverge_ptx::{BlockId, Body, Origin};

/// Melded code may cost this share of the two sides together.
pub(super) const MOST_COST: f64 = 0.9;
/// Inner branches with sides this short become guards first, as ptxas would make them.
const TINY: usize = 6;
/// If the sides differ in shape, so do those up to this size.
const SMALL: usize = 200;

/// The body with one branch melded. No block is renumbered.
pub fn meld_branch(kernel: &Kernel, head: BlockId) -> Result<Body> {
    meld_for(kernel, head, MOST_COST)
}

/// The same, unless that code is longer than this share of the two sides together.
pub(super) fn meld_for(kernel: &Kernel, head: BlockId, most_cost: f64) -> Result<Body> {
    let origin = &kernel.body[head].origin;
    let attempt = |limit: usize| {
        let mut body = kernel.body.clone();
        let sides = shape::Sides::of(&body, head).map_err(|reason| Failure::declined_at(origin, reason))?;
        require_free(kernel, sides.blocks(), Change::Wait)?;
        fold_inner_branches(&mut body, &sides, limit, &kernel.origin);
        let sides = shape::Sides::of(&body, head).map_err(|reason| Failure::declined_at(origin, reason))?;
        let pairs = sides
            .match_blocks(&mut body)
            .ok_or_else(|| Failure::declined_at(origin, "its sides differ in their loops or branches"))?;
        weave::weave(&mut body, &sides, &pairs, most_cost, &kernel.origin)
            .map_err(|reason| Failure::declined_at(origin, reason))?;
        Ok(body)
    };
    attempt(TINY).or_else(|_: Failure| attempt(SMALL))
}

fn fold_inner_branches(body: &mut Body, sides: &shape::Sides, limit: usize, origin: &Origin) {
    let mut blocks: Vec<BlockId> = sides.blocks().collect();
    let analyse = |body: &Body| {
        let cfg = Cfg::new(body);
        (Dominators::post(body, &cfg), cfg)
    };
    let (mut post, mut cfg) = analyse(body);
    blocks.retain(|&block| cfg.successors(block).len() > 1);
    blocks.sort_by_key(|&block| std::cmp::Reverse(cfg.position(block)));
    for block in blocks {
        if let Some(hammock) = Hammock::find(body, &cfg, &post, block).ok().filter(|found| found.size(body) <= limit) {
            hammock.convert(body, origin);
            (post, cfg) = analyse(body);
        }
    }
    join_blocks(body, |block| sides.own.iter().any(|own| own.contains(&block)));
}
