//! The pattern of a warp's addresses, and what it costs in shared memory.

use crate::lanes::{LANES, Mask, Row, first, lanes};

const BANKS: usize = 32;

/// Some lanes' access to one window.
pub struct Access<'a> {
    pub window: u32,
    pub offsets: &'a Row,
    /// Not empty.
    pub mask: Mask,
    pub bytes: u32,
    pub shape: Shape,
}

#[derive(Clone, Copy)]
pub enum Shape {
    /// All lanes use this offset.
    Uniform(u32),
    /// Lane `i` uses element `i` from this offset.
    Run(u32),
    Scattered,
}

impl<'a> Access<'a> {
    #[inline(always)]
    pub fn new(window: u32, offsets: &'a Row, mask: Mask, bytes: u32) -> Access<'a> {
        let (lane, offset) = (first(mask) as u32, offsets.first(mask));
        let starts = Row::from_fn(|lane| offsets[lane].wrapping_sub(lane as u32 * bytes));
        let shape = match offset.checked_sub(lane * bytes) {
            _ if offsets.find(|other| other != offset) & mask == 0 => Shape::Uniform(offset),
            Some(start) if starts.find(|other| other != start) & mask == 0 => Shape::Run(start),
            _ => Shape::Scattered,
        };
        Access { window, offsets, mask, bytes, shape }
    }

    /// Where it starts, if it is a run of all lanes.
    #[inline(always)]
    pub fn whole_run(&self) -> Option<u32> {
        match self.shape {
            Shape::Run(start) if self.mask == Mask::MAX => Some(start),
            _ => None,
        }
    }
}

/// The passes that shared memory needs for an access, and the fewest that its data could take.
///
/// Lanes that name the same word share a pass, unless they update it `one_by_one`.
#[inline(always)]
pub fn bank_passes(access: &Access, one_by_one: bool) -> (u32, u32) {
    let words = access.bytes.div_ceil(4);
    let least = |elements: Mask| (elements.count_ones() * words).div_ceil(BANKS as u32);
    // An element takes `words` aligned banks, so it is enough to count the first of them.
    let bank = |lane: usize| access.offsets[lane] as usize / 4 % BANKS;
    match access.shape {
        Shape::Uniform(_) => return (if one_by_one { access.mask.count_ones() } else { 1 }, 1),
        Shape::Run(_) if access.mask == Mask::MAX || words == 1 => return (least(access.mask), least(access.mask)),
        _ => {}
    }
    let used = (0..LANES).fold(0, |used, lane| used | (access.mask >> lane & 1) << bank(lane));
    if used.count_ones() == access.mask.count_ones() {
        return (1, 1);
    }
    let elements =
        if one_by_one { access.mask } else { Row::from_fn(|lane| access.offsets[lane] / 4).distinct(access.mask) };
    if used.count_ones() == elements.count_ones() {
        return (1, 1);
    }
    let mut load = [0u8; BANKS];
    lanes(elements).for_each(|lane| load[bank(lane)] += 1);
    (load.into_iter().max().unwrap_or(1).into(), least(elements))
}
