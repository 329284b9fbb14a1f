//! What to try, from the profile alone. `run` is what tests the advice.

use super::{Line, Loss, kind_name};
use crate::results::{longest_launch, percent};
use reconverge_plan::{Bound, Plan, Profile, Site, SiteKind};
use reconverge_ptx::analysis::{Atom, Flow, Loop, Polynomials};
use reconverge_ptx::{BlockId, Effect};

/// A line that loses less than this share of all lane slots gets no advice.
const WORTH_ADVICE: f64 = 0.08;
/// An arm with fewer warp instructions than this costs less than moving a thread would.
const CHEAP_ARM: f64 = 16.0;
const GUARDED: &str = "the compiler predicated this, so a warp runs it even for one lane; give the work to neighbouring \
                       threads, or try `compact`, which does that for a test such as `tid % m == 0`";
const ROW: &str =
    "lanes wait for the longest row of this loop; try `spread`, which shares its trips among the warp's lanes";
const SCATTERS: &str = "Memory traffic sets the time, not idle lanes, and regrouping threads would scatter their \
                        accesses: leave the kernel alone.";

pub fn advise(plan: &Plan, profile: &Profile, sites: &[Site], losses: &[Loss], lines: &[Line]) -> Vec<String> {
    let mut advice = for_losses(plan, profile, sites, losses);
    let present =
        profile.block(&plan.kernel, BlockId::ENTRY).map_or(1.0, |entry| entry.active_share(profile.warp_width));
    if present < 0.9 {
        let (missing, width) = (percent(1.0 - present), profile.warp_width);
        advice.push(format!(
            "{missing} of the lanes never get a thread: make the block's size a multiple of {width}, or try `compact`."
        ));
    }
    advice.extend(for_memory(lines));
    advice
}

/// A strategy for each line that loses much, unless something else sets the time.
fn for_losses(plan: &Plan, profile: &Profile, sites: &[Site], losses: &[Loss]) -> Vec<String> {
    let worst: Vec<&Loss> = losses.iter().filter(|loss| loss.lost >= WORTH_ADVICE && loss.place.line > 0).collect();
    let (Some(first), Some(launch)) = (worst.first(), longest_launch(profile)) else {
        return vec!["No branch or loop leaves enough lanes idle to be worth a rewrite.".into()];
    };
    let site_of = |loss: &Loss| {
        sites.iter().find(|site| kind_name(site) == loss.kind && site.origin.to_string() == loss.place.label)
    };
    let for_loss = |loss: &&Loss| site_of(loss).map_or(Some(GUARDED), |site| for_site(plan, profile, site));
    let each: Vec<Option<&str>> = worst.iter().map(for_loss).collect();
    let first_loop = site_of(first).filter(|site| site.kind == SiteKind::Loop);
    let straggles = launch.bound == Bound::LongestThread || launch.longest_warp_ms > 0.8 * launch.time_ms;
    let caution = match launch.bound {
        // Sharing out a row scatters nothing, and does shorten the longest thread.
        _ if each[0] == Some(ROW) => None,
        Bound::Memory if first_loop.is_none() => return vec![SCATTERS.into()],
        Bound::Memory => Some("Memory traffic sets the time, so fuller warps gain only if they also fetch less."),
        Bound::Atomics => {
            return vec!["Atomic operations set the time, not idle lanes: add up within a warp or block first.".into()];
        }
        _ if first_loop.is_some() && straggles => {
            let advice = "the longest thread sets the time, and no regrouping shortens that one thread; split its work \
                          between threads";
            return vec![format!("{}: {advice}.", first.place.label)];
        }
        Bound::Latency => Some("Warps mostly wait for results, so fewer and fuller ones may gain nothing."),
        _ => None,
    };
    let labelled =
        worst.iter().zip(each).filter_map(|(loss, advice)| Some(format!("{}: {}.", loss.place.label, advice?)));
    labelled.chain(caution.map(String::from)).collect()
}

/// Whether a loop has one way out, and loads from an address that steps with its trips.
fn walks_a_row(flow: &Flow, polynomials: &Polynomials, site: &Site) -> bool {
    let Some(found) = flow.loops.headed_by(site.block).filter(|found| found.exits.len() == 1) else { return false };
    let steps = |atom: &Atom| matches!(atom, Atom::Value(value) if polynomials.recurrence(*value, found).is_some());
    let loads = flow.insts_in(&found.blocks).filter(|(_, inst)| inst.opcode == "ld");
    loads.filter_map(|(point, _)| polynomials.address(point)).any(|address| address.atoms().any(steps))
}

fn strides_the_grid(flow: &Flow, polynomials: &Polynomials, found: &Loop) -> bool {
    let is_grid_size = |atom: &Atom| matches!(atom, Atom::Special(name) if name.starts_with("%nctaid"));
    let steps = flow.ssa.on_entry(found.header).iter().filter_map(|&value| polynomials.recurrence(value, found));
    steps.into_iter().any(|(_, step)| step.atoms().any(is_grid_size))
}

fn for_site(plan: &Plan, profile: &Profile, site: &Site) -> Option<&'static str> {
    let body = plan.module.function(&site.function)?.body.as_ref()?;
    let flow = Flow::new(body);
    let (Flow { cfg, dominators, loops, .. }, polynomials) = (&flow, Polynomials::new(&flow));
    // Strategies take the trips of a grid-stride loop as items, so it does not count.
    let depth = loops.around(site.block).filter(|found| !strides_the_grid(&flow, &polynomials, found)).count();
    Some(match &site.kind {
        SiteKind::Loop if walks_a_row(&flow, &polynomials, site) => ROW,
        SiteKind::Loop if depth > 1 => {
            "lanes wait for the longest run of this inner loop; try `merge-loops`, which lets each start its next \
             outer iteration"
        }
        SiteKind::Loop => {
            "lanes wait for the longest run of this loop; try `queue`, or `sort` if a thread knows its trips in advance"
        }
        SiteKind::Branch { arms, join, within, .. } => {
            let cost = |&&(_, arm): &&(BlockId, BlockId)| {
                let inside =
                    body.block_ids().filter(|&block| cfg.is_reachable(block) && dominators.dominates(arm, block));
                let issued: f64 =
                    inside.filter_map(|block| profile.block(&site.function, block)).map(|counts| counts.issued()).sum();
                let runs = profile.block(&site.function, arm).map_or(0, |counts| counts.warps);
                if Some(arm) == *join { 0.0 } else { issued / runs.max(1) as f64 }
            };
            let heavy = arms.iter().filter(|arm| cost(arm) >= CHEAP_ARM).count();
            let around = within.and_then(|header| loops.headed_by(header)).into_iter().flat_map(|found| &found.blocks);
            let has_barrier = around.flat_map(|&block| &body[block].insts).any(|inst| inst.effect() == Effect::Barrier);
            match (heavy, depth > 0 && !has_barrier) {
                _ if arms.is_empty() => "lanes call different functions here; try `sort`, which groups threads by them",
                (0, _) => "this branch is too short to regroup threads for; `meld` or `predicate` may save a little",
                (1, false) => "few lanes enter this branch; try `compact`, which packs them into full warps",
                (1, true) => "a few lanes at a time take this branch; try `delay`, which makes them wait for company",
                (2, false) => "a warp runs both sides of this branch; try `sort`, or `meld` if the sides are alike",
                (2, true) => "a warp runs both sides of this branch; try `meld` if the sides are alike, or `delay`",
                (_, false) => "a warp runs many paths of this branch in turn; try `sort`, which groups threads by path",
                (_, true) => "a warp runs many paths of this branch in turn; try `compact` or `delay`",
            }
        }
    })
}

/// The worst scattered access and the worst bank conflict, if they are a large part of their kind of traffic.
fn for_memory(lines: &[Line]) -> Vec<String> {
    let (mut advice, own) = (Vec::new(), || lines.iter().filter(|line| line.place.line > 0));
    if let Some(line) = own().max_by_key(|line| line.sectors).filter(|line| line.sectors > 16 * line.requests) {
        let (label, sectors) = (&line.place.label, line.sectors as f64 / line.requests as f64);
        advice.push(format!(
            "{label}: each access touches {sectors:.1} sectors; let neighbouring lanes use neighbouring addresses."
        ));
    }
    if let Some(line) =
        own().max_by_key(|line| line.bank_conflicts).filter(|line| line.bank_conflicts >= line.shared_requests.max(1))
    {
        let (label, ways) = (&line.place.label, 1.0 + line.bank_conflicts as f64 / line.shared_requests as f64);
        advice.push(format!(
            "{label}: {ways:.0}-way bank conflicts in shared memory; pad the rows or change the stride."
        ));
    }
    advice
}
