//! Finds races in shared memory.
//!
//! Two accesses to a byte race if different threads make them, one writes a new value, one is neither volatile nor
//! atomic, and nothing orders them. Any barrier of the block orders them, as do a fence by the earlier warp and,
//! within a warp, any `_sync` instruction. That misses a few races and invents none.

use super::Access;
use crate::exec::Context;
use crate::exec::access::Verb;
use crate::lanes::{LANES, Row, lanes};
use crate::launch::Launch;
use reconverge_plan::Race;

/// No more are reported for one SM.
const MOST_RACES: usize = 64;

#[derive(Clone, Copy, Default)]
struct Touch {
    /// When it happened, on [`Shadow::clock`].
    time: u64,
    site: u32,
    thread: u16,
    /// One bit for each byte of the word.
    bytes: u8,
}

/// The last write of a word, and its last reads by two different threads.
#[derive(Clone, Copy, Default)]
struct Cell {
    write: Touch,
    reads: [Touch; 2],
}

pub struct Shadow {
    cells: Vec<Cell>,
    /// Ticks whenever threads synchronise.
    clock: u64,
    barrier: u64,
    /// For each warp, when it last fenced and when its lanes last met.
    warps: Vec<[u64; 2]>,
}

impl Shadow {
    pub fn new(launch: &Launch) -> Shadow {
        let cells = vec![Cell::default(); launch.shared_bytes.div_ceil(4) as usize];
        Shadow { cells, clock: 0, barrier: 0, warps: vec![[0; 2]; launch.thread_ids.len()] }
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn barrier(&mut self) {
        self.barrier = self.tick();
    }

    pub fn fence(&mut self, warp: usize) {
        self.warps[warp][0] = self.tick();
    }

    #[inline(always)]
    fn conflict(&self, earlier: Touch, later: Touch) -> bool {
        if earlier.time < self.barrier || earlier.thread == later.thread || earlier.bytes & later.bytes == 0 {
            return false;
        }
        let warp = usize::from(earlier.thread) / LANES;
        let [fenced, met] = self.warps[warp];
        earlier.time >= fenced && (warp != usize::from(later.thread) / LANES || earlier.time >= met)
    }
}

impl Context<'_> {
    #[inline(always)]
    pub(crate) fn warp_synchronised(&mut self) {
        if let Some(shadow) = &mut self.block.shadow {
            shadow.warps[self.warp.index][1] = shadow.tick();
        }
    }

    /// Looks at an access before it happens. `values` are those that a store writes.
    pub(crate) fn check_races(&mut self, access: &Access, site: u32, verb: Verb, values: &[&Row]) {
        let (Some(shadow), launch) = (&mut self.block.shadow, self.launch) else { return };
        let mut report = |write: Touch, other: Touch, offset: usize| {
            let [write, other] = [write, other].map(|touch| &launch.program.sites[touch.site as usize]);
            let races = &mut self.core.races;
            let known = races.iter().any(|race| race.write == write.origin && race.other == other.origin);
            if !(known || races.len() == MOST_RACES || (write.synchronises && other.synchronises)) {
                let variable = launch.shared_variable(offset as u32).map_or_else(String::new, |(name, _)| name);
                races.push(Race { variable, write: write.origin.clone(), other: other.origin.clone() });
            }
        };
        let size = access.bytes.min(4) as usize;
        for word in 0..access.bytes.div_ceil(4) as usize {
            for lane in lanes(access.mask) {
                let offset = access.offsets[lane] as usize + 4 * word;
                let (thread, bytes) = ((self.warp.index * LANES + lane) as u16, ((1u8 << size) - 1) << (offset % 4));
                let (touch, mut cell) = (Touch { time: shadow.clock, site, thread, bytes }, shadow.cells[offset / 4]);
                if verb == Verb::Read {
                    if shadow.conflict(cell.write, touch) {
                        report(cell.write, touch, offset);
                    }
                    cell.reads = [touch, cell.reads[usize::from(cell.reads[0].thread == thread)]];
                } else {
                    // Threads that all raise the same flag are in no race.
                    let value = |lane: usize| values.get(word).map(|row| row[lane].to_le_bytes());
                    let other = usize::from(cell.write.thread);
                    let same_store = cell.write.site == site
                        && other / LANES == self.warp.index
                        && access.mask >> (other % LANES) & 1 == 1;
                    let repeats = value(lane).is_some_and(|new| new[..size] == self.block.shared[offset..][..size]);
                    if shadow.conflict(cell.write, touch)
                        && !(repeats || (same_store && value(other % LANES) == value(lane)))
                    {
                        report(touch, cell.write, offset);
                    }
                    for read in cell.reads.into_iter().filter(|&read| shadow.conflict(read, touch) && !repeats) {
                        report(touch, read, offset);
                    }
                    cell.write = touch;
                }
                shadow.cells[offset / 4] = cell;
            }
        }
    }
}
