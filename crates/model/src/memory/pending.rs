//! An SM's writes to global memory during one round.
//!
//! The SM sees them at once and the others when the round ends, so results do not depend on how the host's threads
//! interleave, even when the kernel's own threads race.

use super::{Access, Global, Shape, window};
use crate::lanes::{Row, lanes};
use foldhash::HashMap;

const LINE: usize = 128;

/// A window and the number of a line in it.
type Key = (u32, u32);

struct Line {
    key: Key,
    /// One bit for each byte.
    written: u128,
    bytes: [u8; LINE],
}

#[derive(Default)]
pub struct Pending {
    lines: Vec<Line>,
    index: HashMap<Key, u32>,
    /// The line that was written last.
    recent: usize,
    /// One bit for each window that may have a line here.
    windows: u64,
}

fn window_bit(window: u32) -> u64 {
    1 << (window::region(window).unwrap_or(0) % 64)
}

impl Pending {
    pub fn bytes_held(&self) -> usize {
        self.lines.len() * size_of::<Line>()
    }

    #[inline(always)]
    fn line(&mut self, key: Key) -> &mut Line {
        if self.lines.get(self.recent).is_none_or(|line| line.key != key) {
            self.recent = *self.index.entry(key).or_insert(self.lines.len() as u32) as usize;
            if self.recent == self.lines.len() {
                self.lines.push(Line { key, written: 0, bytes: [0; LINE] });
                self.windows |= window_bit(key.0);
            }
        }
        &mut self.lines[self.recent]
    }

    /// Writes bytes that lie within one line.
    #[inline(always)]
    pub fn write(&mut self, window: u32, offset: u32, bytes: &[u8]) {
        let (line, at) = (self.line((window, offset / LINE as u32)), offset as usize % LINE);
        line.bytes[at..][..bytes.len()].copy_from_slice(bytes);
        line.written |= u128::MAX >> (LINE - bytes.len()) << at;
    }

    #[inline(always)]
    pub fn write_row(&mut self, window: u32, offset: u32, row: &Row) {
        let bytes = bytemuck::bytes_of(&row.0);
        match LINE - offset as usize % LINE {
            LINE => self.write(window, offset, bytes),
            room => {
                self.write(window, offset, &bytes[..room]);
                self.write(window, offset + room as u32, &bytes[room..]);
            }
        }
    }

    fn find(&self, key: Key) -> Option<&Line> {
        self.index.get(&key).map(|&at| &self.lines[at as usize])
    }

    pub fn byte(&self, window: u32, offset: u32) -> Option<u8> {
        let at = offset as usize % LINE;
        self.find((window, offset / LINE as u32)).filter(|line| line.written >> at & 1 == 1).map(|line| line.bytes[at])
    }

    /// Lays what this SM wrote over what a load found in committed memory.
    #[inline(always)]
    pub fn patch<const BYTES: usize, const WORDS: usize>(&self, access: &Access, rows: &mut [Row; WORDS]) {
        if self.windows & window_bit(access.window) == 0 {
            return;
        }
        let numbers = Row::from_fn(|lane| access.offsets[lane] / LINE as u32);
        let mut patch_line = |number: u32, mask| {
            let Some(line) = self.find((access.window, number)) else { return };
            for lane in lanes(mask) {
                let at = access.offsets[lane] as usize % LINE;
                for (word, row) in rows.iter_mut().enumerate() {
                    let (at, mut bytes) = (at + 4 * word, [0; 4]);
                    bytes[..BYTES.min(4)].copy_from_slice(&line.bytes[at..][..BYTES.min(4)]);
                    let written = spread((line.written >> at) as u32 & ((1 << BYTES.min(4)) - 1));
                    row[lane] = (row[lane] & !written) | (u32::from_le_bytes(bytes) & written);
                }
            }
        };
        match access.shape {
            Shape::Scattered => lanes(access.mask).for_each(|lane| patch_line(numbers[lane], 1 << lane)),
            _ => numbers.groups(access.mask).for_each(|(number, mask)| patch_line(number, mask)),
        }
    }

    /// Moves the writes into global memory.
    pub fn commit(&mut self, global: &mut Global) {
        for Line { key: (window, number), mut written, bytes } in self.lines.drain(..) {
            let region = window::region(window).expect("it was located");
            let memory = &mut global.regions[region].bytes[number as usize * LINE..];
            while written != 0 {
                let start = written.trailing_zeros();
                let end = start + (written >> start).trailing_ones();
                memory[start as usize..end as usize].copy_from_slice(&bytes[start as usize..end as usize]);
                written &= u128::MAX.unbounded_shl(end);
            }
        }
        if std::mem::take(&mut self.windows) != 0 {
            self.index.clear();
        }
    }
}

/// Turns each of four bits into a byte.
#[inline(always)]
fn spread(bits: u32) -> u32 {
    (bits.wrapping_mul(0x0020_4081) & 0x0101_0101) * 0xff
}
