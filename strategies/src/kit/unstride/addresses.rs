//! The values that may be addresses in shared or local memory, which each kernel lays out in its own way.

use crate::kit::Kernel;
use reconverge_ptx::analysis::{Def, Flow, Point, Value};
use reconverge_ptx::{BlockId, Effect, Name, Operand, Reg, Space};
use std::collections::BTreeSet;

pub struct Addresses<'a> {
    variables: Vec<&'a Name>,
    /// The registers that may hold one where the loop starts.
    regs: BTreeSet<Reg>,
}

impl<'a> Addresses<'a> {
    /// `None` if the kernel stores one, after which any loaded value might be one.
    pub fn new(kernel: &'a Kernel, flow: &Flow, header: BlockId) -> Option<Self> {
        let variables =
            [Space::Shared, Space::Local].into_iter().flat_map(|space| kernel.variables_in(space)).collect();
        let addresses = Addresses { variables, regs: BTreeSet::new() };
        let values = addresses.values(flow);
        let mut stores = flow.insts().filter(|(_, inst)| matches!(inst.effect(), Effect::Store | Effect::Atomic));
        let is_stored = stores.any(|(point, inst)| {
            let mut stored = Vec::new();
            let data = inst.sources().iter().filter(|operand| !matches!(operand, Operand::Address(_)));
            data.for_each(|operand| operand.for_each_reg(&mut |reg| stored.extend(flow.ssa.use_of(point, reg))));
            inst.space() != Some(Space::Param) && stored.iter().any(|value| values.contains(value))
        });
        let held = flow.ssa.on_entry(header).iter().filter(|value| values.contains(value));
        (!is_stored).then(|| Addresses { regs: held.map(|&value| flow.ssa.reg(value)).collect(), ..addresses })
    }

    /// The instructions that may give one, in the code of a trip.
    pub fn points(&self, trip: &Flow) -> BTreeSet<Point> {
        let point = |value| if let Def::Inst(point, _) = trip.ssa.def(value) { Some(*point) } else { None };
        self.values(trip).into_iter().filter_map(point).collect()
    }

    fn values(&self, flow: &Flow) -> BTreeSet<Value> {
        let (mut found, mut known) = (BTreeSet::new(), usize::MAX);
        while !self.variables.is_empty() && std::mem::replace(&mut known, found.len()) != found.len() {
            for value in flow.ssa.values() {
                let is_made_from_one = || flow.ssa.inputs(value).iter().any(|input| found.contains(input));
                let is_address = match flow.ssa.def(value) {
                    Def::Undefined => self.regs.contains(&flow.ssa.reg(value)),
                    Def::Phi(..) => is_made_from_one(),
                    Def::Inst(point, kept) => match flow.inst(*point) {
                        inst if inst.address().is_some() => kept.is_some_and(|kept| found.contains(&kept)),
                        inst => inst.symbols().iter().any(|name| self.variables.contains(name)) || is_made_from_one(),
                    },
                };
                found.extend(is_address.then_some(value));
            }
        }
        found
    }
}
