//! Compaction over a tile: the block starts every item, queues those that reach a heavy arm, and then finishes them.

use crate::kit::emit::{Team, run};
use crate::kit::pool::{Pool, Storage, heavy_arms, suspended_at};
use crate::kit::tiles::{self, Tile};
use crate::kit::{Kernel, Result, identity};
use reconverge_plan::{Failure, Rewritten, Site};
use reconverge_ptx::BlockId;
use reconverge_ptx::analysis::Cfg;

/// Shared memory for each thread that leaves room for a full SM of them.
const BYTES_A_THREAD: u32 = 96;
const LARGEST_TILE: u32 = 16384;

pub fn rewrite(mut kernel: Kernel, site: &Site, tile: Option<u32>, threads: Option<u32>) -> Result<Rewritten> {
    let (arms, threads) = (heavy_arms(&kernel, site)?, kernel.team_size(threads.unwrap_or(256))?);
    let items = identity::across_grid(&mut kernel)?;
    let arms = suspended_at(&kernel, arms, items.item, true)?;
    let words = arms.iter().map(|(_, state)| state.words()).max().unwrap_or(0);

    // Enough items that a typical queue has a warp's worth for every warp.
    let typical = arms.iter().map(|(arm, _)| arm.lanes * arm.issued).sum::<f64>()
        / arms.iter().map(|(arm, _)| arm.issued).sum::<f64>();
    let wanted = tile
        .unwrap_or(((2.0 * f64::from(threads) * kernel.threads / typical) as u32).min(LARGEST_TILE))
        .next_multiple_of(32);
    let smaller = std::iter::successors(Some(wanted), |&tile| (tile > 32).then(|| (tile * 3 / 4 / 32).max(1) * 32));
    let fit = |tile: u32| {
        let room = if tile > 2 * threads { BYTES_A_THREAD * threads } else { u32::MAX };
        Pool::fit(&arms, words, (kernel.threads, tile), room.min(kernel.spare_shared().saturating_sub(256)))
            .map(|pool| (tile, pool))
    };
    let too_large = || {
        Failure::declined_at(
            &site.origin,
            format!("a thread's {} bytes of state do not fit in shared memory", 4 * words),
        )
    };
    let (tile, pool) = smaller.into_iter().find_map(fit).ok_or_else(too_large)?;

    let (names, start, exit, width) = (pool.declare_shared(&mut kernel), kernel.start, kernel.exit()?, kernel.width);
    let cfg = Cfg::new(&kernel.body);
    let mut cursor = kernel.cursor();
    let team = Team::new(cursor.go_to(BlockId::ENTRY), [threads, 1, 1], width)?;
    let (storage, own) = (Storage::shared(&mut cursor, &names)?, Tile::of_block(&mut cursor, &items.count)?);
    team.clear(&mut cursor, &names[0], arms.len() as u32)?;
    team.each(&mut cursor, own.size, |cursor, position| {
        own.select(cursor, items.item, position)?;
        run(cursor, start, exit);
        Ok(())
    })?;
    cursor.emit("barrier.sync 0;")?;
    pool.drain(&mut cursor, storage, (team.thread, threads, width), |cursor, at, slot| {
        pool.queues[at].finish(cursor, &cfg, exit, slot)
    })?;
    pool.divert(&mut cursor, storage, |cursor, _, _| Ok(cursor.emit(format!("bra {exit};"))?))?;

    kernel.bound_block(threads);
    let note = format!(
        "{}: {} packed in tiles of up to {tile} items, {} bytes a thread",
        site.origin,
        pool.describe(),
        4 * words
    );
    Ok(Rewritten::new(kernel.finish(|user| vec![tiles::launch(&user, threads, tile).into()]), note))
}
