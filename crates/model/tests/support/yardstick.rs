//! The yardstick: nine divergent kernels, variants of them that were mitigated by hand, and their times and counters
//! on an H100 at 2^22 threads.

use super::{Job, f32_arg};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::LogNormal;
use reconverge_plan::{Arg, Element, Expr, Number, Step};

/// On two SMs, this many threads stand for the measured size.
pub const THREADS: u32 = 65_536;

macro_rules! kernels {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../yardstick/", $name, ".ptx")))),*] };
}

/// Each kernel's name, and the PTX of it and its variants.
pub const KERNELS: [(&str, &str); 10] = kernels![
    "photon",
    "kmc",
    "dispatch",
    "sparse_branch",
    "rare_event",
    "twin_paths",
    "ragged",
    "tree",
    "reduce",
    "branchy_loop"
];

/// One line of `h100.csv`.
#[derive(Clone)]
pub struct Measured {
    pub kernel: String,
    pub variant: String,
    pub ms: f64,
    pub speedup: f64,
    pub warp_instructions: f64,
    pub active_efficiency: f64,
    pub efficiency: f64,
    pub registers: u32,
}

pub fn measured() -> Vec<Measured> {
    let row = |line: &str| {
        let cells: Vec<&str> = line.split(',').collect();
        let [ms, speedup, warp_instructions, active_efficiency, efficiency] =
            [2, 3, 4, 5, 6].map(|at| cells[at].parse().unwrap());
        let (kernel, variant, registers) = (cells[0].into(), cells[1].into(), cells[9].parse().unwrap());
        Measured { kernel, variant, ms, speedup, warp_instructions, active_efficiency, efficiency, registers }
    };
    include_str!("../yardstick/h100.csv").lines().skip(1).map(row).collect()
}

/// A ragged binary tree, at most 40 deep. A node is its kind, an offset, a threshold and its left child.
fn tree(rng: &mut ChaCha8Rng) -> Vec<u32> {
    let (mut depths, mut nodes) = (vec![0], Vec::new());
    while let Some(&depth) = depths.get(nodes.len()) {
        if depth < 4 || (depth < 40 && rng.random_bool(0.6)) {
            nodes.push([
                rng.random_range(0..4),
                rng.random_range(1..512),
                rng.random_range(300..700),
                depths.len() as u32,
            ]);
            depths.extend([depth + 1; 2]);
        } else {
            nodes.push([4, nodes.len() as u32, 0, 0]);
        }
    }
    nodes.concat()
}

fn arguments(job: &mut Job, kernel: &str, n: u32) -> Vec<Arg> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let seeds: Vec<u32> = (0..n).map(|_| rng.random_range(1..=u32::MAX)).collect();
    let units: Vec<f32> = seeds.iter().map(|seed| (seed >> 8) as f32 / 16_777_216.0).collect();
    let (out, size) = (job.output("out", if kernel == "reduce" { n / 256 } else { n } as usize), Arg::u32(n));
    match kernel {
        "photon" => vec![job.input("seed", seeds), out, f32_arg(0.02), size],
        "kmc" => vec![job.input("seed", seeds), out, Arg::u32(32u32), size],
        "dispatch" => {
            let kinds: Vec<u32> = (0..n).map(|_| rng.random_range(0..16)).collect();
            vec![job.input("kind", kinds), job.input("seed", seeds), out, Arg::u32(100u32), size]
        }
        "sparse_branch" => vec![job.input("values", units), out, f32_arg(0.1), Arg::u32(100u32), size],
        "rare_event" => vec![job.input("seed", seeds), out, f32_arg(0.06), Arg::u32(256u32), size],
        "twin_paths" => vec![job.input("seed", seeds), out, Arg::u32(64u32), size],
        "ragged" => {
            let spread = LogNormal::new(4.5f64, 1.2).unwrap();
            vec![
                job.input("length", (0..n).map(|_| (rng.sample(spread) as u32).min(20_000)).collect::<Vec<_>>()),
                out,
                size,
            ]
        }
        "tree" => {
            vec![job.input("nodes", tree(&mut ChaCha8Rng::seed_from_u64(2))), job.input("image", units), out, size]
        }
        "reduce" => vec![job.input("seed", seeds), out],
        _ => {
            let next = |state: &u32| {
                let state = state ^ state << 13;
                let state = state ^ state >> 17;
                Some(state ^ state << 5)
            };
            let states = std::iter::successors(Some(2_463_534_242), next).skip(1).take(n as usize);
            vec![job.input("trips", states.map(|state| (state >> 24) + 1).collect::<Vec<_>>()), out, size]
        }
    }
}

/// A kernel, or one of its variants by its name in `h100.csv`, over `n` items.
pub fn job(kernel: &str, variant: &str, n: u32) -> Job {
    let (variant, block) =
        variant.split_once('/').map_or((variant, 256), |(name, block)| (name, block.parse().unwrap()));
    let name = match variant {
        "plain" => kernel.to_owned(),
        "grid_sorted" => "ragged_ordered".to_owned(),
        _ => format!("{kernel}_{variant}"),
    };
    let mut job = Job::new(KERNELS.iter().find(|(own, _)| *own == kernel).unwrap().1, &name);
    job.plan.params.insert("n".into(), Number::Int(n.into()));
    let mut args = arguments(&mut job, kernel, n);
    let counters = |job: &mut Job| {
        let buffer = job.plan.add_scratch("counters", Element::U32, 128u32);
        job.plan.steps.push(Step::Fill { buffer: buffer.clone(), byte: 0 });
        Arg::Buffer(buffer)
    };
    let per_sm = |blocks: u32| Expr::Name("sms".into()) * blocks;
    match variant {
        "tile_sorted" => _ = job.launch(&name, n.div_ceil(8192), 512, args),
        "grid_sorted" => {
            let (starts, order) = (counters(&mut job), Arg::Buffer(job.plan.add_scratch("order", Element::U32, n)));
            let (length, size) = (args[0].clone(), args[2].clone());
            job.launch("ragged_count", per_sm(2), 1024, vec![length.clone(), starts.clone(), size.clone()]);
            job.launch("ragged_scan", 1u32, 128, vec![starts.clone()]);
            job.launch("ragged_scatter", n.div_ceil(1024), 1024, vec![length, starts, order.clone(), size]);
            args.insert(2, order);
            job.launch(&name, n.div_ceil(256), 256, args);
        }
        _ if variant.starts_with("refill") => {
            args.push(counters(&mut job));
            job.launch(&name, per_sm(8), 256, args);
        }
        _ => {
            job.launch(&name, n.div_ceil(block), block, args).shared =
                Expr::from(4 * block * u32::from(kernel == "reduce"))
        }
    }
    job
}
