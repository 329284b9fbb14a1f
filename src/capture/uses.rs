//! What a kernel does with each pointer that it is given, as far as its code shows.
//!
//! Values are followed through registers, with no regard to control flow. That is enough to name the type of most
//! buffers, which PTX does not declare.

use reconverge_plan::Element;
use reconverge_ptx::{Address, Base, Effect, Function, Inst, Name, Operand, Reg, Space, Type};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Pointers that take more loads than this to reach are not told apart.
const DEEPEST: u8 = 2;
/// The instructions whose result may be a pointer that is one of their operands.
const CARRIERS: [&str; 10] = ["mov", "cvta", "add", "sub", "mad", "selp", "and", "or", "min", "max"];

/// Where a chain of pointers starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Root {
    /// A parameter's position, and an offset in it.
    Parameter(usize, usize),
    /// The address of a module variable.
    Variable(Name),
}

/// The pointers that are this many loads away from a root.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub root: Root,
    pub loads: u8,
}

impl Source {
    /// The pointers in the memory that these point to.
    pub fn next(&self) -> Source {
        Source { root: self.root.clone(), loads: (self.loads + 1).min(DEEPEST) }
    }
}

/// What happens to the pointers from one source.
#[derive(Clone, Debug, Default)]
pub struct Use {
    /// The types that are read or written through them.
    types: Vec<Element>,
    /// Whether they are stored or passed to a function, and so may be used in other ways.
    pub escapes: bool,
    /// Whether atomics add floats there, in an order that changes the rounding.
    pub adds_floats: bool,
    /// Whether they are functions that the kernel calls.
    pub is_called: bool,
}

impl Use {
    pub fn is_followed(&self) -> bool {
        !self.types.is_empty()
    }

    /// The one type of all accesses, or else an integer if they have one size.
    pub fn element(&self) -> Option<Element> {
        let (&first, others) = self.types.split_first()?;
        match others.iter().all(|other| other.bytes() == first.bytes()) {
            true if others.is_empty() => Some(first),
            true => unsigned(first.bytes()),
            false => None,
        }
    }
}

#[derive(Default)]
pub struct Uses {
    /// Has no entry for a parameter that is never loaded.
    pub sources: BTreeMap<Source, Use>,
    /// The type that each part of a parameter is loaded as, by position and offset.
    pub fields: BTreeMap<(usize, usize), Element>,
    /// The bytes of parameters that the kernel may read, by position and offset.
    read: BTreeSet<(usize, usize)>,
    /// Whether it loads or puts together 64-bit integers, so that a pointer might be copied in smaller parts.
    makes_words: bool,
    held: HashMap<Reg, BTreeSet<Source>>,
}

impl Uses {
    pub fn of(kernel: &Function) -> Uses {
        let mut uses = Uses::default();
        while kernel.insts().map(|inst| uses.propagate(kernel, inst)).filter(|&changed| changed).count() > 0 {}
        kernel.insts().for_each(|inst| uses.note(inst));
        kernel.insts().for_each(|inst| uses.note_parameters(kernel, inst));
        uses
    }

    /// Whether the kernel may read any of these bytes of a parameter.
    pub fn reads(&self, position: usize, offset: usize, bytes: usize) -> bool {
        self.read.range((position, offset)..(position, offset + bytes)).next().is_some()
    }

    /// Whether the kernel could take a pointer from what these point to.
    pub fn may_find_pointers(&self, source: &Source) -> bool {
        let has_integers = |used: &Use| used.types.iter().any(|element| !element.is_float());
        self.sources
            .get(source)
            .is_none_or(|used| used.escapes || !used.is_followed() || (self.makes_words && has_integers(used)))
    }

    fn note_parameters(&mut self, kernel: &Function, inst: &Inst) {
        let is_word = inst.ty().and_then(element_of) == Some(Element::U64);
        if let Some((position, offset)) = parameter(kernel, inst) {
            let mut parts = 0;
            inst.operands[0].for_each_leaf(&mut |_| parts += 1);
            let bytes = parts * inst.ty().map_or(16, Type::bytes) as usize;
            return self.read.extend((offset..offset + bytes).map(|offset| (position, offset)));
        }
        self.makes_words |= is_word && (inst.address().is_some() || matches!(inst.sources(), [Operand::Vector(_)]));
        let named = inst.symbols();
        for (position, param) in kernel.params.iter().enumerate().filter(|(_, param)| named.contains(&&param.name)) {
            self.read.extend((0..param.bytes() as usize).map(|offset| (position, offset)));
        }
    }

    fn sources_of(&self, operand: &Operand) -> BTreeSet<Source> {
        let mut found = BTreeSet::new();
        operand.for_each_reg(&mut |reg| found.extend(self.held.get(&reg).into_iter().flatten().cloned()));
        found.extend(operand.symbol().map(|name| Source { root: Root::Variable(name.clone()), loads: 0 }));
        found
    }

    fn accessed(&self, inst: &Inst) -> BTreeSet<Source> {
        let address = inst.operands.iter().find(|operand| matches!(operand, Operand::Address(_)));
        address.map(|address| self.sources_of(address)).unwrap_or_default()
    }

    /// Gives an instruction's results the sources that they may hold. True if that is news.
    fn propagate(&mut self, kernel: &Function, inst: &Inst) -> bool {
        let Some(element) = inst.ty().and_then(element_of) else { return false };
        let mut changed = false;
        for (lane, result) in inst.defs().into_iter().enumerate() {
            let sources = if let Some((position, start)) = parameter(kernel, inst) {
                let offset = start + lane * element.bytes();
                self.fields.insert((position, offset), element);
                let source = Source { root: Root::Parameter(position, offset), loads: 0 };
                (element == Element::U64).then_some(source).into_iter().collect()
            } else if CARRIERS.contains(&inst.opcode.as_str()) {
                let factors = if inst.opcode == "mad" { 2 } else { 0 };
                inst.sources().iter().skip(factors).flat_map(|operand| self.sources_of(operand)).collect()
            } else if element == Element::U64 {
                self.accessed(inst).iter().map(Source::next).collect()
            } else {
                BTreeSet::new()
            };
            for source in sources {
                self.sources.entry(source.clone()).or_default();
                changed |= self.held.entry(result).or_default().insert(source);
            }
        }
        changed
    }

    fn note(&mut self, inst: &Inst) {
        for source in inst.call().map(|call| self.sources_of(call.callee)).unwrap_or_default() {
            self.sources.entry(source).or_default().is_called = true;
        }
        let Some(element) = inst.ty().and_then(element_of).filter(|_| inst.address().is_some()) else { return };
        for source in self.accessed(inst) {
            let found = self.sources.entry(source).or_default();
            found.types.extend(Some(element).filter(|element| !found.types.contains(element)));
            found.adds_floats |= inst.effect() == Effect::Atomic && inst.has("add") && element.is_float();
        }
        for stored in inst.sources().iter().filter(|operand| !matches!(operand, Operand::Address(_))) {
            for source in self.sources_of(stored) {
                self.sources.entry(source).or_default().escapes = true;
            }
        }
    }
}

/// The position and offset of the kernel's parameter that an instruction loads.
fn parameter(kernel: &Function, inst: &Inst) -> Option<(usize, usize)> {
    let Address { base: Base::Symbol(name), offset } = inst.address()? else { return None };
    let position = kernel.params.iter().position(|param| param.name == *name)?;
    (inst.space() == Some(Space::Param)).then_some((position, usize::try_from(*offset).ok()?))
}

/// nvcc loads most signed integers as unsigned ones, so they are not told apart.
fn element_of(ty: Type) -> Option<Element> {
    match ty {
        Type::F16 | Type::F16x2 => Some(Element::F16),
        Type::F32 => Some(Element::F32),
        Type::F64 => Some(Element::F64),
        Type::B128 => Some(Element::U64),
        _ => unsigned(ty.bytes() as usize),
    }
}

/// The unsigned integer of this size.
pub fn unsigned(bytes: usize) -> Option<Element> {
    Element::ALL.into_iter().find(|element| element.bytes() == bytes)
}
