//! Registers and the other things that an instruction names.

use super::Name;
use std::fmt;

/// A register of one [`Body`](super::Body). It displays as `%v7`, which a [`Cursor`](crate::Cursor) reads back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(pub u32);

impl Reg {
    /// The position in [`Body::regs`](super::Body::regs).
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%v{}", self.0)
    }
}

/// What an address is relative to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// The value of a register.
    Reg(Reg),
    /// A variable or a parameter.
    Symbol(Name),
    /// Nothing: the offset is the address.
    Absolute,
}

/// `[base+offset]`
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// Where the offset counts from.
    pub base: Base,
    /// In bytes.
    pub offset: i64,
}

/// One operand of an instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A register.
    Reg(Reg),
    /// A negated predicate, `!%p1`.
    Not(Reg),
    /// An integer literal; unsigned values past `i64::MAX` wrap.
    Int(i64),
    /// The bits of a `0f` literal.
    F32(u32),
    /// The bits of a `0d` or decimal literal. An instruction rounds it to its own type.
    F64(u64),
    /// A special register with its `%`, such as `%tid.x`.
    Special(Name),
    /// The address of a variable, a function or a call prototype, plus an offset in bytes.
    Symbol(Name, i64),
    /// A memory location.
    Address(Address),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `a|b`: the two results of `setp`, `shfl` and others.
    Pair(Vec<Operand>),
    /// `(a, b)`: the results or arguments of a call.
    List(Vec<Operand>),
    /// `[a, {x, y}]`: a texture or surface and its coordinates.
    Coordinates(Vec<Operand>),
    /// `_`: a result that is thrown away.
    Sink,
}

impl Operand {
    /// The register, if the operand is just that.
    pub fn reg(&self) -> Option<Reg> {
        match self {
            Operand::Reg(reg) => Some(*reg),
            _ => None,
        }
    }

    /// Visits the operand or, if it is a group, all that it holds.
    pub fn for_each_leaf<'a>(&'a self, visit: &mut impl FnMut(&'a Operand)) {
        match self {
            Operand::Vector(parts) | Operand::Pair(parts) | Operand::List(parts) | Operand::Coordinates(parts) => {
                parts.iter().for_each(|part| part.for_each_leaf(visit));
            }
            leaf => visit(leaf),
        }
    }

    /// As [`Self::for_each_leaf`], for editing.
    pub fn for_each_leaf_mut(&mut self, visit: &mut impl FnMut(&mut Operand)) {
        match self {
            Operand::Vector(parts) | Operand::Pair(parts) | Operand::List(parts) | Operand::Coordinates(parts) => {
                parts.iter_mut().for_each(|part| part.for_each_leaf_mut(visit));
            }
            leaf => visit(leaf),
        }
    }

    /// Visits every register in the operand.
    pub fn for_each_reg(&self, visit: &mut impl FnMut(Reg)) {
        self.for_each_leaf(&mut |leaf| {
            if let Operand::Reg(reg) | Operand::Not(reg) | Operand::Address(Address { base: Base::Reg(reg), .. }) = leaf
            {
                visit(*reg);
            }
        });
    }

    /// Replaces every register in the operand.
    pub fn map_regs(&mut self, map: &mut impl FnMut(Reg) -> Reg) {
        self.for_each_leaf_mut(&mut |leaf| {
            if let Operand::Reg(reg) | Operand::Not(reg) | Operand::Address(Address { base: Base::Reg(reg), .. }) = leaf
            {
                *reg = map(*reg);
            }
        });
    }

    /// The variable or function that a leaf names, directly or as the base of an address.
    pub fn symbol(&self) -> Option<&Name> {
        match self {
            Operand::Symbol(name, _) | Operand::Address(Address { base: Base::Symbol(name), .. }) => Some(name),
            _ => None,
        }
    }

    /// As [`Self::symbol`], for renaming.
    pub fn symbol_mut(&mut self) -> Option<&mut Name> {
        match self {
            Operand::Symbol(name, _) | Operand::Address(Address { base: Base::Symbol(name), .. }) => Some(name),
            _ => None,
        }
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Operand::Reg(reg)
    }
}
