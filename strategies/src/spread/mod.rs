//! Sharing out the trips of an uneven loop among all lanes of the warp. It is the scan-based gathering of Merrill,
//! Garland and Grimshaw, "Scalable GPU Graph Traversal" (2012), for any such loop.
//!
//! It suits a loop over a row, a list of neighbours or a bucket, whose trips are [counted](Counted) when it starts. No
//! thread moves. The part of a [`Trip`] that depends on earlier ones stays with its thread and keeps its order, so a sum of
//! floats keeps its bits. Each thread also runs its last trip itself, and so leaves the loop as it always did.

mod rounds;

use crate::kit::emit::{Team, full_mask, test};
use crate::kit::memory::Provenance;
use crate::kit::region::Stretch;
use crate::kit::state::State;
use crate::kit::trips::{Accesses, Counted, Group, Trip, inputs};
use crate::kit::{Kernel, Result, SITE, weight};
use reconverge_plan::{Context, Failure, Knob, Options, Plan, Rewritten, Site, SiteKind, Strategy, Values};
use reconverge_ptx::analysis::{Flow, Loop, Point, Polynomials};
use reconverge_ptx::{BlockId, Cursor, Effect, Name, Reg, Space, Terminator, Type};
use rounds::{Rounds, Window, record_words};

const LEAST: Knob = Knob {
    name: "least",
    values: Values::Range(1, 1 << 16),
    help: "The fewest trips that a lane shares out, not counting its last, which it runs itself; by default 1",
};
const WINDOW: Knob = Knob {
    name: "window",
    values: Values::Range(32, 1024),
    help: "Trips whose results a warp keeps in shared memory at once; by default as many as fit 2 KB, up to 128",
};

const WINDOW_BYTES: u32 = 2048;

pub struct Spread;

impl Strategy for Spread {
    fn name(&self) -> &str {
        "spread"
    }

    fn summary(&self) -> &str {
        "All lanes of a warp share the trips of an uneven loop over rows or lists"
    }

    fn knobs(&self) -> &[Knob] {
        &[SITE, LEAST, WINDOW]
    }

    fn rewrite(&self, plan: Plan, context: &Context) -> Result<Rewritten> {
        let kernel = Kernel::new(plan, context.profile, self.name())?;
        let loops = kernel.sites(context.options)?.into_iter().filter(|site| site.kind == SiteKind::Loop);
        let mut refusal = None;
        for site in loops.take(3) {
            match spread(kernel.clone(), &site, context.options) {
                Err(failure @ Failure::Declined { .. }) => refusal = refusal.or(Some(failure)),
                result => return result,
            }
        }
        Err(refusal.unwrap_or(Failure::declined("no loop runs with idle lanes")))
    }

    fn proposals(&self, plan: &Plan, context: &Context) -> Vec<Options> {
        let Ok(kernel) = Kernel::new(plan.clone(), context.profile, self.name()) else { return Vec::new() };
        let mut proposals = kernel.site_proposals(|site| site.kind == SiteKind::Loop);
        if let Some(best) = proposals.first().cloned() {
            proposals.extend([best.with(LEAST.name, 8), best.with(WINDOW.name, 32)]);
        }
        proposals
    }
}

fn spread(mut kernel: Kernel, site: &Site, options: &Options) -> Result<Rewritten> {
    let (shape, width, pristine) = (kernel.block_shape()?, kernel.width, kernel.body.clone());
    let threads: u32 = shape.iter().product();
    if !threads.is_multiple_of(width) {
        return Err(Failure::declined(format!("a block of {threads} threads has a warp that is not full")));
    }
    let (plan, flow) = (kernel.plan.clone(), Flow::new(&pristine));
    let found = main_loop(&kernel, &flow, site)?;
    let stretch = Stretch::around(&kernel, &Site { block: found.header, ..site.clone() })?;
    let polynomials = Polynomials::new(&flow);
    let provenance = Provenance { plan: &plan, flow: &flow, polynomials: &polynomials };
    let accesses = Accesses::new(&provenance, found);
    let counted = Counted::new(&flow, found, &accesses, &site.origin)?;
    let groups = accesses.groups(&counted).into_iter().chain([reading_their_thread(&flow, found)]).collect();
    let trip = Trip::new(&flow, &counted, groups, |_| Default::default(), &kernel.origin)?;
    let share = free_share(&kernel, &flow, found, &trip)
        .ok_or_else(|| Failure::declined_at(&site.origin, "nearly all of a trip depends on the trip before"))?;

    let words = record_words(trip.record.iter().map(|&reg| trip.free.type_of(reg)));
    let window = (words > 0).then(|| window(&mut kernel, site, words, threads / width, options)).transpose()?;
    let starts_at_zero = |reg: &Reg| trip.reductions.iter().any(|it| it.reg == *reg && it.starts_at_zero());
    let needed = counted.with_steps(inputs(&trip.free));
    let mut cursor = kernel.cursor();
    let thread = Team::new(cursor.go_to(BlockId::ENTRY), shape, width)?.thread;
    let borrowed = State::at(&flow, found.header, thread, |reg| needed.contains(&reg) && !starts_at_zero(&reg));
    let rounds = Rounds { counted: &counted, trip: &trip, borrowed, window, thread, width };
    meet(&mut cursor, &flow, &stretch, &rounds, options.number(LEAST.name).unwrap_or(1))?;

    let note = format!("{}: the warp shares out {:.0}% of each trip's work", site.origin, 100.0 * share);
    Ok(Rewritten::new(kernel.finish_in_place(), note))
}

/// What another lane cannot run, as it would find its own index or place.
fn reading_their_thread(flow: &Flow, found: &Loop) -> Group {
    let of_the_block = |name: &&Name| ["%ctaid.", "%nctaid.", "%ntid."].iter().any(|stem| name.starts_with(stem));
    let own = flow.insts_in(&found.blocks).filter(|(_, inst)| !inst.specials().iter().all(of_the_block));
    Group { points: own.map(|(point, _)| point).collect(), ordered: true }
}

/// Of a loop and the remainder of its unrolling, the one that does more in a trip.
fn main_loop<'a>(kernel: &Kernel, flow: &'a Flow, site: &Site) -> Result<&'a Loop> {
    let own = flow.loops.headed_by(site.block).ok_or_else(|| Failure::declined_at(&site.origin, "no loop is here"))?;
    let is_part = |other: &&Loop| {
        let same_line = other.exits.iter().any(|&(from, _)| flow.body[from].origin == site.origin);
        other.parent == own.parent && same_line && kernel.lanes(other.header) > 0.0
    };
    let trip = |found: &&Loop| kernel.work(found.blocks.iter().copied()) / kernel.lanes(found.header).max(1.0);
    Ok(flow.loops.iter().filter(is_part).chain([own]).max_by(|a, b| trip(a).total_cmp(&trip(b))).unwrap_or(own))
}

/// The share of the loop's work that lanes would do for each other, unless that is little and waits for no memory.
fn free_share(kernel: &Kernel, flow: &Flow, found: &Loop, trip: &Trip) -> Option<f64> {
    let points = || flow.insts_in(&found.blocks).map(|(point, _)| point);
    let cost = |point: Point| kernel.lanes(point.block) * f64::from(weight(flow.inst(point)));
    let free = || points().filter(|point| trip.shared_out.contains(point));
    let share = free().map(cost).sum::<f64>() / points().map(cost).sum::<f64>().max(1.0);
    let loads = free()
        .map(|point| flow.inst(point))
        .any(|inst| inst.effect() == Effect::Load && !matches!(inst.space(), Some(Space::Param | Space::Const)));
    (loads || share >= 0.3).then_some(share)
}

fn window(kernel: &mut Kernel, site: &Site, words: u32, warps: u32, options: &Options) -> Result<Window> {
    let wanted = options.number(WINDOW.name).unwrap_or((WINDOW_BYTES / (4 * words)).clamp(32, 128));
    let records = wanted.min(kernel.spare_shared().saturating_sub(32) / (4 * words * warps)) / 32 * 32;
    if records == 0 {
        let reason = format!("each trip would leave {} bytes, which shared memory has no room for", 4 * words);
        return Err(Failure::declined_at(&site.origin, reason));
    }
    Ok(Window { variable: kernel.shared("trips", 4 * words * records * warps), records, words })
}

/// Makes the warp's lanes meet when each has come to the loop or to the stretch's end, and run their trips together.
/// From there on they run copies of the blocks, which lead back to the meeting if they lead to the loop again.
fn meet(cursor: &mut Cursor, flow: &Flow, stretch: &Stretch, rounds: &Rounds, least: u32) -> Result {
    let (found, after, all) = (rounds.counted.found, stretch.after, full_mask(rounds.width));
    let (trips, waits, meeting) = (cursor.reg(Type::B32), cursor.reg(Type::B32), cursor.block());
    let repeats = flow.cfg.reach(found.exits.iter().map(|exit| exit.1), |it| it == after).contains(&found.header);
    let copies = cursor.body.copy_blocks(flow.cfg.reach([found.header], |block| block == after));
    let divert = |cursor: &mut Cursor, blocks: Vec<BlockId>, header: BlockId| -> Result {
        let arrive = cursor.start();
        let sure = rounds.counted.sure_trips(cursor)?;
        let enough = test(cursor, sure, "ge", least)?.reg;
        cursor.emit(format!("selp.b32 {trips}, {sure}, 0, {enough}; mov.u32 {waits}, 1; bra {meeting};"))?;
        let leave = cursor.start();
        cursor.emit(format!("mov.u32 {trips}, 0; mov.u32 {waits}, 0; bra {meeting};"))?;
        for block in blocks {
            cursor.body[block].terminator.retarget(header, arrive);
            cursor.body[block].terminator.retarget(after, leave);
        }
        Ok(())
    };
    divert(cursor, stretch.blocks.iter().copied().chain([stretch.before]).collect(), found.header)?;
    if repeats {
        let outside = copies.iter().filter(|(block, _)| !found.contains(**block)).map(|(_, &copy)| copy);
        divert(cursor, outside.collect(), copies[&found.header])?;
    }

    cursor.go_to(meeting).emit(format!("bar.warp.sync {all};"))?;
    let waiting = test(cursor, waits, "ne", 0)?;
    if repeats {
        cursor.body[meeting].nounroll = true;
        let any = cursor.reg(Type::Pred);
        cursor.emit(format!("vote.sync.any.pred {any}, {}, {all}; @!{any} bra {after};", waiting.reg))?;
    }
    rounds.write(cursor, trips)?;
    cursor.end(Terminator::branch(waiting, copies[&found.header], if repeats { meeting } else { after }));
    Ok(())
}
