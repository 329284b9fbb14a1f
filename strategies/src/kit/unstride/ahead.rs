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

use super::addresses::Addresses;
use super::count::Count;
use super::size::profiled;
use super::{at_most, groups, line_of, only_if, reads_its_place};
use crate::kit::emit::{Team, global_block, global_element, number_param, test, value};
use crate::kit::identity::{Divisor, substitute, thread_count};
use crate::kit::memory::{Provenance, Targets, has_effect, is_access, overlap, writes};
use crate::kit::state::{Slot, State};
use crate::kit::ties::{Change, require_free};
use crate::kit::trips::{Accesses, Counted, Reduction, Trip};
use crate::kit::{Kernel, Result, weight, words};
use reconverge_plan::{Context, Element, Expr, Launch, Rewritten, SiteKind};
use reconverge_ptx::analysis::{BlockSet, Flow, Loop, Point, Polynomials, Slice};
use reconverge_ptx::{Block, BlockId, Body, Cursor, Effect, Inst, Name, Reg, Space, Terminator, Type};

/// The free part must have this share of the loop's instructions and, to repay a record, this many in a warp's trip.
const LEAST_SHARE: f64 = 0.7;
const LEAST_INSTRUCTIONS: f64 = 100.0;
/// A loop that does not stride over the launch may be long, and is taken apart only up to this many trips.
const MOST_OWN_TRIPS: f64 = 64.0;
const MOST_WORDS: u32 = 16;
/// In all the records of a launch: 1 GiB.
const MOST_RECORD_WORDS: u32 = 1 << 28;

pub fn lift(whole: &Kernel, context: &Context) -> Option<Rewritten> {
    let flow = Flow::new(&whole.body);
    let worst = whole.sites(context.options).ok()?.into_iter().next()?;
    let found = flow
        .loops
        .around(worst.block)
        .last()
        .filter(|found| found.header != worst.block || worst.kind != SiteKind::Loop)?;
    let polynomials = Polynomials::new(&flow);
    let count = Count::of(whole, &flow, &polynomials, found)?;
    let provenance = Provenance { plan: &whole.plan, flow: &flow, polynomials: &polynomials };
    let accesses = Accesses::new(&provenance, found);
    let counted = Counted::new(&flow, found, &accesses, &worst.origin).ok()?;
    let &[(latch, after)] = &found.exits[..] else { return None };
    (counted.test == (latch, found.header) && !flow.cfg.reach([after], |_| false).contains(&latch)).then_some(())?;
    whole.require_lasting_arguments().ok()?;

    // Where threads work together inside the loop, all that they may hand each other stays in order.
    let is_tied = require_free(whole, found.blocks.iter().copied(), Change::Wait).is_err();
    let mut groups = groups(&flow, &accesses, &counted, whole);
    groups.iter_mut().for_each(|group| group.ordered |= is_tied);
    let counted = counted.handing_on(after);
    let addresses = Addresses::new(whole, &flow, found.header)?;
    let trip = Trip::new(&flow, &counted, groups, |trip| addresses.points(trip), &whole.origin).ok()?;
    let lead = &flow.cfg.reach_back([found.header], |_| false) - &found.blocks;
    let fields = trip.record.iter().copied().chain(trip.reductions.iter().map(|reduction| reduction.reg));
    let record = State::of_registers(&Flow::new(&trip.free), fields);
    let lifted = Lifted { flow: &flow, counted: &counted, trip: &trip, count, lead, record, after };
    (lifted.can_go_first(&provenance, is_tied) && lifted.pays(whole, context)?)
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

/// What both launches need to find a trip's record.
struct Records {
    buffer: Name,
    /// The parameter with the number of the user's threads.
    threads: Name,
    shape: [u32; 3],
    axes: usize,
}

impl Lifted<'_> {
    fn found(&self) -> &Loop {
        self.counted.found
    }

    /// Whether the free parts may run before all else, and the way to the loop be taken again by each of them.
    fn can_go_first(&self, provenance: &Provenance, is_tied: bool) -> bool {
        let flow = self.flow;
        let lead = || self.lead.iter().flat_map(|&block| flow.insts_of(block));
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
        let points = || self.found().blocks.iter().flat_map(|&block| self.flow.insts_of(block)).map(|(point, _)| point);
        let (all, free): (f64, f64) =
            (points().map(cost).sum(), points().filter(|it| self.trip.shared_out.contains(it)).map(cost).sum());
        let header = &kernel.counts[self.found().header.index()];
        let mut trips: f64 = 0.0;
        for launch in kernel.launches() {
            trips = trips.max(profiled(&self.count.trips(launch), kernel, context, 1)?);
            (profiled(&self.fits(launch), kernel, context, 1)? == 1.0).then_some(())?;
        }
        Some(
            free >= LEAST_SHARE * all
                && (self.record.words() == 0 || free >= LEAST_INSTRUCTIONS * header.warps as f64)
                && self.record.words() <= MOST_WORDS
                && kernel.issued(self.lead.iter().copied()) * header.warps as f64
                    <= free * kernel.counts[0].warps as f64
                && (self.count.strides()
                    || (trips <= MOST_OWN_TRIPS && 2.0 * header.lanes as f64 >= trips * kernel.threads)),
        )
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

    fn write(&self, mut kernel: Kernel) -> Result<Rewritten> {
        let (shape, axes, own_args) = (kernel.block_shape()?, kernel.grid_axes(), kernel.signature.params.len());
        let groups = kernel.most(|launch| self.items(launch).min(self.room()).div_ceil(32u32))?;
        let buffer = kernel.plan.add_scratch("trip_records", Element::U32, groups * (32 * self.record.words()));
        let (buffer, threads) =
            (kernel.buffer_param(&buffer), kernel.number_param("threads", |it| thread_count(it).min(u32::MAX)));
        let records = Records { buffer, threads, shape, axes };
        let (count, room) = (self.count.clone(), self.room());
        let trips = Divisor::new(&mut kernel, move |launch| count.trips(launch).min(room));

        let lasts = |inst: &Inst| has_effect(inst) && inst.space() != Some(Space::Shared);
        let has_rest = self.trip.has_ordered_part
            || self.flow.insts().any(|(point, inst)| lasts(inst) && !self.found().contains(point.block));
        let rest = |kernel: &mut Kernel| self.write_ordered(kernel, &records);
        let rest = has_rest.then(|| kernel.companion("ordered", shape.iter().product(), rest)).transpose()?;
        self.write_free(&mut kernel, &records, &trips)?;

        let handed = format!(", and hands {} bytes back to the user's", 4 * self.record.words());
        let note = format!(
            "{}: each trip gets a thread{}",
            line_of(self.flow, self.found()),
            if self.record.words() > 0 { &handed } else { "" }
        );
        let whole = kernel.plan.kernel.clone();
        let plan = kernel.finish(|user| {
            let fits = self.fits(&user);
            let first = only_if(user.clone(), self.count.trips(&user) * fits.clone());
            let second = rest.clone().map(|kernel| only_if(Launch { kernel, ..user.clone() }, fits.clone()));
            let looping = Launch { kernel: whole.clone(), args: user.args[..own_args].into(), ..user };
            let launches = [Some(only_if(looping, Expr::from(1u32) - fits)), Some(first), second];
            launches.into_iter().flatten().map(Into::into).collect()
        });
        Ok(Rewritten::new(plan, note))
    }

    /// The first launch, which has each of the user's blocks once for each trip.
    fn write_free(&self, kernel: &mut Kernel, records: &Records, trips: &Divisor) -> Result {
        let blocks = kernel.number_param("blocks", |launch| launch.grid[0].clone());
        let (exit, start, mut cursor) = (kernel.exit()?, kernel.start, kernel.cursor());
        let (number, own_block, own_blocks) = (cursor.reg(Type::B32), cursor.reg(Type::B32), cursor.reg(Type::B32));
        let enter = cursor.start();
        for &block in &self.lead {
            let onward = |target| {
                if self.lead.contains(&target) {
                    target
                } else if target == self.found().header {
                    enter
                } else {
                    exit
                }
            };
            cursor.body[block].terminator.map_targets(onward);
            cursor.body[block].insts.retain(|inst| !writes(inst) || inst.space() == Some(Space::Shared));
        }
        // The trip exists if it is the first, or if the one before it goes on.
        let before = value(&mut cursor, "sub.u32", format!("{number}, 1"))?;
        let earlier = self.counted.goes_on_after(&mut cursor, before)?;
        let (is_first, exists) = (test(&mut cursor, number, "eq", 0)?, cursor.block());
        cursor.emit(format!("{is_first} bra {exists}; {} bra {exit};", !earlier))?;
        cursor.jump(exists);
        let renamed = self.trip.run(cursor.go_to(exists), &self.trip.free, self.counted, |cursor, renamed| {
            self.counted.inductions.iter().try_for_each(|it| it.renamed(renamed).advance(cursor, number))?;
            let sums = self.trip.reductions.iter().filter(|reduction| reduction.starts_at_zero());
            sums.into_iter().try_for_each(|sum| words::copy(cursor, renamed(sum.reg), 0))
        })?;
        let slot = self.slot(&mut cursor, records, number)?;
        self.record.renamed(renamed).save(&mut cursor, slot)?;
        cursor.jump(exit);

        let users =
            |name: &str| [("%ctaid.x", own_block), ("%nctaid.x", own_blocks)].into_iter().find(|it| it.0 == name);
        substitute(&mut cursor, |_, name| Ok(users(name).map(|it| it.1)))?;
        let block = value(cursor.go_to(BlockId::ENTRY), "mov.u32", "%ctaid.x")?;
        let ([quotient, remainder], size) = (trips.divide(&mut cursor, block)?, number_param(&mut cursor, &blocks)?);
        cursor.emit(format!(
            "mov.u32 {number}, {remainder}; mov.u32 {own_block}, {quotient}; mov.u32 {own_blocks}, {size};"
        ))?;
        cursor.jump(start);
        trim(&mut kernel.body);
        Ok(())
    }

    /// The second launch.
    fn write_ordered(&self, kernel: &mut Kernel, records: &Records) -> Result {
        let (header, mut cursor) = (self.found().header, kernel.cursor());
        let number = value(cursor.go_to(BlockId::ENTRY), "mov.u32", 0)?;
        cursor.body[header] = Block::new(Terminator::Return, cursor.origin.clone());
        let slot = self.slot(cursor.go_to(header), records, number)?;
        let renamed = self.trip.run(&mut cursor, &self.trip.ordered, self.counted, |cursor, renamed| {
            self.record.renamed(renamed).restore(cursor, slot)?;
            let join = |Reduction { reg, mnemonic }: &Reduction| format!("{mnemonic} {reg}, {reg}, {};", renamed(*reg));
            Ok(self.trip.reductions.iter().try_for_each(|reduction| cursor.emit(join(reduction)))?)
        })?;
        self.trip.carried.iter().try_for_each(|&reg| words::copy(&mut cursor, reg, renamed(reg)))?;
        let (none, one) = (value(&mut cursor, "mov.u32", 0)?, value(&mut cursor, "mov.u32", 1)?);
        let goes_on = self.counted.goes_on_after(&mut cursor, none)?;
        self.counted.inductions.iter().try_for_each(|induction| induction.advance(&mut cursor, one))?;
        cursor.emit(format!("add.u32 {number}, {number}, 1;"))?;
        cursor.end(Terminator::branch(goes_on, header, self.after));
        Ok(())
    }

    /// The record of the thread's trip with this number.
    fn slot(&self, cursor: &mut Cursor, records: &Records, number: Reg) -> Result<Slot> {
        let (team, block) = (Team::new(cursor, records.shape, 32)?, global_block(cursor, records.axes)?);
        let thread = value(cursor, "mad.lo.u32", format!("{block}, {}, {}", team.size, team.thread))?;
        let (threads, base) = (number_param(cursor, &records.threads)?, global_element(cursor, &records.buffer, 0, 0)?);
        let index = value(cursor, "mad.lo.u32", format!("{number}, {threads}, {thread}"))?;
        Slot::at(cursor, Space::Global, base, index, self.record.words())
    }
}

/// Drops what no effect depends on. With nothing that could read it, shared memory need not be filled, nor waited for.
fn trim(body: &mut Body) {
    let slice = |body: &Body, is_root: &dyn Fn(&Inst) -> bool| {
        let flow = Flow::new(body);
        Slice::new(&flow, flow.insts().filter(|(_, inst)| is_root(inst)).map(|(point, _)| point), []).extract(&flow)
    };
    let is_shared = |inst: &Inst| inst.space() == Some(Space::Shared);
    let lasting = slice(body, &|inst| has_effect(inst) && !is_shared(inst));
    let reads_shared = lasting.insts().any(is_shared);
    *body = match reads_shared {
        true => slice(body, &|inst| has_effect(inst) || inst.effect() == Effect::Barrier),
        false => lasting,
    };
}
