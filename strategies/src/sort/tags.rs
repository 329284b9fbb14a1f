//! Tagging a copy of the kernel with a key's parts, and slicing out the code that they need.

use super::cases::Cases;
use super::key::{Key, bucket};
use super::trips::{Counter, counted_exit, is_settled};
use crate::kit::emit::value;
use crate::kit::memory::{Provenance, bytes, overlap, writes};
use crate::kit::{Kernel, Result, weight};
use reconverge_plan::{Failure, Site, SiteKind};
use reconverge_ptx::analysis::{Atom, BlockSet, Flow, Loop, Point, Polynomials, Slice, Uniformity, Value};
use reconverge_ptx::passes::simplify;
use reconverge_ptx::{Block, BlockId, Body, Cursor, Effect, Inst, Operand, Space, Terminator, Type};
use std::collections::{BTreeMap, BTreeSet};

/// Costs up to two to this power are told apart.
const OCTAVES: u32 = 18;
const MAX_PATHS: u32 = 64;
/// Function pointers are hashed to this many paths: a prime, as they are evenly spaced.
const CALLEES: u32 = 89;

/// How a site feeds the key.
#[derive(Clone)]
pub enum Tag {
    /// The edges of each arm, the lightest arm first.
    Path(Vec<Vec<(BlockId, BlockId)>>),
    /// The value that a `switch` tests.
    Cases(Cases),
    /// The pointer that the instruction here calls through.
    Callee(Point),
    /// The number that the instruction here passes to a function that recurses.
    Argument(Point),
    /// The trips are worked out during the first.
    Counted(Counter),
    /// The loop's slice is run, and its trips counted.
    Run,
}

impl Tag {
    fn name(&self) -> &'static str {
        match self {
            Tag::Path(_) | Tag::Cases(_) | Tag::Callee(_) => "path",
            Tag::Argument(_) => "argument",
            Tag::Counted(_) | Tag::Run => "trips",
        }
    }

    /// The tag for a site in a stretch of the kernel.
    pub fn of(kernel: &Kernel, flow: &Flow, polynomials: &Polynomials, stretch: &BlockSet, site: &Site) -> Result<Tag> {
        let nest: Vec<_> = flow.loops.around(site.block).filter(|around| stretch.contains(&around.header)).collect();
        let SiteKind::Branch { compares, .. } = &site.kind else {
            return Ok(counted_exit(kernel, flow, polynomials, &nest).map_or(Tag::Run, Tag::Counted));
        };
        if kernel.calls.contains(site) {
            let unknown = || Failure::declined_at(&site.origin, "no argument of this call tells its threads apart");
            return varying_argument(flow, site.block)
                .filter(|_| nest.is_empty())
                .map(Tag::Argument)
                .ok_or_else(unknown);
        }
        let pointer =
            |(point, inst): (Point, &Inst)| Some((point, flow.ssa.use_of(point, inst.call()?.callee.reg()?)?));
        let call = flow.insts_of(site.block).find_map(pointer).filter(|_| compares.is_empty());
        let is_fixed = |(_, callee): (Point, Value)| {
            nest.iter().all(|around| polynomials.is_invariant(&Atom::Value(callee), around))
        };
        if !call.is_none_or(is_fixed) || !compares.iter().all(|&block| is_settled(flow, polynomials, block, &nest)) {
            return Err(Failure::declined_at(
                &site.origin,
                "this branch goes another way from trip to trip, so no order suits it",
            ));
        }
        if let Some((point, _)) = call {
            return Ok(Tag::Callee(point));
        }
        let arms = kernel.arms(site);
        let edges = arms.iter().rev().map(|arm| arm.from.iter().map(|&from| (from, arm.start)).collect());
        Ok(Cases::of(flow, compares, MAX_PATHS.min(2 * arms.len() as u32 + 2))
            .map_or(Tag::Path(edges.collect()), Tag::Cases))
    }
}

/// The first 32-bit argument, of the calls in a block, that differs between threads. It stands for the call's cost.
fn varying_argument(flow: &Flow, block: BlockId) -> Option<Point> {
    let uniformity = Uniformity::new(flow);
    let passes = |inst: &Inst| inst.opcode == "st" && inst.space() == Some(Space::Param) && bytes(inst) == Some(4);
    let differs = |value: Value| flow.body.type_of(flow.ssa.reg(value)).bytes() == 4 && !uniformity.is_uniform(value);
    let is_constant = |value: Value| {
        flow.definition(value)
            .is_some_and(|(point, _)| flow.ssa.uses(point).is_empty() && flow.inst(point).specials().is_empty())
    };
    let varies = |point: Point| flow.operand(point, 1).is_some_and(|value| differs(value) && !is_constant(value));
    flow.insts_of(block).find(|&(point, inst)| passes(inst) && varies(point)).map(|(point, _)| point)
}

/// The kernel with tags, before it is sliced.
pub struct Tagged {
    key: Key,
    /// The instruction that sets the result.
    last: Point,
    /// The blocks that are copies of a loop's first trip.
    peeled: BTreeSet<BlockId>,
}

impl Tagged {
    pub fn new(
        kernel: &Kernel,
        flow: &Flow,
        chosen: &[(&Site, Tag)],
        start: BlockId,
        end: BlockId,
        most_keys: u32,
    ) -> Result<Tagged> {
        let mut code = kernel.body.clone();
        let mut cursor = Cursor::new(&mut code, kernel.origin.clone());
        let (path, cost, last) = (cursor.reg(Type::B32), cursor.reg(Type::F32), cursor.block());
        for block in flow.body.block_ids() {
            cursor.body[block].terminator.retarget(end, last);
            if cursor.body[block].terminator == Terminator::Trap {
                cursor.body[block].terminator = Terminator::Jump(last);
            }
        }
        cursor.body[BlockId::ENTRY].insts.clear();
        cursor.go_to(BlockId::ENTRY).emit(format!("mov.u32 {path}, 0; mov.f32 {cost}, 1.0; bra {start};"))?;

        let trip_cost = |site: &Site| {
            flow.loops
                .headed_by(site.block)
                .map_or(0.0, |found| kernel.work(found.blocks.iter().copied()) / kernel.lanes(site.block))
        };
        let unit = chosen.iter().map(|(site, _)| trip_cost(site)).find(|&weight| weight > 0.0).unwrap_or(1.0);
        for (site, _) in chosen.iter().filter(|(_, tag)| matches!(tag, Tag::Run)) {
            let step = Operand::F32(((trip_cost(site) / unit) as f32).to_bits());
            cursor.body[site.block].insts.push(Inst::new(
                "add.rn.f32",
                vec![cost.into(), cost.into(), step],
                kernel.origin.clone(),
            ));
        }
        let once: Vec<BlockId> =
            chosen.iter().filter(|(_, tag)| !matches!(tag, Tag::Run)).map(|(site, _)| site.block).collect();
        let first_trip = peel(cursor.body, flow, &once, start, end);
        let in_first_trip = |block: BlockId| first_trip.get(&block).copied().unwrap_or(block);

        let mut paths = 1u32;
        for (site, tag) in chosen.iter().rev() {
            match tag {
                Tag::Path(arms) => {
                    for (&(from, to), number) in
                        arms.iter().zip(0..).flat_map(|(edges, number)| edges.iter().zip(std::iter::repeat(number)))
                    {
                        let position =
                            flow.body[from].terminator.targets().iter().position(|&target| target == to).unwrap_or(0);
                        let (from, tag) = (in_first_trip(from), cursor.start());
                        let to = cursor.body[from].terminator.targets()[position];
                        cursor.emit(format!("add.u32 {path}, {path}, {}; bra {to};", number * paths))?;
                        cursor.body[from].terminator.retarget(to, tag);
                    }
                    paths = paths.saturating_mul(arms.len() as u32);
                }
                Tag::Cases(cases) => {
                    cases.add_number(cursor.go_to(in_first_trip(site.block)), path, paths)?;
                    paths = paths.saturating_mul(cases.count);
                }
                Tag::Callee(call) => {
                    let callee = flow.inst(*call).call().map(|call| call.callee.clone()).unwrap_or(Operand::Int(0));
                    let block = in_first_trip(call.block);
                    let rest = cursor.body[block].insts.split_off(call.index);
                    cursor.go_to(block).emit(format!(
                        "{{ .reg .b64 hash; .reg .b32 number;
                            rem.u64 hash, {callee}, {CALLEES};
                            cvt.u32.u64 number, hash;
                            mad.lo.u32 {path}, number, {paths}, {path}; }}"
                    ))?;
                    cursor.body[block].insts.extend(rest);
                    paths = paths.saturating_mul(CALLEES);
                }
                Tag::Argument(point) => {
                    let (inst, rest) = (flow.inst(*point), cursor.body[point.block].insts.split_off(point.index));
                    let as_float = if inst.has("f32") { "mov.b32" } else { "cvt.rn.f32.s32" };
                    cursor.go_to(point.block).emit(format!(
                        "{{ .reg .f32 size; .reg .b32 bits;
                            mov.b32 bits, {};
                            {as_float} size, bits;
                            abs.f32 size, size;
                            add.rn.f32 {cost}, {cost}, size; }}",
                        inst.operands[1]
                    ))?;
                    cursor.body[point.block].insts.extend(rest);
                }
                Tag::Counted(counter) => counter.add_trips(
                    &mut cursor,
                    in_first_trip(counter.compare.block),
                    cost,
                    trip_cost(site) / unit,
                )?,
                Tag::Run => {}
            }
            if paths > if chosen.len() > 1 { MAX_PATHS.min(most_keys) } else { most_keys } {
                return Err(Failure::declined_at(&site.origin, "there are too many paths to sort by"));
            }
        }

        let measures_cost =
            chosen.iter().any(|(site, tag)| site.kind == SiteKind::Loop || matches!(tag, Tag::Argument(_)));
        let bits = (most_keys / paths / OCTAVES).max(1).ilog2().min(4);
        let buckets = if measures_cost { (OCTAVES << bits).min(most_keys / paths) } else { 1 };
        let (count, bucket) = (buckets * paths, bucket(cursor.go_to(last), cost, 0, bits, buckets)?);
        let key =
            if measures_cost { value(&mut cursor, "mad.lo.u32", format!("{bucket}, {paths}, {path}"))? } else { path };
        let key = value(&mut cursor, "min.u32", format!("{key}, {}", count - 1))?;
        let result = value(&mut cursor, "sub.u32", format!("{}, {key}", count - 1))?;
        let mut parts: Vec<String> = Vec::new();
        for (site, tag) in chosen {
            let part = format!("the {} at {}", tag.name(), site.origin);
            parts.extend((!parts.contains(&part)).then_some(part));
        }
        let last = Point { block: last, index: code[last].insts.len() - 1 };
        Ok(Tagged {
            key: Key { code, result, count, measures_cost, description: parts.join(" and ") },
            last,
            peeled: first_trip.into_values().collect(),
        })
    }

    /// The key with only its slice left, and the warp instructions that this would have issued in the profile.
    pub fn slice(self, kernel: &Kernel) -> Result<(Key, f64)> {
        let flow = Flow::new(&self.key.code);
        let is_local = |inst: &Inst| inst.space() == Some(Space::Local);
        let mut slice = Slice::new(&flow, [self.last], []);
        if slice.insts.iter().any(|&point| flow.inst(point).effect() == Effect::Load && is_local(flow.inst(point))) {
            let stores = flow
                .insts()
                .filter(|(_, inst)| inst.effect() == Effect::Store && is_local(inst))
                .map(|(point, _)| point);
            slice = Slice::new(&flow, stores.chain([self.last]), []);
        }
        check_repeatable(kernel, &flow, &slice)?;

        let runs = |block: BlockId| match kernel.counts.get(block.index()).filter(|_| !self.peeled.contains(&block)) {
            Some(counts) => counts.warps as f64,
            None => kernel.counts[0].warps as f64,
        };
        let costs = slice.insts.iter().map(|&point| f64::from(weight(flow.inst(point))) * runs(point.block));
        let cost = costs.chain(slice.branches.iter().copied().map(runs)).sum();
        let mut code = slice.extract(&flow);
        code.insts_mut().for_each(|inst| inst.origin = kernel.origin.clone());
        code.blocks.iter_mut().for_each(|block| block.origin = kernel.origin.clone());
        skip_idle_loops(&mut code);
        simplify(&mut code);
        Ok((Key { code, ..self.key }, cost))
    }
}

/// A slice keeps a loop whose trips have been worked out, as its exit leads to the key. Nothing needs it to run.
fn skip_idle_loops(code: &mut Body) {
    let flow = Flow::new(code);
    let skip = |found: &Loop| {
        let after = found.exits.first()?.1;
        let is_idle = |inst: &Inst| {
            inst.effect() == Effect::Pure && !inst.defs().iter().any(|&reg| flow.liveness.is_live_in(after, reg))
        };
        let mut insts = found.blocks.iter().flat_map(|&block| &code[block].insts);
        (found.exits.iter().all(|exit| exit.1 == after) && insts.all(is_idle)).then_some((found.header, after))
    };
    for (header, after) in Vec::from_iter(flow.loops.iter().filter_map(skip)) {
        code[header] = Block::new(Terminator::Jump(after), code[header].origin.clone());
    }
}

/// Copies the loops around some blocks, so that the copies run first and only for one trip of each of those loops.
fn peel(code: &mut Body, flow: &Flow, blocks: &[BlockId], start: BlockId, end: BlockId) -> BTreeMap<BlockId, BlockId> {
    let stretch = flow.cfg.reach([start], |block| block == end);
    let is_around = |found: &&Loop| stretch.contains(&found.header) && blocks.iter().any(|&it| found.contains(it));
    let around: Vec<&Loop> = flow.loops.iter().filter(is_around).collect();
    let inside: BTreeSet<BlockId> = around.iter().flat_map(|found| found.blocks.iter().copied()).collect();
    let copies = code.copy_blocks(inside.iter().copied());
    for found in around {
        let first = copies[&found.header];
        let later = if found.parent.is_some_and(|parent| inside.contains(&parent)) {
            // Going on in the original would give the loop around it a second way in, where lanes do not rejoin.
            code.copy_blocks(found.blocks.iter().map(|block| copies[block]))[&first]
        } else {
            let entries = flow.cfg.predecessors(found.header).iter().copied().chain([BlockId::ENTRY]);
            let entries = entries.filter(|&from| !found.contains(from));
            entries.for_each(|from| code[from].terminator.retarget(found.header, first));
            found.header
        };
        found.latches.iter().for_each(|latch| code[copies[latch]].terminator.retarget(first, later));
    }
    copies
}

/// Declines unless running the slice before the thread itself gives what the thread will compute, and harms nothing.
fn check_repeatable(kernel: &Kernel, flow: &Flow, slice: &Slice) -> Result {
    let polynomials = Polynomials::new(flow);
    let provenance = Provenance { plan: &kernel.plan, flow, polynomials: &polynomials };
    let skipped: Vec<Point> = flow
        .insts()
        .filter(|(point, inst)| writes(inst) && !slice.insts.contains(point))
        .map(|(point, _)| point)
        .collect();
    for &point in &slice.insts {
        let inst = flow.inst(point);
        match inst.effect() {
            Effect::Pure | Effect::Carry => {}
            Effect::Store if inst.space() == Some(Space::Local) => {}
            Effect::Load
                if inst.space() == Some(Space::Param)
                    && inst.symbols().iter().any(|name| flow.body.variable(name).is_some()) =>
            {
                return Err(Failure::declined_at(&inst.origin, "the key would need the result of a call"));
            }
            Effect::Load if matches!(inst.space(), Some(Space::Param | Space::Const)) => {}
            Effect::Load => {
                let earlier = flow.cfg.reach_back(flow.cfg.predecessors(point.block).iter().copied(), |_| false);
                let precedes = |write: &&Point| {
                    earlier.contains(&write.block) || (write.block == point.block && write.index < point.index)
                };
                let elsewhere = |write: &Inst| write.space().zip(inst.space()).is_some_and(|(a, b)| a != b);
                let read = provenance.targets(point);
                let clashes =
                    |&&write: &&Point| !elsewhere(flow.inst(write)) && overlap(&read, &provenance.targets(write));
                if let Some(&write) = skipped.iter().filter(precedes).find(clashes) {
                    let reason =
                        format!("the key would read what the thread may first write at {}", flow.inst(write).origin);
                    return Err(Failure::declined_at(&inst.origin, reason));
                }
            }
            _ => {
                return Err(Failure::declined_at(
                    &inst.origin,
                    format!("the key would need `{}`, which cannot run twice", inst.opcode),
                ));
            }
        }
    }
    Ok(())
}
