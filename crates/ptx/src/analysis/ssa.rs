//! A body seen in static single assignment form, after Cytron et al., pruned by liveness.

use super::{Cfg, Dominators, Liveness};
use crate::ir::{BlockId, Body, Reg};

/// An instruction's place: its block and its position. The position after the last is the terminator's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Point {
    /// The block.
    pub block: BlockId,
    /// The position in it.
    pub index: usize,
}

/// One definition of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    /// From 0 to [`Ssa::len`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What gives a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Def {
    /// Nothing: the register has not been written.
    Undefined,
    /// An instruction. If it has a guard, the register may instead keep the value given here.
    Inst(Point, Option<Value>),
    /// The start of a block where definitions meet, with the value that each predecessor brings.
    Phi(BlockId, Vec<(BlockId, Value)>),
}

/// Which definition each use of a register sees.
#[derive(Clone, Debug)]
pub struct Ssa {
    values: Vec<(Reg, Def)>,
    /// By block and position.
    uses: Vec<Vec<Vec<Value>>>,
    defs: Vec<Vec<Vec<Value>>>,
    /// In the order of [`Liveness::live_in`].
    on_entry: Vec<Vec<Value>>,
}

impl Ssa {
    /// The view of a body whose entry no edge leads to.
    pub fn new(body: &Body, cfg: &Cfg, dominators: &Dominators, liveness: &Liveness) -> Ssa {
        let count = body.blocks.len();
        let values = (0..body.regs.len() as u32).map(|reg| (Reg(reg), Def::Undefined)).collect();
        let mut ssa = Ssa {
            values,
            uses: vec![Vec::new(); count],
            defs: vec![Vec::new(); count],
            on_entry: vec![Vec::new(); count],
        };
        let phis = ssa.place_phis(body, cfg, dominators, liveness);
        let mut current: Vec<Value> = (0..body.regs.len() as u32).map(Value).collect();
        let mut undo: Vec<(Reg, Value)> = Vec::new();
        let mut pending = vec![(BlockId::ENTRY, 0)];
        while let Some((block, depth)) = pending.pop() {
            undo.drain(depth..).rev().for_each(|(reg, old)| current[reg.index()] = old);
            for &phi in &phis[block.index()] {
                undo.push((ssa.reg(phi), std::mem::replace(&mut current[ssa.reg(phi).index()], phi)));
            }
            ssa.on_entry[block.index()] = liveness.live_in(block).iter().map(|reg| current[reg.index()]).collect();
            for (index, inst) in body[block].insts.iter().enumerate() {
                ssa.uses[block.index()].push(inst.uses().iter().map(|reg| current[reg.index()]).collect());
                let mut defined = Vec::new();
                for reg in inst.defs() {
                    let old = current[reg.index()];
                    current[reg.index()] = ssa.add(reg, Def::Inst(Point { block, index }, inst.guard.map(|_| old)));
                    defined.push(current[reg.index()]);
                    undo.push((reg, old));
                }
                ssa.defs[block.index()].push(defined);
            }
            ssa.uses[block.index()]
                .push(body[block].terminator.condition().iter().map(|reg| current[reg.index()]).collect());
            for phi in cfg.successors(block).iter().flat_map(|next| &phis[next.index()]) {
                if let (reg, Def::Phi(_, incoming)) = &mut ssa.values[phi.index()] {
                    incoming.push((block, current[reg.index()]));
                }
            }
            pending.extend(dominators.children(block).iter().map(|&child| (child, undo.len())));
        }
        ssa
    }

    fn add(&mut self, reg: Reg, def: Def) -> Value {
        self.values.push((reg, def));
        Value(self.values.len() as u32 - 1)
    }

    fn place_phis(&mut self, body: &Body, cfg: &Cfg, dominators: &Dominators, liveness: &Liveness) -> Vec<Vec<Value>> {
        let mut frontiers: Vec<Vec<BlockId>> = vec![Vec::new(); body.blocks.len()];
        let mut written: Vec<Vec<BlockId>> = vec![Vec::new(); body.regs.len()];
        for &block in cfg.order() {
            for &from in cfg.predecessors(block) {
                for above in dominators.ancestors(from).take_while(|&above| Some(above) != dominators.parent(block)) {
                    if frontiers[above.index()].last() == Some(&block) {
                        break;
                    }
                    frontiers[above.index()].push(block);
                }
            }
            body[block].insts.iter().flat_map(|inst| inst.defs()).for_each(|reg| written[reg.index()].push(block));
        }
        let mut phis: Vec<Vec<Value>> = vec![Vec::new(); body.blocks.len()];
        for (mut pending, reg) in written.into_iter().zip((0..).map(Reg)) {
            while let Some(block) = pending.pop() {
                for &join in &frontiers[block.index()] {
                    let placed = phis[join.index()].last().is_some_and(|&phi| self.reg(phi) == reg);
                    if !placed && liveness.is_live_in(join, reg) {
                        phis[join.index()].push(self.add(reg, Def::Phi(join, Vec::new())));
                        pending.push(join);
                    }
                }
            }
        }
        phis
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether the body has no registers.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Every value.
    pub fn values(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.values.len() as u32).map(Value)
    }

    /// The register that holds a value.
    pub fn reg(&self, value: Value) -> Reg {
        self.values[value.index()].0
    }

    /// What gives a value.
    pub fn def(&self, value: Value) -> &Def {
        &self.values[value.index()].1
    }

    /// The values that an instruction or terminator reads, in the order of [`Inst::uses`](crate::Inst::uses).
    pub fn uses(&self, point: Point) -> &[Value] {
        &self.uses[point.block.index()][point.index]
    }

    /// The value that an instruction or terminator reads from a register.
    pub fn use_of(&self, point: Point, reg: Reg) -> Option<Value> {
        self.uses(point).iter().copied().find(|&value| self.reg(value) == reg)
    }

    /// The values that an instruction writes, in the order of [`Inst::defs`](crate::Inst::defs).
    pub fn defs(&self, point: Point) -> &[Value] {
        &self.defs[point.block.index()][point.index]
    }

    /// The value that a reachable block's terminator tests.
    pub fn condition(&self, block: BlockId) -> Option<Value> {
        self.uses[block.index()].last()?.first().copied()
    }

    /// The values of the registers that are live where a block starts.
    pub fn on_entry(&self, block: BlockId) -> &[Value] {
        &self.on_entry[block.index()]
    }

    /// The values that a value is made from.
    pub fn inputs(&self, value: Value) -> Vec<Value> {
        match self.def(value) {
            Def::Undefined => Vec::new(),
            Def::Inst(point, kept) => self.uses(*point).iter().chain(kept).copied().collect(),
            Def::Phi(_, incoming) => incoming.iter().map(|&(_, value)| value).collect(),
        }
    }

    /// The block where a value is defined.
    pub fn block(&self, value: Value) -> BlockId {
        match self.def(value) {
            Def::Undefined => BlockId::ENTRY,
            Def::Inst(Point { block, .. }, _) | Def::Phi(block, _) => *block,
        }
    }
}
