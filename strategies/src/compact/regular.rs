//! Compaction with no queue, for `if (tid % m == 0)` with an `m` that the whole block agrees on.
//!
//! The threads that take such a branch are known without asking them, so thread `t` runs the arm for thread `t * m`,
//! and the division goes. It is the second step of Harris's "Optimizing Parallel Reduction in CUDA". All that the arm
//! reads must follow from the thread's index and from values that the block shares, and it may leave nothing in registers.

use crate::kit::emit::{copy_of, test, value};
use crate::kit::memory::local_accesses;
use crate::kit::ties::{Change, require_free};
use crate::kit::{Kernel, Result, identity, list_lines};
use reconverge_plan::{Options, Rewritten};
use reconverge_ptx::analysis::{BlockSet, Def, Flow, Polynomial, Polynomials, Uniformity, Value};
use reconverge_ptx::{BlockId, Cursor, Effect, Guard, Inst, Operand, Reg, Space, Terminator, Type};
use std::collections::{BTreeMap, BTreeSet};

/// The most instructions that are run again to work out another thread's registers.
const MAX_RECOMPUTED: usize = 32;

/// A branch that only threads with `(index + offset) % modulus == 0` take.
struct Regular {
    block: BlockId,
    /// Holds for the threads that enter.
    guard: Guard,
    arm: BlockId,
    join: BlockId,
    blocks: BlockSet,
    remainder: Value,
    axis: usize,
    offset: i64,
    /// The values that differ by thread and that the arm and its test need, each after those that it reads.
    recomputed: BTreeSet<Value>,
}

/// The blocks that end in such a branch, of those that the options allow.
pub fn branches(kernel: &Kernel, options: &Options) -> Vec<BlockId> {
    find(kernel, &Flow::new(&kernel.body), options).iter().map(|branch| branch.block).collect()
}

fn find(kernel: &Kernel, flow: &Flow, options: &Options) -> Vec<Regular> {
    if !flow.body.insts().any(|inst| modulus_of(inst).is_some()) {
        return Vec::new();
    }
    let (uniformity, polynomials) = (Uniformity::new(flow), Polynomials::new(flow));
    let at = |block| Regular::at(kernel, flow, &uniformity, &polynomials, block);
    kernel.hot_branches(options).into_iter().filter_map(at).collect()
}

/// Rewrites all of [`branches`].
pub fn rewrite(mut kernel: Kernel, options: &Options) -> Result<Rewritten> {
    let pristine = kernel.body.clone();
    let flow = Flow::new(&pristine);
    let branches = find(&kernel, &flow, options);
    let shape = kernel.block_shape()?;
    branches.iter().try_for_each(|branch| branch.pack(&mut kernel.cursor(), &flow, shape[branch.axis]))?;
    let lines = list_lines(branches.iter().map(|branch| pristine[branch.block].origin.clone()));
    let note = format!("{lines}: the block's first threads stand in for those whose index divides evenly");
    Ok(Rewritten { notes: kernel.notes(note), plan: kernel.finish_in_place() })
}

impl Regular {
    fn at(
        kernel: &Kernel,
        flow: &Flow,
        uniformity: &Uniformity,
        sums: &Polynomials,
        block: BlockId,
    ) -> Option<Regular> {
        let Terminator::Branch { guard, targets, .. } = flow.body[block].terminator else { return None };
        let join = flow.post.parent(block).filter(|join| targets.contains(join))?;
        let (arm, guard) = if targets[1] == join { (targets[0], guard) } else { (targets[1], !guard) };
        let condition = flow.ssa.condition(block)?;
        let remainder = remainder_behind(flow, condition, !guard.negated)?;
        let (point, inst) = flow.definition(remainder)?;
        let index = sums.operand(point, &inst.operands[1])?;
        let is_index = |&(axis, offset): &(usize, i64)| {
            index == Polynomial::special(&index_name(axis)).plus(&Polynomial::constant(offset), 1)
        };
        let (axis, offset) = (0..3).flat_map(|axis| [(axis, 0), (axis, 1)]).find(is_index)?;

        let blocks = flow.cfg.reach([arm], |next| next == join);
        let insts = || blocks.iter().flat_map(|&own| &flow.body[own].insts);
        let from_inside = |from: &BlockId| *from == block || blocks.contains(from);
        let is_contained = uniformity.governing_branch(block).is_none()
            && !blocks.contains(&block)
            && blocks.iter().flat_map(|&own| flow.cfg.predecessors(own)).all(from_inside)
            && !insts().flat_map(Inst::defs).any(|reg| flow.liveness.is_live_in(join, reg))
            && insts().all(reads_only_indices)
            && !local_accesses(&kernel.plan, flow).iter().any(|access| blocks.contains(&access.block))
            && require_free(kernel, blocks.iter().copied(), Change::MoveInBlock).is_ok();
        is_contained.then_some(())?;

        let conditions = blocks.iter().filter_map(|&own| flow.body[own].terminator.condition());
        let read: BTreeSet<Reg> = insts().flat_map(Inst::uses).chain(conditions).collect();
        let on_entry = flow.ssa.on_entry(arm);
        let mut pending: Vec<Value> = on_entry.iter().copied().filter(|&it| read.contains(&flow.ssa.reg(it))).collect();
        let modulus = modulus_of(inst)?.reg().and_then(|reg| flow.ssa.use_of(point, reg));
        modulus.is_none_or(|modulus| uniformity.is_uniform(modulus)).then_some(())?;
        pending.extend(modulus.into_iter().chain([condition]));
        let mut recomputed = BTreeSet::new();
        while let Some(value) = pending.pop() {
            let never_changes = || flow.body.insts().filter(|it| it.defs().contains(&flow.ssa.reg(value))).count() == 1;
            let is_at_hand = uniformity.is_uniform(value)
                && !matches!(flow.ssa.def(value), Def::Phi(own, _) if *own == arm)
                && (on_entry.contains(&value) || never_changes());
            if value != remainder && !is_at_hand && recomputed.insert(value) {
                let (point, inst) = flow.definition(value).filter(|_| Some(value) != modulus)?;
                let is_plain =
                    inst.effect() == Effect::Pure && inst.operands[0].reg().is_some() && reads_only_indices(inst);
                (is_plain && recomputed.len() <= MAX_RECOMPUTED).then_some(())?;
                pending.extend(flow.ssa.uses(point));
            }
        }
        Some(Regular { block, guard, arm, join, blocks, remainder, axis, offset, recomputed })
    }

    fn pack(&self, cursor: &mut Cursor, flow: &Flow, size: u32) -> Result {
        let (name, offset, packed) = (index_name(self.axis), self.offset, cursor.block());
        cursor.go_to(self.block);
        if touches_memory(flow, self.block, Direction::Back) {
            cursor.emit("barrier.sync 0;")?;
        }
        let Some((_, division)) = flow.definition(self.remainder) else { return Ok(()) };
        cursor.bind("modulus", modulus_of(division).unwrap_or(Operand::Int(1)));
        let step = value(cursor, if division.has("s32") { "abs.s32" } else { "mov.u32" }, "modulus")?;
        let index = value(cursor, "mov.u32", &name)?;
        // Beyond the block's size every modulus is the same, and one of zero has no defined remainder.
        cursor.emit(format!(
            "sub.u32 {step}, {step}, 1; min.u32 {step}, {step}, {size}; add.u32 {step}, {step}, 1;
             add.u32 {index}, {index}, {offset}; mad.lo.u32 {index}, {index}, {step}, {};",
            -offset
        ))?;
        let (exists, after) = (test(cursor, index, "lt", size)?, cursor.block());
        cursor.end(Terminator::branch(exists, packed, after));

        let stand_in = |inst: &mut Inst| identity::replace(inst, &name.as_str().into(), index);
        let mut regs = BTreeMap::from([(self.remainder, value(cursor.go_to(packed), "mov.u32", 0)?)]);
        for (result, (point, inst)) in self.recomputed.iter().filter_map(|&it| Some((it, flow.definition(it)?))) {
            let (mut inst, reg) = copy_of(cursor, inst, flow.ssa.uses(point).iter().map(|it| regs.get(it).copied()));
            regs.insert(result, reg);
            stand_in(&mut inst);
            cursor.push(inst);
        }
        let condition = flow.ssa.condition(self.block).and_then(|it| regs.get(&it)).copied().unwrap_or(self.guard.reg);
        cursor.end(Terminator::branch(Guard { reg: condition, ..self.guard }, self.arm, after));
        let theirs = flow.ssa.on_entry(self.arm).iter().filter_map(|it| Some((flow.ssa.reg(*it), *regs.get(it)?)));
        let theirs: BTreeMap<Reg, Reg> = theirs.collect();
        for &block in &self.blocks {
            cursor.body[block].map_regs(|reg| theirs.get(&reg).copied().unwrap_or(reg));
            cursor.body[block].insts.iter_mut().for_each(stand_in);
            cursor.body[block].terminator.retarget(self.join, after);
        }
        if touches_memory(flow, self.join, Direction::On) {
            cursor.go_to(after).emit("barrier.sync 0;")?;
        }
        cursor.go_to(after).jump(self.join);
        Ok(())
    }
}

fn index_name(axis: usize) -> String {
    format!("%tid.{}", ["x", "y", "z"][axis])
}

fn reads_only_indices(inst: &Inst) -> bool {
    let is_wide = inst.ty().is_some_and(|ty| ty.bytes() >= 4);
    inst.specials().iter().all(|name| is_wide && name.contains("id.") && !name.contains("cluster"))
}

/// What an instruction takes its first operand modulo: by a remainder, or by a mask of low bits.
fn modulus_of(inst: &Inst) -> Option<Operand> {
    let is_word = inst.ty().map(Type::untyped) == Some(Type::B32);
    match (inst.opcode.as_str(), inst.operands.get(2).filter(|_| is_word)?) {
        ("rem", modulus) => Some(modulus.clone()),
        ("and", &Operand::Int(mask @ 1..1024)) if (mask + 1).count_ones() == 1 => Some(Operand::Int(mask + 1)),
        _ => None,
    }
}

/// The remainder that must be zero for a predicate to have this outcome.
fn remainder_behind(flow: &Flow, predicate: Value, outcome: bool) -> Option<Value> {
    let (point, inst) = flow.definition(predicate).filter(|(_, inst)| inst.operands[0].reg().is_some())?;
    let source = |at: usize, outcome: bool| remainder_behind(flow, flow.operand(point, at)?, outcome);
    let made_by = |at: usize| Some(flow.definition(flow.operand(point, at)?)?.1);
    match (inst.opcode.as_str(), outcome) {
        ("not", _) => source(1, !outcome),
        ("xor", _) if made_by(2)?.operands[1..] == [Operand::Int(0)] => source(1, outcome),
        ("and", true) | ("or", false) => source(1, outcome).or_else(|| source(2, outcome)),
        ("setp", _) if inst.has("eq") || inst.has("ne") => {
            let (is_equal, modulus) = (inst.has("eq") == outcome, modulus_of(made_by(1)?)?);
            let is_zero = match inst.operands[2..] {
                [Operand::Int(0)] => is_equal,
                [Operand::Int(1)] => !is_equal && modulus == Operand::Int(2),
                _ => false,
            };
            flow.operand(point, 1).filter(|_| is_zero)
        }
        _ => None,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    /// From the end of a block.
    Back,
    /// From the start of a block.
    On,
}

/// Whether a thread may touch memory before it meets a barrier. Such an access has to stay in order with the arm.
fn touches_memory(flow: &Flow, from: BlockId, direction: Direction) -> bool {
    let matters = |inst: &&Inst| inst.effect() != Effect::Pure && inst.space() != Some(Space::Param);
    let nearest = |block: BlockId| {
        let mut insts = flow.body[block].insts.iter().filter(matters);
        if direction == Direction::Back { insts.next_back() } else { insts.next() }
    };
    let is_whole_barrier = |inst: &Inst| inst.effect() == Effect::Barrier && inst.operands.len() == 1;
    let (mut pending, mut seen) = (vec![from], BlockSet::from([from]));
    while let Some(block) = pending.pop() {
        let next = if direction == Direction::Back { flow.cfg.predecessors(block) } else { flow.cfg.successors(block) };
        match nearest(block) {
            Some(inst) if is_whole_barrier(inst) => {}
            Some(_) => return true,
            None => pending.extend(next.iter().filter(|&&next| seen.insert(next))),
        }
    }
    false
}
