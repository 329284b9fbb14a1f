//! The two strategies in which lanes wait for each other inside a loop, and no thread moves.
//!
//! `delay` follows Han and Abdelrahman, "Reducing Branch Divergence in GPU Programs" (2011), and `merge-loops` does the
//! same for an inner loop. Both add a threshold on the waiting lanes.

use crate::kit::cycle::{BURST, Cycle, Pace};
use crate::kit::ties::{Change, require_free};
use crate::kit::{Kernel, Result, SITE, regather, with_one_copy};
use reconverge_plan::{Context, Failure, Knob, Options, Plan, Rewritten, Site, SiteKind, Strategy, Values};
use reconverge_ptx::BlockId;
use reconverge_ptx::analysis::Flow;

const WAIT: Knob = Knob {
    name: "wait",
    values: Values::Range(1, 32),
    help: "How many lanes must be waiting before they go on; by default, worked out from the profile",
};

#[derive(Clone, Copy)]
pub enum Waiting {
    /// Lanes that have left an inner loop start their next outer trip, while the others pause.
    MergeLoops,
    /// Lanes wait at a heavy branch, while the others go on with their next trips.
    Delay,
}

struct Choice {
    site: Site,
    cycle: Cycle,
    /// The header of the loop that runs in rounds.
    outer: BlockId,
    pace: Pace,
}

impl Strategy for Waiting {
    fn name(&self) -> &str {
        match self {
            Waiting::MergeLoops => "merge-loops",
            Waiting::Delay => "delay",
        }
    }

    fn summary(&self) -> &str {
        match self {
            Waiting::MergeLoops => "Lanes that finish an uneven inner loop start their next outer trip early",
            Waiting::Delay => "Lanes wait at a heavy branch in a loop until enough can take it together",
        }
    }

    fn knobs(&self) -> &[Knob] {
        &[SITE, WAIT, BURST]
    }

    fn rewrite(&self, plan: Plan, context: &Context) -> Result<Rewritten> {
        let mut kernel = self.kernel(plan, context)?;
        let Choice { site, mut cycle, outer, pace } = self.choose(&kernel, context.options)?;
        cycle.merge_copies(&mut kernel);
        regather::within_loop(&mut kernel, &cycle, outer, pace)?;
        let note = match cycle.by_majority() {
            true => format!("{}: each round runs the arm that most lanes wait at", site.origin),
            false => format!("{}: lanes go on when {} wait", site.origin, pace.wait),
        };
        Ok(Rewritten::new(kernel.finish_in_place(), note))
    }

    fn proposals(&self, plan: &Plan, context: &Context) -> Vec<Options> {
        let Ok(kernel) = self.kernel(plan.clone(), context) else { return Vec::new() };
        let flow = Flow::new(&kernel.body);
        let mut proposals = kernel.site_proposals(|site| self.suits(&flow, site));
        if let Some(Ok(best)) = proposals.first().map(|best| self.choose(&kernel, best)) {
            proposals.extend(best.pace.proposals(&proposals[0], &WAIT, kernel.width).into_iter().skip(1));
        }
        proposals
    }
}

impl Waiting {
    fn kernel(self, plan: Plan, context: &Context) -> Result<Kernel> {
        with_one_copy(plan, context, |plan, context| Kernel::new(plan, context.profile, self.name()))
    }

    fn suits(self, flow: &Flow, site: &Site) -> bool {
        match self {
            Waiting::MergeLoops => site.kind == SiteKind::Loop && flow.loops.around(site.block).count() > 1,
            Waiting::Delay => matches!(site.kind, SiteKind::Branch { within: Some(_), .. }),
        }
    }

    fn choose(self, kernel: &Kernel, options: &Options) -> Result<Choice> {
        let none = match self {
            Waiting::MergeLoops => "no uneven loop lies inside another",
            Waiting::Delay => "no branch inside a loop loses lanes",
        };
        let flow = Flow::new(&kernel.body);
        let site =
            kernel.sites(options)?.into_iter().find(|site| self.suits(&flow, site)).ok_or(Failure::declined(none))?;
        let mut around = flow.loops.around(site.block);
        let (cycle, outer) = match (self, around.next(), around.next()) {
            (Waiting::MergeLoops, Some(inner), Some(outer)) => (Cycle::of_loop(kernel, &flow, inner), outer),
            (Waiting::Delay, Some(inner), _) => (Cycle::around_branch(kernel, &flow, &site)?, inner),
            _ => return Err(Failure::declined(none)),
        };
        require_free(kernel, outer.blocks.iter().copied(), Change::Wait)?;
        let pace = cycle.pace(kernel, &outer.blocks, options, &WAIT);
        Ok(Choice { site, cycle, outer: outer.header, pace })
    }
}
