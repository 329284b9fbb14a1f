//! Counts the sectors of an access, and follows them through an SM's L1 and its share of L2.
//!
//! Both caches are direct-mapped, with lines of four sectors. They catch reuse within one SM; what stays in L2
//! between SMs and launches is estimated for each buffer, as its `miss_rate`.

use super::{Access, Shape};
use crate::lanes::{LANES, Row, lanes};

const SECTOR: u32 = 32;
const LINE: u32 = 4 * SECTOR;
const MARKS: usize = 128;

/// What one access asks of each level.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub sectors: u32,
    /// L1 looks up one line in a cycle.
    pub lines: u32,
    /// The sectors that L1 does not serve.
    pub from_l2: u32,
    /// Those of them that this SM has not used lately.
    pub far: u32,
}

/// For each line, its key with the low four bits replaced by the sectors that are present.
struct Tags(Vec<u32>);

impl Tags {
    fn new(bytes: u64) -> Tags {
        let lines = (bytes / u64::from(LINE)).clamp(16, 1 << 16) as usize;
        Tags(vec![0; (lines * 3 / 4).next_power_of_two()])
    }

    /// Brings sectors of a line in, and gives those that were missing.
    #[inline(always)]
    fn fetch(&mut self, key: u32, sectors: u32) -> u32 {
        let at = key as usize & (self.0.len() - 1);
        let present = if (self.0[at] ^ key) < 16 { self.0[at] & 15 } else { 0 };
        self.0[at] = (key & !15) | present | sectors;
        sectors & !present
    }
}

pub struct Caches {
    l1: Tags,
    l2: Tags,
    /// The scattered accesses so far, and which of them last met a line, by its low bits.
    accesses: u64,
    marks: [u64; MARKS],
}

impl Caches {
    pub fn new(l1_bytes: u64, l2_bytes: u64) -> Caches {
        Caches { l1: Tags::new(l1_bytes), l2: Tags::new(l2_bytes), accesses: 0, marks: [0; MARKS] }
    }

    /// Only plain loads are `cached` in L1: the rest goes through to L2.
    #[inline(always)]
    pub fn serve(&mut self, access: &Access, cached: bool) -> Traffic {
        let mut traffic = Traffic::default();
        if let Shape::Uniform(offset) = access.shape {
            self.visit((access.window, offset / LINE), 1 << (offset / SECTOR % 4), cached, &mut traffic);
        } else if let Some(start) = access.whole_run() {
            let count = (start + (access.bytes * LANES as u32 - 1)) / SECTOR + 1 - start / SECTOR;
            let (mut line, mut sectors) = (start / LINE, ((1u32 << count) - 1) << (start / SECTOR % 4));
            while sectors != 0 {
                self.visit((access.window, line), sectors & 15, cached, &mut traffic);
                (line, sectors) = (line + 1, sectors >> 4);
            }
        } else {
            let sectors = Row::from_fn(|lane| access.offsets[lane] / SECTOR);
            // A line that is met again in this access is still marked, unless another has taken its mark.
            self.accesses += 1;
            let mut lines = 0;
            for lane in lanes(sectors.distinct(access.mask)) {
                let line = sectors[lane] / 4;
                self.visit((access.window, line), 1 << (sectors[lane] % 4), cached, &mut traffic);
                let (mark, own) = (&mut self.marks[line as usize % MARKS], self.accesses << 25 | u64::from(line));
                lines += u32::from(std::mem::replace(mark, own) != own);
            }
            traffic.lines = lines;
        }
        traffic
    }

    #[inline(always)]
    fn visit(&mut self, (window, line): (u32, u32), sectors: u32, cached: bool, traffic: &mut Traffic) {
        // Strides of a power of two must not all land on one entry.
        let key = (line ^ (line >> 9) ^ (line >> 17)).wrapping_add(window.wrapping_mul(0x9e37_79b1) >> 2);
        let missing = if cached { self.l1.fetch(key, sectors) } else { sectors };
        if missing != 0 {
            traffic.from_l2 += missing.count_ones();
            traffic.far += self.l2.fetch(key, missing).count_ones();
        }
        traffic.sectors += sectors.count_ones();
        traffic.lines += 1;
    }
}
