//! The registers that step through a loop, and how many trips are sure to go round it.
//!
//! Only additions in one width are followed, so all of this is exact, also where they wrap.

use super::hazards::Accesses;
use crate::kit::emit::{copy_of, typed, value};
use crate::kit::{Result, words};
use reconverge_plan::Failure;
use reconverge_ptx::analysis::{Def, Flow, Loop, Point, Value};
use reconverge_ptx::{BlockId, Cursor, Effect, Guard, Inst, Operand, Origin, Reg, Terminator, Type};
use std::collections::{BTreeMap, BTreeSet};

/// A lane's trips beyond this many stay with it, so that a warp's sum fits a word.
const MOST_TRIPS: u32 = 1 << 24;
/// A bound is computed again from at most this many instructions in a row.
const MAX_DEPTH: usize = 8;

/// A register that gains the same amount on every trip.
pub struct Induction {
    pub reg: Reg,
    constant: i64,
    /// Registers that the loop does not change, which are added too.
    terms: Vec<Reg>,
}

impl Induction {
    /// Moves it on by a number of trips.
    pub fn advance(&self, cursor: &mut Cursor, trips: Reg) -> Result {
        let (reg, ty, step) = (self.reg, cursor.body.type_of(self.reg).untyped(), self.step(cursor)?);
        let bits = 8 * ty.bytes();
        let trips = typed(cursor, ty, &format!("cvt.u{bits}.u32"), trips)?;
        Ok(cursor.emit(format!("mad.lo.u{bits} {reg}, {trips}, {step}, {reg};"))?)
    }

    fn step(&self, cursor: &mut Cursor) -> Result<Reg> {
        let ty = cursor.body.type_of(self.reg).untyped();
        let bits = 8 * ty.bytes();
        let step = typed(cursor, ty, &format!("mov.u{bits}"), self.constant)?;
        self.terms.iter().try_for_each(|term| cursor.emit(format!("add.u{bits} {step}, {step}, {term};")))?;
        Ok(step)
    }

    /// The same in other registers.
    pub fn renamed(&self, rename: impl Fn(Reg) -> Reg) -> Induction {
        Induction {
            reg: rename(self.reg),
            constant: self.constant,
            terms: self.terms.iter().map(|&it| rename(it)).collect(),
        }
    }

    /// The step, if it is a number.
    pub fn constant_step(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }
}

/// A loop with one way out, by a compare between an induction and a bound.
pub struct Counted<'a> {
    flow: &'a Flow<'a>,
    pub found: &'a Loop,
    pub inductions: Vec<Induction>,
    /// The other registers through which a trip hands something to the next.
    pub carried: Vec<Reg>,
    /// Registers that trips write, but only with what they held already.
    pub settled: Vec<Reg>,
    /// The block that ends in the test, and where lanes that stay go.
    pub test: (BlockId, BlockId),
    compare: Point,
    /// Which of the compare's operands moves, and the position of its induction.
    moving: (usize, usize),
    /// How the moving operand stands to the other for as long as the loop goes on.
    relation: &'static str,
}

impl<'a> Counted<'a> {
    /// `origin` is the loop's line, for a refusal.
    pub fn new(flow: &'a Flow, found: &'a Loop, accesses: &Accesses, origin: &Origin) -> Result<Self> {
        let &[(block, outside)] = &found.exits[..] else {
            return Err(Failure::declined_at(origin, "a trip may end this loop, so later ones cannot start before it"));
        };
        let uncounted = || Failure::declined_at(origin, "this loop's trips are not known when it starts");
        let Terminator::Branch { guard, targets, .. } = flow.body[block].terminator else { return Err(uncounted()) };
        let once_a_trip = found.latches.iter().all(|&latch| flow.dominators.dominates(block, latch))
            && !flow.cfg.reach(targets, |next| next == found.header || next == outside).contains(&block);
        let test = flow.ssa.condition(block).and_then(|condition| flow.definition(condition));
        let is_plain = |operands: &[Operand]| matches!(operands, [Operand::Reg(_), _, _]);
        let (compare, inst) = test
            .filter(|(point, inst)| inst.opcode == "setp" && found.contains(point.block) && is_plain(&inst.operands))
            .filter(|(_, inst)| once_a_trip && inst.ty().is_some_and(|ty| !ty.is_float()))
            .ok_or_else(uncounted)?;

        let inside = targets[usize::from(targets[0] == outside)];
        let mut counted = Counted {
            flow,
            found,
            inductions: Vec::new(),
            carried: Vec::new(),
            settled: Vec::new(),
            test: (block, inside),
            compare,
            moving: (0, 0),
            relation: "",
        };
        counted.sort_registers(accesses);
        let induction_of = |at: usize| {
            let (phi, _) = counted.follow_adds(flow.operand(compare, at)?)?;
            let position = counted.inductions.iter().position(|induction| induction.reg == flow.ssa.reg(phi))?;
            let is_fixed = flow.operand(compare, 3 - at).is_none_or(|bound| counted.is_fixed(bound, accesses, 0));
            (is_fixed && inst.specials().is_empty()).then_some((at, position))
        };
        let moving = [1, 2].into_iter().find_map(induction_of).ok_or_else(uncounted)?;
        let stays_if = (targets[0] == inside) != guard.negated;
        let relation = relation(&inst.modifiers[0], stays_if, moving.0 == 2)
            .filter(|&relation| relation != "ne" || counted.inductions[moving.1].constant_step().is_some());
        Ok(Counted { moving, relation: relation.ok_or_else(uncounted)?, ..counted })
    }

    fn sort_registers(&mut self, accesses: &Accesses) {
        let (flow, found) = (self.flow, self.found);
        for &phi in flow.ssa.on_entry(found.header) {
            let (reg, Def::Phi(block, incoming)) = (flow.ssa.reg(phi), flow.ssa.def(phi)) else { continue };
            let back: BTreeSet<Value> =
                incoming.iter().filter(|(from, _)| found.contains(*from)).map(|&(_, value)| value).collect();
            if *block != found.header || back.iter().eq([&phi]) {
                continue;
            }
            let stepped = back.first().filter(|_| back.len() == 1).and_then(|&next| self.follow_adds(next));
            match stepped {
                Some((start, induction)) if start == phi => self.inductions.push(induction),
                _ if self.reloaded(phi, accesses) == Some(reg) => self.settled.push(reg),
                _ => self.carried.push(reg),
            }
        }
    }

    /// Some registers, and those that the inductions among them step by.
    pub fn with_steps(&self, regs: Vec<Reg>) -> BTreeSet<Reg> {
        let used = self.inductions.iter().filter(|induction| regs.contains(&induction.reg));
        used.flat_map(|induction| &induction.terms).chain(&regs).copied().collect()
    }

    fn is_outside(&self, value: Value) -> bool {
        !self.found.contains(self.flow.ssa.block(value))
    }

    /// The phi at the header that a value comes from by additions of what the loop does not change, and their sum.
    fn follow_adds(&self, mut value: Value) -> Option<(Value, Induction)> {
        let (flow, mut constant, mut terms) = (self.flow, 0i64, Vec::new());
        while !matches!(flow.ssa.def(value), Def::Phi(block, _) if *block == self.found.header) {
            let (point, inst) = flow.definition(value).filter(|_| !self.is_outside(value))?;
            if let Some(narrow) = self.before_widening(point) {
                value = narrow;
                continue;
            }
            let is_integer = |ty: Type| !ty.is_float() && matches!(ty.bytes(), 4 | 8);
            (inst.modifiers.len() == 1 && is_integer(inst.ty()?) && inst.operands[0].reg().is_some()).then_some(())?;
            let varies = |at: &usize| flow.operand(point, *at).is_some_and(|source| !self.is_outside(source));
            let at = [1, 2].into_iter().find(varies)?;
            match (inst.opcode.as_str(), inst.operands.get(3 - at)) {
                ("mov", _) => {}
                ("add", Some(Operand::Int(number))) => constant = constant.wrapping_add(*number),
                ("sub", Some(Operand::Int(number))) if at == 1 => constant = constant.wrapping_sub(*number),
                ("add", Some(Operand::Reg(term))) if !varies(&(3 - at)) => terms.push(*term),
                _ => return None,
            }
            value = flow.operand(point, at)?;
        }
        let reg = flow.ssa.reg(value);
        let constant = if flow.body.type_of(reg).bytes() == 4 { i64::from(constant as i32) } else { constant };
        matches!(flow.body.type_of(reg).bytes(), 4 | 8).then_some((value, Induction { reg, constant, terms }))
    }

    /// For a conversion that only undoes an earlier one to 64 bits, the value before both.
    fn before_widening(&self, point: Point) -> Option<Value> {
        let converts = |point: Point, bytes: [u32; 2]| {
            let inst = self.flow.inst(point);
            let integers = inst.types().filter(|ty| !ty.is_float()).map(Type::bytes);
            (inst.opcode == "cvt" && inst.modifiers.len() == 2 && integers.eq(bytes))
                .then(|| self.flow.operand(point, 1))?
        };
        let narrow = converts(self.flow.definition(converts(point, [4, 8])?)?.0, [8, 4])?;
        (self.flow.body.type_of(self.flow.ssa.reg(narrow)).bytes() == 4).then_some(narrow)
    }

    /// The register that holds a value when the loop starts, if all that meets in the value is that register and loads
    /// of the same word. A compiler that cannot tell buffers apart loads a bound again after every store.
    fn reloaded(&self, value: Value, accesses: &Accesses) -> Option<Reg> {
        let (flow, mut pending, mut seen) = (self.flow, vec![value], BTreeSet::from([value]));
        let (mut loads, mut reg) = (Vec::new(), None);
        while let Some(value) = pending.pop() {
            match (flow.ssa.def(value), flow.definition(value)) {
                (Def::Phi(block, _), _) if *block == self.found.header => reg = Some(flow.ssa.reg(value)),
                (Def::Phi(..), _) if !self.is_outside(value) => {}
                (_, Some((_, inst))) if inst.opcode == "mov" && inst.operands.iter().all(|it| it.reg().is_some()) => {}
                (_, Some((point, inst))) if inst.operands[0].reg().is_some() => {
                    loads.push((inst.ty()?, accesses.unwritten_address(point)?));
                    continue;
                }
                _ => return None,
            }
            pending.extend(flow.ssa.inputs(value).into_iter().filter(|&input| seen.insert(input)));
        }
        reg.filter(|_| loads.iter().all(|load| *load == loads[0]))
    }

    /// Whether a value is the same on every trip, and can be had before the first.
    fn is_fixed(&self, value: Value, accesses: &Accesses, depth: usize) -> bool {
        let flow = self.flow;
        match flow.definition(value) {
            _ if self.is_outside(value) => true,
            None => self.reloaded(value, accesses) == Some(flow.ssa.reg(value)),
            Some((point, inst)) => {
                let repeats = inst.effect() == Effect::Pure || accesses.unwritten_address(point).is_some();
                let is_simple = inst.specials().is_empty() && inst.operands[0].reg().is_some();
                let from_fixed = || flow.ssa.uses(point).iter().all(|&it| self.is_fixed(it, accesses, depth + 1));
                repeats && is_simple && depth < MAX_DEPTH && from_fixed()
            }
        }
    }

    /// The same loop, with what its trips leave for the code from `after` on counted as carried.
    pub fn handing_on(mut self, after: BlockId) -> Self {
        let written = self.found.blocks.iter().flat_map(|&block| &self.flow.body[block].insts).flat_map(Inst::defs);
        let is_known = |reg: &Reg| self.settled.contains(reg) || self.inductions.iter().any(|it| it.reg == *reg);
        let left = written.filter(|reg| self.flow.liveness.is_live_in(after, *reg) && !is_known(reg));
        self.carried = Vec::from_iter(BTreeSet::from_iter(left.chain(self.carried.iter().copied())));
        self
    }

    /// Before a trip, computes a value as that trip will. `moved` has copies of inductions to start from.
    fn ahead(&self, cursor: &mut Cursor, value: Value, moved: &BTreeMap<Reg, Reg>) -> Reg {
        let reg = self.flow.ssa.reg(value);
        let Some((point, inst)) = self.flow.definition(value).filter(|_| !self.is_outside(value)) else {
            return moved.get(&reg).copied().unwrap_or(reg);
        };
        let sources = Vec::from_iter(self.flow.ssa.uses(point).iter().map(|&it| Some(self.ahead(cursor, it, moved))));
        let (copy, result) = copy_of(cursor, inst, sources);
        cursor.push(Inst { origin: cursor.origin.clone(), ..copy });
        result
    }

    /// Before a trip, computes whether the loop goes on after the one that comes this many trips later.
    pub fn goes_on_after(&self, cursor: &mut Cursor, trips: Reg) -> Result<Guard> {
        let (induction, (block, inside)) = (&self.inductions[self.moving.1], self.test);
        let later = cursor.reg(cursor.body.type_of(induction.reg));
        words::copy(cursor, later, induction.reg)?;
        induction.renamed(|reg| if reg == induction.reg { later } else { reg }).advance(cursor, trips)?;
        let reg = self.ahead(cursor, self.flow.ssa.defs(self.compare)[0], &[(induction.reg, later)].into());
        Ok(match self.flow.body[block].terminator {
            Terminator::Branch { guard, targets, .. } if targets[0] == inside => Guard { reg, ..guard },
            Terminator::Branch { guard, .. } => Guard { reg, ..!guard },
            _ => Guard::when(reg),
        })
    }

    /// Before the loop, computes a number of trips after each of which it is sure to go on. That is all but the last,
    /// unless the counter wraps.
    pub fn sure_trips(&self, cursor: &mut Cursor) -> Result<Reg> {
        let inst = self.flow.inst(self.compare);
        let ty = inst.ty().unwrap_or(Type::U32);
        let mut operand = |at: usize| -> Result<Reg> {
            let copy = cursor.reg(ty.untyped());
            let source = self.flow.operand(self.compare, at).map(|source| self.ahead(cursor, source, &BTreeMap::new()));
            let source = source.map_or(inst.operands[at].clone(), Operand::Reg);
            cursor.bind("source", source);
            words::copy(cursor, copy, "source").map(|()| copy)
        };
        let (counter, bound) = (operand(self.moving.0)?, operand(3 - self.moving.0)?);
        let (induction, bits) = (&self.inductions[self.moving.1], 8 * ty.bytes());
        let step = induction.step(cursor)?;
        let rises = matches!(self.relation, "lt" | "le") || (self.relation == "ne" && induction.constant > 0);
        let (from, to, towards) = if rises { (counter, bound, "mov") } else { (bound, counter, "neg") };
        let trips = value(cursor, "mov.u32", 0)?;
        cursor.emit(format!(
            "{{ .reg .b{bits} distance, stride; .reg .pred goes_on;
                {towards}.s{bits} stride, {step};
                setp.gt.s{bits} goes_on, stride, 0;
                setp.{relation}.and.{ty} goes_on, {counter}, {bound}, goes_on;
                max.s{bits} stride, stride, 1;
                sub.u{bits} distance, {to}, {from};
                sub.u{bits} distance, distance, {strict};
                div.u{bits} distance, distance, stride;
                min.u{bits} distance, distance, {MOST_TRIPS};
                @goes_on cvt.u32.u{bits} {trips}, distance;
                @goes_on add.u32 {trips}, {trips}, 1; }}",
            relation = self.relation,
            strict = u32::from(!matches!(self.relation, "le" | "ge")),
        ))?;
        Ok(trips)
    }
}

/// The relation that holds when a compare gives `outcome`, perhaps with its operands swapped.
fn relation(compare: &str, outcome: bool, swapped: bool) -> Option<&'static str> {
    let (less, strict) = match (compare, outcome) {
        ("ne", true) | ("eq", false) => return Some("ne"),
        ("lt" | "lo", _) => (true, true),
        ("le" | "ls", _) => (true, false),
        ("gt" | "hi", _) => (false, true),
        ("ge" | "hs", _) => (false, false),
        _ => return None,
    };
    Some(match ((less == outcome) != swapped, strict == outcome) {
        (true, true) => "lt",
        (true, false) => "le",
        (false, true) => "gt",
        (false, false) => "ge",
    })
}
