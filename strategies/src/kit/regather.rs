//! Suspending threads on their own lanes, so that a warp runs each part of a loop nest with many lanes at once.
//!
//! Each lane has a state: the block where it waits. The warp goes round and round:
//!
//! ```text
//!   lanes that left the cycle run on      ─┐
//!   lanes with no item take one            │ each stage is a copy of the code up to
//!   lanes at an outer loop's header run on ─┘ the next place to wait
//!   lanes at the cycle's header loop, until too few of them are left
//! ```
//!
//! A thread runs the same instructions in the same order as before, and its registers stay where they are, so only
//! waiting for another thread could go wrong. The votes between the stages stop ptxas from undoing the structure.

use super::Kernel;
use super::Result;
use super::cycle::{Cycle, Pace};
use super::emit::{dispatch, full_mask, loop_head, test, value, when};
use reconverge_ptx::analysis::{BlockSet, Cfg, Flow};
use reconverge_ptx::{BlockId, Body, Cursor, Guard, Reg, Terminator, Type};
use std::collections::BTreeMap;

/// The state of a lane at the cycle's header.
const LOOPING: u32 = 0;
/// States from here up are those of lanes that have left the scope.
const FINISHED: u32 = 1 << 16;

/// Writes the code with which a whole warp offers items to the lanes where `idle` holds. It gives a guard for the
/// lanes that got one, and one for those that never will.
pub type Refill<'a> = &'a mut dyn FnMut(&mut Cursor, Guard) -> Result<(Guard, Guard)>;

/// Runs the loop headed by `outer`, which holds the cycle or is its loop, in rounds.
pub fn within_loop(kernel: &mut Kernel, cycle: &Cycle, outer: BlockId, pace: Pace) -> Result {
    let (pristine, width) = (kernel.body.clone(), kernel.width);
    let flow = Flow::new(&pristine);
    let scope = flow.loops.headed_by(outer).map(|found| found.blocks.clone()).unwrap_or_default();
    let mut cursor = kernel.cursor();
    let enter = cursor.start();
    for &from in flow.cfg.predecessors(outer).iter().filter(|from| !scope.contains(from)) {
        cursor.body[from].terminator.retarget(outer, enter);
    }
    let mask = cursor.reg(Type::B32);
    cursor.emit(format!("activemask.b32 {mask};"))?;
    let rounds = Rounds::new(&flow, cycle, scope, mask.to_string(), cursor.reg(Type::B32), None);
    cursor.emit(format!("mov.u32 {}, {};", rounds.state, rounds.number(outer)))?;
    rounds.write(&mut cursor, pace, width, None)?;
    match rounds.finished.as_slice() {
        [] => cursor.end(Terminator::Trap),
        targets => dispatch(&mut cursor, rounds.state, FINISHED, targets)?,
    }
    upgrade_for_majority(kernel, cycle);
    Ok(())
}

/// Runs the whole kernel in rounds, on whole warps. The code goes on from the end of the entry block.
pub fn with_refill(kernel: &mut Kernel, cycle: &Cycle, pace: Pace, refill: Refill) -> Result {
    let (pristine, width, start, exit) = (kernel.body.clone(), kernel.width, kernel.start, kernel.exit()?);
    let flow = Flow::new(&pristine);
    let scope = flow.cfg.reach([start], |block| block == exit);
    let mut cursor = kernel.cursor();
    let rounds = Rounds::new(&flow, cycle, scope, full_mask(width).to_string(), cursor.reg(Type::B32), Some(exit));
    cursor.go_to(BlockId::ENTRY).emit(format!("mov.u32 {}, {};", rounds.state, rounds.number(exit)))?;
    rounds.write(&mut cursor, pace, width, Some((start, exit, refill)))?;
    cursor.end(Terminator::Return);
    upgrade_for_majority(kernel, cycle);
    Ok(())
}

/// `redux.sync` needs Ampere.
fn upgrade_for_majority(kernel: &mut Kernel, cycle: &Cycle) {
    if cycle.by_majority() {
        kernel.plan.module.require((7, 0), 80);
    }
}

struct Rounds<'a> {
    pristine: &'a Body,
    cfg: &'a Cfg,
    cycle: &'a Cycle,
    mask: String,
    state: Reg,
    /// Where lanes wait, by state: the cycle's header, its exits, the outer headers from the outside in, the exit.
    waiting: Vec<BlockId>,
    /// How many of those are exits of the cycle and nothing else.
    exits: usize,
    /// The targets outside the scope, by state from [`FINISHED`].
    finished: Vec<BlockId>,
    idle: Option<BlockId>,
}

impl<'a> Rounds<'a> {
    fn new(flow: &'a Flow, cycle: &'a Cycle, scope: BlockSet, mask: String, state: Reg, idle: Option<BlockId>) -> Self {
        let mut headers: Vec<BlockId> = flow.loops.around(cycle.header).skip(1).map(|outer| outer.header).collect();
        headers.retain(|header| scope.contains(header));
        let is_plain = |exit: &BlockId| scope.contains(exit) && !headers.contains(exit);
        let exits: Vec<BlockId> = cycle.exits.iter().map(|exit| exit.0).filter(is_plain).collect();
        let targets = scope.iter().chain(&cycle.blocks).flat_map(|&block| flow.cfg.successors(block)).copied();
        let finished: BlockSet = targets.filter(|&target| !scope.contains(&target) && Some(target) != idle).collect();
        let waiting =
            [cycle.header].into_iter().chain(exits.clone()).chain(headers.into_iter().rev()).chain(idle).collect();
        let finished = finished.into_iter().collect();
        Rounds { pristine: flow.body, cfg: &flow.cfg, cycle, mask, state, waiting, exits: exits.len(), finished, idle }
    }

    fn number(&self, block: BlockId) -> u32 {
        let among = |blocks: &[BlockId]| blocks.iter().position(|&other| other == block).map(|at| at as u32);
        among(&self.waiting).or(among(&self.finished).map(|at| FINISHED + at)).unwrap_or(FINISHED)
    }

    /// Whether a stage ends when it comes to this block.
    fn ends_stage(&self, block: BlockId) -> bool {
        block == self.cycle.header
            || self.cycle.arms.contains(&block)
            || self.waiting[1 + self.exits..].contains(&block)
            || self.finished.contains(&block)
    }

    fn sync(&self, cursor: &mut Cursor) -> Result {
        Ok(cursor.emit(format!("bar.warp.sync {};", self.mask))?)
    }

    fn count(&self, cursor: &mut Cursor, guard: Guard) -> Result<Reg> {
        let lanes = value(cursor, "vote.sync.ballot.b32", format!("{}, {}", guard.reg, self.mask))?;
        value(cursor, "popc.b32", lanes)
    }

    /// Leaves the cursor where all lanes have finished.
    fn write(&self, cursor: &mut Cursor, pace: Pace, width: u32, refill: Option<(BlockId, BlockId, Refill)>) -> Result {
        let (state, round) = (self.state, loop_head(cursor));
        if self.exits > 0 {
            self.sync(cursor)?;
            let chosen = self.choose_exits(cursor)?;
            self.stage(cursor, chosen, 1, &self.waiting[1..=self.exits])?;
        }
        if let Some((start, exit, refill)) = refill {
            let idle = test(cursor, state, "eq", self.number(exit))?;
            let (served, starved) = refill(cursor, idle)?;
            cursor.emit(format!("{starved} mov.u32 {state}, {FINISHED};"))?;
            self.stage(cursor, served, 0, &[start])?;
        }
        for &header in self.waiting[1 + self.exits..].iter().filter(|&&block| Some(block) != self.idle) {
            self.sync(cursor)?;
            let here = test(cursor, state, "eq", self.number(header))?;
            self.stage(cursor, here, 0, &[header])?;
        }

        let (looping, unfinished) = (test(cursor, state, "eq", LOOPING)?, test(cursor, state, "lt", FINISHED)?);
        let (in_cycle, in_scope) = (self.count(cursor, looping)?, self.count(cursor, unfinished)?);
        // Lanes that lost a majority vote wait on, so they must not hold back the others.
        let eligible = if self.cycle.by_majority() { in_cycle } else { in_scope };
        let scaled = value(cursor, "mul.lo.u32", format!("{eligible}, {}", width - pace.wait))?;
        let too_few = value(cursor, "shr.u32", format!("{scaled}, {}", width.ilog2()))?;
        let (enough, over) = (test(cursor, in_cycle, "gt", too_few)?, cursor.reg(Type::Pred));
        cursor.emit(format!("and.pred {0}, {0}, {1};", enough.reg, looping.reg))?;
        when(cursor, enough, |cursor| self.run_cycle(cursor, pace.burst, too_few))?;
        Ok(cursor.emit(format!("setp.eq.u32 {over}, {in_scope}, 0; @!{over} bra {round};"))?)
    }

    /// The lanes at exits of the cycle that run on in this round.
    fn choose_exits(&self, cursor: &mut Cursor) -> Result<Guard> {
        let (state, mask) = (self.state, &self.mask);
        if self.exits == 1 {
            return test(cursor, state, "eq", 1);
        }
        let exit = value(cursor, "sub.u32", format!("{state}, 1"))?;
        let at_exit = test(cursor, exit, "lt", self.exits)?;
        if self.cycle.by_majority() {
            cursor.emit(format!(
                "{{ .reg .b32 peers, score, best;
                    match.any.sync.b32 peers, {state}, {mask};
                    popc.b32 score, peers;
                    mad.lo.u32 score, score, {FINISHED}, {state};
                    selp.b32 score, score, 0, {0};
                    redux.sync.max.u32 best, score, {mask};
                    setp.eq.and.u32 {0}, score, best, {0}; }}",
                at_exit.reg
            ))?;
        }
        Ok(at_exit)
    }

    /// For the lanes where the guard holds: runs on from the block that their state names, counted from `first`.
    fn stage(&self, cursor: &mut Cursor, guard: Guard, first: u32, starts: &[BlockId]) -> Result {
        when(cursor, guard, |cursor| {
            let (here, end) = (cursor.here(), cursor.block());
            let onward = starts.iter().flat_map(|&start| self.cfg.successors(start)).copied();
            let mut blocks = self.cfg.reach(onward, |block| self.ends_stage(block));
            blocks.extend(starts);
            let copies = self.copy(
                cursor,
                &blocks,
                |block| self.ends_stage(block),
                |cursor, target| self.wait_at(cursor, target, end),
            )?;
            dispatch(
                cursor.go_to(here),
                self.state,
                first,
                &starts.iter().map(|start| copies[start]).collect::<Vec<_>>(),
            )?;
            cursor.go_to(end);
            Ok(())
        })
    }

    /// A block that notes where the lane waits, and goes to `then`.
    fn wait_at(&self, cursor: &mut Cursor, target: BlockId, then: BlockId) -> Result<BlockId> {
        let block = cursor.start();
        cursor.emit(format!("mov.u32 {}, {}; bra {then};", self.state, self.number(target)))?;
        Ok(block)
    }

    /// Copies blocks. An edge to a block for which `leaves` holds goes to what `instead` makes for it.
    fn copy(
        &self,
        cursor: &mut Cursor,
        blocks: &BlockSet,
        leaves: impl Fn(BlockId) -> bool,
        mut instead: impl FnMut(&mut Cursor, BlockId) -> Result<BlockId>,
    ) -> Result<BTreeMap<BlockId, BlockId>> {
        let copies: BTreeMap<BlockId, BlockId> =
            blocks.iter().map(|&block| (block, cursor.body.add_block(self.pristine[block].clone()))).collect();
        let mut targets = copies.clone();
        for target in blocks.iter().flat_map(|&block| self.cfg.successors(block)).copied().collect::<BlockSet>() {
            if leaves(target) {
                targets.insert(target, instead(cursor, target)?);
            }
        }
        copies.values().for_each(|&copy| cursor.body[copy].terminator.map_targets(|target| targets[&target]));
        Ok(copies)
    }

    fn run_cycle(&self, cursor: &mut Cursor, burst: u32, too_few: Reg) -> Result {
        let (Cycle { header, blocks, exits, .. }, state) = (self.cycle, self.state);
        // The commonest way out then needs no instruction of its own.
        let usual = exits.first().map_or(*header, |exit| exit.0);
        cursor.emit(format!("mov.u32 {state}, {};", self.number(usual)))?;
        let (head, count, end) = (loop_head(cursor), cursor.block(), cursor.block());
        let mut next = count;
        for _ in 0..burst {
            let instead = |cursor: &mut Cursor, target| match target {
                _ if target == *header => Ok(next),
                _ if target == usual => Ok(end),
                _ => self.wait_at(cursor, target, end),
            };
            next = self.copy(cursor, blocks, |block| block == *header || !blocks.contains(&block), instead)?[header];
            cursor.body[next].nounroll = false;
        }
        cursor.go_to(head).jump(next);
        cursor.go_to(count).emit(format!(
            "{{ .reg .b32 lanes; .reg .pred enough;
                activemask.b32 lanes;
                popc.b32 lanes, lanes;
                setp.gt.u32 enough, lanes, {too_few};
                @enough bra {head};
                mov.u32 {state}, {LOOPING};
                {end}: }}"
        ))?;
        Ok(())
    }
}
