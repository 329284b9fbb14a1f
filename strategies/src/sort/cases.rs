//! Keying a `switch` by the value that it tests, which spares the key a divergent walk down the tree of compares.

use crate::kit::Result;
use reconverge_ptx::analysis::Flow;
use reconverge_ptx::{BlockId, Cursor, Operand, Reg};

/// A tree of compares of one register with nearby numbers.
#[derive(Clone)]
pub struct Cases {
    tested: Reg,
    lowest: i64,
    /// The values from `lowest` that get a number each, and one number for all others.
    pub count: u32,
}

impl Cases {
    /// `compares` starts with the tree's root.
    pub fn of(flow: &Flow, compares: &[BlockId], most: u32) -> Option<Cases> {
        let compared = |&block: &BlockId| {
            let (point, inst) = flow.definition(flow.ssa.condition(block)?)?;
            match inst.operands[..] {
                [_, Operand::Reg(_), Operand::Int(number)] if inst.opcode == "setp" => {
                    Some((flow.operand(point, 1)?, number))
                }
                _ => None,
            }
        };
        let tests: Vec<_> = compares.iter().map(compared).collect::<Option<_>>()?;
        let (value, numbers) = (tests[0].0, tests.iter().map(|test| test.1));
        // A compare tells a number from its neighbours, so those may be cases too.
        let (lowest, highest) = (numbers.clone().min()?.checked_sub(1)?, numbers.max()?);
        let count = u32::try_from(highest.checked_sub(lowest)?.checked_add(3)?).ok()?;
        let (tested, root) = (flow.ssa.reg(value), compares[0]);
        let still_held = flow.cfg.successors(root).iter().any(|&next| flow.ssa.on_entry(next).contains(&value));
        (tests.len() > 2 && count <= most && still_held && tests.iter().all(|test| test.0 == value)).then_some(Cases {
            tested,
            lowest,
            count,
        })
    }

    /// At the end of the root, adds the case's number times `scale` to a register.
    pub fn add_number(&self, cursor: &mut Cursor, path: Reg, scale: u32) -> Result {
        let (Cases { tested, lowest, count }, bits) = (self, 8 * cursor.body.type_of(self.tested).bytes());
        Ok(cursor.emit(format!(
            "{{ .reg .b{bits} offset; .reg .b32 number;
                sub.s{bits} offset, {tested}, {lowest};
                min.u{bits} offset, offset, {};
                cvt.u32.u{bits} number, offset;
                mad.lo.u32 {path}, number, {scale}, {path}; }}",
            count - 1
        ))?)
    }
}
