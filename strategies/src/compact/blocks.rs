//! Compaction of blocks that do not fill their warps, such as those of 4 x 4 threads: all items run in full blocks.

use crate::kit::emit::global_thread;
use crate::kit::identity::{self, item_count};
use crate::kit::{Kernel, Result};
use reconverge_plan::{Launch, Rewritten};
use reconverge_ptx::BlockId;

/// The lane slots that are idle because their lanes never got a thread.
pub fn lost(kernel: &Kernel) -> f64 {
    kernel.issued(kernel.counted_blocks())
        * f64::from(kernel.width)
        * (1.0 - kernel.counts[0].active_share(kernel.width))
}

/// The kernel's threads must be free.
pub fn rewrite(mut kernel: Kernel, threads: u32) -> Result<Rewritten> {
    let (own, items) = (kernel.block_shape()?.iter().product::<u32>(), identity::across_grid(&mut kernel)?);
    let (threads, start, exit) = (kernel.team_size(threads)?, kernel.start, kernel.exit()?);
    let mut cursor = kernel.cursor();
    let position = global_thread(cursor.go_to(BlockId::ENTRY), threads)?;
    items.run_one(&mut cursor, position, (start, exit), |_| Ok(position))?;
    kernel.bound_block(threads);
    let notes = kernel.notes(format!("blocks of {own} threads are packed into blocks of {threads}"));
    let launch =
        |user: Launch| Launch::linear(&user.kernel, item_count(&user).div_ceil(threads), threads, user.args.clone());
    Ok(Rewritten { plan: kernel.finish(|user| vec![launch(user).into()]), notes })
}
