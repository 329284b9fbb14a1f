//! Integer sums, extremes and bit operations over a loop's trips, which come out the same in any order.

use reconverge_ptx::analysis::{Def, Flow, Point, Value};
use reconverge_ptx::{BlockId, Inst, Reg};
use std::collections::BTreeSet;

/// A register into which trips fold what they find, and that they use for nothing else.
#[derive(Clone)]
pub struct Reduction {
    pub reg: Reg,
    /// The instruction that joins two parts, such as `add.u32`.
    pub mnemonic: String,
}

impl Reduction {
    /// `flow` is that of one trip, and `outputs` are the instructions that hand each carried register on.
    pub fn of(flow: &Flow, reg: Reg, outputs: &[(Reg, Point)]) -> Option<Reduction> {
        let start = flow.ssa.on_entry(BlockId::ENTRY).iter().copied().find(|&value| flow.ssa.reg(value) == reg)?;
        let chain = made_from(flow, start);
        let in_chain = |value: &Value| chain.contains(value);
        let merges_another = |value: &Value| match flow.ssa.def(*value) {
            Def::Phi(_, incoming) => !incoming.iter().all(|(_, input)| in_chain(input)),
            Def::Inst(_, kept) => !kept.iter().all(in_chain),
            Def::Undefined => false,
        };
        let steers = flow.cfg.order().iter().filter_map(|&block| flow.ssa.condition(block)).any(|it| in_chain(&it));
        let only_its_own = outputs.iter().all(|&(own, point)| in_chain(&flow.ssa.uses(point)[0]) == (own == reg));
        (only_its_own && !steers && !chain.iter().any(merges_another)).then_some(())?;

        let bits = 8 * flow.body.type_of(reg).bytes();
        let mut operations = BTreeSet::new();
        for (point, inst) in flow.insts().filter(|(point, _)| flow.ssa.uses(*point).iter().any(in_chain)) {
            let reads = |at: &usize| flow.operand(point, *at).is_some_and(|value| in_chain(&value));
            let positions: Vec<usize> = (1..inst.operands.len()).filter(reads).collect();
            operations.extend(operation(inst, &positions, bits)?);
        }
        let mnemonic = operations.pop_first().filter(|_| operations.is_empty() && matches!(bits, 32 | 64))?;
        Some(Reduction { reg, mnemonic })
    }

    /// Whether a part starts from zero. Otherwise it starts from the value so far, which does no harm twice.
    pub fn starts_at_zero(&self) -> bool {
        self.mnemonic.starts_with("add") || self.mnemonic.starts_with("xor")
    }
}

/// A value, and all that are made from it.
fn made_from(flow: &Flow, start: Value) -> BTreeSet<Value> {
    let (mut found, mut known) = (BTreeSet::from([start]), 0);
    while std::mem::replace(&mut known, found.len()) < found.len() {
        for value in flow.ssa.values() {
            if flow.ssa.inputs(value).iter().any(|input| found.contains(input)) {
                found.insert(value);
            }
        }
    }
    found
}

/// How an instruction that reads the running value at these positions changes it: `Some(None)` if it does not.
fn operation(inst: &Inst, positions: &[usize], bits: u32) -> Option<Option<String>> {
    let ty = inst.ty().filter(|ty| !ty.is_float() && inst.operands[0].reg().is_some())?;
    let plain = inst.modifiers.len() == 1;
    match (inst.opcode.as_str(), positions) {
        ("mov", [1]) | ("selp", [1, 2]) => Some(None),
        ("add", [_]) | ("sub", [1]) if plain => Some(Some(format!("add.u{bits}"))),
        ("mad", [3]) if inst.modifiers.len() == 2 => Some(Some(format!("add.u{bits}"))),
        ("and" | "or" | "xor" | "min" | "max", [_]) if plain => Some(Some(format!("{}.{ty}", inst.opcode))),
        _ => None,
    }
}
