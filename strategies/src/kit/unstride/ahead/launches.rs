//! Writing the two launches.

use super::Lifted;
use crate::kit::emit::{Team, global_block, global_element, number_param, test, value};
use crate::kit::identity::{Divisor, substitute, thread_count};
use crate::kit::memory::{has_effect, writes};
use crate::kit::state::Slot;
use crate::kit::trips::Reduction;
use crate::kit::unstride::{line_of, only_if};
use crate::kit::{Kernel, Result, words};
use reconverge_plan::{Element, Expr, Launch, Rewritten};
use reconverge_ptx::analysis::{Flow, Slice};
use reconverge_ptx::{Block, BlockId, Body, Cursor, Effect, Inst, Name, Reg, Space, Terminator, Type};

/// What both launches need to find a trip's record.
struct Records {
    buffer: Name,
    /// The parameter with the number of the user's threads.
    threads: Name,
    shape: [u32; 3],
    axes: usize,
}

impl Lifted<'_> {
    pub(super) fn write(&self, mut kernel: Kernel) -> Result<Rewritten> {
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

        let handed = format!(", and leaves {} bytes for a second launch to finish in order", 4 * self.record.words());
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
