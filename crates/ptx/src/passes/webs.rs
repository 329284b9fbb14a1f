//! Giving unrelated values registers of their own.

use crate::analysis::{Def, Flow, Point, Ssa, Value};
use crate::ir::{Body, Reg};
use petgraph::unionfind::UnionFind;

/// Goes to SSA and merges again just the values that meet in a phi or under a guard. Unused registers are dropped,
/// and the rest numbered as they first appear. Every block must be reachable.
pub fn split_webs(body: &mut Body) {
    let ssa: Ssa = Flow::new(body).ssa;
    let mut webs = UnionFind::new(ssa.len());
    for value in ssa.values() {
        let merged = match ssa.def(value) {
            Def::Phi(..) => ssa.inputs(value),
            Def::Inst(_, kept) => kept.iter().copied().collect(),
            Def::Undefined => Vec::new(),
        };
        for other in merged {
            webs.union(value.index(), other.index());
        }
    }
    let (mut regs, mut assigned) = (Vec::new(), vec![None; ssa.len()]);
    let old = std::mem::take(&mut body.regs);
    let mut rename = |value: Value| {
        *assigned[webs.find_mut(value.index())].get_or_insert_with(|| {
            regs.push(old[ssa.reg(value).index()]);
            Reg(regs.len() as u32 - 1)
        })
    };
    for block in body.block_ids() {
        for (index, inst) in body[block].insts.iter_mut().enumerate() {
            let point = Point { block, index };
            let (mut uses, mut defs) = (ssa.uses(point).iter(), ssa.defs(point).iter());
            inst.map_uses(|reg| uses.next().map_or(reg, |&value| rename(value)));
            inst.map_defs(|reg| defs.next().map_or(reg, |&value| rename(value)));
        }
        body[block].terminator.map_condition(|reg| ssa.condition(block).map_or(reg, &mut rename));
    }
    body.regs = regs;
}
