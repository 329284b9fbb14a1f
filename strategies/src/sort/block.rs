//! Sorting the threads of the user's own block, for one stretch between barriers. Each thread hands its state to
//! the thread at its sorted position, and takes the results back.

use super::BLOCK_KEYS;
use super::key::Key;
use super::tile::take_place;
use crate::kit::emit::{Team, shared_element, value};
use crate::kit::region::{Errand, Stretch};
use crate::kit::state::{Slot, require_small};
use crate::kit::{Kernel, Result, identity};
use reconverge_plan::{Failure, Rewritten, Site};
use reconverge_ptx::analysis::Flow;
use reconverge_ptx::{BlockId, Space};

pub fn rewrite(mut kernel: Kernel, sites: &[Site]) -> Result<Rewritten> {
    let site = sites.first().ok_or(Failure::declined("no branch or loop loses lanes"))?;
    let (Stretch { before, after, .. }, shape, width) =
        (Stretch::around(&kernel, site)?, kernel.block_shape()?, kernel.width);
    let threads: u32 = shape.iter().product();
    if threads <= width {
        return Err(Failure::declined("a block of one warp has nothing to sort"));
    }
    let item = identity::within_block(&mut kernel)?;
    // The stretch now starts with the branch alone.
    let front = kernel.body.split_front(before);
    let key = Key::derive(&kernel, sites, before, after, BLOCK_KEYS)?;
    let pristine = kernel.body.clone();
    let errand = Errand::new(&kernel, &Flow::new(&pristine), item, before, after)?;
    let (words, slots) = (Team::scanned_words(key.count, width), threads.next_multiple_of(32));
    require_small(errand.words(), kernel.spare_shared().saturating_sub(4 * words + 64) / (4 * slots), &site.origin)?;
    let (counts, records) =
        (kernel.shared("counts", 4 * words), kernel.shared("records", 4 * slots * errand.words().max(1)));

    let mut cursor = kernel.cursor();
    let team = Team::new(cursor.go_to(BlockId::ENTRY), shape, width)?;
    cursor.emit(format!("mov.u32 {item}, {};", team.thread))?;
    team.clear(cursor.go_to(front), &counts, words)?;
    let own = key.compute(&mut cursor)?;
    let rank = take_place(&mut cursor, own, &counts)?;
    team.scan(&mut cursor, &counts, key.count)?;
    let at = shared_element(&mut cursor, &counts, own, 4)?;
    let first = value(&mut cursor, "ld.shared.u32", format!("[{at}]"))?;
    let (place, base) =
        (value(&mut cursor, "add.u32", format!("{first}, {rank}"))?, value(&mut cursor, "mov.u32", &records)?);
    let handed = Slot::at(&mut cursor, Space::Shared, base, place, errand.words())?;
    errand.inputs.save(&mut cursor, handed)?;
    cursor.emit("barrier.sync 0;")?;
    let taken = Slot::at(&mut cursor, Space::Shared, base, team.thread, errand.words())?;
    errand.run(&mut cursor, &pristine, taken)?;
    if cursor.body[after].terminator != reconverge_ptx::Terminator::Return {
        cursor.emit("barrier.sync 0;")?;
        errand.outputs.restore(&mut cursor, handed)?;
    }
    cursor.jump(after);
    let notes = kernel.notes(format!("each block's {threads} threads are sorted by {}", key.description));
    Ok(Rewritten { plan: kernel.finish_in_place(), notes })
}
