//! How many trips a thread may make of a loop, as an expression of the launch.

use super::size::Size;
use crate::kit::Kernel;
use reconverge_plan::{Expr, Launch};
use reconverge_ptx::analysis::{Atom, Flow, Loop, Polynomial, Polynomials};
use reconverge_ptx::{BlockId, Terminator};

/// A loop that goes on while an index, which moves by a fixed step, is short of a bound.
#[derive(Clone)]
pub struct Count {
    /// The distance from the first index to the bound, or more. A bound that is a `min` gives several.
    spans: Vec<Size>,
    step: Size,
}

impl Count {
    /// `None` unless every launch of the kernel gives the count before the plan runs.
    pub fn of(kernel: &Kernel, flow: &Flow, polynomials: &Polynomials, found: &Loop) -> Option<Count> {
        let &[latch] = &found.latches[..] else { return None };
        let (distance, must_meet) = distance(flow, polynomials, latch, found.header)?;
        let moving = |(product, scale): (&[Atom], i64)| match product {
            &[Atom::Value(index)] if scale.abs() == 1 => Some((index, scale, polynomials.recurrence(index, found)?)),
            _ => None,
        };
        let (index, scale, (first, step)) = distance.terms().find_map(moving)?;
        let mut step = Polynomial::default().plus(&step, -scale);
        let mut span = distance.clone().plus(&polynomials.of(index), -scale).plus(&first, scale).plus(&step, 1);
        if must_meet && step.as_constant()? < 0 {
            [span, step] = [span, step].map(|it| Polynomial::default().plus(&it, -1));
        }
        // Past its bound, a test for equality holds again, so its span has to be exact.
        let spans = if must_meet { vec![span] } else { upper_bounds(flow, polynomials, &span) };
        let size = |of: &Polynomial| Size::of(kernel, flow, polynomials, of);
        let spans: Vec<Size> = spans.iter().filter_map(size).collect();
        let rises = step.terms().next().is_some() && step.terms().all(|(_, scale)| scale > 0);
        (rises && !spans.is_empty()).then_some(Count { spans, step: size(&step)? })
    }

    /// Whether the step follows the launch's shape, as it does where threads share out items.
    pub fn strides(&self) -> bool {
        self.step.follows_the_shape()
    }

    /// The most that the index of any thread has to cover.
    pub fn span(&self, launch: &Launch) -> Expr {
        let spans = self.spans.iter().filter_map(|span| span.at(launch));
        spans.reduce(Expr::min).unwrap_or(0u32.into())
    }

    /// The most trips of any thread, and at least one.
    pub fn trips(&self, launch: &Launch) -> Expr {
        let step = self.step.at(launch).unwrap_or(1u32.into());
        self.span(launch).div_ceil(step.max(1u32)).max(1u32)
    }
}

/// What is above zero exactly when `block` goes to `target`; or, if the second result is true, is not zero.
pub fn distance(flow: &Flow, sums: &Polynomials, block: BlockId, target: BlockId) -> Option<(Polynomial, bool)> {
    let Terminator::Branch { guard, targets, .. } = &flow.body[block].terminator else { return None };
    let (point, compare) = flow.definition(flow.ssa.condition(block)?)?;
    let [result, a, b] = &compare.operands[..] else { return None };
    let is_integer = compare.ty().is_some_and(|ty| !ty.is_float() && ty.bytes() >= 4);
    (compare.opcode == "setp" && result.reg().is_some() && is_integer).then_some(())?;
    let gap = sums.operand(point, b)?.plus(&sums.operand(point, a)?, -1);
    let (sign, slack, must_meet) = match (compare.modifiers.first()?.as_str(), (targets[0] == target) != guard.negated)
    {
        ("lt" | "lo", true) | ("ge" | "hs", false) => (1, 0, false),
        ("le" | "ls", true) | ("gt" | "hi", false) => (1, 1, false),
        ("gt" | "hi", true) | ("le" | "ls", false) => (-1, 0, false),
        ("ge" | "hs", true) | ("lt" | "lo", false) => (-1, 1, false),
        ("ne", true) | ("eq", false) => (1, 0, true),
        _ => return None,
    };
    Some((Polynomial::constant(slack).plus(&gap, sign), must_meet))
}

/// Polynomials that are never less: with either operand for a `min`, and without the thread's position taken off.
fn upper_bounds(flow: &Flow, polynomials: &Polynomials, span: &Polynomial) -> Vec<Polynomial> {
    let operands = |(product, scale): (&[Atom], i64)| {
        let (&[Atom::Value(least)], 1) = (product, scale) else { return None };
        let (point, inst) =
            flow.definition(least).filter(|(_, inst)| inst.opcode == "min" && inst.modifiers.len() == 1)?;
        let rest = span.clone().plus(&polynomials.of(least), -1);
        let with = |operand| Some(rest.clone().plus(&polynomials.operand(point, operand)?, 1));
        Some(inst.sources().iter().filter_map(with).collect())
    };
    let without_position = |span: Polynomial| {
        let is_position = |product: &[Atom]| {
            let is_index =
                |atom: &Atom| matches!(atom, Atom::Special(it) if it.starts_with("%tid.") || it.starts_with("%ctaid."));
            product.iter().any(is_index) && product.iter().all(|atom| matches!(atom, Atom::Special(_)))
        };
        let kept = span.terms().filter(|&(product, scale)| scale > 0 || !is_position(product));
        kept.fold(Polynomial::default(), |sum, (product, scale)| {
            sum.plus(
                &product.iter().fold(Polynomial::constant(1), |all, it| all.times(&Polynomial::atom(it.clone()))),
                scale,
            )
        })
    };
    let spans: Vec<Polynomial> = span.terms().find_map(operands).unwrap_or(vec![span.clone()]);
    spans.into_iter().map(without_position).collect()
}
