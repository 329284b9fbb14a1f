//! Compaction that leaves every thread where it is: the block runs the heavy arms for those that asked, and each
//! takes its results back where the arms join.
//!
//! ```text
//!   clear the queues; run up to the join, or queue an arm
//!   while any thread is at the join:
//!       run the queued arms; take the results
//!       clear the queues; run on to the join again, or queue an arm, or reach the stretch's end
//! ```
//!
//! The loop is written only if the join can be reached twice.

use crate::kit::emit::{Team, test, when};
use crate::kit::pool::{Pool, Storage, heavy_arms};
use crate::kit::region::{Errand, Stretch};
use crate::kit::state::Slot;
use crate::kit::{Kernel, Result, identity};
use reconverge_plan::{Failure, Rewritten, Site, SiteKind};
use reconverge_ptx::analysis::{Cfg, Flow};
use reconverge_ptx::{BlockId, Space, Terminator, Type};

/// A thread's state: at the stretch's end, at the join, or at the join with results to take from queue 0, 1, ...
const AT_END: u32 = 0;
const AT_JOIN: u32 = 1;
const QUEUED: u32 = 2;

pub fn rewrite(mut kernel: Kernel, site: &Site) -> Result<Rewritten> {
    let SiteKind::Branch { join: Some(join), .. } = site.kind else {
        return Err(Failure::declined_at(&site.origin, "the sides of this branch never meet again"));
    };
    let (arms, stretch, shape, width) =
        (heavy_arms(&kernel, site)?, Stretch::around(&kernel, site)?, kernel.block_shape()?, kernel.width);
    let threads: u32 = shape.iter().product();
    if threads <= width {
        return Err(Failure::declined("a block of one warp has nothing to pack"));
    }
    let item = identity::within_block(&mut kernel)?;
    let pristine = kernel.body.clone();
    let flow = Flow::new(&pristine);
    // In an irreducible loop, a tree of compares can reach past the point where its first branch joins.
    if !arms.iter().all(|arm| flow.post.dominates(join, arm.start)) {
        return Err(Failure::declined_at(&site.origin, "the sides of this branch do not meet at one point"));
    }
    let errands =
        arms.iter().map(|arm| Errand::new(&kernel, &flow, item, arm.start, join)).collect::<Result<Vec<_>>>()?;
    let words = errands.iter().map(Errand::words).max().unwrap_or(0);
    let arms: Vec<_> = arms.into_iter().zip(errands.iter().map(|errand| errand.inputs.clone())).collect();
    let too_large = || {
        Failure::declined_at(
            &site.origin,
            format!("a thread's {} bytes of state do not fit in shared memory", 4 * words),
        )
    };
    let fit = |bytes: u32| {
        Pool::fit(
            &arms,
            words,
            (kernel.lanes(site.block), threads),
            bytes.min(kernel.spare_shared().saturating_sub(256)),
        )
    };
    let pool = fit(64 * threads).or_else(|| fit(u32::MAX)).ok_or_else(too_large)?;
    let names = pool.declare_shared(&mut kernel);

    let mut cursor = kernel.cursor();
    let team = Team::new(cursor.go_to(BlockId::ENTRY), shape, width)?;
    cursor.emit(format!("mov.u32 {item}, {};", team.thread))?;
    let storage = Storage::shared(&mut cursor, &names)?;
    let (state, record, meet) = (cursor.reg(Type::B32), cursor.reg(Type::B32), cursor.block());
    let front = cursor.body.split_front(stretch.before);
    team.clear(cursor.go_to(front), &names[0], arms.len() as u32)?;
    cursor.jump(stretch.before);

    // From the join on, threads run copies: the blocks themselves now stop at the join.
    let onward = flow.cfg.reach([join], |block| block == stretch.after);
    let repeats = onward.contains(&site.block);
    let after = stretch.after;
    pool.divert(&mut cursor, storage, |cursor, at, slot| {
        Ok(cursor.emit(format!(
            "mov.u32 {state}, {}; mov.u32 {record}, {}; bra {meet};",
            QUEUED + at as u32,
            slot.address
        ))?)
    })?;
    let rest = if repeats { None } else { Some(cursor.body.copy_blocks(onward.iter().copied())) };
    let inside: Vec<BlockId> = stretch.blocks.iter().copied().chain([stretch.before]).collect();
    for (target, number) in [(join, AT_JOIN), (after, AT_END)] {
        let stop = cursor.start();
        cursor.emit(format!("mov.u32 {state}, {number}; bra {meet};"))?;
        inside.iter().for_each(|&block| cursor.body[block].terminator.retarget(target, stop));
    }

    // Without this, ptxas copies the barrier into the paths that lead here, and a warp's lanes wait at different copies.
    cursor.go_to(meet).emit("pmevent 0;")?;
    if repeats {
        cursor.body[meet].nounroll = true;
        let (busy, any) = (test(&mut cursor, state, "ne", AT_END)?, cursor.reg(Type::Pred));
        cursor.emit(format!("barrier.red.or.pred {any}, 0, {}; @!{any} bra {after};", busy.reg))?;
    } else {
        cursor.emit("barrier.sync 0;")?;
    }
    pool.drain(&mut cursor, storage, (team.thread, threads, width), |cursor, at, slot| {
        errands[at].run(cursor, &pristine, slot)
    })?;
    cursor.emit("barrier.sync 0;")?;
    for (errand, number) in errands.iter().zip(QUEUED..) {
        let mine = test(&mut cursor, state, "eq", number)?;
        when(&mut cursor, mine, |cursor| {
            errand.outputs.restore(cursor, Slot { space: Space::Shared, address: record })
        })?;
    }
    if repeats {
        team.clear(&mut cursor, &names[0], arms.len() as u32)?;
    }
    let goes_on = test(&mut cursor, state, "ne", AT_END)?;
    let last = cursor.here();
    cursor.end(match rest {
        None => Terminator::branch(goes_on, join, meet),
        Some(copies) => Terminator::branch(goes_on, copies.get(&join).copied().unwrap_or(after), after),
    });
    if repeats {
        // With code of their own, later rounds are a loop with one way in. ptxas rejoins lanes only in such loops.
        let round = Cfg::new(cursor.body).reach([join], |block| block == meet);
        let copies = cursor.body.copy_blocks(round);
        cursor.body[last].terminator.retarget(join, copies[&join]);
    }

    let note = format!(
        "{}: {} packed among the block's {threads} threads, {} bytes a thread",
        site.origin,
        pool.describe(),
        4 * words
    );
    Ok(Rewritten { notes: kernel.notes(note), plan: kernel.finish_in_place() })
}
