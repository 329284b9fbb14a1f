//! The part of a loop that a warp should keep running while enough of its lanes are in it.

use super::copies::merge_arms;
use super::pool::heavy_arms;
use super::{Kernel, Result};
use reconverge_plan::{Failure, Knob, Options, Site, SiteKind, Values};
use reconverge_ptx::analysis::{BlockSet, Cfg, Flow, Loop};
use reconverge_ptx::{BlockId, Effect, Terminator};

/// The knob for how many trips pass between counts of the lanes.
pub const BURST: Knob = Knob {
    name: "burst",
    values: Values::Range(1, 16),
    help: "Trips between counts of the lanes still looping; by default, more for a shorter body",
};

/// The instructions that one round of [`regather`](super::regather) adds, and that one count of the lanes does.
const ROUND_COST: f64 = 30.0;
const COUNT_COST: f64 = 4.0;

/// A loop, or a loop without its heavy arms.
pub struct Cycle {
    /// The loop's header.
    pub header: BlockId,
    /// The blocks that lanes run without waiting.
    pub blocks: BlockSet,
    /// The blocks that lanes leave for, the most used first, with how many did.
    pub exits: Vec<(BlockId, f64)>,
    /// Those of them that are heavy arms.
    pub arms: Vec<BlockId>,
}

/// When a warp stops running a cycle.
#[derive(Clone, Copy)]
pub struct Pace {
    /// How many lanes of a full warp must have left it.
    pub wait: u32,
    /// Trips between counts.
    pub burst: u32,
}

impl Cycle {
    /// A whole loop. If the rest of the loop around it costs less than a round would, that is taken in too, so
    /// that a lane goes straight on to its next outer trip.
    pub fn of_loop(kernel: &Kernel, flow: &Flow, found: &Loop) -> Cycle {
        let is_light = |outer: &&Loop| {
            let rest: Vec<BlockId> = outer.blocks.difference(&found.blocks).copied().collect();
            rest.iter().map(|&block| kernel.counts[block.index()].weight()).sum::<f64>() <= ROUND_COST / 2.0
                && rest.iter().all(|&block| flow.loops.innermost(block).is_some_and(|own| own.header == outer.header))
        };
        let outer = flow.loops.around(found.header).nth(1).filter(is_light);
        Cycle::new(kernel, flow, found.header, outer.unwrap_or(found), &[])
    }

    /// The loop around a branch site, without the heavy arms of that site and of any other that loses much there.
    pub fn around_branch(kernel: &Kernel, flow: &Flow, site: &Site) -> Result<Cycle> {
        let within = |site: &Site| match site.kind {
            SiteKind::Branch { within, .. } => within,
            SiteKind::Loop => None,
        };
        let found = within(site).and_then(|header| flow.loops.headed_by(header));
        let found = found.ok_or_else(|| Failure::declined_at(&site.origin, "this is not a branch inside a loop"))?;
        let mut arms = heavy_arms(kernel, site)?;
        let comparable =
            |other: &&Site| *other != site && within(other) == within(site) && other.lost > site.lost / 4.0;
        arms.extend(
            kernel.sites.iter().filter(comparable).flat_map(|other| heavy_arms(kernel, other).unwrap_or_default()),
        );
        Ok(Cycle::new(kernel, flow, found.header, found, &arms.iter().map(|arm| arm.start).collect::<Vec<_>>()))
    }

    fn new(kernel: &Kernel, flow: &Flow, header: BlockId, found: &Loop, arms: &[BlockId]) -> Cycle {
        // A few moves on a way out cost less than telling that way from the others later.
        let is_stepping_stone = |block: BlockId| {
            let code = &flow.body[block];
            matches!(flow.cfg.predecessors(block), [from] if found.contains(*from))
                && matches!(code.terminator, Terminator::Jump(next) if !found.contains(next))
                && code.insts.len() <= 3
                && code.insts.iter().all(|inst| inst.effect() == Effect::Pure)
        };
        let blocks = flow
            .cfg
            .reach([header], |block| arms.contains(&block) || !(found.contains(block) || is_stepping_stone(block)));
        let mut exits: Vec<(BlockId, f64)> = Vec::new();
        for edge in blocks.iter().flat_map(|&from| flow.cfg.successors(from).iter().map(move |&to| (from, to))) {
            match exits.iter_mut().find(|(target, _)| *target == edge.1) {
                Some((_, lanes)) => *lanes += kernel.edge_lanes(edge),
                None if !blocks.contains(&edge.1) => exits.push((edge.1, kernel.edge_lanes(edge))),
                None => {}
            }
        }
        exits.sort_by(|a, b| b.1.total_cmp(&a.1));
        let arms = exits.iter().map(|exit| exit.0).filter(|target| arms.contains(target)).collect();
        Cycle { header, blocks, exits, arms }
    }

    /// Whether several heavy arms compete, so that a round should run only the most wanted.
    pub fn by_majority(&self) -> bool {
        self.arms.len() > 1
    }

    /// Makes one arm of those that come from the same line and are alike, as unrolling leaves them.
    pub fn merge_copies(&mut self, kernel: &mut Kernel) {
        let line = |arm: BlockId| kernel.body[arm].insts.first().map(|inst| inst.origin.clone());
        let mut pending: Vec<_> = self.arms.drain(..).map(|arm| (arm, line(arm))).collect();
        while let Some((mut arm, line)) = pending.pop() {
            pending.retain(|(other, other_line)| {
                let merged = (*other_line == line).then(|| merge_arms(kernel, [*other, arm]).ok()).flatten();
                if let Some(merged) = merged {
                    let lanes =
                        self.exits.extract_if(.., |exit| [arm, *other].contains(&exit.0)).map(|exit| exit.1).sum();
                    self.exits.insert(0, (merged, lanes));
                    arm = merged;
                }
                merged.is_none()
            });
            self.arms.push(arm);
        }
        let is_exit = |block: BlockId| self.exits.iter().any(|exit| exit.0 == block);
        self.blocks = Cfg::new(&kernel.body).reach([self.header], is_exit);
    }

    /// The pace that the options give, or else the one that costs least for each lane that leaves, if lanes leave
    /// at random and the rest of `scope` is run once a round.
    pub fn pace(&self, kernel: &Kernel, scope: &BlockSet, options: &Options, wait_knob: &Knob) -> Pace {
        let (trips, leavers) =
            (kernel.lanes(self.header).max(1.0), self.exits.iter().map(|exit| exit.1).sum::<f64>().max(1.0));
        let trip_cost = (kernel.work(self.blocks.iter().copied()) / trips).max(1.0);
        let round_cost = kernel.work(scope.difference(&self.blocks).copied()) / leavers + ROUND_COST;
        let (staying, width) = ((1.0 - leavers / trips).clamp(1e-3, 1.0 - 1e-9), f64::from(kernel.width));
        let cost = |pace: &Pace| {
            let needed = (1.0 - f64::from(pace.wait) / (width + 0.5)).ln() / staying.ln();
            let burst = f64::from(pace.burst);
            let trips = (needed + burst / 2.0).max(burst);
            (trips * (trip_cost + COUNT_COST / burst) + round_cost) / (1.0 - staying.powf(trips))
        };
        let choices = |given: Option<u32>, most: u32| given.map_or(1..=most, |given| given..=given);
        let waits = choices(options.number(wait_knob.name).map(|wait| wait.min(kernel.width)), kernel.width);
        let bursts = choices(options.number(BURST.name), if trip_cost < 64.0 { 4 } else { 1 });
        let paces = waits.flat_map(|wait| bursts.clone().map(move |burst| Pace { wait, burst }));
        paces.min_by(|a, b| cost(a).total_cmp(&cost(b))).unwrap_or(Pace { wait: 1, burst: 1 })
    }
}

impl Pace {
    /// The given options, then the same with a shorter and a longer wait.
    pub fn proposals(self, options: &Options, wait_knob: &Knob, width: u32) -> Vec<Options> {
        let others = [self.wait * 5 / 8, (self.wait * 3 / 2 + 1).min(width - 1)]
            .into_iter()
            .filter(|&wait| wait > 0 && wait != self.wait);
        [options.clone()].into_iter().chain(others.map(|wait| options.with(wait_knob.name, wait))).collect()
    }
}
