//! Deriving a sort key from the kernel.
//!
//! A copy of the kernel is tagged: each arm of a chosen branch adds its number to the *path*, and each chosen loop
//! adds its trips to the *cost*. The key's code is the backward slice of those tags. It runs only loads that the
//! thread itself would run, with the same addresses, and writes only to its own local arrays.

use super::trips::{Counter, counted_exit, is_settled};
use crate::kit::emit::value;
use crate::kit::memory::{Provenance, overlap, writes};
use crate::kit::{Kernel, Result, weight};
use reconverge_plan::{Failure, Site, SiteKind};
use reconverge_ptx::analysis::{Cfg, Flow, Liveness, Point, Polynomials, Slice};
use reconverge_ptx::passes::simplify;
use reconverge_ptx::{BlockId, Body, Cursor, Effect, Inst, Operand, Reg, Space, Terminator, Type};
use std::collections::{BTreeMap, BTreeSet};

/// Costs up to two to this power are told apart.
const OCTAVES: u32 = 18;
const MAX_PATHS: u32 = 64;
const MAX_SITES: usize = 24;

/// Code that gives an item's key.
pub struct Key {
    /// It reads the kernel's registers where it starts, and leaves `result` set.
    pub code: Body,
    pub result: Reg,
    /// Keys are below this. The costliest items have the smallest.
    pub count: u32,
    /// Whether it tells cheap items from costly ones, and not just paths apart.
    pub measures_cost: bool,
    /// What it sorts by, for a note.
    pub description: String,
}

/// How a site feeds the key.
enum Tag {
    /// The edges of each arm, the lightest arm first.
    Path(Vec<Vec<(BlockId, BlockId)>>),
    /// The trips are worked out during the first.
    Counted(Counter),
    /// The loop's slice is run, and its trips counted.
    Run,
}

impl Key {
    /// A key for the code from `start` to `end`, made from as many of the sites as pay for their part in it.
    pub fn derive(kernel: &Kernel, sites: &[Site], start: BlockId, end: BlockId, most_keys: u32) -> Result<Key> {
        let flow = Flow::new(&kernel.body);
        let polynomials = Polynomials::new(&flow);
        let stretch = flow.cfg.reach([start], |block| block == end);
        let (mut chosen, mut best, mut refusal) = (Vec::new(), None::<(Key, f64)>, None);
        let sites: Vec<&Site> = sites.iter().filter(|site| stretch.contains(&site.block)).collect();
        for &site in sites.iter().filter(|site| site.lost >= sites[0].lost / 32.0).take(MAX_SITES) {
            let settled =
                |block| flow.loops.around(block).filter(|around| stretch.contains(&around.header)).collect::<Vec<_>>();
            let tag = match site.kind {
                SiteKind::Loop => {
                    counted_exit(kernel, &flow, &polynomials, &settled(site.block)).map_or(Tag::Run, Tag::Counted)
                }
                SiteKind::Branch { .. } => {
                    let arms = kernel
                        .arms(site)
                        .into_iter()
                        .rev()
                        .map(|arm| arm.from.iter().map(|&from| (from, arm.start)).collect());
                    let arms: Vec<Vec<(BlockId, BlockId)>> = arms.collect();
                    if !arms.iter().flatten().all(|&(from, _)| is_settled(&flow, &polynomials, from, &settled(from))) {
                        refusal.get_or_insert(Failure::declined_at(
                            &site.origin,
                            "this branch goes another way from trip to trip, so no order suits it",
                        ));
                        continue;
                    }
                    Tag::Path(arms)
                }
            };
            chosen.push((site, tag));
            let spent = best.as_ref().map_or(0.0, |(_, cost)| *cost);
            // Working out a key must not repeat most of the divergent work; a first, plain key is always allowed.
            let pays = |(key, cost): (Key, f64)| match (cost - spent) * f64::from(kernel.width) < site.lost * 0.6 {
                false if best.is_some() || matches!(chosen[0].1, Tag::Run) => Err(Failure::declined_at(
                    &site.origin,
                    "finding this loop's trips costs about as much as running it",
                )),
                _ => Ok((key, cost)),
            };
            match Tagged::new(kernel, &flow, &chosen, start, end, most_keys)
                .and_then(|tagged| tagged.slice(kernel))
                .and_then(pays)
            {
                Ok(key) => best = Some(key),
                Err(failure) => {
                    refusal.get_or_insert(failure);
                    chosen.pop();
                }
            }
        }
        best.map(|(key, _)| key).ok_or(refusal.unwrap_or(Failure::declined("no branch or loop loses lanes")))
    }

    /// Writes the key's code at the cursor, on registers of its own, and gives the register with the key.
    pub fn compute(&self, cursor: &mut Cursor) -> Result<Reg> {
        let (here, done) = (cursor.here(), cursor.block());
        let (entry, renamed) = cursor.body.append(&self.code, done);
        cursor.go_to(here);
        for &input in Liveness::new(&self.code, &Cfg::new(&self.code)).live_in(BlockId::ENTRY) {
            cursor.emit(format!("mov.{} {}, {input};", self.code.type_of(input).untyped(), renamed(input)))?;
        }
        crate::kit::emit::run(cursor, entry, done);
        Ok(renamed(self.result))
    }

    /// The bytes that a stored key takes.
    pub fn bytes(&self) -> u32 {
        if self.count <= 256 { 1 } else { 2 }
    }
}

/// The bucket of a cost, an `f32` of at least `2^lowest`: `2^bits` buckets to an octave, and `buckets` in all.
pub fn bucket(cursor: &mut Cursor, cost: Reg, lowest: i32, bits: u32, buckets: u32) -> Result<Reg> {
    let bucket = value(cursor, "mov.b32", cost)?;
    cursor.emit(format!(
        "shr.u32 {bucket}, {bucket}, {};
         sub.u32 {bucket}, {bucket}, {};
         min.u32 {bucket}, {bucket}, {};",
        23 - bits,
        (127 + lowest) << bits,
        buckets - 1
    ))?;
    Ok(bucket)
}

/// The kernel with tags, before it is sliced.
struct Tagged {
    key: Key,
    /// The instruction that sets the result.
    last: Point,
    /// The blocks that are copies of a loop's first trip.
    peeled: BTreeSet<BlockId>,
}

impl Tagged {
    fn new(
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
                    if paths > MAX_PATHS && chosen.len() > 1 || paths > most_keys {
                        return Err(Failure::declined_at(&site.origin, "there are too many paths to sort by"));
                    }
                }
                Tag::Counted(counter) => counter.add_trips(
                    &mut cursor,
                    in_first_trip(counter.compare.block),
                    cost,
                    trip_cost(site) / unit,
                )?,
                Tag::Run => {}
            }
        }

        let measures_cost = chosen.iter().any(|(site, _)| site.kind == SiteKind::Loop);
        let bits = (most_keys / paths / OCTAVES).max(1).ilog2().min(4);
        let buckets = if measures_cost { (OCTAVES << bits).min(most_keys / paths) } else { 1 };
        let (count, bucket) = (buckets * paths, bucket(cursor.go_to(last), cost, 0, bits, buckets)?);
        let key =
            if measures_cost { value(&mut cursor, "mad.lo.u32", format!("{bucket}, {paths}, {path}"))? } else { path };
        let key = value(&mut cursor, "min.u32", format!("{key}, {}", count - 1))?;
        let result = value(&mut cursor, "sub.u32", format!("{}, {key}", count - 1))?;
        let mut parts: Vec<String> = Vec::new();
        for (site, _) in chosen {
            let part = format!("the {} at {}", if site.kind == SiteKind::Loop { "trips" } else { "path" }, site.origin);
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
    fn slice(self, kernel: &Kernel) -> Result<(Key, f64)> {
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
        simplify(&mut code);
        Ok((Key { code, ..self.key }, cost))
    }
}

/// Copies the loops around some blocks, so that the copies run first and only for one trip of each of those loops.
fn peel(code: &mut Body, flow: &Flow, blocks: &[BlockId], start: BlockId, end: BlockId) -> BTreeMap<BlockId, BlockId> {
    let stretch = flow.cfg.reach([start], |block| block == end);
    let around: Vec<_> = blocks
        .iter()
        .flat_map(|&block| flow.loops.around(block))
        .filter(|found| stretch.contains(&found.header))
        .collect();
    let inside: BTreeSet<BlockId> = around.iter().flat_map(|found| found.blocks.iter().copied()).collect();
    let copies = code.copy_blocks(inside.iter().copied());
    for found in around {
        found
            .latches
            .iter()
            .for_each(|latch| code[copies[latch]].terminator.retarget(copies[&found.header], found.header));
        if found.parent.is_none_or(|parent| !inside.contains(&parent)) {
            let entries = flow.cfg.predecessors(found.header).iter().copied().chain([BlockId::ENTRY]);
            entries
                .filter(|&from| !found.contains(from))
                .for_each(|from| code[from].terminator.retarget(found.header, copies[&found.header]));
        }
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
