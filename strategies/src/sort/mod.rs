//! Sorting items so that a warp's lanes take the same path or make as many trips, after Zhang et al., "On-the-Fly
//! Elimination of Dynamic Irregularities for GPU Computing" (2011).
//!
//! The [`key`] comes from the kernel itself. It only decides the order, and is computed once for each item, so a bad
//! key costs time and nothing else. Counting sorts on the device put the costliest items first; no data moves.

mod block;
mod cases;
mod given;
mod grid;
mod key;
mod tags;
mod tile;
mod trips;

use crate::kit::{ITEMS, Kernel, Result, SITE, identity};
use key::Key;
use reconverge_plan::{Context, Knob, Options, Plan, Rewritten, Strategy, Values};

const SCOPE: Knob = Knob {
    name: "scope",
    values: Values::OneOf(&["grid", "tile", "block"]),
    help: "Sort all items, each tile, or the user's block; by default grid for trips, tile for paths, block if threads are tied",
};
const KEY: Knob = Knob {
    name: "key",
    values: Values::Text("a buffer, or recorded"),
    help: "Sort by a buffer with an element for each thread, or by each thread's cost in the previous launch",
};
const TILE: Knob =
    Knob { name: "tile", values: Values::Range(32, 8192), help: "The most items in a tile; by default 8192" };
const ORDER: Knob = Knob {
    name: "order",
    values: Values::OneOf(&["costliest", "mixed"]),
    help: "Run a tile's costliest warps first, or all paths at once so that they share the SM's pipes; by default mixed for many paths",
};
const THREADS: Knob = Knob {
    name: "block",
    values: Values::Range(32, 1024),
    help: "Threads in a block that runs sorted items; by default 512 for a tile and 128 for the grid",
};

/// The most values that a key may take, for each scope. Counting them has to stay cheap beside the items.
const GRID_KEYS: u32 = 1024;
const TILE_KEYS: u32 = 512;
const BLOCK_KEYS: u32 = 96;

pub struct Sort;

impl Strategy for Sort {
    fn name(&self) -> &str {
        "sort"
    }

    fn summary(&self) -> &str {
        "Items are sorted on the device by the path or the trip count that the kernel will compute for them"
    }

    fn knobs(&self) -> &[Knob] {
        &[SITE, ITEMS, SCOPE, KEY, TILE, ORDER, THREADS]
    }

    fn rewrite(&self, plan: Plan, context: &Context) -> Result<Rewritten> {
        let options = context.options;
        let scope = options.text(SCOPE.name);
        let mut kernel = match (options.text(KEY.name), scope) {
            (Some(_), _) => Kernel::new(plan, context.profile, self.name())?,
            (None, Some("grid" | "tile")) => Kernel::with_free_threads(plan, context, self.name())?,
            (None, _) => Kernel::with_one_item_a_thread(plan, context, self.name())?,
        };
        let given = options.text(KEY.name).is_some();
        let free = (given || scope != Some("block")).then(|| kernel.free_threads());
        let sites = with_calls(&mut kernel).sites(options)?;
        match free {
            Some(free) if given || free.is_ok() => free?,
            _ => return block::rewrite(kernel, &sites),
        }
        let items = identity::across_grid(&mut kernel)?;
        let most_keys = if scope == Some("tile") { TILE_KEYS } else { GRID_KEYS };
        let (key, setup) = match options.text(KEY.name) {
            Some("recorded") => given::recorded(&mut kernel, items.item)?,
            Some(buffer) => (given::from_buffer(&mut kernel, items.item, buffer)?, Vec::new()),
            None => (Key::derive(&kernel, &sites, kernel.start, kernel.exit()?, most_keys)?, Vec::new()),
        };
        let whole_grid = scope.map_or(key.measures_cost, |scope| scope == "grid");
        let usual = if whole_grid {
            128
        } else if kernel.live_words() <= 64 {
            512
        } else {
            256
        };
        let threads = kernel.team_size(options.number(THREADS.name).unwrap_or(usual))?;
        let mut rewritten = match whole_grid {
            true => grid::rewrite(kernel, &items, &key, threads)?,
            false => {
                let mixed =
                    options.text(ORDER.name).map_or(!key.measures_cost && key.count > 4, |order| order == "mixed");
                tile::rewrite(kernel, &items, &key, threads, options.number(TILE.name).unwrap_or(8192), mixed)?
            }
        };
        rewritten.plan.steps.splice(..0, setup);
        Ok(rewritten)
    }

    fn proposals(&self, plan: &Plan, context: &Context) -> Vec<Options> {
        let Ok(mut kernel) = Kernel::with_one_item_a_thread(plan.clone(), context, self.name()) else {
            return Vec::new();
        };
        let (sites, all) = (with_calls(&mut kernel).site_proposals(|_| true), Options::default());
        let (tile, grid) = (all.with(SCOPE.name, "tile"), all.with(SCOPE.name, "grid"));
        if sites.is_empty() {
            return sites;
        } else if kernel.free_threads().is_err() {
            return sites.into_iter().chain([tile, grid]).collect();
        }
        let smaller = |items: u32, threads: u32| tile.with(TILE.name, items).with(THREADS.name, threads);
        let mut proposals = vec![all.clone(), tile.clone(), grid.clone(), smaller(2048, 256), smaller(512, 128)];
        proposals.extend([
            tile.with(ORDER.name, "costliest"),
            grid.with(THREADS.name, 256),
            all.with(SCOPE.name, "block"),
        ]);
        proposals.extend(given::is_launched_again(&kernel).then(|| all.with(KEY.name, "recorded")));
        proposals.extend(sites.iter().filter(|_| sites.len() > 1).cloned());
        proposals
    }
}

/// A call's argument can be a key, so for sorting, calls are sites too.
fn with_calls(kernel: &mut Kernel) -> &Kernel {
    kernel.sites.extend(kernel.calls.clone());
    kernel.sites.sort_by(|a, b| b.lost.total_cmp(&a.lost));
    kernel
}
