//! Writing two aligned sides as one.
//!
//! A lane is on just one side, so a register of the first side and one of the second can share a register. With the
//! registers paired, most aligned instructions become identical; operands that still differ are selected. An
//! instruction with no partner runs under its side's guard, so no lane loads or stores what it never would have.

use super::align::{Step, align};
use super::shape::Sides;
use crate::kit::weight;
use reconverge_ptx::analysis::{Cfg, Liveness};
use reconverge_ptx::{
    Address, Base, Block, BlockId, Body, Effect, Guard, Inst, Operand, Origin, Reg, Terminator, Type,
};
use std::collections::{BTreeMap, BTreeSet};

/// Replaces the sides by their melded blocks, or says why not.
pub fn weave(
    body: &mut Body,
    sides: &Sides,
    pairs: &[[BlockId; 2]],
    most_cost: f64,
    origin: &Origin,
) -> Result<(), &'static str> {
    if sides.blocks().flat_map(|block| &body[block].insts).any(|inst| inst.effect() == Effect::Call) {
        return Err("a side makes a call that cannot be inlined");
    }
    let steps: Option<Vec<Vec<Step>>> =
        pairs.iter().map(|&[a, b]| align(body, &body[a].insts, &body[b].insts)).collect();
    let steps = steps.ok_or("its sides are too long to align")?;
    let (before, liveness): (i32, _) =
        (sides.blocks().flat_map(|block| &body[block].insts).map(weight).sum(), Liveness::new(body, &Cfg::new(body)));
    let [(read, written), (other_read, other_written)] = sides.own.each_ref().map(|blocks| registers(body, blocks));
    let outside: BTreeSet<BlockId> =
        sides.blocks().flat_map(|block| body[block].terminator.targets()).copied().collect();
    let outside: Vec<BlockId> =
        outside.into_iter().filter(|&target| !sides.blocks().any(|own| own == target)).collect();
    let mut shared: BTreeSet<Reg> = outside.iter().flat_map(|&target| liveness.live_in(target)).copied().collect();
    shared.extend((&read | &written).intersection(&(&other_read | &other_written)));

    let first = Guard { reg: body.new_reg(Type::Pred), ..sides.guard };
    let mut weaver = Weaver { body, origin, first, merged: Default::default(), shared, out: Vec::new(), cost: 0 };
    weaver.add("mov.pred", vec![first.reg.into(), sides.guard.reg.into()], None);
    weaver.pair_registers(pairs, &steps);
    weaver.enter(pairs[0].map(|start| liveness.live_in(start)));
    let entering = std::mem::take(&mut weaver.out);

    let mut placed: BTreeMap<BlockId, BlockId> = BTreeMap::new();
    for target in outside {
        weaver.leave([&written, &other_written], liveness.live_in(target));
        placed.insert(target, weaver.finish_block(Terminator::Jump(target), origin.clone()));
    }
    let mut melded = Vec::new();
    for (&[a, b], steps) in pairs.iter().zip(steps) {
        steps.into_iter().for_each(|step| weaver.step(step));
        let mut terminator = weaver.body[a].terminator.clone();
        if let (Terminator::Branch { guard, uniform, .. }, Some(other)) =
            (&mut terminator, weaver.body[b].terminator.condition())
        {
            (guard.reg, *uniform) = (weaver.source(guard.reg, other), false);
        }
        melded.push(weaver.finish_block(terminator, weaver.body[a].origin.clone()));
        weaver.body[melded[melded.len() - 1]].nounroll = weaver.body[a].nounroll;
        placed.insert(a, melded[melded.len() - 1]);
    }
    if f64::from(weaver.cost) > most_cost * f64::from(before) {
        return Err("its sides have too little in common");
    }
    melded.iter().for_each(|&block| body[block].terminator.map_targets(|target| placed[&target]));
    body[sides.head].insts.extend(entering);
    body[sides.head].terminator = Terminator::Jump(melded[0]);
    Ok(())
}

/// The registers that some blocks read, and those that they write.
fn registers(body: &Body, blocks: &BTreeSet<BlockId>) -> (BTreeSet<Reg>, BTreeSet<Reg>) {
    let insts = || blocks.iter().flat_map(|&block| &body[block].insts);
    let conditions = blocks.iter().filter_map(|&block| body[block].terminator.condition());
    (insts().flat_map(Inst::uses).chain(conditions).collect(), insts().flat_map(Inst::defs).collect())
}

struct Weaver<'a> {
    body: &'a mut Body,
    origin: &'a Origin,
    /// Holds for the lanes of the first side.
    first: Guard,
    /// For each side, the register that each of its paired registers shares.
    merged: [BTreeMap<Reg, Reg>; 2],
    /// Registers that the other side's lanes care about, or that outlive the sides.
    shared: BTreeSet<Reg>,
    out: Vec<Inst>,
    cost: i32,
}

impl Weaver<'_> {
    fn guard(&self, side: usize) -> Guard {
        if side == 0 { self.first } else { !self.first }
    }

    fn renamed(&self, side: usize, reg: Reg) -> Reg {
        self.merged[side].get(&reg).copied().unwrap_or(reg)
    }

    fn push(&mut self, inst: Inst) {
        self.cost += weight(&inst).max(i32::from(inst.guard.is_some()));
        self.out.push(inst);
    }

    fn add(&mut self, mnemonic: &str, operands: Vec<Operand>, guard: Option<Guard>) {
        self.push(Inst { guard, ..Inst::new(mnemonic, operands, self.origin.clone()) });
    }

    fn copy(&mut self, to: Reg, from: Reg, guard: Option<Guard>) {
        self.add(&format!("mov.{}", self.body.type_of(to).untyped()), vec![to.into(), from.into()], guard);
    }

    fn finish_block(&mut self, terminator: Terminator, origin: Origin) -> BlockId {
        self.body.add_block(Block { insts: std::mem::take(&mut self.out), ..Block::new(terminator, origin) })
    }

    /// Pairs first the results of aligned instructions, and then what else they read side by side.
    fn pair_registers(&mut self, blocks: &[[BlockId; 2]], steps: &[Vec<Step>]) {
        let aligned = || steps.iter().flatten().filter_map(|[a, b]| a.as_ref().zip(b.as_ref()));
        let mut wanted: Vec<(Reg, Reg)> = aligned().flat_map(|(a, b)| a.defs().into_iter().zip(b.defs())).collect();
        wanted.extend(
            blocks
                .iter()
                .filter_map(|&[a, b]| self.body[a].terminator.condition().zip(self.body[b].terminator.condition())),
        );
        let written: BTreeSet<Reg> = steps.iter().flatten().flatten().flatten().flat_map(Inst::defs).collect();
        for (a, b) in aligned() {
            let sources = a.sources().iter().zip(b.sources()).filter_map(|(x, y)| x.reg().zip(y.reg()));
            wanted.extend(sources.filter(|(x, y)| x == y || (!written.contains(x) && !written.contains(y))));
        }
        for (a, b) in wanted {
            if !self.merged[0].contains_key(&a) && !self.merged[1].contains_key(&b) {
                let merged = if a == b { a } else { self.body.new_reg(self.body.type_of(a).untyped()) };
                self.merged[0].insert(a, merged);
                self.merged[1].insert(b, merged);
            }
        }
    }

    /// Gives each shared register the value that the lane's side starts with.
    fn enter(&mut self, live: [&[Reg]; 2]) {
        let second: BTreeMap<Reg, Reg> = self.merged[1].iter().map(|(&reg, &merged)| (merged, reg)).collect();
        for (a, merged) in self.merged[0].clone().into_iter().filter(|(a, merged)| a != merged) {
            match (live[0].contains(&a), live[1].contains(&second[&merged])) {
                (true, true) => self.select_into(merged, a.into(), second[&merged].into()),
                (true, false) => self.copy(merged, a, None),
                (false, true) => self.copy(merged, second[&merged], None),
                (false, false) => {}
            }
        }
    }

    /// Gives each side's results back to its own registers.
    fn leave(&mut self, written: [&BTreeSet<Reg>; 2], live: &[Reg]) {
        for (side, written) in written.into_iter().enumerate() {
            for (reg, merged) in self.merged[side].clone() {
                if reg != merged && written.contains(&reg) && live.contains(&reg) {
                    self.copy(reg, merged, Some(self.guard(side)));
                }
            }
        }
    }

    fn select_into(&mut self, result: Reg, a: Operand, b: Operand) {
        let ty = self.body.type_of(result);
        if !(2..=8).contains(&ty.bytes()) {
            self.add(&format!("mov.{}", ty.untyped()), vec![result.into(), b], None);
            return self.add(&format!("mov.{}", ty.untyped()), vec![result.into(), a], Some(self.first));
        }
        let float = matches!(ty, Type::F32 | Type::F64) && [&a, &b].iter().any(|operand| operand.reg().is_none());
        let [taken, otherwise] = if self.first.negated { [b, a] } else { [a, b] };
        self.add(
            &format!("selp.{}", if float { ty } else { ty.untyped() }),
            vec![result.into(), taken, otherwise, self.first.reg.into()],
            None,
        );
    }

    fn select(&mut self, ty: Type, a: Operand, b: Operand) -> Reg {
        let result = self.body.new_reg(ty);
        self.select_into(result, a, b);
        result
    }

    /// A register that holds each lane's own of two.
    fn source(&mut self, a: Reg, b: Reg) -> Reg {
        let (a, b) = (self.renamed(0, a), self.renamed(1, b));
        if a == b { a } else { self.select(self.body.type_of(a).untyped(), a.into(), b.into()) }
    }

    fn operand(&mut self, a: &Operand, b: &Operand, literal_type: Option<Type>) -> Operand {
        match (a, b) {
            (Operand::Reg(a), Operand::Reg(b)) => self.source(*a, *b).into(),
            (Operand::Not(a), Operand::Not(b)) => Operand::Not(self.source(*a, *b)),
            (Operand::Vector(a), Operand::Vector(b)) => {
                Operand::Vector(a.iter().zip(b).map(|(a, b)| self.operand(a, b, None)).collect())
            }
            (
                Operand::Address(Address { base: Base::Reg(a), offset }),
                Operand::Address(Address { base: Base::Reg(b), offset: other }),
            ) => {
                let mut base = self.source(*a, *b);
                if offset != other {
                    let ty = self.body.type_of(base).untyped();
                    let (extra, sum) =
                        (self.select(ty, Operand::Int(0), Operand::Int(other - offset)), self.body.new_reg(ty));
                    self.add(&format!("add.s{}", 8 * ty.bytes()), vec![sum.into(), base.into(), extra.into()], None);
                    base = sum;
                }
                Operand::Address(Address { base: Base::Reg(base), offset: *offset })
            }
            _ if a == b => a.clone(),
            _ => {
                let [a, b] = [(0, a), (1, b)]
                    .map(|(side, operand)| operand.reg().map_or(operand.clone(), |reg| self.renamed(side, reg).into()));
                let ty = literal_type.unwrap_or(Type::B32);
                let wider = a
                    .reg()
                    .or(b.reg())
                    .map(|reg| self.body.type_of(reg).untyped())
                    .filter(|own| own.bytes() != ty.bytes());
                self.select(wider.unwrap_or(if matches!(ty, Type::F32 | Type::F64) { ty } else { ty.untyped() }), a, b)
                    .into()
            }
        }
    }

    fn step(&mut self, step: Step) {
        match step {
            [Some(a), Some(b)] => self.both(a, &b),
            [Some(inst), None] => self.alone(0, inst),
            [None, Some(inst)] => self.alone(1, inst),
            [None, None] => {}
        }
    }

    fn both(&mut self, mut inst: Inst, other: &Inst) {
        if let (Some(guard), Some(other)) = (inst.guard, other.guard) {
            inst.guard = Some(Guard { reg: self.source(guard.reg, other.reg), ..guard });
        }
        for at in usize::from(inst.has_result())..inst.operands.len() {
            inst.operands[at] =
                self.operand(&inst.operands[at], &other.operands[at], inst.operand_type(at).or(inst.ty()));
        }
        let (mut others, mut unpaired) = (other.defs().into_iter(), Vec::new());
        let guarded = inst.guard.is_some();
        inst.map_defs(|a| {
            let b = others.next().unwrap_or(a);
            let own = [self.renamed(0, a), self.renamed(1, b)];
            if own[0] == own[1] {
                return own[0];
            }
            let result = if guarded { self.source(a, b) } else { self.body.new_reg(self.body.type_of(a).untyped()) };
            unpaired.push((result, own));
            result
        });
        self.push(inst);
        for (result, own) in unpaired {
            (0..2).for_each(|side| self.copy(own[side], result, Some(self.guard(side))));
        }
    }

    fn alone(&mut self, side: usize, mut inst: Inst) {
        let is_private = |reg: &Reg| !self.shared.contains(reg) && !self.merged[side].contains_key(reg);
        let harmless = inst.effect() == Effect::Pure && inst.defs().iter().all(is_private);
        inst.map_regs(|reg| self.renamed(side, reg));
        inst.guard = match inst.guard {
            own if harmless => own,
            None => Some(self.guard(side)),
            Some(own) => {
                let both = self.body.new_reg(Type::Pred);
                self.add(if own.negated { "not.pred" } else { "mov.pred" }, vec![both.into(), own.reg.into()], None);
                self.add("mov.pred", vec![both.into(), Operand::Int(0)], Some(!self.guard(side)));
                Some(Guard::when(both))
            }
        };
        self.push(inst);
    }
}
