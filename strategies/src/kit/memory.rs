//! Which memory an access may touch.

use super::{Kernel, Result};
use reconverge_plan::{Arg, Expr, Failure, Plan, launches};
use reconverge_ptx::analysis::{Atom, Def, Flow, Point, Polynomial, Polynomials, Value};
use reconverge_ptx::{Body, Effect, Inst, Name, Space};
use std::collections::{BTreeSet, HashSet};

/// The buffers and variables that an access may touch; `None` if they are not known.
pub type Targets = Option<BTreeSet<Name>>;

/// Whether two accesses may touch the same memory.
pub fn overlap(a: &Targets, b: &Targets) -> bool {
    a.as_ref().zip(b.as_ref()).is_none_or(|(a, b)| !a.is_disjoint(b))
}

/// Whether an instruction may change memory that the kernel can read.
pub fn writes(inst: &Inst) -> bool {
    let prints = inst
        .call()
        .and_then(|call| call.callee.symbol())
        .is_some_and(|name| name == "vprintf" || name == "__assertfail");
    matches!(inst.effect(), Effect::Store | Effect::Atomic | Effect::Call | Effect::Unknown)
        && inst.space() != Some(Space::Param)
        && !prints
}

/// Whether an instruction does more than give a result: it writes, prints or passes an argument.
pub fn has_effect(inst: &Inst) -> bool {
    writes(inst) || matches!(inst.effect(), Effect::Store | Effect::Call)
}

/// Whether an instruction may write memory, or reads memory that could be written.
pub fn is_access(inst: &Inst) -> bool {
    writes(inst) || (inst.effect() == Effect::Load && !matches!(inst.space(), Some(Space::Param | Space::Const)))
}

/// The bytes that an access covers.
pub fn bytes(inst: &Inst) -> Option<u32> {
    let elements = [("v2", 2), ("v4", 4), ("v8", 8)].into_iter().find(|(vector, _)| inst.has(vector));
    Some(inst.ty()?.bytes() * elements.map_or(1, |(_, elements)| elements))
}

/// Whether an atomic makes a sum, an extreme or a mask, and nothing reads its result. Then their order does not matter.
pub fn accumulates(flow: &Flow, point: Point) -> bool {
    let is_read = |result: &Value| {
        flow.ssa.values().any(|value| flow.ssa.inputs(value).contains(result))
            || flow.insts().any(|(at, _)| flow.ssa.uses(at).contains(result))
    };
    let inst = flow.inst(point);
    inst.effect() == Effect::Atomic
        && ["add", "min", "max", "and", "or", "xor"].iter().any(|operation| inst.has(operation))
        && !flow.ssa.defs(point).iter().any(is_read)
}

/// Whether an instruction may touch one of the body's local variables.
pub fn may_touch_local(body: &Body, inst: &Inst) -> bool {
    let generic = inst.space().is_none() && (inst.address().is_some() || inst.effect() == Effect::Call);
    body.variables.iter().any(|variable| variable.space == Space::Local)
        && (generic || (inst.space() == Some(Space::Local) && inst.address().is_some()))
}

/// As [`Provenance::local_accesses`].
pub fn local_accesses(plan: &Plan, flow: &Flow) -> Vec<Point> {
    Provenance { plan, flow, polynomials: &Polynomials::new(flow) }.local_accesses()
}

/// Traces addresses back to the plan's buffers and the kernel's variables.
pub struct Provenance<'a> {
    /// The plan whose kernel is traced.
    pub plan: &'a Plan,
    /// Its body.
    pub flow: &'a Flow<'a>,
    /// Its values.
    pub polynomials: &'a Polynomials<'a>,
}

impl Provenance<'_> {
    /// What the instruction at a point may touch.
    pub fn targets(&self, point: Point) -> Targets {
        let mut found = BTreeSet::new();
        let (mut pending, mut seen) = (vec![self.polynomials.address(point)?], HashSet::new());
        while let Some(address) = pending.pop() {
            let named: Vec<Name> = bases(&address).filter_map(|base| self.named(base)).flatten().collect();
            if !named.is_empty() {
                found.extend(named);
                continue;
            }
            // Not a known base plus an offset, so it has to be a pointer that moves from one.
            let [Atom::Value(pointer)] = bases(&address).collect::<Vec<_>>()[..] else { return None };
            if !matches!(self.flow.ssa.def(*pointer), Def::Phi(..)) {
                return None;
            } else if seen.insert(*pointer) {
                pending.extend(self.flow.ssa.inputs(*pointer).into_iter().map(|input| self.polynomials.of(input)));
            }
        }
        Some(found)
    }

    /// The accesses that may touch a local array whose contents could matter later.
    ///
    /// That leaves out those of sine and cosine. For a huge argument they fill an array from a table of 2/pi and
    /// read it back at once, so nearly every kernel that calls them has local memory. In single precision that code is
    /// inline, and in double it is a function.
    pub fn local_accesses(&self) -> Vec<Point> {
        let reads_the_table = |point: &Point| {
            self.targets(*point).is_some_and(|names| names.iter().any(|name| name == "__cudart_i2opi_f"))
        };
        let loads = self.flow.insts().filter(|(_, inst)| inst.effect() == Effect::Load).map(|(point, _)| point);
        let reductions: Vec<Point> = loads.filter(reads_the_table).collect();
        let is_scratch = |point: &Point| {
            let of_the_function =
                |names: BTreeSet<Name>| names.iter().all(|name| name.contains("_in___internal_trig_"));
            reductions.iter().any(|start| self.flow.dominators.dominates(start.block, point.block))
                || self.targets(*point).is_some_and(of_the_function)
        };
        let accesses =
            self.flow.insts().filter(|(_, inst)| may_touch_local(self.flow.body, inst)).map(|(point, _)| point);
        accesses.filter(|point| !is_scratch(point)).collect()
    }

    /// The variable that an atom is the address of, or the buffers that the launches pass in it.
    fn named(&self, atom: &Atom) -> Option<Vec<Name>> {
        let buffer = |arg: &Arg| {
            let name = arg.buffer()?;
            Some(Name::from(self.plan.buffer(name)?.variable.as_ref().unwrap_or(name)))
        };
        match atom {
            // Every `extern __shared__` array is the same memory.
            Atom::Symbol(name)
                if self
                    .plan
                    .module
                    .variable(name)
                    .or(self.flow.body.variable(name))
                    .is_some_and(|it| it.bytes() == 0) =>
            {
                Some(vec![Name::default()])
            }
            Atom::Symbol(name) => Some(vec![name.clone()]),
            _ => arguments(self.plan, atom)?.into_iter().map(buffer).collect(),
        }
    }
}

/// The atoms that are added in as they are, as a pointer is.
fn bases(address: &Polynomial) -> impl Iterator<Item = &Atom> {
    address
        .terms()
        .filter(|(product, coefficient)| product.len() == 1 && *coefficient == 1)
        .map(|(product, _)| &product[0])
}

/// What each timed launch of the plan's kernel passes for a parameter, or for a field of one.
pub fn arguments<'a>(plan: &'a Plan, atom: &Atom) -> Option<Vec<&'a Arg>> {
    let Atom::Param(name, offset) = atom else { return None };
    let position = plan.module.function(&plan.kernel)?.params.iter().position(|param| param.name == *name)?;
    let own = launches(&plan.steps).into_iter().filter(|launch| launch.kernel == plan.kernel);
    own.map(|launch| field(launch.args.get(position)?, *offset)).collect()
}

/// The part of an argument that starts at an offset.
pub fn field(arg: &Arg, offset: i64) -> Option<&Arg> {
    match arg {
        Arg::Struct(fields) => fields.iter().find(|(at, _)| *at as i64 == offset).map(|(_, field)| field),
        whole => (offset == 0).then_some(whole),
    }
}

impl Kernel {
    /// Declines if a launch is given a word of a buffer that the kernel may write. Cut into several launches, its later
    /// parts would be given another number.
    pub fn require_lasting_arguments(&self) -> Result {
        fn in_number(number: &Expr) -> Vec<&String> {
            match number {
                Expr::Word(buffer, _) => vec![buffer],
                Expr::Apply(_, operands) => operands.iter().flat_map(in_number).collect(),
                Expr::Number(_) | Expr::Name(_) => Vec::new(),
            }
        }
        fn in_argument(arg: &Arg) -> Vec<&String> {
            match arg {
                Arg::Scalar { value: number, .. } | Arg::Inside { at: number, .. } => in_number(number),
                Arg::Struct(fields) => fields.iter().flat_map(|(_, field)| in_argument(field)).collect(),
                Arg::Buffer(_) => Vec::new(),
            }
        }
        let launches = self.launches();
        let read = launches.iter().flat_map(|it| it.args.iter().flat_map(in_argument).chain(in_number(&it.shared)));
        for buffer in BTreeSet::from_iter(read).into_iter().filter_map(|name| self.plan.buffer(name)) {
            let (flow, own) = (Flow::new(&self.body), Name::from(buffer.variable.as_ref().unwrap_or(&buffer.name)));
            let provenance = Provenance { plan: &self.plan, flow: &flow, polynomials: &Polynomials::new(&flow) };
            let changes = |point| provenance.targets(point).is_none_or(|names| names.contains(&own));
            if let Some((_, inst)) = flow.insts().find(|&(point, inst)| writes(inst) && changes(point)) {
                let reason = format!("this may change `{}`, from which the launch takes an argument", buffer.name);
                return Err(Failure::declined_at(&inst.origin, reason));
            }
        }
        Ok(())
    }
}
