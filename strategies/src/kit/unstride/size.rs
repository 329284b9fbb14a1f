//! Whole numbers that a kernel works out from its arguments and its launch's shape, and that a plan can work out too.

use crate::kit::Kernel;
use crate::kit::memory::field;
use reconverge_plan::{Arg, Context, Expr, Launch, Number};
use reconverge_ptx::analysis::{Atom, Flow, Polynomial, Polynomials, Value};

/// A size is followed through this many instructions that are no sums or products.
const DEEPEST: u32 = 5;

#[derive(Clone)]
pub enum Size {
    Number(i64),
    /// A parameter's position, and an offset in it.
    Argument(usize, i64),
    /// Along an axis.
    Block(usize),
    Grid(usize),
    Combined(fn(Expr, Expr) -> Expr, Box<[Size; 2]>),
}

impl Size {
    /// `None` unless every launch of the kernel gives it before the plan runs.
    pub fn of(kernel: &Kernel, flow: &Flow, polynomials: &Polynomials, polynomial: &Polynomial) -> Option<Size> {
        let size = Reader { kernel, flow, polynomials }.polynomial(polynomial, DEEPEST)?;
        kernel.launches().iter().all(|launch| size.at(launch).is_some_and(|it| it.is_static())).then_some(size)
    }

    pub fn at(&self, launch: &Launch) -> Option<Expr> {
        Some(match self {
            Size::Number(number) => Expr::Number(Number::Int((*number).into())),
            Size::Argument(position, offset) => match field(launch.args.get(*position)?, *offset)? {
                Arg::Scalar { element, value } if element.bytes() >= 4 && !element.is_float() => value.clone(),
                _ => return None,
            },
            Size::Block(axis) => launch.block[*axis].clone(),
            Size::Grid(axis) => launch.grid[*axis].clone(),
            Size::Combined(combine, parts) => combine(parts[0].at(launch)?, parts[1].at(launch)?),
        })
    }

    pub fn follows_the_shape(&self) -> bool {
        match self {
            Size::Block(_) | Size::Grid(_) => true,
            Size::Combined(_, parts) => parts.iter().any(Size::follows_the_shape),
            Size::Number(_) | Size::Argument(..) => false,
        }
    }
}

/// The value of a size in the profiled run, with every parameter multiplied by `scale`.
pub fn profiled(size: &Expr, kernel: &Kernel, context: &Context, scale: i128) -> Option<f64> {
    let mut params = kernel.plan.params.clone();
    params
        .values_mut()
        .for_each(|value| *value = value.as_int().map_or(*value, |it| Number::Int(it.saturating_mul(scale))));
    params.insert("sms".into(), Number::Int(context.machine.sms.into()));
    size.evaluate(&mut &params).ok().map(Number::as_f64)
}

struct Reader<'a> {
    kernel: &'a Kernel,
    flow: &'a Flow<'a>,
    polynomials: &'a Polynomials<'a>,
}

impl Reader<'_> {
    fn polynomial(&self, polynomial: &Polynomial, depth: u32) -> Option<Size> {
        let term = |(product, scale): (&[Atom], i64)| {
            let factors = product.iter().map(|atom| self.atom(atom, depth)).chain([Some(Size::Number(scale))]);
            factors.reduce(|a, b| Some(Size::Combined(|a, b| a * b, [a?, b?].into())))?
        };
        let sum = polynomial.terms().map(term).reduce(|a, b| Some(Size::Combined(|a, b| a + b, [a?, b?].into())));
        sum.unwrap_or(Some(Size::Number(0)))
    }

    fn atom(&self, atom: &Atom, depth: u32) -> Option<Size> {
        match atom {
            Atom::Special(name) => match name.split_once('.')? {
                ("%ntid", axis) => "xyz".find(axis).map(Size::Block),
                ("%nctaid", axis) => "xyz".find(axis).map(Size::Grid),
                _ => None,
            },
            Atom::Param(name, offset) => {
                let position = self.kernel.signature.params.iter().position(|param| param.name == *name)?;
                Some(Size::Argument(position, *offset))
            }
            Atom::Value(value) => self.value(*value, depth.checked_sub(1)?),
            Atom::Symbol(_) => None,
        }
    }

    /// Divisions and shifts are taken to be of numbers that are not negative.
    fn value(&self, value: Value, depth: u32) -> Option<Size> {
        let (point, inst) = self.flow.definition(value)?;
        inst.ty().filter(|ty| !ty.is_float() && ty.bytes() >= 4 && inst.modifiers.len() == 1)?;
        let combine: fn(Expr, Expr) -> Expr = match inst.opcode.as_str() {
            "div" => |a, b| a.div_floor(b.max(1u32)),
            "shr" => |a, b| Expr::Apply(">>", vec![a, b.max(0u32).min(63u32)]),
            "min" => Expr::min,
            "max" => Expr::max,
            _ => return None,
        };
        let part = |at: usize| self.polynomial(&self.polynomials.operand(point, inst.operands.get(at)?)?, depth);
        Some(Size::Combined(combine, [part(1)?, part(2)?].into()))
    }
}
