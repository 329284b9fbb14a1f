//! Which of a loop's accesses to memory have to keep the order of its trips.
//!
//! The accesses to a buffer that the loop writes form a group. Its trips may run in any order if
//!
//! - each touches only its own record, as in `out[at] += x`;
//! - all are the same atomic sum, extreme or bit operation, and nothing reads a result;
//! - all store one value, as in `seen[node] = 1`; or
//! - they do that after a test of the same word, as in `if (!level[node]) level[node] = next`. A trip that sees the old
//!   word, where it would have seen the new, only repeats the stores of the trip before it.

use super::counter::Counted;
use crate::kit::memory::{Provenance, Targets, accumulates, bytes, is_access, overlap, writes};
use reconverge_plan::Compare;
use reconverge_ptx::analysis::{Atom, Flow, Loop, Point, Polynomial, Value};
use reconverge_ptx::{Name, Operand, Space, Terminator};
use std::collections::{BTreeMap, BTreeSet};

/// Instructions that must all run in the same part of a trip.
pub struct Group {
    pub points: Vec<Point>,
    /// Whether that has to be the part that the thread runs itself, in order.
    pub ordered: bool,
}

/// An operand that no trip changes.
type Fixed = Result<Polynomial, Operand>;

/// A store of a fixed value, to a fixed address plus a multiple of what a trip looks up.
#[derive(PartialEq)]
struct Mark {
    modifiers: Vec<Name>,
    address: (Polynomial, i64),
    value: Fixed,
}

/// A test of a word, and the stores behind it. Unrolling leaves several that are equal.
#[derive(PartialEq)]
struct Visit {
    address: (Polynomial, i64),
    test: (Vec<Name>, Vec<Name>, usize, Fixed, bool),
    marks: Vec<Mark>,
}

/// A loop's accesses to memory.
pub struct Accesses<'a> {
    provenance: &'a Provenance<'a>,
    flow: &'a Flow<'a>,
    found: &'a Loop,
    all: Vec<(Point, Targets)>,
    /// What anything in the kernel may write.
    written: BTreeSet<Targets>,
}

impl<'a> Accesses<'a> {
    pub fn new(provenance: &'a Provenance<'a>, found: &'a Loop) -> Self {
        let flow = provenance.flow;
        let points = flow.insts_in(&found.blocks).map(|(point, _)| point);
        let all = points
            .filter(|&point| is_access(flow.inst(point)))
            .map(|point| (point, provenance.targets(point)))
            .collect();
        let written = flow.insts().filter(|(_, inst)| writes(inst)).map(|(point, _)| provenance.targets(point));
        Accesses { provenance, flow, found, all, written: written.collect() }
    }

    /// The address of a load from memory that the kernel never writes.
    pub fn unwritten_address(&self, point: Point) -> Option<Polynomial> {
        let inst = self.flow.inst(point);
        let of_a_call = inst.symbols().iter().any(|name| self.flow.body.variable(name).is_some());
        let targets = self.provenance.targets(point);
        let unwritten = match inst.space() {
            Some(Space::Param | Space::Const) => !of_a_call,
            _ => !self.written.iter().any(|written| overlap(written, &targets)),
        };
        self.provenance.polynomials.address(point).filter(|_| inst.opcode == "ld" && unwritten)
    }

    pub fn groups(&self, counted: &Counted) -> Vec<Group> {
        let (private, visits) = (self.provenance.local_accesses(), self.visits(counted).unwrap_or_default());
        let stores = self.all.iter().filter(|(point, _)| writes(self.flow.inst(*point)));
        let mut groups = vec![Group { points: visits.iter().copied().collect(), ordered: false }];
        let stores = stores.filter(|(point, _)| !visits.contains(point)).map(|(point, targets)| (targets, point));
        for (written, store) in BTreeMap::from_iter(stores) {
            let points = self.overlapping(written);
            let is_scratch = |point: &Point| self.flow.inst(*point).space() == Some(Space::Local);
            let free = points.iter().all(|point| is_scratch(point) && !private.contains(point))
                || self.keep_to_own_records(&points, counted)
                || points.iter().all(|&point| self.adds_alike(point, *store, written))
                || points.iter().all(|&point| self.store_alike(point, *store));
            groups.push(Group { points, ordered: !free });
        }
        groups.push(Group {
            points: private.into_iter().filter(|it| self.found.contains(it.block)).collect(),
            ordered: true,
        });
        groups
    }

    fn overlapping(&self, targets: &Targets) -> Vec<Point> {
        self.all.iter().filter(|(_, own)| overlap(own, targets)).map(|(point, _)| *point).collect()
    }

    fn is_invariant(&self, atom: &Atom) -> bool {
        self.provenance.polynomials.is_invariant(atom, self.found)
    }

    /// An address as a part that no trip changes, plus a multiple of one value that trips do change.
    fn indexed(&self, point: Point) -> Option<(Polynomial, i64, Option<Value>)> {
        let address = self.provenance.polynomials.address(point)?;
        let mut varying = address.terms().filter(|(product, _)| !product.iter().all(|atom| self.is_invariant(atom)));
        match (varying.next(), varying.next()) {
            (None, _) => Some((address.clone(), 0, None)),
            (Some((&[Atom::Value(index)], size)), None) => {
                Some((address.clone().plus(&Polynomial::atom(Atom::Value(index)), -size), size, Some(index)))
            }
            _ => None,
        }
    }

    fn keep_to_own_records(&self, points: &[Point], counted: &Counted) -> bool {
        let record = |&point: &Point| {
            let (base, size, index) = self.indexed(point)?;
            let index = index.filter(|index| self.flow.ssa.on_entry(self.found.header).contains(index))?;
            let induction = counted.inductions.iter().find(|it| it.reg == self.flow.ssa.reg(index))?;
            let step = induction.constant_step().or_else(|| self.least_stride(index))?;
            let (offset, stride) = (base.coefficient(&[]), size.checked_mul(step)?.abs());
            let end = offset + i64::from(bytes(self.flow.inst(point))?);
            Some(((base.plus(&Polynomial::constant(offset), -1), size, index, stride), offset, end))
        };
        let Some(records) = points.iter().map(record).collect::<Option<Vec<_>>>() else { return false };
        let (first, last) = (records.iter().map(|it| it.1).min(), records.iter().map(|it| it.2).max());
        let span = last.unwrap_or(0) - first.unwrap_or(0);
        records.iter().all(|(own @ (.., stride), ..)| *own == records[0].0 && span <= *stride)
    }

    /// The least that an index may gain in a trip, if that is a multiple of the launch's sizes.
    fn least_stride(&self, index: Value) -> Option<i64> {
        let (_, step) = self.provenance.polynomials.recurrence(index, self.found)?;
        let is_size =
            |atom: &Atom| matches!(atom, Atom::Special(it) if it.starts_with("%ntid.") || it.starts_with("%nctaid."));
        let [(product, scale)] = step.terms().collect::<Vec<_>>()[..] else { return None };
        product.iter().all(is_size).then_some(scale)
    }

    /// A sum of floats depends on its order, so the user must have said that the order is open.
    fn adds_alike(&self, point: Point, first: Point, written: &Targets) -> bool {
        let inst = self.flow.inst(point);
        let is_inexact = |name: &Name| self.provenance.plan.buffer(name).is_some_and(|it| it.compare != Compare::Exact);
        let rounds = inst.ty().is_none_or(|ty| ty.is_float());
        accumulates(self.flow, point)
            && inst.modifiers == self.flow.inst(first).modifiers
            && (!rounds || written.as_ref().is_some_and(|names| names.iter().all(is_inexact)))
    }

    fn fixed(&self, point: Point, operand: &Operand) -> Option<Fixed> {
        match self.provenance.polynomials.operand(point, operand) {
            Some(value) => value.atoms().all(|atom| self.is_invariant(atom)).then(|| Ok(value.clone())),
            None => matches!(operand, Operand::F32(_) | Operand::F64(_)).then(|| Err(operand.clone())),
        }
    }

    fn stored_value(&self, point: Point) -> Option<Fixed> {
        let inst = self.flow.inst(point);
        self.fixed(point, inst.operands.get(1).filter(|_| inst.opcode == "st")?)
    }

    fn store_alike(&self, point: Point, first: Point) -> bool {
        self.stored_value(point).is_some_and(|value| Some(value) == self.stored_value(first))
            && self.flow.inst(point).modifiers == self.flow.inst(first).modifiers
    }

    /// The loads and stores of all visits, if those are alike and nothing else touches what they write.
    fn visits(&self, counted: &Counted) -> Option<BTreeSet<Point>> {
        let is_written = |targets: &Targets| self.overlapping(targets).iter().any(|&it| writes(self.flow.inst(it)));
        let tested = self.all.iter().filter(|(point, targets)| !writes(self.flow.inst(*point)) && is_written(targets));
        let visits: Vec<(Visit, Vec<Point>)> = tested.filter_map(|(load, _)| self.visit(*load, counted)).collect();
        let points: BTreeSet<Point> = visits.iter().flat_map(|(_, points)| points).copied().collect();
        let is_alone = |&store: &Point| {
            let agrees = |other: &Point| !writes(self.flow.inst(*other)) || self.store_alike(*other, store);
            self.overlapping(&self.provenance.targets(store)).iter().all(|it| points.contains(it) && agrees(it))
        };
        let closed =
            |&point: &Point| self.overlapping(&self.provenance.targets(point)).iter().all(|it| points.contains(it));
        let sound = visits.iter().all(|(visit, _)| *visit == visits[0].0)
            && points.iter().all(closed)
            && points.iter().filter(|&&point| writes(self.flow.inst(point))).all(is_alone);
        sound.then_some(points)
    }

    /// The visit that starts with a load, and its accesses.
    fn visit(&self, load: Point, counted: &Counted) -> Option<(Visit, Vec<Point>)> {
        let (flow, block) = (self.flow, load.block);
        let (&[word], (base, size, index)) = (flow.ssa.defs(load), self.indexed(load)?) else { return None };
        let Terminator::Branch { guard, targets, .. } = flow.body[block].terminator else { return None };
        let condition = flow.ssa.condition(block)?;
        let (compare, test) = flow.definition(condition).filter(|(_, inst)| inst.opcode == "setp")?;
        let at = [1, 2].into_iter().find(|&at| flow.operand(compare, at) == Some(word))?;
        let side = [0, 1]
            .into_iter()
            .find(|&side| flow.body[targets[side]].terminator == Terminator::Jump(targets[1 - side]))?;
        let (arm, join) = (targets[side], targets[1 - side]);

        let readers =
            |value: Value| flow.insts_of(block).filter(|(point, _)| flow.ssa.uses(*point).contains(&value)).count();
        let stays_here =
            |value: Value| targets.iter().all(|&next| !flow.liveness.is_live_in(next, flow.ssa.reg(value)));
        let hands_on = |reg| flow.liveness.is_live_in(join, reg) && !counted.settled.contains(&reg);
        let only_marks = flow.cfg.predecessors(arm) == [block]
            && (readers(word), readers(condition), flow.ssa.defs(compare).len(), test.operands.len()) == (1, 0, 1, 3)
            && stays_here(word)
            && stays_here(condition)
            && flow.inst(load).guard.is_none()
            && !flow.body[arm].insts.iter().any(|inst| inst.guard.is_some() || inst.defs().into_iter().any(hands_on));
        only_marks.then_some(())?;

        let stores: Vec<Point> = flow.insts_of(arm).filter(|(_, inst)| writes(inst)).map(|(point, _)| point).collect();
        let mark = |&store: &Point| {
            let (own_base, own_size, own_index) = self.indexed(store)?;
            let is_the_word =
                (&own_base, own_size) == (&base, size) && bytes(flow.inst(store)) == bytes(flow.inst(load));
            let elsewhere = !overlap(&self.provenance.targets(store), &self.provenance.targets(load));
            ((own_index.is_none() || own_index == index) && (is_the_word || elsewhere)).then_some(())?;
            let modifiers = flow.inst(store).modifiers.clone();
            Some(Mark { modifiers, address: (own_base, own_size), value: self.stored_value(store)? })
        };
        let marks = stores.iter().map(mark).collect::<Option<_>>()?;
        let (against, loaded) = (self.fixed(compare, &test.operands[3 - at])?, flow.inst(load).modifiers.clone());
        let test = (loaded, test.modifiers.clone(), at, against, (side == 0) != guard.negated);
        Some((Visit { address: (base, size), test, marks }, [vec![load], stores].concat()))
    }
}
