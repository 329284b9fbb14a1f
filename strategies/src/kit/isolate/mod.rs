//! Freeing the divergent part of a kernel whose threads work together before or after it, as in a block's final sum.
//!
//! The kernel becomes up to three launches of the user's shape, and threads carry their registers from one to the next
//! in global memory. The middle one then has no barrier and no warp intrinsic, so a strategy can move its threads. This
//! only adds waiting, so it is sound unless the first part waits for what another block does in a later one.
//!
//! The same cuts part a loop from heavy code before and after it, which then runs on whole warps.

mod cuts;
mod demote;

use super::emit::{Team, global_block, global_element, test, value};
use super::identity::item_count;
use super::memory::{Provenance, overlap};
use super::state::{Slot, State, require_small};
use super::{Kernel, Result};
use cuts::Cuts;
use reconverge_plan::{Context, Element, Failure, Launch, Plan, Site};
use reconverge_ptx::analysis::{BlockSet, Cfg, Flow, Polynomials};
use reconverge_ptx::{BlockId, Cursor, Effect, Inst, Name, Space, Terminator};

use std::collections::BTreeSet;

const MAX_WORDS: u32 = 64;

/// How much of the code before the site gets a launch of its own.
#[derive(Clone, Copy, PartialEq)]
enum Front {
    /// None: it may be the filling of a lookup table.
    Kept,
    /// All up to its last tie. Shared memory moves to global memory if more than one part uses it.
    CutOff,
}

impl Kernel {
    /// As [`Self::with_one_item_a_thread`] and [`Self::free_threads`]. If threads work together only before or after the
    /// site, that code first moves to launches of its own.
    pub fn with_free_threads(plan: Plan, context: &Context, strategy: &str) -> Result<Kernel> {
        let whole = Kernel::with_one_item_a_thread(plan, context, strategy)?;
        let mut kernel = whole.clone();
        let Err(tie) = kernel.free_threads() else { return Ok(kernel) };
        let cut = |front: Front| {
            let mut sites = whole.sites(context.options)?;
            let worst = sites.first().map_or(0.0, |site| site.lost);
            sites.retain(|site| site.lost >= worst / 8.0);
            isolate(whole.clone(), context, &sites, &BlockSet::new(), front)
        };
        let mut attempts = [Front::Kept, Front::CutOff].into_iter().map(cut);
        attempts.find(|attempt| !matches!(attempt, Err(Failure::Declined { .. }))).unwrap_or(Err(tie))
    }

    /// Of the code before the loops around a site, and of that after them, the main blocks, if a warp spends at least
    /// `least` instructions there.
    pub fn heavy_ends(&self, site: &Site, least: f64) -> [BlockSet; 2] {
        let cfg = Cfg::new(&self.body);
        let (before, after) = (cfg.reach_back([site.block], |_| false), cfg.reach([site.block], |_| false));
        [&before - &after, &after - &before].map(|mut end| {
            let issued = self.issued(end.iter().copied());
            let is_heavy = self.table.is_none() && issued >= least * self.counts[0].warps as f64;
            end.retain(|&block| is_heavy && self.issued([block]) >= issued / 16.0);
            end
        })
    }

    /// The kernel with as many of its [heavy ends](Self::heavy_ends) as can go in launches of their own.
    pub fn without_ends(self, context: &Context, site: &Site, [before, after]: [BlockSet; 2]) -> Result<Kernel> {
        let both = if before.is_empty() || after.is_empty() { BlockSet::new() } else { &before | &after };
        for heavy in [both, after, before].into_iter().filter(|heavy| !heavy.is_empty()) {
            match isolate(self.clone(), context, std::slice::from_ref(site), &heavy, Front::CutOff) {
                Err(Failure::Declined { .. }) => {}
                result => return result,
            }
        }
        Ok(self)
    }
}

/// The middle part, which has the first site and whose threads are free.
fn isolate(mut kernel: Kernel, context: &Context, sites: &[Site], heavy: &BlockSet, front: Front) -> Result<Kernel> {
    let impossible = || Failure::declined("the site cannot be cut out from between the ties");
    let (shape, ends) = (kernel.block_shape()?, cuts::split_after_ties(&mut kernel.body, heavy));
    cuts::add_preheaders(&mut kernel.body);
    let hot: Vec<BlockId> = sites.iter().map(|site| ends[site.block.index()]).collect();
    let flow = Flow::new(&kernel.body);
    let mut cuts = hot.first().and_then(|_| Cuts::around(&flow, &hot, heavy)).ok_or_else(impossible)?;
    cuts.middle.take_if(|_| front == Front::Kept);
    let parts = cuts.parts(&flow);
    let polynomials = Polynomials::new(&flow);
    let provenance = Provenance { plan: &kernel.plan, flow: &flow, polynomials: &polynomials };
    let hands_on_an_address = |space: Space| {
        let points_into =
            |cut| State::in_place(&flow, cut).may_point_into(&flow, cut, &kernel.variables_in(space), false);
        [cuts.middle, cuts.last].into_iter().flatten().any(points_into)
    };
    let demotes = hands_on_an_address(Space::Shared) || must_demote(&provenance, &parts, front);
    let is_possible = can_part(&provenance, &parts)
        && !hands_on_an_address(Space::Local)
        && if demotes { front == Front::CutOff } else { cuts.middle.or(cuts.last).is_some() };
    is_possible.then_some(()).ok_or_else(impossible)?;
    kernel.require_lasting_arguments()?;
    if demotes {
        demote::demote_shared(&mut kernel)?;
    }

    let mut handover = |cut: Option<BlockId>| cut.map(|cut| Handover::new(&mut kernel, cut, shape)).transpose();
    let (into_middle, into_last) = (handover(cuts.middle)?, handover(cuts.last)?);
    let threads = shape.iter().product();
    let first = into_middle.as_ref().map(|to| kernel.companion("first", threads, |it| write_part(it, None, Some(to))));
    let last = into_last.as_ref().map(|from| kernel.companion("last", threads, |it| write_part(it, Some(from), None)));
    let names = [first.transpose()?, Some(kernel.signature.name.to_string()), last.transpose()?];
    write_part(&mut kernel, into_middle.as_ref(), into_last.as_ref())?;

    let bytes = 4 * [into_middle, into_last].iter().flatten().map(Handover::words).sum::<u32>();
    let moved = if demotes { ", and shared memory moves to global memory" } else { "" };
    let launches = names.iter().flatten().count();
    let notes = kernel.notes(format!("the kernel is cut into {launches}, with {bytes} bytes a thread between{moved}"));
    let lost_in = |part: usize| {
        let own = |other: &&Site| parts[part].contains(&ends[other.block.index()]) && Some(*other) != sites.first();
        kernel.sites.iter().filter(own).map(|other| other.lost).sum::<f64>()
    };
    let next = [0, 2, 1].into_iter().max_by(|&a, &b| lost_in(a).total_cmp(&lost_in(b))).filter(|&part| part != 1);
    let (next, strategy) = (next.and_then(|part| names[part].clone()), kernel.strategy.clone());
    let plan = kernel.finish(|user| {
        let shared = if demotes { 0u32.into() } else { user.shared.clone() };
        let launch = |name: &String| Launch { kernel: name.clone(), shared: shared.clone(), ..user.clone() }.into();
        names.iter().flatten().map(launch).collect()
    });
    let plan = plan.normalised();
    let profile = context.bench.profile(&plan)?;
    let mut middle = Kernel::new(plan, &profile, &strategy)?;
    (middle.notes, middle.next) = (notes, next);
    middle.free_threads().map(|()| middle)
}

/// Whether the first part waits for no other block, local arrays are used in one part alone, and every access to shared
/// memory before the last part can be told from other accesses.
fn can_part(provenance: &Provenance, parts: &[BlockSet; 3]) -> bool {
    let Provenance { plan, flow, .. } = provenance;
    let may_wait = |inst: &Inst| {
        matches!(inst.effect(), Effect::Atomic | Effect::Fence | Effect::Call | Effect::Unknown)
            || inst.is_synchronising()
    };
    let locals = provenance.local_accesses();
    let uses_locals = |part: &&BlockSet| locals.iter().any(|point| part.contains(&point.block));
    let is_shared = |inst: &Inst| inst.space() == Some(Space::Shared);
    let goes_generic = |part| flow.insts_in(part).any(|(_, inst)| inst.opcode == "cvta" && is_shared(inst));
    let called = plan.module.reachable([plan.kernel.as_str()]);
    let called = called.iter().filter(|&name| *name != plan.kernel).filter_map(|name| plan.module.function(name));
    !flow.insts_in(&parts[0]).any(|(_, inst)| may_wait(inst))
        && parts.iter().filter(uses_locals).count() <= 1
        && !parts[..2].iter().any(goes_generic)
        && !called.flat_map(|function| function.insts()).any(is_shared)
}

/// Whether shared memory is used where threads will move, or has to last from one launch to the next.
fn must_demote(provenance: &Provenance, parts: &[BlockSet; 3], front: Front) -> bool {
    let [first, middle, last] = parts.each_ref().map(|part| {
        let shared = provenance.flow.insts_in(part).filter(|(_, inst)| inst.space() == Some(Space::Shared));
        shared.map(|(point, _)| provenance.targets(point)).collect::<BTreeSet<_>>()
    });
    let is_handed_on = first.iter().chain(&middle).any(|early| last.iter().any(|late| overlap(early, late)));
    is_handed_on || (front == Front::CutOff && !middle.is_empty())
}

/// What passes from one launch to the next.
struct Handover {
    cut: BlockId,
    state: State,
    /// Whether a thread may end before the cut. Its record then starts with a word that says if it came.
    flagged: bool,
    records: Name,
    shape: [u32; 3],
    grid: usize,
}

impl Handover {
    fn new(kernel: &mut Kernel, cut: BlockId, shape: [u32; 3]) -> Result<Handover> {
        let (flow, exit) = (Flow::new(&kernel.body), kernel.exit()?);
        let (state, flagged) = (State::in_place(&flow, cut), !flow.dominators.dominates(cut, exit));
        let mut handover = Handover { cut, state, flagged, records: Name::default(), shape, grid: kernel.grid_axes() };
        require_small(handover.words(), MAX_WORDS, &kernel.body[cut].origin)?;
        let len = kernel.most(|launch| item_count(launch).div_ceil(32u32) * 32u32)? * handover.words().max(1);
        let buffer = kernel.plan.add_scratch("handed_on", Element::U32, len);
        handover.records = kernel.buffer_param(&buffer);
        Ok(handover)
    }

    fn words(&self) -> u32 {
        self.state.words() + u32::from(self.flagged)
    }

    /// The thread's record, and the part of it that holds the state.
    fn slots(&self, cursor: &mut Cursor) -> Result<[Slot; 2]> {
        let (team, block) = (Team::new(cursor, self.shape, 32)?, global_block(cursor, self.grid)?);
        let thread = value(cursor, "mad.lo.u32", format!("{block}, {}, {}", team.size, team.thread))?;
        let base = global_element(cursor, &self.records, 0, 0)?;
        let record = Slot::at(cursor, Space::Global, base, thread, self.words())?;
        Ok([record, record.skip(cursor, u32::from(self.flagged))?])
    }

    /// A block in which a thread hands over, or says that it has ended.
    fn write(&self, cursor: &mut Cursor, came: bool, exit: BlockId) -> Result<BlockId> {
        let block = cursor.start();
        let [record, state] = self.slots(cursor)?;
        if self.flagged {
            cursor.emit(format!("st.global.u32 [{}], {};", record.address, u32::from(came)))?;
        }
        if came {
            self.state.save(cursor, state)?;
        }
        cursor.jump(exit);
        Ok(block)
    }
}

/// Leaves of the body what lies between two handovers.
fn write_part(kernel: &mut Kernel, from: Option<&Handover>, to: Option<&Handover>) -> Result {
    let (exit, mut cursor) = (kernel.exit()?, kernel.cursor());
    if let Some(from) = from {
        let [record, state] = from.slots(cursor.go_to(BlockId::ENTRY))?;
        if from.flagged {
            let flag = value(&mut cursor, "ld.global.u32", format!("[{}]", record.address))?;
            let ended = test(&mut cursor, flag, "eq", 0)?;
            cursor.emit(format!("{ended} bra {exit};"))?;
        }
        from.state.restore(&mut cursor, state)?;
        cursor.end(Terminator::Jump(from.cut));
    }
    if let Some(to) = to {
        let blocks = cursor.body.block_ids();
        let (handing, ending) = (to.write(&mut cursor, true, exit)?, to.write(&mut cursor, false, exit)?);
        for block in blocks {
            cursor.body[block].terminator.retarget(exit, ending);
            cursor.body[block].terminator.retarget(to.cut, handing);
        }
    }
    Ok(())
}
