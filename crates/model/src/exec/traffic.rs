//! Counts accesses to memory, and what they ask of L1, L2 and DRAM.

use super::access::{Place, Verb};
use super::{Context, vectorised};
use crate::lanes::Row;
use crate::memory::{Access, Shape, bank_passes};
use crate::timing::Resource;
use reconverge_ptx::Space;

/// What traffic costs, in sectors of a streaming read: for each sector, and at least for each line. Microbenchmarks
/// on an H100 gave these ratios, and they are taken to hold for other machines.
#[derive(Clone, Copy)]
struct Tariff {
    sector: f32,
    line: f32,
}

const L1_LOOK_UP: Tariff = Tariff { sector: 0.25, line: 0.32 };
const L2_READ: Tariff = Tariff { sector: 1.0, line: 1.7 };
const L2_WRITE: Tariff = Tariff { sector: 1.8, line: 3.5 };
const DRAM_READ: Tariff = Tariff { sector: 1.0, line: 3.0 };
const DRAM_WRITE: Tariff = Tariff { sector: 1.0, line: 4.0 };

impl Tariff {
    /// The cost of each sector of an access.
    #[inline(always)]
    fn per_sector(self, lines_per_sector: f32) -> f32 {
        self.sector.max(self.line * lines_per_sector)
    }
}

impl Context<'_> {
    /// Counts an access, and adds what it asks of the memory system.
    #[inline(never)]
    pub(super) fn account(&mut self, place: Place, access: &Access, site: u32, verb: Verb) {
        vectorised(
            #[inline(always)]
            || self.charge(place, access, site, verb),
        );
    }

    #[inline(always)]
    fn charge(&mut self, place: Place, access: &Access, site: u32, verb: Verb) {
        let (launch, at) = (self.launch, site as usize);
        let info = &launch.program.sites[at];
        match place {
            Place::Shared => {
                let (passes, least) = bank_passes(access, verb == Verb::Update && !info.merges_lanes);
                let counts = &mut self.core.counters.sites[at];
                counts.shared_requests += 1;
                counts.bank_conflicts += u64::from(passes - least);
                self.demand[Resource::L1] += passes as f32;
                self.demand.latency += 2.0 * (passes - 1) as f32;
                if verb != Verb::Write && self.block.shadow.is_some() {
                    self.check_races(access, site, verb, &[]);
                }
            }
            Place::Global(region) if info.space != Some(Space::Const) => {
                self.core.counters.sites[at].requests += 1;
                self.traffic(access, site, verb, Some(region));
            }
            Place::Local if info.counted => {
                self.core.counters.sites[at].requests += 1;
                let window = !((self.block.slot * launch.thread_ids.len() + self.warp.index) as u32);
                for word in 0..access.bytes.div_ceil(4) {
                    let interleaved =
                        Row::from_fn(|lane| (access.offsets[lane] / 4 + word).wrapping_mul(128) + 4 * lane as u32);
                    self.traffic(&Access::new(window, &interleaved, access.mask, 4), site, verb, None);
                }
            }
            // The constant cache serves one address at a time.
            Place::Global(_) | Place::Parameters if !matches!(access.shape, Shape::Uniform(_)) => {
                let addresses = access.offsets.distinct(access.mask).count_ones() as f32;
                self.demand[Resource::L1] += 2.0 * addresses;
                self.demand.latency += 8.0 * addresses;
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn traffic(&mut self, access: &Access, site: u32, verb: Verb, region: Option<usize>) {
        let (info, latency) = (&self.launch.program.sites[site as usize], &self.launch.machine.latency);
        let traffic = self.core.caches.serve(access, verb == Verb::Read && info.uses_l1);
        self.core.counters.sites[site as usize].sectors += u64::from(traffic.sectors);
        let (sectors, spread) = (traffic.sectors as f32, traffic.lines as f32 / traffic.sectors as f32);
        self.demand[Resource::L1] += (sectors * L1_LOOK_UP.per_sector(spread)).max(1.0);
        let mut wait = 2.0 * (traffic.lines - 1) as f32;
        if traffic.from_l2 > 0 {
            let (l2, dram) = if verb == Verb::Write { (L2_WRITE, DRAM_WRITE) } else { (L2_READ, DRAM_READ) };
            let (cold, evicted) = region.map_or((0.0, 0.0), |region| self.misses(region, traffic.far as f32, verb));
            self.demand[Resource::L2] += traffic.from_l2 as f32 * l2.per_sector(spread);
            self.demand[Resource::Dram] += cold + evicted * dram.per_sector(spread);
            wait += (latency.l2 - latency.l1) as f32 + (cold + evicted).min(1.0) * (latency.dram - latency.l2) as f32;
        }
        if verb == Verb::Update {
            self.demand[Resource::Atomics] += sectors;
        }
        self.demand.latency += info.exposed * wait;
    }

    /// Of the sectors that this SM has not used lately, how many were never in L2, and how many have been evicted.
    #[inline(always)]
    fn misses(&mut self, region: usize, far: f32, verb: Verb) -> (f32, f32) {
        let left = &mut self.core.cold_sectors[region];
        let cold = far.min(*left);
        *left -= cold;
        // A store needs nothing from DRAM, and goes there only if L2 has no room for it.
        let fetched = if verb == Verb::Write { 0.0 } else { cold };
        (fetched, (far - fetched) * self.global.regions[region].miss_rate)
    }
}
