//! One trip of a loop, in two parts.
//!
//! The *ordered* part is whatever depends on an earlier trip, through a register, through memory or through a branch,
//! and whatever belongs to the thread, such as its local arrays. The thread runs it itself. The rest is the *free* part,
//! which any lane can run at any time. It leaves the values that the ordered part needs in a record.

use super::counter::Counted;
use super::hazards::Group;
use super::reduction::Reduction;
use crate::kit::emit::run;
use crate::kit::memory::has_effect;
use crate::kit::ties::is_tie;
use crate::kit::{Result, weight, words};
use reconverge_ptx::analysis::{Cfg, Def, Flow, Liveness, Point, Slice, Value};
use reconverge_ptx::{Block, BlockId, Body, Cursor, Effect, Inst, Origin, Reg, Space, Terminator};
use std::collections::{BTreeMap, BTreeSet};

/// The ordered part computes a value again, instead of reading it, if that takes at most this many instructions.
const MOST_RECOMPUTED: u32 = 4;

/// Both parts use the loop's own registers, and end by returning.
pub struct Trip {
    pub free: Body,
    pub ordered: Body,
    /// Whether there is anything in that.
    pub has_ordered_part: bool,
    /// The registers that the free part sets for the ordered one.
    pub record: Vec<Reg>,
    pub reductions: Vec<Reduction>,
    /// The registers that the ordered part hands from trip to trip.
    pub carried: Vec<Reg>,
    /// The loop's instructions that the free part runs.
    pub shared_out: BTreeSet<Point>,
}

impl Trip {
    /// `pinned` finds, in the code of one trip, the instructions whose results mean nothing outside their own part.
    pub fn new(
        flow: &Flow,
        counted: &Counted,
        mut groups: Vec<Group>,
        pinned: impl Fn(&Flow) -> BTreeSet<Point>,
        origin: &Origin,
    ) -> Result<Trip> {
        let (body, outputs) = unroll_once(flow, counted, origin)?;
        let flow = Flow::new(&body);
        let pinned = pinned(&flow);
        let points = |wanted: fn(&Flow, &Inst) -> bool| {
            flow.insts().filter(|(_, inst)| wanted(&flow, inst)).map(|(point, _)| point).collect()
        };
        groups.push(Group { points: points(is_part_of_a_call), ordered: true });
        groups.push(Group { points: points(|_, inst| inst.effect() == Effect::Carry), ordered: false });
        let mut reductions: Vec<Reduction> =
            counted.carried.iter().filter_map(|&reg| Reduction::of(&flow, reg, &outputs)).collect();
        loop {
            let is_reduced = |reg: &Reg| reductions.iter().any(|reduction| reduction.reg == *reg);
            let carried: Vec<Reg> = counted.carried.iter().copied().filter(|reg| !is_reduced(reg)).collect();
            let ordered = ordered_points(&flow, &carried, &groups);
            let spoilt = |reduction: &mut Reduction| {
                outputs
                    .iter()
                    .any(|(reg, point)| *reg == reduction.reg && (ordered.contains(point) || pinned.contains(point)))
            };
            if reductions.extract_if(.., spoilt).count() > 0 {
                continue;
            }

            let effects = flow.insts().filter(|(_, inst)| has_effect(inst) || is_tie(inst)).map(|(point, _)| point);
            let (mut own, mut free): (Vec<Point>, Vec<Point>) = effects.partition(|point| ordered.contains(point));
            for &(reg, point) in &outputs {
                if carried.contains(&reg) { own.push(point) } else { free.push(point) }
            }
            let parts = Parts::new(&flow, &ordered, &own, origin)?;
            // A record has room for a value once, so one that an inner loop makes again and again stays behind.
            let stays = |point: &Point| flow.cfg.is_on_a_cycle(point.block) || pinned.contains(point);
            let staying: Vec<Point> = parts.handed.keys().copied().filter(stays).collect();
            if !staying.is_empty() {
                groups.push(Group { points: staying, ordered: true });
                continue;
            }
            free.extend(parts.handed.keys());
            let slice = Slice::new(&flow, free, []);
            return Ok(Trip {
                free: parts.free(&flow, &slice, origin)?,
                record: parts.handed.values().flatten().map(|&(_, copy)| copy).collect(),
                ordered: parts.ordered,
                has_ordered_part: !own.is_empty(),
                reductions,
                carried,
                shared_out: slice.insts,
            });
        }
    }

    /// Runs one of the parts on copies of the loop's registers, which `prepare` may change first. Gives each one's copy.
    pub fn run(
        &self,
        cursor: &mut Cursor,
        part: &Body,
        counted: &Counted,
        prepare: impl FnOnce(&mut Cursor, &dyn Fn(Reg) -> Reg) -> Result,
    ) -> Result<Box<dyn Fn(Reg) -> Reg>> {
        let end = cursor.block();
        let (start, renamed) = cursor.body.append(part, end);
        let mut own = counted.with_steps(inputs(part)).into_iter().filter(|reg| !self.record.contains(reg));
        own.try_for_each(|reg| words::copy(cursor, renamed(reg), reg))?;
        prepare(cursor, &renamed)?;
        run(cursor, start, end);
        Ok(Box::new(renamed))
    }
}

/// The registers that a part reads before it writes them.
pub fn inputs(part: &Body) -> Vec<Reg> {
    Liveness::new(part, &Cfg::new(part)).live_in(BlockId::ENTRY).to_vec()
}

fn is_part_of_a_call(flow: &Flow, inst: &Inst) -> bool {
    let passes = inst.space() == Some(Space::Param) && inst.symbols().iter().any(|it| flow.body.variable(it).is_some());
    passes || inst.effect() == Effect::Call
}

/// A body that runs one trip that goes on to the next, and the last instruction for each carried register. The loop's
/// instructions keep their points. Values that meet, or leave an inner loop, pass through a move of their own.
fn unroll_once(flow: &Flow, counted: &Counted, origin: &Origin) -> Result<(Body, Vec<(Reg, Point)>)> {
    let (found, mut body) = (counted.found, flow.body.clone());
    for block in body.block_ids().filter(|&block| !found.contains(block)) {
        body[block] = Block::new(Terminator::Trap, origin.clone());
    }
    body[counted.test.0].terminator = Terminator::Jump(counted.test.1);
    let mut cursor = Cursor::new(&mut body, origin.clone());
    let end = cursor.start();
    counted.carried.iter().try_for_each(|&reg| words::copy(&mut cursor, reg, reg))?;
    let mut fronts = BTreeMap::from([(found.header, end)]);
    for &block in found.blocks.iter().filter(|&&block| block != found.header) {
        let follows_an_inner_loop = |&from: &BlockId| flow.loops.innermost(from).is_some_and(|it| !it.contains(block));
        let follows_an_inner_loop = flow.cfg.predecessors(block).iter().any(follows_an_inner_loop);
        fronts.insert(block, cursor.start());
        for &value in flow.ssa.on_entry(block) {
            let home = flow.ssa.block(value);
            if home == block || (follows_an_inner_loop && found.contains(home) && home != found.header) {
                words::copy(&mut cursor, flow.ssa.reg(value), flow.ssa.reg(value))?;
            }
        }
        cursor.jump(block);
    }
    found.blocks.iter().for_each(|&block| body[block].terminator.map_targets(|target| fronts[&target]));
    body[BlockId::ENTRY].terminator = Terminator::Jump(found.header);
    let outputs = counted.carried.iter().enumerate().map(|(index, &reg)| (reg, Point { block: end, index }));
    Ok((body, outputs.collect()))
}

/// The instructions that depend on a carried register or on an ordered group.
fn ordered_points(flow: &Flow, carried: &[Reg], groups: &[Group]) -> BTreeSet<Point> {
    let deciders = flow.control_dependences();
    let inputs = flow.ssa.on_entry(BlockId::ENTRY).iter().copied();
    let mut values: BTreeSet<Value> = inputs.filter(|&value| carried.contains(&flow.ssa.reg(value))).collect();
    let (mut points, mut blocks) = (BTreeSet::new(), BTreeSet::new());
    let mut known = usize::MAX;
    while known != points.len() + values.len() + blocks.len() {
        known = points.len() + values.len() + blocks.len();
        for group in groups {
            if group.ordered || group.points.iter().any(|point| points.contains(point)) {
                points.extend(&group.points);
            }
        }
        for &block in flow.cfg.order() {
            let steers = |from: &BlockId, values: &BTreeSet<Value>, blocks: &BTreeSet<BlockId>| {
                blocks.contains(from) || flow.ssa.condition(*from).is_some_and(|it| values.contains(&it))
            };
            if deciders[block.index()].iter().any(|from| steers(from, &values, &blocks)) {
                blocks.insert(block);
            }
            for &phi in flow.ssa.on_entry(block) {
                if let Def::Phi(_, incoming) = flow.ssa.def(phi)
                    && incoming.iter().any(|(from, input)| values.contains(input) || steers(from, &values, &blocks))
                {
                    values.insert(phi);
                }
            }
            for (point, _) in flow.insts_of(block) {
                let results = flow.ssa.defs(point);
                let mut sources =
                    results.iter().flat_map(|&it| flow.ssa.inputs(it)).chain(flow.ssa.uses(point).to_vec());
                if points.contains(&point) || blocks.contains(&block) || sources.any(|it| values.contains(&it)) {
                    points.insert(point);
                    values.extend(results);
                }
            }
        }
    }
    points
}

struct Parts {
    ordered: Body,
    /// The free instructions whose results the ordered part reads: each register, and its copy in the record.
    handed: BTreeMap<Point, Vec<(Reg, Reg)>>,
}

impl Parts {
    /// Puts a read of the record in the place of every free instruction, and keeps what `roots` then need.
    fn new(flow: &Flow, ordered: &BTreeSet<Point>, roots: &[Point], origin: &Origin) -> Result<Parts> {
        let mut costs: BTreeMap<Value, u32> = flow.ssa.on_entry(BlockId::ENTRY).iter().map(|&it| (it, 0)).collect();
        let (mut body, mut reads, mut moved) = (flow.body.clone(), BTreeMap::new(), BTreeMap::new());
        let mut cursor = Cursor::new(&mut body, origin.clone());
        for &block in flow.cfg.order() {
            cursor.go_to(block).body[block].insts.clear();
            for (point, inst) in flow.insts_of(block) {
                let next = |cursor: &Cursor| Point { block, index: cursor.body[block].insts.len() };
                moved.insert(point, next(&cursor));
                let is_argument =
                    inst.opcode == "ld" && inst.space() == Some(Space::Param) && !is_part_of_a_call(flow, inst);
                let is_light =
                    inst.guard.is_none() && (is_argument || (inst.effect() == Effect::Pure && weight(inst) <= 1));
                let sources: Option<u32> = flow.ssa.uses(point).iter().map(|source| costs.get(source)).sum();
                let cost = sources.map(|cost| cost + 1).filter(|&cost| is_light && cost <= MOST_RECOMPUTED);
                costs.extend(flow.ssa.defs(point).iter().filter_map(|&result| Some((result, cost?))));
                if cost.is_some() || ordered.contains(&point) {
                    cursor.push(inst.clone());
                    continue;
                }
                for reg in inst.defs() {
                    let copy = cursor.reg(cursor.body.type_of(reg));
                    reads.insert(next(&cursor), (point, (reg, copy)));
                    words::copy(&mut cursor, reg, copy)?;
                }
            }
        }
        let flow = Flow::new(&body);
        let slice = Slice::new(&flow, roots.iter().map(|root| moved[root]), []);
        let mut handed: BTreeMap<Point, Vec<(Reg, Reg)>> = BTreeMap::new();
        for &(point, pair) in slice.insts.iter().filter_map(|read| reads.get(read)) {
            handed.entry(point).or_default().push(pair);
        }
        Ok(Parts { ordered: slice.extract(&flow), handed })
    }

    /// The code of a slice of the trip, which also fills the record.
    fn free(&self, flow: &Flow, slice: &Slice, origin: &Origin) -> Result<Body> {
        let mut body = Body { regs: self.ordered.regs.clone(), ..slice.extract(flow) };
        let mut cursor = Cursor::new(&mut body, origin.clone());
        flow.cfg.order().iter().for_each(|&block| cursor.body[block].insts.clear());
        // A trip that skips an instruction still stores its place in the record.
        let zero = crate::kit::emit::value(cursor.go_to(BlockId::ENTRY), "mov.u32", 0)?;
        for &(_, copy) in self.handed.values().flatten() {
            let zeros = vec![zero; words::count(cursor.body.type_of(copy)) as usize];
            words::join(&mut cursor, copy, &zeros)?;
        }
        for point in &slice.insts {
            let inst = flow.inst(*point);
            // The moves that marked where values meet have done their job.
            if inst.opcode != "mov" || inst.operands[0] != inst.operands[1] {
                cursor.go_to(point.block).push(inst.clone());
            }
            for &(reg, copy) in self.handed.get(point).into_iter().flatten() {
                words::copy(cursor.go_to(point.block), copy, reg)?;
            }
        }
        Ok(body)
    }
}
