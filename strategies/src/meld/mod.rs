//! Running the two sides of a branch as one, where they do the same things to different operands. After Coutinho et
//! al., "Divergence Analysis and Optimizations" (2011), and Saumya et al., "DARM: Control-Flow Melding for SIMT Thread
//! Divergence Reduction" (2022).
//!
//! The sides are matched block by block ([`shape`]), their instructions lined up ([`align`]), and each pair written
//! once ([`weave`]). Inner branches go first, so a `switch` melds two arms at a time.

mod align;
mod shape;
mod weave;

use crate::kit::ties::{Change, require_free};
use crate::kit::{Kernel, Result, SITE, list_lines};
use reconverge_plan::{Context, Failure, Knob, Options, Plan, Rewritten, Site, SiteKind, Strategy};
use reconverge_ptx::analysis::{Cfg, Dominators};
use reconverge_ptx::passes::{Hammock, join_blocks};
use reconverge_ptx::{BlockId, Body, Origin};

/// Inner branches with sides this short become guards first, as ptxas would make them.
const TINY: usize = 6;
/// If the sides differ in shape, so do those up to this size.
const SMALL: usize = 200;
const MAX_SITES: usize = 16;

pub struct Meld;

impl Strategy for Meld {
    fn name(&self) -> &str {
        "meld"
    }

    fn summary(&self) -> &str {
        "Similar sides of a branch run as one, on selected operands"
    }

    fn knobs(&self) -> &[Knob] {
        &[SITE]
    }

    fn rewrite(&self, plan: Plan, context: &Context) -> Result<Rewritten> {
        let mut kernel = Kernel::new(plan, context.profile, self.name())?;
        let mut sites = kernel.sites(context.options)?;
        sites.retain(|site| site.kind != SiteKind::Loop);
        sites.truncate(MAX_SITES);
        let cfg = Cfg::new(&kernel.body);
        let mut heads: Vec<(BlockId, &Site)> =
            sites.iter().flat_map(|site| branches(site).into_iter().map(move |head| (head, site))).collect();
        heads.sort_by_key(|&(head, _)| std::cmp::Reverse(cfg.position(head)));

        let (mut melded, mut refusals) = (Vec::new(), Vec::new());
        for (head, site) in heads {
            let origin = kernel.body[head].origin.clone();
            match meld_branch(&kernel, head) {
                Ok(body) => {
                    kernel.body = body;
                    melded.push(origin);
                }
                Err(failure) => refusals.push((site.lost, failure)),
            }
        }
        if melded.is_empty() {
            let worst = refusals.into_iter().max_by(|a, b| a.0.total_cmp(&b.0));
            return Err(worst.map_or(Failure::declined("no branch loses lanes"), |(_, failure)| failure));
        }
        Ok(Rewritten::new(kernel.finish_in_place(), format!("{}: the sides run as one", list_lines(melded))))
    }

    fn proposals(&self, plan: &Plan, context: &Context) -> Vec<Options> {
        let Ok(kernel) = Kernel::new(plan.clone(), context.profile, self.name()) else { return Vec::new() };
        match kernel.site_proposals(|site| site.kind != SiteKind::Loop) {
            sites if sites.is_empty() => sites,
            sites => [vec![Options::default()], sites].concat(),
        }
    }
}

/// The blocks of a site's tree of compares.
fn branches(site: &Site) -> std::collections::BTreeSet<BlockId> {
    match &site.kind {
        SiteKind::Branch { compares, .. } => compares.iter().copied().collect(),
        SiteKind::Loop => Default::default(),
    }
}

/// The body with one branch melded. No block is renumbered.
fn meld_branch(kernel: &Kernel, head: BlockId) -> Result<Body> {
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
        weave::weave(&mut body, &sides, &pairs, &kernel.origin)
            .map_err(|reason| Failure::declined_at(origin, reason))?;
        Ok(body)
    };
    attempt(TINY).or_else(|_: Failure| attempt(SMALL))
}

fn fold_inner_branches(body: &mut Body, sides: &shape::Sides, limit: usize, origin: &Origin) {
    let mut blocks: Vec<BlockId> = sides.blocks().collect();
    let order = Cfg::new(body);
    blocks.sort_by_key(|&block| std::cmp::Reverse(order.position(block)));
    for block in blocks.into_iter().filter(|&block| order.successors(block).len() > 1) {
        let cfg = Cfg::new(body);
        let hammock = Hammock::find(body, &cfg, &Dominators::post(body, &cfg), block);
        hammock
            .iter()
            .filter(|found| found.size(body) <= limit)
            .collect::<Vec<_>>()
            .iter()
            .for_each(|found| found.convert(body, origin));
    }
    join_blocks(body, |block| sides.own.iter().any(|own| own.contains(&block)));
}
