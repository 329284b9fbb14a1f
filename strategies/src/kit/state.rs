//! Suspending a thread where a block starts, and resuming it on any lane.
//!
//! A thread's state is its live registers, and its local arrays if they are in use. Registers that follow cheaply
//! from the item's number and the parameters are computed again instead of stored. The rest go into a record of
//! 32-bit words, [`WORD_STRIDE`] bytes apart, so that a warp's accesses to neighbouring records coalesce.

use super::emit::{copy_of, typed, value};
use super::identity::is_identity;
use super::{Result, words};
use reconverge_plan::Failure;
use reconverge_ptx::analysis::{Def, Flow, Value};
use reconverge_ptx::{Base, BlockId, Cursor, Effect, Inst, Name, Operand, Origin, Reg, Space, Type, Variable};
use std::collections::{BTreeSet, HashMap};

/// Records are interleaved in groups of 32.
pub const WORD_STRIDE: u32 = 128;

/// A register is stored if computing it again takes more instructions than this.
const MAX_RECOMPUTED: usize = 16;

/// Where one record is.
#[derive(Clone, Copy)]
pub struct Slot {
    /// Shared or global.
    pub space: Space,
    /// The address of its first word.
    pub address: Reg,
}

impl Slot {
    /// The record at an index of an array of records, which starts at the address in `base`.
    pub fn at(cursor: &mut Cursor, space: Space, base: Reg, index: Reg, words: u32) -> Result<Slot> {
        let (group, lane) =
            (value(cursor, "shr.u32", format!("{index}, 5"))?, value(cursor, "and.b32", format!("{index}, 31"))?);
        let (ty, mad) = if space == Space::Shared { (Type::B32, "mad.lo.u32") } else { (Type::B64, "mad.wide.u32") };
        let start = typed(cursor, ty, mad, format!("{group}, {}, {base}", words * WORD_STRIDE))?;
        Ok(Slot { space, address: typed(cursor, ty, mad, format!("{lane}, 4, {start}"))? })
    }

    /// The same record from a later word on.
    pub fn skip(self, cursor: &mut Cursor, words: u32) -> Result<Slot> {
        let ty = cursor.body.type_of(self.address);
        let (add, bytes) = (format!("add.u{}", 8 * ty.bytes()), words * WORD_STRIDE);
        Ok(Slot { address: typed(cursor, ty, &add, format!("{}, {bytes}", self.address))?, ..self })
    }
}

/// What has to travel with a thread.
#[derive(Clone, Default)]
pub struct State {
    stored: Vec<(Reg, Type)>,
    /// Instructions in order, each with the value that it defines and the values that it reads.
    recomputed: Vec<(Inst, Value, Vec<Value>)>,
    /// The live registers that those instructions give.
    results: Vec<(Reg, Value)>,
    item: Option<(Reg, Value)>,
    locals: Vec<Variable>,
}

impl State {
    /// Just these registers, all stored.
    pub fn of_registers(flow: &Flow, regs: impl IntoIterator<Item = Reg>) -> State {
        State { stored: regs.into_iter().map(|reg| (reg, flow.body.type_of(reg))).collect(), ..State::default() }
    }

    /// The registers live at a block for which `wanted` holds. `item` must have no definition in the body yet.
    pub fn at(flow: &Flow, block: BlockId, item: Reg, wanted: impl Fn(Reg) -> bool) -> State {
        State::new(flow, block, Some(item), wanted)
    }

    /// The registers live at a block, for a thread that goes on with the same indices in a launch of the same shape.
    pub fn in_place(flow: &Flow, block: BlockId) -> State {
        State::new(flow, block, None, |_| true)
    }

    fn new(flow: &Flow, block: BlockId, item: Option<Reg>, wanted: impl Fn(Reg) -> bool) -> State {
        let is_item = |value: Value| Some(flow.ssa.reg(value)) == item;
        let (mut state, mut steps, mut regs) = (State::default(), BTreeSet::new(), BTreeSet::new());
        for &live in flow.ssa.on_entry(block).iter().filter(|&&value| wanted(flow.ssa.reg(value))) {
            match recipe(flow, live, item).filter(|_| !is_item(live)) {
                Some(recipe) => {
                    state.results.push((flow.ssa.reg(live), live));
                    steps.extend(recipe);
                }
                None if is_item(live) || *flow.ssa.def(live) != Def::Undefined => drop(regs.insert(flow.ssa.reg(live))),
                None => {}
            }
        }
        // Values are numbered down the dominator tree, so each comes after those that it reads.
        for step in steps {
            match flow.definition(step) {
                Some((point, inst)) => state.recomputed.push((inst.clone(), step, flow.ssa.uses(point).to_vec())),
                None => state.item = item.map(|item| (item, step)),
            }
        }
        regs.extend(state.item.map(|(reg, _)| reg));
        State { stored: State::of_registers(flow, regs).stored, ..state }
    }

    /// The same state with the body's local variables too.
    pub fn with_locals(self, flow: &Flow) -> State {
        State { locals: flow.body.variables.iter().filter(|it| it.space == Space::Local).cloned().collect(), ..self }
    }

    /// Whether a stored register may hold the address of one of some variables, which another kernel lays out
    /// differently. An address that has been through memory counts only if `through_loads`.
    pub fn may_point_into(&self, flow: &Flow, block: BlockId, variables: &[&Name], through_loads: bool) -> bool {
        let is_stored = |&value: &Value| self.stored.iter().any(|(reg, _)| *reg == flow.ssa.reg(value));
        let mut pending = Vec::from_iter(flow.ssa.on_entry(block).iter().copied().filter(is_stored));
        let mut seen = BTreeSet::new();
        while let Some(value) = pending.pop() {
            if let Def::Inst(point, _) = flow.ssa.def(value) {
                let inst = flow.inst(*point);
                if inst.effect() != Effect::Pure && inst.guard.is_none() && !through_loads {
                    continue;
                } else if inst.symbols().iter().any(|name| variables.contains(name)) {
                    return true;
                }
            }
            pending.extend(flow.ssa.inputs(value).into_iter().filter(|&input| seen.insert(input)));
        }
        false
    }

    /// The same state, restored into and saved from other registers.
    pub fn renamed(&self, rename: impl Fn(Reg) -> Reg) -> State {
        State {
            stored: self.stored.iter().map(|&(reg, ty)| (rename(reg), ty)).collect(),
            results: self.results.iter().map(|&(reg, value)| (rename(reg), value)).collect(),
            item: self.item.map(|(reg, value)| (rename(reg), value)),
            ..self.clone()
        }
    }

    /// The size of its record.
    pub fn words(&self) -> u32 {
        let locals =
            self.locals.iter().map(|local| local.bytes().div_ceil(local_piece(local).into()).min(1 << 20) as u32);
        self.stored.iter().map(|(_, ty)| words::count(*ty)).chain(locals).sum()
    }

    /// Writes the record.
    pub fn save(&self, cursor: &mut Cursor, slot: Slot) -> Result {
        self.transfer(cursor, slot, true)
    }

    /// Reads the record and computes the rest again.
    pub fn restore(&self, cursor: &mut Cursor, slot: Slot) -> Result {
        self.transfer(cursor, slot, false)?;
        self.recompute(cursor)
    }

    /// Takes the state of another lane of the warp, into other registers. All lanes must come here.
    pub fn borrow(&self, cursor: &mut Cursor, rename: impl Fn(Reg) -> Reg, lane: Reg, width: u32) -> Result {
        for &(reg, _) in &self.stored {
            let theirs = words::from_lane(cursor, reg, lane, width)?;
            words::copy(cursor, rename(reg), theirs)?;
        }
        self.renamed(rename).recompute(cursor)
    }

    fn recompute(&self, cursor: &mut Cursor) -> Result {
        let mut regs: HashMap<Value, Reg> = self.item.iter().map(|&(reg, value)| (value, reg)).collect();
        for (inst, result, sources) in &self.recomputed {
            let (copy, reg) = copy_of(cursor, inst, sources.iter().map(|source| regs.get(source).copied()));
            regs.insert(*result, reg);
            cursor.push(Inst { origin: cursor.origin.clone(), ..copy });
        }
        for (reg, result) in &self.results {
            words::copy(cursor, *reg, regs[result])?;
        }
        Ok(())
    }

    fn transfer(&self, cursor: &mut Cursor, Slot { space, address }: Slot, saving: bool) -> Result {
        let mut places = (0..).map(|word| format!("[{address}+{}]", word * WORD_STRIDE));
        let mut access = |ty: &str, word: Reg| match (saving, places.next().unwrap_or_default()) {
            (true, place) => format!("st.{space}.{ty} {place}, {word};"),
            (false, place) => format!("ld.{space}.{ty} {word}, {place};"),
        };
        for &(reg, _) in &self.stored {
            let own = if saving { words::split(cursor, reg)? } else { words::fresh(cursor, reg) };
            own.iter().try_for_each(|&word| cursor.emit(access("b32", word)))?;
            if !saving {
                words::join(cursor, reg, &own)?;
            }
        }
        for local in &self.locals {
            let ty = format!("b{}", 8 * local_piece(local));
            for offset in (0..local.bytes()).step_by(local_piece(local) as usize) {
                let (place, word) = (format!("[{}+{offset}]", local.name), cursor.reg(Type::B32));
                cursor.emit(match saving {
                    true => format!("ld.local.{ty} {word}, {place}; {}", access(&ty, word)),
                    false => format!("{} st.local.{ty} {place}, {word};", access(&ty, word)),
                })?;
            }
        }
        Ok(())
    }
}

/// Declines if a record is too large to be worth moving.
pub fn require_small(words: u32, most: u32, origin: &Origin) -> Result {
    let reason = || format!("a thread carries {} bytes of state here, and there is room for {}", 4 * words, 4 * most);
    if words <= most { Ok(()) } else { Err(Failure::declined_at(origin, reason())) }
}

/// The widest access that a local variable's size and alignment allow, up to a word.
fn local_piece(local: &Variable) -> u32 {
    1 << (local.bytes() | u64::from(local.alignment()) | 4).trailing_zeros()
}

/// The values from which one can be computed anywhere, itself included, if there are few.
fn recipe(flow: &Flow, value: Value, item: Option<Reg>) -> Option<BTreeSet<Value>> {
    let (mut steps, mut pending) = (BTreeSet::new(), vec![value]);
    while let Some(value) = pending.pop() {
        if steps.insert(value) && Some(flow.ssa.reg(value)) != item {
            let (point, inst) = flow.definition(value).filter(|_| steps.len() <= MAX_RECOMPUTED)?;
            let of_the_kernel = |base: &Base| matches!(base, Base::Symbol(name) if flow.body.variable(name).is_none());
            let is_param =
                inst.space() == Some(Space::Param) && inst.address().is_some_and(|at| of_the_kernel(&at.base));
            let stays = |name: &&Name| name.contains("ctaid") || (item.is_none() && is_identity(name));
            let cheap = inst.effect() == Effect::Pure && !inst.types().any(|ty| ty.is_float() && inst.opcode != "mov");
            (((inst.opcode == "ld" && is_param) || cheap)
                && inst.specials().iter().all(stays)
                && matches!(inst.operands[0], Operand::Reg(_)))
            .then_some(())?;
            pending.extend(flow.ssa.uses(point));
        }
    }
    Some(steps)
}
