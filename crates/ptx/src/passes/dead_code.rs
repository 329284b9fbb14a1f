//! Removing instructions whose results nothing reads.

use crate::analysis::{Flow, Slice};
use crate::ir::{Body, Effect, Inst};

/// Removes unused arithmetic and plain loads. All branches stay.
pub fn remove_dead_code(body: &mut Body) {
    let flow = Flow::new(body);
    let removable =
        |inst: &Inst| inst.effect() == Effect::Pure || (inst.effect() == Effect::Load && !inst.is_synchronising());
    let roots = flow.insts().filter(|(_, inst)| !removable(inst)).map(|(point, _)| point);
    *body = Slice::new(&flow, roots, flow.cfg.order().iter().copied()).extract(&flow);
}
