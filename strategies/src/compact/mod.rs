//! Packing the threads that take a heavy branch into whole warps, through shared memory. It is Fung and Aamodt's
//! "Thread Block Compaction" (2011) in software, with queues as in Khorasani et al., "Efficient Warp Execution in
//! Presence of Divergence with Collaborative Context Collection" (2015).
//!
//! Where threads are independent, a block takes a tile of many items and [`tiled`] finishes the queued ones at the
//! end. Inside loops and between barriers, [`in_place`] runs just the arm for them and hands the results back.
//! [`regular`] needs no queue, as the thread's index alone decides its branches, and [`blocks`] fills warps
//! that the launch left short.

mod blocks;
mod in_place;
mod regular;
mod tiled;

use crate::kit::{ITEMS, Kernel, Result, SITE, at_line, is_outside_loops};
use reconverge_plan::{Context, Failure, Knob, Options, Plan, Rewritten, Site, SiteKind, Strategy, Values};
use reconverge_ptx::Origin;
use std::collections::BTreeSet;

const SCOPE: Knob = Knob {
    name: "scope",
    values: Values::OneOf(&["tile", "block"]),
    help: "Pack among a tile of many items, or among the threads of the user's block; by default a tile, where sound",
};
const TILE: Knob = Knob {
    name: "tile",
    values: Values::Range(32, 1 << 16),
    help: "The most items for a block; by default, enough to fill it with threads that take the branch",
};
const THREADS: Knob = Knob {
    name: "block",
    values: Values::Range(32, 1024),
    help: "Threads that work on a tile; by default 256, or 512 for many arms",
};

const MAX_SITES: usize = 4;

pub struct Compact;

impl Strategy for Compact {
    fn name(&self) -> &str {
        "compact"
    }

    fn summary(&self) -> &str {
        "A block packs the threads that take a heavy branch into whole warps"
    }

    fn knobs(&self) -> &[Knob] {
        &[SITE, ITEMS, SCOPE, TILE, THREADS]
    }

    fn rewrite(&self, plan: Plan, context: &Context) -> Result<Rewritten> {
        let (options, scope) = (context.options, context.options.text(SCOPE.name));
        let mut kernel = match scope {
            Some("tile") => Kernel::with_free_threads(plan, context, self.name())?,
            _ => Kernel::with_one_item_a_thread(plan, context, self.name())?,
        };
        let regular = regular::branches(&kernel, options);
        let sites =
            kernel.sites(options).or_else(|failure| if regular.is_empty() { Err(failure) } else { Ok(Vec::new()) })?;
        let site = sites.into_iter().find(|site| site.kind != SiteKind::Loop);
        if options.number(SITE.name).is_none() && scope != Some("block") && has_short_warps(&kernel, site.as_ref()) {
            let mut free = kernel.clone();
            if free.free_threads().is_ok() {
                return blocks::rewrite(free, options.number(THREADS.name).unwrap_or(256));
            }
        }
        let spent_on_tests = kernel.issued(regular.iter().copied()) * f64::from(kernel.width);
        let is_worse = |site: &Site| site.lost > spent_on_tests && !regular.contains(&site.block);
        if scope != Some("tile") && !regular.is_empty() && !site.as_ref().is_some_and(is_worse) {
            return regular::rewrite(kernel, options);
        }
        let site = site.ok_or(Failure::declined("no branch loses lanes"))?;
        let whole = kernel.clone();
        match (scope != Some("block")).then(|| can_tile(&mut kernel, &site)) {
            Some(Ok(())) => {
                let mut sites = kernel.sites(options)?;
                sites.retain(|other| {
                    is_outside_loops(other) && other.lost <= site.lost && other.lost >= site.lost / 8.0
                });
                sites.truncate(MAX_SITES);
                tiled::rewrite(kernel, &sites, options.number(TILE.name), options.number(THREADS.name))
            }
            Some(Err(failure)) if scope.is_some() => Err(failure),
            _ => in_place::rewrite(whole, &site),
        }
    }

    fn proposals(&self, plan: &Plan, context: &Context) -> Vec<Options> {
        let Ok(mut kernel) = Kernel::with_one_item_a_thread(plan.clone(), context, self.name()) else {
            return Vec::new();
        };
        let mut proposals = kernel.site_proposals(|site| site.kind != SiteKind::Loop);
        let tiles = |best: &Options| kernel.sites(best).is_ok_and(|sites| can_tile(&mut kernel, &sites[0]).is_ok());
        if proposals.first().is_some_and(tiles) {
            // With no site named, all that lose much are packed.
            let all = Options::default();
            proposals.extend([128, 256, 512].map(|threads| all.with(THREADS.name, threads)));
            proposals.push(all.with(TILE.name, 1024));
            proposals.insert(0, all);
        } else if !proposals.is_empty() && kernel.sites.iter().any(is_outside_loops) {
            proposals.push(Options::default().with(SCOPE.name, "tile"));
        }
        if has_short_warps(&kernel, kernel.sites.iter().find(|site| site.kind != SiteKind::Loop)) {
            proposals.insert(0, Options::default());
        }
        // ptxas often guards such a branch's arm, and it is then no site.
        let regular = regular::branches(&kernel, &Options::default());
        let origins: BTreeSet<&Origin> = regular.iter().map(|&block| &kernel.body[block].origin).collect();
        proposals.extend(origins.into_iter().map(at_line));
        proposals
    }
}

/// Whether warps that start short of threads lose more than the worst branch does.
fn has_short_warps(kernel: &Kernel, worst: Option<&Site>) -> bool {
    blocks::lost(kernel) > worst.map_or(0.0, |site| site.lost)
}

fn can_tile(kernel: &mut Kernel, site: &Site) -> Result {
    if !is_outside_loops(site) {
        return Err(Failure::declined_at(
            &site.origin,
            "a tile would pack only the first trip of the loop around this branch",
        ));
    }
    kernel.free_threads()?;
    let moved = || Failure::declined_at(&site.origin, "this branch is part of filling a table that the block shares");
    kernel.sites.contains(site).then_some(()).ok_or_else(moved)
}
