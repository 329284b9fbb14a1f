//! The code with which a whole warp runs its lanes' trips.
//!
//! ```text
//!   while any lane has trips left:
//!       each lane offers some: all of them, or its share of the window if they leave records
//!       for each warp's worth of the offers, laid end to end:
//!           each lane finds whose trip it has, borrows that lane's registers, and runs the free part
//!           the reductions are joined for each owner
//!       each lane runs the ordered part of its own offers
//! ```

use crate::kit::emit::{count_up, full_mask, loop_head, run, shared_element, test, typed, value, when};
use crate::kit::state::State;
use crate::kit::trips::{Counted, Reduction, Trip};
use crate::kit::{Result, words};
use reconverge_ptx::{Cursor, Name, Reg, Type};

/// Shared memory for the records of each warp's offers.
pub struct Window {
    pub variable: Name,
    pub records: u32,
    /// In a record.
    pub words: u32,
}

pub struct Rounds<'a> {
    pub counted: &'a Counted<'a>,
    pub trip: &'a Trip,
    /// What the free part reads of its owner's registers.
    pub borrowed: State,
    pub window: Option<Window>,
    /// The thread's number in its block.
    pub thread: Reg,
    pub width: u32,
}

/// A lane's offer in one round, as positions among all offers.
#[derive(Clone, Copy)]
struct Offer {
    first: Reg,
    end: Reg,
    /// What turns a position into the number of a trip.
    shift: Reg,
}

impl Rounds<'_> {
    /// Runs this many of each lane's trips, and leaves its registers as the next trip expects them.
    pub fn write(&self, cursor: &mut Cursor, trips: Reg) -> Result {
        let (all, width) = (full_mask(self.width), self.width);
        let lane = value(cursor, "and.b32", format!("{}, {}", self.thread, width - 1))?;
        let (done, finished) = (value(cursor, "mov.u32", 0)?, cursor.block());
        let again = loop_head(cursor);
        let offered = value(cursor, "sub.u32", format!("{trips}, {done}"))?;
        let has_more = test(cursor, offered, "ne", 0)?;
        let owners = value(cursor, "vote.sync.ballot.b32", format!("{}, {all}", has_more.reg))?;
        let none = test(cursor, owners, "eq", 0)?;
        cursor.emit(format!("{none} bra {finished};"))?;
        if let Some(Window { records, .. }) = self.window {
            // The half keeps the quotient right, although the reciprocal is rounded.
            cursor.emit(format!(
                "{{ .reg .b32 share; .reg .f32 part;
                    popc.b32 share, {owners};
                    cvt.rn.f32.u32 part, share;
                    rcp.approx.ftz.f32 part, part;
                    mul.rn.f32 part, part, {records}.5;
                    cvt.rzi.u32.f32 share, part;
                    min.u32 {offered}, {offered}, share; }}"
            ))?;
        }
        let end = value(cursor, "mov.u32", offered)?;
        self.scan(cursor, end, "add.u32", lane)?;
        let first = value(cursor, "sub.u32", format!("{end}, {offered}"))?;
        let offer = Offer { first, end, shift: value(cursor, "sub.u32", format!("{done}, {first}"))? };
        let total = words::from_lane(cursor, end, width - 1, width)?;
        count_up(cursor, (0, total, width), |cursor, base| self.pass(cursor, offer, (base, lane), total))?;
        if self.trip.has_ordered_part {
            cursor.emit(format!("bar.warp.sync {all};"))?;
            count_up(cursor, (first, end, 1), |cursor, position| self.ordered_part(cursor, offer, position))?;
            cursor.emit(format!("bar.warp.sync {all}; add.u32 {done}, {done}, {offered};"))?;
        }
        cursor.jump(if self.trip.has_ordered_part { again } else { finished });

        cursor.go_to(finished).emit(format!("bar.warp.sync {all};"))?;
        let any = test(cursor, trips, "ne", 0)?;
        when(cursor, any, |cursor| self.advance(cursor, &|reg| reg, trips))
    }

    /// Joins into each lane's register those of the `reach` lanes below it.
    fn scan(&self, cursor: &mut Cursor, reg: Reg, mnemonic: &str, reach: Reg) -> Result {
        for distance in (0..self.width.ilog2()).map(|step| 1u32 << step) {
            let below = words::shuffle(cursor, reg, "up", distance, self.width)?;
            let within = test(cursor, reach, "ge", distance)?;
            cursor.emit(format!("{within} {mnemonic} {reg}, {reg}, {below};"))?;
        }
        Ok(())
    }

    /// The lane whose offer holds a position, by bisection.
    fn owner(&self, cursor: &mut Cursor, offer: Offer, position: Reg) -> Result<Reg> {
        let owner = value(cursor, "mov.u32", 0)?;
        for half in (0..self.width.ilog2()).rev().map(|step| 1u32 << step) {
            let probe = value(cursor, "add.u32", format!("{owner}, {}", half - 1))?;
            let end = words::from_lane(cursor, offer.end, probe, self.width)?;
            let beyond = test(cursor, position, "ge", end)?;
            cursor.emit(format!("{beyond} add.u32 {owner}, {owner}, {half};"))?;
        }
        Ok(owner)
    }

    /// The free parts of the offers from position `base` on.
    fn pass(&self, cursor: &mut Cursor, offer: Offer, (base, lane): (Reg, Reg), total: Reg) -> Result {
        let position = value(cursor, "add.u32", format!("{base}, {lane}"))?;
        let owner = self.owner(cursor, offer, position)?;
        let shift = words::from_lane(cursor, offer.shift, owner, self.width)?;
        let number = value(cursor, "add.u32", format!("{position}, {shift}"))?;
        let end = cursor.block();
        let (start, renamed) = cursor.body.append(&self.trip.free, end);
        self.borrowed.borrow(cursor, &renamed, owner, self.width)?;
        self.advance(cursor, &renamed, number)?;
        for reduction in self.trip.reductions.iter().filter(|reduction| reduction.starts_at_zero()) {
            words::copy(cursor, renamed(reduction.reg), 0)?;
        }
        let exists = test(cursor, position, "lt", total)?;
        when(cursor, exists, |cursor| {
            run(cursor, start, end);
            self.transfer_record(cursor, &renamed, position, true)
        })?;
        let joined = |reduction| self.join(cursor, reduction, renamed(reduction.reg), offer, (base, lane), owner);
        self.trip.reductions.iter().try_for_each(joined)
    }

    /// Moves the inductions, or copies of them, on by a number of trips.
    fn advance(&self, cursor: &mut Cursor, renamed: &impl Fn(Reg) -> Reg, trips: Reg) -> Result {
        self.counted.inductions.iter().try_for_each(|induction| induction.renamed(renamed).advance(cursor, trips))
    }

    /// Folds the parts that a pass found into their owners' registers.
    fn join(
        &self,
        cursor: &mut Cursor,
        Reduction { reg, mnemonic }: &Reduction,
        part: Reg,
        Offer { first, end, .. }: Offer,
        (base, lane): (Reg, Reg),
        owner: Reg,
    ) -> Result {
        let lane_of = |cursor: &mut Cursor, position: Reg| {
            let lane = value(cursor, "sub.s32", format!("{position}, {base}"))?;
            cursor.emit(format!("max.s32 {lane}, {lane}, 0; min.s32 {lane}, {lane}, {};", self.width))?;
            Result::Ok(lane)
        };
        let (from, to) = (lane_of(cursor, first)?, lane_of(cursor, end)?);
        let lowest = words::from_lane(cursor, from, owner, self.width)?;
        let reach = value(cursor, "sub.u32", format!("{lane}, {lowest}"))?;
        self.scan(cursor, part, mnemonic, reach)?;
        let last = value(cursor, "sub.u32", format!("{to}, 1"))?;
        let (whole, has_any) = (words::from_lane(cursor, part, last, self.width)?, test(cursor, from, "lt", to)?);
        Ok(cursor.emit(format!("{has_any} {mnemonic} {reg}, {reg}, {whole};"))?)
    }

    fn ordered_part(&self, cursor: &mut Cursor, offer: Offer, position: Reg) -> Result {
        let renamed = self.trip.run(cursor, &self.trip.ordered, self.counted, |cursor, renamed| {
            let number = value(cursor, "add.u32", format!("{position}, {}", offer.shift))?;
            self.advance(cursor, &renamed, number)?;
            self.transfer_record(cursor, &renamed, position, false)
        })?;
        self.trip.carried.iter().try_for_each(|&reg| words::copy(cursor, reg, renamed(reg)))
    }

    /// Stores or loads the record at a position, in the widest accesses that fit it.
    fn transfer_record(
        &self,
        cursor: &mut Cursor,
        renamed: &impl Fn(Reg) -> Reg,
        position: Reg,
        saving: bool,
    ) -> Result {
        let Some(window) = &self.window else { return Ok(()) };
        let warp = value(cursor, "shr.u32", format!("{}, {}", self.thread, self.width.ilog2()))?;
        let index = value(cursor, "mad.lo.u32", format!("{warp}, {}, {position}", window.records))?;
        let at = shared_element(cursor, &window.variable, index, 4 * window.words)?;
        let mut fields: Vec<(Reg, Vec<Reg>)> = Vec::new();
        for reg in self.trip.record.iter().map(|&reg| renamed(reg)) {
            fields.push((reg, if saving { words::split(cursor, reg)? } else { words::fresh(cursor, reg) }));
        }
        let mut all: Vec<String> = fields.iter().flat_map(|(_, words)| words).map(Reg::to_string).collect();
        while all.len() < window.words as usize {
            all.push(typed(cursor, Type::B32, "mov.u32", 0)?.to_string());
        }
        for (vector, offset) in all.chunks(4).zip((0..).step_by(16)) {
            let (size, list) = match vector {
                [one] => (String::new(), one.clone()),
                _ => (format!(".v{}", vector.len()), format!("{{{}}}", vector.join(", "))),
            };
            cursor.emit(match saving {
                true => format!("st.shared{size}.b32 [{at}+{offset}], {list};"),
                false => format!("ld.shared{size}.b32 {list}, [{at}+{offset}];"),
            })?;
        }
        fields.iter().filter(|_| !saving).try_for_each(|(reg, own)| words::join(cursor, *reg, own))
    }
}

/// The words of a record of these registers: 1, 2 or a multiple of 4, so that vector accesses are aligned.
pub fn record_words(types: impl Iterator<Item = Type>) -> u32 {
    let words: u32 = types.map(words::count).sum();
    if words > 2 { words.next_multiple_of(4) } else { words }
}
