//! What a kernel's profile says about its sites and blocks.

use super::{ITEMS, Kernel, Result};
use reconverge_plan::{BlockCounts, Failure, Knob, Options, Plan, Site, SiteKind, Values, launches};
use reconverge_ptx::analysis::{Cfg, Dominators};
use reconverge_ptx::{BlockId, Body, Effect, Inst, Name, Origin, Terminator};

/// The knob with which a user picks the branch or loop.
pub const SITE: Knob = Knob {
    name: "site",
    values: Values::Range(1, u32::MAX),
    help: "The line of the branch or loop, as `profile` shows it; by default, the one with most to gain",
};

/// A site that loses less than this share of all lane slots is not worth proposing to `auto`.
const WORTH_PROPOSING: f64 = 0.03;

/// One way out of a branch site.
#[derive(Clone, Debug)]
pub struct Arm {
    /// Its first block.
    pub start: BlockId,
    /// The blocks of the site that lead there.
    pub from: Vec<BlockId>,
    /// How many lanes went this way.
    pub lanes: f64,
    /// The warp instructions issued in the blocks that only this arm runs.
    pub issued: f64,
    /// The thread instructions run there.
    pub work: f64,
}

impl Kernel {
    /// The sites that the options allow, the worst first.
    pub fn sites(&self, options: &Options) -> Result<Vec<Site>> {
        let Some(wanted) = options.number(SITE.name) else { return Ok(self.sites.clone()) };
        let sites: Vec<Site> = self.sites.iter().filter(|site| allows(options, &site.origin)).cloned().collect();
        if sites.is_empty() {
            Err(Failure::declined(format!("no branch or loop on line {wanted} loses lanes")))
        } else {
            Ok(sites)
        }
    }

    /// Options that name each of the few sites with most to gain among those for which `suits` holds.
    pub fn site_proposals(&self, suits: impl Fn(&Site) -> bool) -> Vec<Options> {
        let slots = self.issued(self.counted_blocks()) * f64::from(self.width);
        let mut proposals = Vec::new();
        for site in self.sites.iter().filter(|site| site.lost >= WORTH_PROPOSING * slots && suits(site)) {
            if !proposals.contains(&at_line(&site.origin)) && proposals.len() < 3 {
                proposals.push(at_line(&site.origin));
            }
        }
        let is_in_parts = launches(&self.plan.steps).len() > self.launches().len() && !self.notes.is_empty();
        proposals.extend(proposals.first().filter(|_| is_in_parts).map(|best| best.with(ITEMS.name, "threads")));
        proposals
    }

    /// The blocks that end in a branch of the user's and that the options allow, those that ran most first.
    pub fn hot_branches(&self, options: &Options) -> Vec<BlockId> {
        let runs = |block: &BlockId| self.counts[block.index()].warps;
        let branches = |block: &BlockId| {
            matches!(self.body[*block].terminator, Terminator::Branch { .. })
                && allows(options, &self.body[*block].origin)
        };
        let mut blocks: Vec<BlockId> =
            self.counted_blocks().filter(|block| runs(block) > 0 && branches(block)).collect();
        blocks.sort_by_key(|block| std::cmp::Reverse(runs(block)));
        blocks
    }

    /// The blocks that have counts.
    pub fn counted_blocks(&self) -> impl Iterator<Item = BlockId> + use<> {
        (0..self.counts.len() as u32).map(BlockId)
    }

    /// The warp instructions that some blocks issued.
    pub fn issued(&self, blocks: impl IntoIterator<Item = BlockId>) -> f64 {
        blocks.into_iter().filter_map(|block| self.counts.get(block.index())).map(BlockCounts::issued).sum()
    }

    /// The thread instructions that some blocks ran.
    pub fn work(&self, blocks: impl IntoIterator<Item = BlockId>) -> f64 {
        blocks.into_iter().filter_map(|block| self.counts.get(block.index())).map(BlockCounts::work).sum()
    }

    /// How many lanes ran a block.
    pub fn lanes(&self, block: BlockId) -> f64 {
        self.counts[block.index()].lanes as f64
    }

    /// How many lanes went along an edge.
    pub fn edge_lanes(&self, (from, to): (BlockId, BlockId)) -> f64 {
        self.counts.get(from.index()).map_or(0.0, |counts| counts.lanes_to(&self.body[from], to) as f64)
    }

    /// The arms of a branch site, those that issue most first; none for a loop.
    pub fn arms(&self, site: &Site) -> Vec<Arm> {
        let SiteKind::Branch { arms: edges, join, .. } = &site.kind else { return Vec::new() };
        let cfg = Cfg::new(&self.body);
        let dominators = Dominators::new(&cfg);
        let mut arms: Vec<Arm> = Vec::new();
        for &(from, start) in edges {
            let at = arms.iter().position(|arm| arm.start == start).unwrap_or_else(|| {
                let shared = |block| {
                    Some(block) == *join || !dominators.dominates(start, block) || dominators.dominates(block, from)
                };
                let own = cfg.reach([start], shared);
                let (issued, work) = (self.issued(own.iter().copied()), self.work(own));
                arms.push(Arm { start, from: Vec::new(), lanes: 0.0, issued, work });
                arms.len() - 1
            });
            arms[at].from.push(from);
            arms[at].lanes += self.edge_lanes((from, start));
        }
        arms.sort_by(|a, b| b.issued.total_cmp(&a.issued));
        arms
    }
}

/// A site for each direct call whose function, or what that calls, loses lanes.
pub(super) fn lossy_calls(plan: &Plan, body: &Body, counts: &[BlockCounts], sites: &[Site]) -> Vec<Site> {
    let calls = body.block_ids().filter(|block| counts[block.index()].warps > 0).flat_map(|block| {
        body[block].insts.iter().filter_map(move |inst| Some((block, &inst.origin, inst.call()?.callee.symbol()?)))
    });
    let site = |(block, origin, callee): (BlockId, &Origin, &Name)| {
        let called = plan.module.reachable([callee.as_str()]);
        let inside: Vec<&Site> = sites.iter().filter(|site| called.contains(&site.function)).collect();
        let (lost, efficiency) = (inside.iter().map(|site| site.lost).sum(), inside.first()?.efficiency);
        let kind = SiteKind::Branch { compares: Vec::new(), arms: Vec::new(), join: None, within: None };
        Some(Site { function: plan.kernel.as_str().into(), block, kind, origin: origin.clone(), lost, efficiency })
    };
    calls.filter_map(site).collect()
}

/// Roughly the machine instructions that an instruction stands for, in code that has no profile.
pub fn weight(inst: &Inst) -> i32 {
    match inst.opcode.as_str() {
        "mov" | "cvta" | "neg" | "abs" => 0,
        "div" | "rem" | "sqrt" | "rcp" if !inst.has("approx") => {
            10 * inst.ty().map_or(1, |ty| ty.bytes() as i32 / 4).pow(2).max(1)
        }
        "ex2" | "lg2" | "sin" | "cos" | "rsqrt" | "sqrt" | "rcp" | "div" | "tanh" => 3,
        _ if matches!(inst.effect(), Effect::Load | Effect::Store | Effect::Atomic) => 4,
        _ => 1,
    }
}

fn line(origin: &Origin) -> Option<u32> {
    match origin {
        Origin::Source { line, .. } => Some(*line),
        Origin::Strategy(_) => None,
    }
}

/// Whether code is the user's, and on the line that the options name, if they name one.
pub fn allows(options: &Options, origin: &Origin) -> bool {
    line(origin).is_some_and(|line| options.number(SITE.name).is_none_or(|wanted| wanted == line))
}

/// The options that name a line.
pub fn at_line(origin: &Origin) -> Options {
    Options::default().with(SITE.name, line(origin).unwrap_or(0))
}

/// Whether a site is a branch that each thread comes to at most once.
pub fn is_outside_loops(site: &Site) -> bool {
    matches!(site.kind, SiteKind::Branch { within: None, .. })
}
