//! Atomic updates. Those of shared memory happen at once; those of global memory at the end of the round.

use super::access::{Place, Verb};
use super::{Context, Files, Slot};
use crate::lanes::{Lane, Mask, Row, first};
use crate::memory::{Access, Global, window};
use crate::program::Segment;
use crate::semantics::soft::{self, Arithmetic, Format};
use reconverge_ptx::Type;
use rustc_apfloat::Round;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicKind {
    Add,
    Min,
    Max,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
    Exchange,
    CompareAndSwap,
}

#[derive(Clone, Copy, Debug)]
pub struct AtomicUpdate {
    pub kind: AtomicKind,
    pub ty: Type,
}

/// The updates of one warp in one buffer, until they are committed.
pub struct AtomicRequest {
    /// When they were issued, in cycles.
    pub time: f64,
    pub slot: usize,
    pub warp: usize,
    pub frame: u32,
    pub site: u32,
    pub mask: Mask,
    pub window: u32,
    pub offsets: Row,
    update: AtomicUpdate,
    operands: [Row; 4],
}

impl AtomicUpdate {
    /// What memory holds afterwards.
    #[inline(always)]
    fn apply(self, old: u64, value: u64, swap: u64, is_global: bool) -> u64 {
        let unused = 64 - 8 * self.ty.bytes();
        let key = |bits: u64| (bits << unused) ^ (u64::from(self.ty.is_signed()) << 63);
        let value = value << unused >> unused;
        match self.kind {
            AtomicKind::Add if self.ty.is_float() => self.add_floats(old, value, is_global),
            AtomicKind::Add => old.wrapping_add(value),
            AtomicKind::Min => std::cmp::min_by_key(old, value, |bits| key(*bits)),
            AtomicKind::Max => std::cmp::max_by_key(old, value, |bits| key(*bits)),
            AtomicKind::Increment if old >= value => 0,
            AtomicKind::Increment => old + 1,
            AtomicKind::Decrement if old == 0 || old > value => value,
            AtomicKind::Decrement => old - 1,
            AtomicKind::And => old & value,
            AtomicKind::Or => old | value,
            AtomicKind::Xor => old ^ value,
            AtomicKind::Exchange => value,
            AtomicKind::CompareAndSwap if old == value => swap,
            AtomicKind::CompareAndSwap => old,
        }
    }

    fn add_floats(self, old: u64, value: u64, is_global: bool) -> u64 {
        // The adders in L2 flush subnormal `f32`s.
        let flush = |value: f32| if is_global { crate::semantics::float::flush(value) } else { value };
        let single = |bits: u64| flush(f32::from_bits(bits as u32));
        match self.ty {
            Type::F32 => flush(single(old) + single(value)).words()[0].into(),
            Type::F64 => (f64::from_bits(old) + f64::from_bits(value)).to_bits(),
            ty => {
                let add = |shift: u32| {
                    let halves = [old, value, 0].map(|bits| bits >> shift & 0xffff);
                    soft::arithmetic(Format::of(ty), Arithmetic::Add, Round::NearestTiesToEven, halves) << shift
                };
                add(0) | add(16)
            }
        }
    }

    /// Updates memory for each lane in turn, and gives what each found.
    #[inline(always)]
    fn perform(
        self,
        memory: &mut [u8],
        offsets: &Row,
        operands: [&Row; 4],
        order: impl Iterator<Item = usize>,
        is_global: bool,
    ) -> [Row; 2] {
        let mut found = [Row::ZERO; 2];
        for lane in order {
            let operand = |at: usize| u64::from_words(operands[at][lane], operands[at + 1][lane]);
            let cell = &mut memory[offsets[lane] as usize..];
            let apply = |old| self.apply(old, operand(0), operand(2), is_global);
            let old = match self.ty.bytes() {
                2 => replace::<2>(cell, apply),
                4 => replace::<4>(cell, apply),
                _ => replace::<8>(cell, apply),
            };
            [found[0][lane], found[1][lane]] = old.words();
        }
        found
    }
}

#[inline(always)]
fn replace<const BYTES: usize>(cell: &mut [u8], new: impl FnOnce(u64) -> u64) -> u64 {
    let mut old = [0; 8];
    old[..BYTES].copy_from_slice(&cell[..BYTES]);
    let old = u64::from_le_bytes(old);
    cell[..BYTES].copy_from_slice(&new(old).to_le_bytes()[..BYTES]);
    old
}

impl AtomicRequest {
    /// Carries it out, and gives what each lane found.
    pub fn commit(&self, global: &mut Global, reversed: bool) -> [Row; 2] {
        let region = window::region(self.window).expect("it was located");
        let order = crate::lanes::ordered(self.mask, reversed);
        self.update.perform(&mut global.regions[region].bytes, &self.offsets, self.operands.each_ref(), order, true)
    }
}

impl Context<'_> {
    /// Runs the atomic that ends a segment. Gives whether the lanes have to wait for the commit.
    #[inline(always)]
    pub(super) fn atomic(&mut self, update: AtomicUpdate, segment: &Segment, files: Files) -> bool {
        let [offsets, windows, operands @ ..] = segment.operands.map(|slot| files.read(slot));
        let (mut deferred, site) = (false, segment.site);
        for (window, mask) in windows.groups(self.mask) {
            let access = Access::new(window, &offsets, mask, update.ty.bytes());
            let Some(place) = self.locate(&access, site, Verb::Update) else { break };
            self.account(place, &access, site, Verb::Update);
            if place == Place::Shared {
                let order = self.in_order(mask);
                let found = update.perform(&mut self.block.shared, &offsets, operands.each_ref(), order, false);
                if !self.launch.program.sites[site as usize].is_blind {
                    self.warp.polled(site, offsets.first(mask), found[0][first(mask)]);
                }
                // This also reaches lanes whose update is global, but theirs is delivered later.
                Slot::RESULTS.into_iter().zip(&found).for_each(|(slot, row)| files.write(slot, row));
            } else {
                let (time, frame) = (self.core.now + f64::from(self.demand.latency), self.frame);
                let (slot, warp) = (self.block.slot, self.warp.index);
                self.core.atomics.push(AtomicRequest {
                    time,
                    slot,
                    warp,
                    frame,
                    site,
                    mask,
                    window,
                    offsets,
                    update,
                    operands,
                });
                deferred = true;
            }
        }
        deferred
    }
}
