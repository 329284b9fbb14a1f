//! A launch of 65,536 threads, with as many axes as the kernel reads.

use reconverge_ptx::{Function, Inst};

const AXES: [&str; 3] = ["x", "y", "z"];
/// The usual names of a size along each axis.
const SIDES: [&[&str]; 3] = [
    &["width", "w", "cols", "columns", "ncols", "nx", "pitch", "stride"],
    &["height", "h", "rows", "nrows", "ny"],
    &["depth", "nz"],
];
/// The usual names of the number of items.
const COUNTS: [&str; 6] = ["n", "count", "size", "len", "length", "total"];

pub struct Launch {
    /// A size for each axis in use.
    block: Vec<u64>,
}

impl Launch {
    /// `functions` are the kernel and all that it calls.
    pub fn guess<'a>(kernel: &Function, functions: impl Iterator<Item = &'a Function>) -> Launch {
        let insts = functions.flat_map(Function::insts);
        let specials: Vec<_> = insts.flat_map(Inst::specials).collect();
        let axes_read = |register: &str| {
            let is_read = |axis: &&str| specials.iter().any(|special| **special == format!("{register}.{axis}"));
            AXES.iter().rposition(is_read).map_or(1, |last| last + 1)
        };
        let mut block = [&[256][..], &[16, 16], &[8, 8, 4]][axes_read("%tid") - 1].to_vec();
        let bound = |name| kernel.directive(name).map(|sizes| sizes.iter().take(3).map(|size| *size.min(&1024)));
        if let Some(required) = bound("reqntid") {
            block = required.collect();
        } else if let Some(most) = bound("maxntid").map(Iterator::product::<u64>) {
            // A kernel is usually launched with all the threads that its bound allows.
            let rest: u64 = block[1..].iter().product();
            block = if most < rest { vec![most] } else { [&[most / rest], &block[1..]].concat() };
        }
        block.resize(axes_read("%tid").max(axes_read("%ctaid")), 1);
        Launch { block }
    }

    pub fn threads(&self) -> u64 {
        self.block.iter().product()
    }

    /// The lines `grid` and `block`.
    pub fn keys(&self) -> [String; 2] {
        if let [threads] = self.block[..] {
            return [format!("grid = \"ceil(n / {threads})\"    # or [x, y, z]"), format!("block = {threads}")];
        }
        let grid: Vec<String> =
            AXES.iter().zip(&self.block).map(|(axis, size)| format!("ceil(n{axis} / {size})")).collect();
        [format!("grid = {grid:?}"), format!("block = {:?}", self.block)]
    }

    /// The parameters that give its size, with their values.
    pub fn params(&self) -> Vec<(String, String)> {
        let params: &[(&str, &str)] = match self.block.len() {
            1 => &[("n", "65536")],
            2 => &[("nx", "256"), ("ny", "256"), ("n", "\"nx * ny\"")],
            _ => &[("nx", "64"), ("ny", "32"), ("nz", "32"), ("n", "\"nx * ny * nz\"")],
        };
        params.iter().map(|&(name, value)| (name.into(), value.into())).collect()
    }

    /// The lines of `[gpu]`, which make it 64 times as large.
    pub fn gpu_params(&self) -> &'static str {
        ["n = 4194304", "nx = 2048\nny = 2048", "nx = 256\nny = 128\nnz = 128"][self.block.len() - 1]
    }

    /// The size that an integer with this name, in lower case, probably holds.
    pub fn size_called(&self, name: &str) -> Option<&'static str> {
        let is_count = COUNTS.contains(&name) || name.starts_with("num");
        let side = SIDES[..self.block.len()].iter().position(|names| names.contains(&name));
        match self.block.len() {
            1 => is_count.then_some("n"),
            // A lone size is the side of a square or a cube.
            _ => side.or(is_count.then_some(0)).map(|axis| ["nx", "ny", "nz"][axis]),
        }
    }
}
