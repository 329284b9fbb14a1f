//! Telling a loop's trip count from its first trip.

use crate::kit::{Kernel, Result};
use reconverge_ptx::analysis::{Atom, Flow, Loop, Point, Polynomial, Polynomials, Value};
use reconverge_ptx::{BlockId, Cursor, Operand, Reg};

/// The share of lanes that must leave a loop by its counter for the counter to be the key.
const LEAST_SHARE: f64 = 0.6;

/// A compare between an induction variable and its bound.
#[derive(Clone)]
pub struct Counter {
    pub compare: Point,
    /// How much nearer they come on each trip.
    step: f64,
}

/// The counter through which most lanes leave `nest[0]`, if its trips are the same each time that the loops around
/// it, the rest of `nest`, come to it.
pub fn counted_exit(kernel: &Kernel, flow: &Flow, polynomials: &Polynomials, nest: &[&Loop]) -> Option<Counter> {
    let (inner, outer) = nest.split_first()?;
    let leavers: f64 = inner.exits.iter().map(|&edge| kernel.edge_lanes(edge)).sum();
    let &(from, _) = inner.exits.iter().find(|&&edge| kernel.edge_lanes(edge) >= LEAST_SHARE * leavers)?;
    let (compare, inst) = flow
        .definition(flow.ssa.condition(from)?)
        .filter(|(point, inst)| inst.opcode == "setp" && inner.contains(point.block))?;
    let [_, a, b] = &inst.operands[..] else { return None };
    let distance = polynomials.operand(compare, a)?.plus(&polynomials.operand(compare, b)?, -1);

    let settled =
        |of: &Polynomial| outer.iter().all(|around| of.atoms().all(|atom| polynomials.is_invariant(atom, around)));
    let mut step = Polynomial::default();
    for (product, coefficient) in distance.terms() {
        let fixed = |atom: &Atom| nest.iter().all(|around| polynomials.is_invariant(atom, around));
        match product {
            _ if product.iter().all(fixed) => {}
            [Atom::Value(phi)] => {
                step =
                    step.plus(&polynomials.recurrence(*phi, inner).filter(|(first, _)| settled(first))?.1, coefficient)
            }
            _ => return None,
        }
    }
    // A step that is the same for all threads scales all their counts alike.
    let shared = step.atoms().all(|atom| matches!(atom, Atom::Param(..))) && step != Polynomial::default();
    let innermost = flow.loops.innermost(compare.block)?.header == inner.header;
    (shared && innermost && !inst.ty()?.is_float())
        .then(|| Counter { compare, step: step.as_constant().unwrap_or(1).unsigned_abs() as f64 })
}

/// Whether a block's branch goes the same way on every trip of the loops around it.
pub fn is_settled(flow: &Flow, polynomials: &Polynomials, block: BlockId, around: &[&Loop]) -> bool {
    let invariant =
        |condition: Value| around.iter().all(|around| polynomials.is_invariant(&Atom::Value(condition), around));
    flow.ssa.condition(block).is_some_and(invariant)
}

impl Counter {
    /// In `block`, a copy of the compare's, adds the trips times a weight to an `f32` register.
    pub fn add_trips(&self, cursor: &mut Cursor, block: BlockId, cost: Reg, weight: f64) -> Result {
        let rest = cursor.body[block].insts.split_off(self.compare.index);
        let (a, b) = (&rest[0].operands[1], &rest[0].operands[2]);
        let bits = 8 * rest[0].ty().map_or(4, |ty| ty.bytes());
        let [scale, first] = [weight / self.step, weight].map(|number| Operand::F32((number as f32).to_bits()));
        cursor.go_to(block).emit(format!(
            "{{ .reg .b{bits} distance; .reg .f32 trips;
                sub.s{bits} distance, {a}, {b};
                cvt.rn.f32.s{bits} trips, distance;
                abs.f32 trips, trips;
                fma.rn.f32 trips, trips, {scale}, {first};
                add.rn.f32 {cost}, {cost}, trips; }}"
        ))?;
        cursor.body[block].insts.extend(rest);
        Ok(())
    }
}
