//! What ptxas makes of each PTX instruction: how many machine instructions, and for which pipes.
//!
//! The rules come from reading the code that ptxas 13 writes for sm_90. They cover instructions that it folds into
//! their neighbours and those that it expands; they do not follow its unrolling, hoisting or rematerialising.

use reconverge_ptx::{Base, Body, Effect, Inst, Operand, Reg, Space, Type};

/// Machine instructions, by the pipe that they go to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mix {
    /// `f32` arithmetic, branches and whatever else only takes an issue slot.
    pub plain: f32,
    pub logic: f32,
    pub multiply: f32,
    /// Adds, left shifts and moves, which ptxas spreads over the logic and multiply pipes.
    pub either: f32,
    pub special: f32,
    pub double: f32,
}

impl Mix {
    pub const NONE: Mix = Mix { plain: 0.0, logic: 0.0, multiply: 0.0, either: 0.0, special: 0.0, double: 0.0 };

    pub fn weight(&self) -> f32 {
        self.plain + self.logic + self.multiply + self.either + self.special + self.double
    }
}

macro_rules! mix {
    ($($pipe:ident: $count:expr),*) => {
        Mix { $($pipe: $count as f32,)* ..Mix::NONE }
    };
}

/// What is known about one register.
#[derive(Clone, Copy, Default)]
struct Facts<'a> {
    definitions: u32,
    definition: Option<&'a Inst>,
    uses: u32,
    /// The last instruction that reads it.
    user: Option<&'a Inst>,
    /// Whether anything but the base of an address reads it.
    is_computed_with: bool,
    is_constant: bool,
}

pub struct Selection<'a> {
    registers: Vec<Facts<'a>>,
}

fn is(inst: &Inst, opcodes: &[&str]) -> bool {
    opcodes.contains(&inst.opcode.as_str())
}

fn is_logic(inst: &Inst) -> bool {
    is(inst, &["and", "or", "xor", "not"])
}

fn is_integer_sum(inst: &Inst) -> bool {
    is(inst, &["add", "sub"]) && inst.effect() == Effect::Pure && !inst.ty().is_some_and(Type::is_float)
}

fn literal(inst: &Inst, at: usize) -> Option<i64> {
    if let Some(Operand::Int(value)) = inst.operands.get(at) { Some(*value) } else { None }
}

impl<'a> Selection<'a> {
    pub fn new(body: &'a Body) -> Selection<'a> {
        let mut registers = vec![Facts::default(); body.regs.len()];
        for inst in body.insts() {
            for reg in inst.defs() {
                let facts = &mut registers[reg.index()];
                (facts.definitions, facts.definition) = (facts.definitions + 1, Some(inst));
            }
            for reg in inst.uses() {
                let facts = &mut registers[reg.index()];
                (facts.uses, facts.user) = (facts.uses + 1, Some(inst));
                facts.is_computed_with |= inst.address().is_none_or(|address| address.base != Base::Reg(reg));
            }
        }
        body.blocks
            .iter()
            .filter_map(|block| block.terminator.condition())
            .for_each(|reg| registers[reg.index()].uses += 1);
        let mut selection = Selection { registers };
        for inst in body.insts() {
            let is_constant = selection.gives_constant(inst);
            for reg in inst.defs() {
                let facts = &mut selection.registers[reg.index()];
                facts.is_constant = is_constant && facts.definitions == 1;
            }
        }
        selection
    }

    /// Whether the register's value is a literal, or is read from constant memory by those that use it.
    pub fn is_constant(&self, reg: Reg) -> bool {
        self.registers[reg.index()].is_constant
    }

    fn gives_constant(&self, inst: &Inst) -> bool {
        let is_fixed = |operand: &Operand| match operand {
            Operand::Reg(reg) => self.is_constant(*reg),
            Operand::Special(name) => name.starts_with("%ntid") || name.starts_with("%nctaid"),
            Operand::Address(address) => matches!(address.base, Base::Symbol(_)),
            Operand::Vector(_) => false,
            _ => true,
        };
        let reads_bank = inst.opcode == "ld" && matches!(inst.space(), Some(Space::Param | Space::Const));
        (reads_bank || is(inst, &["mov", "cvta"])) && inst.sources().iter().all(is_fixed)
    }

    /// The facts of the result, if the instruction alone sets it.
    fn result(&self, inst: &Inst) -> Option<&Facts<'a>> {
        let reg = inst.operands.first().and_then(Operand::reg).filter(|_| inst.has_result() && inst.guard.is_none())?;
        Some(&self.registers[reg.index()]).filter(|facts| facts.definitions == 1)
    }

    /// The one instruction that reads the result.
    fn consumer(&self, inst: &Inst) -> Option<&'a Inst> {
        self.result(inst).filter(|facts| facts.uses == 1)?.user
    }

    /// The instructions whose results only this one reads.
    fn feeders(&self, inst: &Inst) -> impl Iterator<Item = &'a Inst> {
        let facts = inst.sources().iter().filter_map(Operand::reg).map(|reg| &self.registers[reg.index()]);
        facts.filter(|facts| facts.uses == 1 && facts.definitions == 1).filter_map(|facts| facts.definition)
    }

    /// Whether the consumer's machine instruction could do this one's work too.
    fn fits_in(&self, inst: &Inst, consumer: &Inst) -> bool {
        let is_scaling = is(inst, &["shl", "shr"]) && literal(inst, 2).is_some();
        match inst.ty() {
            Some(Type::Pred) => false,
            _ if inst.opcode == "setp" => is_logic(consumer),
            _ if is_logic(inst) => {
                is_logic(consumer)
                    || (consumer.opcode == "setp"
                        && literal(consumer, 2) == Some(0)
                        && (consumer.has("eq") || consumer.has("ne")))
            }
            _ if is_integer_sum(inst) => is_integer_sum(consumer),
            Some(ty) if !ty.is_float() && (is_scaling || (inst.opcode == "mul" && !inst.has("hi"))) => {
                is_integer_sum(consumer)
            }
            _ => false,
        }
    }

    /// A machine instruction takes in at most one other, and one that has cannot be taken in itself.
    fn is_absorbed(&self, inst: &Inst, depth: u32) -> bool {
        let Some(consumer) = self.consumer(inst).filter(|consumer| self.fits_in(inst, consumer)) else { return false };
        let is_first = self
            .feeders(consumer)
            .find(|other| self.fits_in(other, consumer))
            .is_some_and(|first| std::ptr::eq(first, inst));
        is_first && depth < 32 && !self.feeders(inst).any(|feeder| self.is_absorbed(feeder, depth + 1))
    }

    pub fn mix(&self, inst: &Inst) -> Mix {
        let ty = inst.ty().unwrap_or(Type::B32);
        let (words, result) = (ty.bytes().div_ceil(4), self.result(inst));
        if self.gives_constant(inst) {
            return if result.is_some() || inst.opcode != "mov" { Mix::NONE } else { mix!(either: words) };
        } else if inst.effect() == Effect::Pure
            && (result.is_some_and(|facts| facts.uses == 0) || self.is_absorbed(inst, 0))
        {
            return Mix::NONE;
        }
        match inst.opcode.as_str() {
            "mov" if !inst.specials().is_empty() => mix!(plain: 1),
            // Most copies are coalesced.
            "mov" if result.is_none() && self.consumer_is_shared(inst) => mix!(either: 0.5 * words as f32),
            "mov" | "cvta" => Mix::NONE,
            "ld" | "st" if inst.space() == Some(Space::Param) => mix!(either: 0.5 * words as f32),
            "cvt" => conversion(inst),
            "setp" | "set" | "selp" | "slct" | "min" | "max" | "testp" if ty == Type::F64 && !is(inst, &["selp"]) => {
                mix!(double: 1, logic: 2 * u32::from(is(inst, &["min", "max"])))
            }
            "setp" | "set" | "selp" | "slct" | "min" | "max" | "testp" | "copysign" => mix!(logic: words),
            _ if inst.effect() == Effect::Pure && ty.is_float() => floating(inst, ty),
            _ if matches!(inst.effect(), Effect::Pure | Effect::Carry) => self.integer(inst, ty),
            "atom" | "red" if inst.space() == Some(Space::Shared) && ty.is_float() => mix!(plain: 6),
            "call" => mix!(plain: 2, either: 1),
            "bar" if inst.has("warp") => mix!(plain: 1),
            "pmevent" => mix!(plain: 1),
            _ => mix!(plain: 1),
        }
    }

    /// Whether a copy's source is read elsewhere too, so that the two cannot share a register.
    fn consumer_is_shared(&self, copy: &Inst) -> bool {
        copy.uses().iter().any(|reg| self.registers[reg.index()].uses > 1)
    }

    fn integer(&self, inst: &Inst, ty: Type) -> Mix {
        let (words, is_long) = (ty.bytes().div_ceil(4), ty.bytes() == 8);
        let absorbed = self.feeders(inst).find(|feeder| self.is_absorbed(feeder, 0));
        match inst.opcode.as_str() {
            "add" if literal(inst, 2).is_some() && self.result(inst).is_some_and(|facts| !facts.is_computed_with) => {
                Mix::NONE
            }
            "add" | "sub" if absorbed.is_some_and(|feeder| feeder.opcode == "mul") => mix!(multiply: 1),
            "add" | "sub" if absorbed.is_some() => mix!(logic: words),
            "add" | "sub" | "addc" | "subc" => mix!(either: words),
            "neg" if self.consumer(inst).is_some() => Mix::NONE,
            "not" if ty == Type::Pred => Mix::NONE,
            "mul" | "mad" | "madc" if is_long && inst.has("hi") => mix!(multiply: 5, either: 3),
            "mul" | "mad" | "madc" if is_long => mix!(multiply: 3, either: 1),
            "mul" | "mad" | "madc" | "mul24" | "mad24" | "dp4a" | "dp2a" => mix!(multiply: 1),
            "shl" if literal(inst, 2).is_some() => mix!(either: words),
            "div" | "rem" if literal(inst, 2).is_some() => mix!(multiply: 2 * words * words, logic: 2 * words),
            "div" | "rem" if is_long => mix!(multiply: 24, logic: 20, either: 20, special: 3, plain: 3),
            "div" | "rem" => mix!(multiply: 5, logic: if ty.is_signed() { 10 } else { 4 }, either: 5, special: 3),
            "popc" | "brev" | "bfind" => mix!(special: words),
            "clz" => mix!(special: words, either: words),
            "bfe" | "bfi" => mix!(logic: 2 * words),
            "fns" => mix!(logic: 20, special: 5),
            _ => mix!(logic: words),
        }
    }
}

fn conversion(inst: &Inst) -> Mix {
    let types: Vec<Type> = inst.types().collect();
    let &[to, from] = types.as_slice() else { return mix!(plain: 1) };
    let to_whole = ["rni", "rzi", "rmi", "rpi"].iter().any(|rounding| inst.has(rounding));
    match (to, from) {
        _ if !to.is_float()
            && !from.is_float()
            && to.bytes() > from.bytes()
            && (from.is_signed() || from.bytes() < 4) =>
        {
            mix!(logic: 1)
        }
        _ if !to.is_float() && !from.is_float() => Mix::NONE,
        (Type::F32, Type::F32) if !to_whole => Mix::NONE,
        (Type::F32, Type::U32 | Type::S32) | (Type::F16 | Type::F16x2 | Type::BF16 | Type::BF16x2, Type::F32) => {
            mix!(logic: 1)
        }
        (Type::F32, Type::F16 | Type::BF16) => mix!(plain: 1),
        _ => mix!(special: 1),
    }
}

fn floating(inst: &Inst, ty: Type) -> Mix {
    let is_rough = inst.has("approx") || inst.has("full");
    // Without `.ftz`, a subnormal is scaled before and after.
    let scaling = u32::from(!inst.has("ftz"));
    match (inst.opcode.as_str(), ty == Type::F64) {
        ("neg" | "abs", _) => Mix::NONE,
        ("div", true) => mix!(special: 1, double: 8, logic: 2, either: 2, plain: 4),
        ("rcp" | "rsqrt", true) if is_rough && inst.has("ftz") => mix!(special: 1, either: 1),
        ("rcp" | "sqrt" | "rsqrt", true) => mix!(special: 1, double: 7, logic: 1, either: 3, plain: 3),
        (_, true) => mix!(double: 1),
        ("div", _) if is_rough => mix!(special: 1, plain: 1 + 2 * scaling, logic: scaling),
        ("div", _) => mix!(special: 2, plain: 8),
        ("rcp" | "sqrt", _) if !is_rough => mix!(special: 1, plain: 7, logic: 1, either: 1),
        ("sin" | "cos", _) => mix!(special: 1, plain: 1),
        ("tanh", _) => mix!(special: 1),
        ("rcp" | "sqrt" | "rsqrt" | "ex2" | "lg2", _) => mix!(special: 1, plain: 2 * scaling, logic: scaling),
        _ => mix!(plain: 1),
    }
}
