//! How a random kernel is launched, and the workload file that says so.

use super::operations::{SLOTS, TABLE};
use super::writer::Writer;

/// The most threads in a block.
pub const MOST_THREADS: u32 = 320;

/// The kernel's first arguments.
pub const BUFFERS: [&str; 6] = ["keys", "data", "table", "out", "counters", "appended"];

const LINES: [u32; 10] = [32, 64, 128, 128, 256, 256, 320, 48, 100, 33];
const BOXES: [[u32; 3]; 6] = [[16, 16, 1], [32, 4, 1], [8, 8, 2], [10, 7, 1], [5, 3, 4], [1, 64, 1]];

/// How threads stand to items.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Items {
    /// One each; threads past the last item return at once.
    OneEach,
    /// A loop over several.
    Strided,
    /// One each, after phases in which the whole block works together.
    Cooperative,
}

pub struct Launch {
    pub items: Items,
    pub block: [u32; 3],
    /// The items that a thread with a loop has, at most.
    pub trips: u32,
    /// Whether those are neighbours, and not a grid apart.
    pub chunked: bool,
    pub dynamic_shared: bool,
    /// Whether the kernel has launch bounds.
    pub bounded: bool,
    /// Whether `data` is the same buffer as `keys`.
    aliased: bool,
    /// The grid's first axes; the next one grows with the number of items.
    fixed_axes: Vec<u32>,
    count: u32,
    sms: u32,
    /// How many times more items a GPU gets, since it must be filled before a queue or a tile does anything.
    gpu_scale: u32,
    steps: String,
}

impl Launch {
    pub fn new(dice: &mut Writer) -> Launch {
        let items = match dice.within(0..=9) {
            0..=2 => Items::Strided,
            3 | 4 => Items::Cooperative,
            _ => Items::OneEach,
        };
        let (block, fixed_axes) = match dice.chance(70) {
            true => ([dice.pick(&LINES), 1, 1], Vec::new()),
            false => (dice.pick(&BOXES), (0..dice.within(0..=2)).map(|_| dice.within(1..=3)).collect()),
        };
        let launch = "[[step]]\nlaunch = \"random\"\n";
        let steps = match dice.within(0..=9) {
            0 => format!("{launch}\n{launch}args = {:?}\n", [&BUFFERS[..], &["n - 7", "77"]].concat()),
            1 if items != Items::Cooperative => format!("{launch}\n{launch}grid = \"ceil(n / 96)\"\nblock = 96\n"),
            2 => "[[step]]\nwhile = \"rounds[0]\"\nsteps = [{ launch = \"random\" }, \
                  { launch = \"count_down\", grid = 1, block = 1, args = [\"rounds\"] }]\n"
                .into(),
            _ => launch.into(),
        };
        let count = if dice.chance(10) { dice.within(2200..=5000) } else { dice.within(20..=900) };
        let (dynamic_shared, sms, gpu_scale) = (dice.chance(30), dice.pick(&[1, 1, 2]), dice.pick(&[1, 1, 16, 400]));
        let (bounded, aliased) = (dice.chance(10), dice.chance(8));
        let (trips, chunked) = (dice.pick(&[1, 2, 3, 3]), items == Items::Strided && dice.chance(25));
        Launch {
            items,
            block,
            trips,
            chunked,
            dynamic_shared,
            bounded,
            aliased,
            fixed_axes,
            count,
            sms,
            gpu_scale,
            steps,
        }
    }

    pub fn is_linear(&self) -> bool {
        self.block[1..] == [1, 1] && self.fixed_axes.is_empty()
    }

    /// The number of items depends on the seed, so a profile from another seed is also of another size.
    pub fn workload(&self, source: &str, uses_shared: bool) -> String {
        let Launch { block, count, sms, steps, .. } = self;
        let threads: u32 = block.iter().product();
        let layer = threads * self.fixed_axes.iter().product::<u32>();
        let layers = format!("ceil(n / {})", if self.items == Items::Strided { self.trips * layer } else { layer });
        let fixed_axes: String = self.fixed_axes.iter().map(|axis| format!("{axis}, ")).collect();
        let items = if self.items == Items::Cooperative { format!("{layer} * {layers}") } else { "n".into() };
        let shared = if uses_shared && self.dynamic_shared { 4 * threads.max(96) } else { 0 };
        let gpu_count = (count * self.gpu_scale).min(400_000);
        let random = "fill = { uniform = [0, 4294967296] }";
        let data =
            if self.aliased { "buffer = \"keys\"".into() } else { format!(r#"type = "u32", len = "items", {random}"#) };
        format!(
            r#"source = "{source}"
kernel = "random"
grid = [{fixed_axes}"{layers}"]
block = {block:?}
shared = {shared}
sms = {sms}
params = {{ n = "{count} + 13 * (seed % 8)", items = "{items}" }}
gpu = {{ n = {gpu_count} }}
arg = [
    {{ name = "keys", type = "u32", len = "items", {random} }},
    {{ name = "data", {data} }},
    {{ name = "table", type = "u32", len = {TABLE}, {random} }},
    {{ name = "out", type = "u32", len = "{SLOTS} * items" }},
    {{ name = "counters", type = "u32", len = 14 }},
    {{ name = "appended", type = "u32", len = "2 * items", compare = {{ unordered = 1 }} }},
    {{ name = "n", type = "u32", value = "n" }},
    {{ name = "salt", type = "u32", value = "1000 + seed" }},
]
buffer = [{{ name = "rounds", type = "u32", fill = {{ values = [2] }} }}]

{steps}"#
        )
    }
}
