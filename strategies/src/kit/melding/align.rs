//! Lining up two runs of instructions, as Needleman and Wunsch line up sequences.

use crate::kit::weight;
use reconverge_ptx::{Address, Base, Body, Inst, Operand};

/// The table of scores may have this many cells.
const MAX_CELLS: usize = 1 << 24;

/// One step of the melded code: an instruction of either side, or one of each.
pub type Step = [Option<Inst>; 2];

/// The alignment that saves most.
pub fn align(body: &Body, a: &[Inst], b: &[Inst]) -> Option<Vec<Step>> {
    let columns = b.len() + 1;
    ((a.len() + 1) * columns <= MAX_CELLS).then_some(())?;
    // Even a free instruction scores, since pairing it pairs its registers.
    let gain = |i: usize, j: usize| selects(body, &a[i], &b[j]).map(|selects| 4 * (weight(&a[i]) - selects).max(0) + 1);
    let mut best = vec![0; (a.len() + 1) * columns];
    for i in (0..a.len()).rev() {
        for j in (0..b.len()).rev() {
            let paired = gain(i, j).map_or(0, |gain| gain + best[(i + 1) * columns + j + 1]);
            best[i * columns + j] = paired.max(best[(i + 1) * columns + j]).max(best[i * columns + j + 1]);
        }
    }
    let (mut steps, mut i, mut j) = (Vec::new(), 0, 0);
    while i < a.len() || j < b.len() {
        let here = best[i * columns + j];
        let paired =
            i < a.len() && j < b.len() && gain(i, j).is_some_and(|gain| here == gain + best[(i + 1) * columns + j + 1]);
        let first = paired || (i < a.len() && (j == b.len() || here == best[(i + 1) * columns + j]));
        let second = paired || !first;
        steps.push([first.then(|| a[i].clone()), second.then(|| b[j].clone())]);
        (i, j) = (i + usize::from(first), j + usize::from(second));
    }
    Some(steps)
}

/// How many literals would have to be selected to run the two as one; `None` if they cannot be.
fn selects(body: &Body, a: &Inst, b: &Inst) -> Option<i32> {
    let alike = a.opcode == b.opcode
        && a.modifiers == b.modifiers
        && a.operands.len() == b.operands.len()
        && a.pragma == b.pragma;
    (alike && a.guard.map(|guard| guard.negated) == b.guard.map(|guard| guard.negated)).then_some(())?;
    let selectable = |at: usize| {
        a.operand_type(at)
            .or(a.ty().filter(|_| a.opcode == "st" && at == 1))
            .is_some_and(|ty| (2..=8).contains(&ty.bytes()))
    };
    a.operands.iter().zip(&b.operands).enumerate().map(|(at, (x, y))| operand_selects(body, x, y, selectable(at))).sum()
}

fn operand_selects(body: &Body, a: &Operand, b: &Operand, selectable: bool) -> Option<i32> {
    use Operand::{F32, F64, Int, Not, Pair, Reg, Vector};
    let same_size = |x, y| body.type_of(x).untyped() == body.type_of(y).untyped();
    match (a, b) {
        (Reg(x), Reg(y)) | (Not(x), Not(y)) => same_size(*x, *y).then_some(0),
        (
            Operand::Address(Address { base: Base::Reg(x), offset }),
            Operand::Address(Address { base: Base::Reg(y), offset: other }),
        ) => same_size(*x, *y).then_some(2 * i32::from(offset != other)),
        (Vector(x), Vector(y)) | (Pair(x), Pair(y)) if x.len() == y.len() => {
            x.iter().zip(y).map(|(x, y)| operand_selects(body, x, y, false)).sum()
        }
        _ if a == b => Some(0),
        (Int(_) | F32(_) | F64(_), Int(_) | F32(_) | F64(_)) => selectable.then_some(1),
        (Reg(reg), Int(_) | F32(_) | F64(_)) | (Int(_) | F32(_) | F64(_), Reg(reg)) => {
            (selectable && (2..=8).contains(&body.type_of(*reg).bytes())).then_some(1)
        }
        _ => None,
    }
}
