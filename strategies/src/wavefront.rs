//! Splitting a kernel at a branch into two launches joined by compacted queues, after Laine, Karras and Aila,
//! "Megakernels Considered Harmful" (2013).
//!
//! The first launch runs each item up to a heavy arm and queues it in global memory; the second finishes the queued
//! items. Unlike `compact`, it needs no shared memory and no barrier, and packs however rare the branch is.

use crate::kit::emit::{global_element, global_thread, number_param, value};
use crate::kit::identity::{self, item_count};
use crate::kit::pool::{Pool, Queue, Storage, heavy_arms, suspended_at};
use crate::kit::state::require_small;
use crate::kit::{ITEMS, Kernel, Result, SITE, is_outside_loops};
use reconverge_plan::{
    Context, Element, Expr, Failure, Knob, Launch, Options, Plan, Rewritten, Site, Step, Strategy, Values,
};
use reconverge_ptx::analysis::Cfg;
use reconverge_ptx::{BlockId, Cursor, Reg, Space};

const THREADS: Knob = Knob {
    name: "block",
    values: Values::Range(32, 1024),
    help: "Threads in a block of either launch; by default 256",
};

/// Blocks take turns among this many sets of queues, so that their atomics do not all meet at one address.
const SHARDS: u32 = 32;
/// The words between two shards' counts: one cache line, with room for every queue.
const COUNT_WORDS: u32 = 32;
/// A queue's size is given in this many parts of its shard's items.
const PARTS: u32 = 64;
const MAX_WORDS: u32 = 256;

pub struct Wavefront;

impl Strategy for Wavefront {
    fn name(&self) -> &str {
        "wavefront"
    }

    fn summary(&self) -> &str {
        "Threads that take a heavy branch are queued and finished by a second launch"
    }

    fn knobs(&self) -> &[Knob] {
        &[SITE, ITEMS, THREADS]
    }

    fn rewrite(&self, plan: Plan, context: &Context) -> Result<Rewritten> {
        let mut kernel = Kernel::with_free_threads(plan, context, self.name())?;
        let site = kernel.sites(context.options)?.into_iter().find(is_outside_loops);
        let site = site.ok_or(Failure::declined("no branch outside a loop loses lanes"))?;
        let (arms, threads) =
            (heavy_arms(&kernel, &site)?, kernel.team_size(context.options.number(THREADS.name).unwrap_or(256))?);
        kernel.require_lasting_arguments()?;
        let queued = Cfg::new(&kernel.body).reach(arms.iter().map(|arm| arm.start), |_| false);
        let (later, earlier): (Vec<&Site>, Vec<&Site>) =
            kernel.sites.iter().filter(|other| **other != site).partition(|other| queued.contains(&other.block));
        let lost = |sites: Vec<&Site>| sites.iter().map(|site| site.lost).sum::<f64>();
        let more_to_gain_later = lost(later) > lost(earlier);
        let items = identity::across_grid(&mut kernel)?;
        let arms = suspended_at(&kernel, arms, items.item, false)?;
        let words = arms.iter().map(|(_, state)| state.words()).max().unwrap_or(0);
        require_small(words, MAX_WORDS, &site.origin)?;
        let parts = |lanes: f64, slack: f64| {
            ((slack * lanes / kernel.threads * f64::from(PARTS)).ceil() as u32).clamp(1, PARTS)
        };
        let expected = parts(arms.iter().map(|(arm, _)| arm.lanes).sum(), 1.1);
        let pool = Pool {
            queues: arms.into_iter().map(|(arm, state)| Queue { units: parts(arm.lanes, 3.0), arm, state }).collect(),
            words,
        };

        let unit =
            |launch: &Launch| (item_count(launch).within(0, 1 << 29).div_ceil(SHARDS * PARTS * 32) + 1u32) * 32u32;
        let len = kernel.most(unit)? * (SHARDS * pool.units()) * words.max(1);
        let counts = kernel.plan.add_scratch("wavefront_counts", Element::U32, SHARDS * COUNT_WORDS);
        let records = kernel.plan.add_scratch("wavefront_records", Element::U32, len);
        let params = [kernel.buffer_param(&counts), kernel.buffer_param(&records), kernel.number_param("unit", unit)];
        let storage = |cursor: &mut Cursor, block: Reg| -> Result<Storage> {
            let (shard, unit) =
                (value(cursor, "and.b32", format!("{block}, {}", SHARDS - 1))?, number_param(cursor, &params[2])?);
            let first = value(cursor, "mul.lo.u32", format!("{shard}, {unit}"))?;
            let counts = global_element(cursor, &params[0], shard, 4 * COUNT_WORDS)?;
            Ok(Storage {
                space: Space::Global,
                counts,
                records: global_element(cursor, &params[1], first, 4 * words * pool.units())?,
                unit,
            })
        };

        let (start, exit, width) = (kernel.start, kernel.exit()?, kernel.width);
        let second = kernel.companion("queued", threads, |kernel| {
            let cfg = Cfg::new(&kernel.body);
            let mut cursor = kernel.cursor();
            let [thread, block, blocks] =
                ["%tid.x", "%ctaid.x", "%nctaid.x"].map(|name| value(cursor.go_to(BlockId::ENTRY), "mov.u32", name));
            let (block, shift) = (block?, SHARDS.ilog2());
            let rank = value(&mut cursor, "shr.u32", format!("{block}, {shift}"))?;
            let worker = value(&mut cursor, "mad.lo.u32", format!("{rank}, {threads}, {}", thread?))?;
            let workers = value(&mut cursor, "mul.lo.u32", format!("{}, {}", blocks?, threads / SHARDS))?;
            let storage = storage(&mut cursor, block)?;
            pool.drain(&mut cursor, storage, (worker, workers, width), |cursor, at, slot| {
                pool.queues[at].finish(cursor, &cfg, exit, slot)
            })
        })?;

        let mut cursor = kernel.cursor();
        let (position, block) =
            (global_thread(cursor.go_to(BlockId::ENTRY), threads)?, value(&mut cursor, "mov.u32", "%ctaid.x")?);
        let storage = storage(&mut cursor, block)?;
        items.run_one(&mut cursor, position, (start, exit), |_| Ok(position))?;
        pool.divert(&mut cursor, storage, |cursor, _, _| Ok(cursor.emit(format!("bra {exit};"))?))?;

        kernel.next = more_to_gain_later.then(|| second.clone());
        kernel.bound_block(threads);
        let note =
            format!("{}: {} finished by a second launch, {} bytes a thread", site.origin, pool.describe(), 4 * words);
        let notes = kernel.notes(note);
        let plan = kernel.finish(|user| {
            let queued: Expr = (item_count(&user) * expected).div_ceil(PARTS * SHARDS * threads) * SHARDS;
            let first =
                Launch::linear(user.kernel.clone(), item_count(&user).div_ceil(threads), threads, user.args.clone());
            vec![
                Step::Fill { buffer: counts.clone(), byte: 0 },
                first.into(),
                Launch::linear(&second, queued, threads, user.args).into(),
            ]
        });
        Ok(Rewritten { plan, notes })
    }

    fn proposals(&self, plan: &Plan, context: &Context) -> Vec<Options> {
        Kernel::with_one_item_a_thread(plan.clone(), context, self.name())
            .map_or(Vec::new(), |kernel| kernel.site_proposals(is_outside_loops))
    }
}
