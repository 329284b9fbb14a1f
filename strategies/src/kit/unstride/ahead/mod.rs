//! Running the free part of every trip of a loop ahead of time, each on a thread of its own.
//!
//! ```text
//!   first launch, once for each trip of each thread:   what leads to the loop; the free part; save a record
//!   second launch, as the user's:                      the kernel, whose trips read a record and run their ordered part
//! ```
//!
//! So whatever a trip takes from the one before stays in order: a sum of floats keeps its bits, and barriers and warp
//! intrinsics after the loop find the threads that they always did. The plan keeps the kernel as it was for sizes whose
//! records would not fit.

mod launches;

use super::addresses::Addresses;
use super::count::Count;
use super::size::profiled;
use super::{at_most, groups, reads_its_place};
use crate::kit::identity::thread_count;
use crate::kit::memory::{Provenance, Targets, is_access, overlap, writes};
use crate::kit::state::State;
use crate::kit::ties::{Change, require_free};
use crate::kit::trips::{Accesses, Counted, Trip};
use crate::kit::{Kernel, weight};
use reconverge_plan::{Context, Expr, Launch, Rewritten, SiteKind};
use reconverge_ptx::analysis::{BlockSet, Flow, Loop, Point};
use reconverge_ptx::{BlockId, Effect, Inst, Space};

/// The free part must have this share of the loop's instructions and, to repay a record, this many in a warp's trip.
const LEAST_SHARE: f64 = 0.7;
const LEAST_INSTRUCTIONS: f64 = 100.0;
/// A loop that does not stride over the launch may be long. Its records may have this many words for each thread.
const MOST_OWN_WORDS: f64 = 64.0;
const MOST_WORDS: u32 = 16;
/// In all the records of a launch: 1 GiB.
const MOST_RECORD_WORDS: u32 = 1 << 28;

pub fn lift(whole: &Kernel, provenance: &Provenance, context: &Context) -> Option<Rewritten> {
    let &Provenance { flow, polynomials, .. } = provenance;
    let worst = whole.sites(context.options).ok()?.into_iter().next()?;
    let found = flow
        .loops
        .around(worst.block)
        .last()
        .filter(|found| found.header != worst.block || worst.kind != SiteKind::Loop)?;
    let count = Count::of(whole, flow, polynomials, found)?;
    let accesses = Accesses::new(provenance, found);
    let counted = Counted::new(flow, found, &accesses, &worst.origin).ok()?;
    let &[(latch, after)] = &found.exits[..] else { return None };
    (counted.test == (latch, found.header) && !flow.cfg.reach([after], |_| false).contains(&latch)).then_some(())?;
    whole.require_lasting_arguments().ok()?;

    // Where threads work together inside the loop, all that they may hand each other stays in order.
    let is_tied = require_free(whole, found.blocks.iter().copied(), Change::Wait).is_err();
    let mut groups = groups(flow, &accesses, &counted, whole);
    groups.iter_mut().for_each(|group| group.ordered |= is_tied);
    let counted = counted.handing_on(after);
    let addresses = Addresses::new(whole, flow, found.header)?;
    let trip = Trip::new(flow, &counted, groups, |trip| addresses.points(trip), &whole.origin).ok()?;
    let lead = &flow.cfg.reach_back([found.header], |_| false) - &found.blocks;
    let fields = trip.record.iter().copied().chain(trip.reductions.iter().map(|reduction| reduction.reg));
    let record = State::of_registers(&Flow::new(&trip.free), fields);
    let lifted = Lifted { flow, counted: &counted, trip: &trip, count, lead, record, after };
    (lifted.can_go_first(provenance, is_tied) && lifted.pays(whole, context)?)
        .then(|| lifted.write(whole.clone()).ok())?
}

struct Lifted<'a> {
    flow: &'a Flow<'a>,
    counted: &'a Counted<'a>,
    trip: &'a Trip,
    count: Count,
    /// The blocks on the way to the loop.
    lead: BlockSet,
    record: State,
    after: BlockId,
}

impl Lifted<'_> {
    fn found(&self) -> &Loop {
        self.counted.found
    }

    /// Whether the free parts may run before all else, and the way to the loop be taken again by each of them.
    fn can_go_first(&self, provenance: &Provenance, is_tied: bool) -> bool {
        let flow = self.flow;
        let lead = || flow.insts_in(&self.lead);
        let repeats = |inst: &Inst| {
            let is_plain = matches!(inst.effect(), Effect::Pure | Effect::Carry | Effect::Load | Effect::Store)
                || (inst.effect() == Effect::Barrier && !inst.has_result());
            is_plain && !inst.is_synchronising() && !reads_its_place(inst)
        };
        // A barrier on the way also puts before the loop what other threads write on their way to any barrier.
        let barriers: BlockSet =
            flow.insts().filter(|(_, it)| it.effect() == Effect::Barrier).map(|it| it.0.block).collect();
        let before_one = flow.cfg.reach_back(barriers.iter().copied(), |_| false);
        let waits = !barriers.is_disjoint(&self.lead);
        let is_earlier = |block| {
            self.lead.contains(&block)
                || ((is_tied || (waits && before_one.contains(&block))) && !self.found().contains(block))
        };
        let earlier: Vec<(Point, &Inst)> = flow.insts().filter(|(point, _)| is_earlier(point.block)).collect();
        let free: Vec<(Point, &Inst)> = self
            .trip
            .shared_out
            .iter()
            .filter(|it| self.found().contains(it.block))
            .map(|&it| (it, flow.inst(it)))
            .collect();
        let touched = |insts: &[(Point, &Inst)], matters: &dyn Fn(Point, &Inst) -> bool| -> Vec<Targets> {
            let accesses = insts.iter().filter(|&&(point, inst)| is_access(inst) && matters(point, inst));
            accesses.map(|&(point, _)| provenance.targets(point)).collect()
        };
        // Each block of the first launch fills its own shared memory.
        let is_refilled =
            |point: Point, inst: &Inst| inst.space() == Some(Space::Shared) && self.lead.contains(&point.block);
        let left_out = touched(&earlier, &|point, inst| writes(inst) && !is_refilled(point, inst));
        let read_earlier = touched(&earlier, &|_, inst| !writes(inst));
        let meet = |a: &[Targets], b: &[Targets]| a.iter().any(|a| b.iter().any(|b| overlap(a, b)));
        lead().all(|(_, inst)| repeats(inst))
            && !meet(&left_out, &touched(&free, &|_, _| true))
            && !meet(&left_out, &touched(&earlier, &|point, inst| !writes(inst) && self.lead.contains(&point.block)))
            && !meet(&read_earlier, &touched(&free, &|_, inst| writes(inst)))
    }

    /// Whether most of the first launch's threads will have a trip, with most of the work in it.
    fn pays(&self, kernel: &Kernel, context: &Context) -> Option<bool> {
        let cost =
            |point: Point| kernel.counts[point.block.index()].warps as f64 * f64::from(weight(self.flow.inst(point)));
        let points = || self.flow.insts_in(&self.found().blocks).map(|(point, _)| point);
        let (all, free): (f64, f64) =
            (points().map(cost).sum(), points().filter(|it| self.trip.shared_out.contains(it)).map(cost).sum());
        let header = &kernel.counts[self.found().header.index()];
        let mut trips: f64 = 0.0;
        for launch in kernel.launches() {
            trips = trips.max(profiled(&self.count.trips(launch), kernel, context, 1)?);
            (profiled(&self.fits(launch), kernel, context, 1)? == 1.0).then_some(())?;
        }
        let (words, per_trip) = (self.record.words(), free / header.warps as f64);
        let lead = kernel.issued(self.lead.iter().copied()) / kernel.counts[0].warps as f64;
        let is_heavy = free >= LEAST_SHARE * all && per_trip >= lead && (words == 0 || per_trip >= LEAST_INSTRUCTIONS);
        let is_short = trips * f64::from(words.max(1)) <= MOST_OWN_WORDS;
        let is_even = 2.0 * header.lanes as f64 >= trips * kernel.threads;
        Some(is_heavy && words <= MOST_WORDS && (self.count.strides() || (is_short && is_even)))
    }

    /// The threads of the first launch.
    fn items(&self, launch: &Launch) -> Expr {
        thread_count(launch) * self.count.trips(launch)
    }

    /// The most of them that there is room for.
    fn room(&self) -> u32 {
        MOST_RECORD_WORDS / self.record.words().max(1)
    }

    fn fits(&self, launch: &Launch) -> Expr {
        at_most(self.items(launch), self.room())
    }
}
