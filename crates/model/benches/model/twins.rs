//! The yardstick as scalar Rust: what one thread computes from its number and its inputs.

use crate::support::Job;

fn next(state: &mut u32) -> u32 {
    *state ^= *state << 13;
    *state ^= *state >> 17;
    *state ^= *state << 5;
    *state
}

fn uniform(state: &mut u32) -> f32 {
    (next(state) >> 8) as f32 / 16_777_216.0
}

/// The same as `as u32` for the values here, without the clamping that C would not do.
fn truncate(value: f32) -> u32 {
    // SAFETY: the callers' values are far inside the range of an `i64`.
    unsafe { value.to_int_unchecked::<i64>() as u32 }
}

fn branchy_loop(i: u32, trips: u32) -> u32 {
    let (mut x, mut h, mut a) = (i.wrapping_mul(2_654_435_761) | 1, i, 1.0f32);
    for j in 0..trips {
        if next(&mut x) & 256 != 0 {
            h = h.wrapping_mul(1_664_525).wrapping_add(x);
            h = (h ^ h >> 15).wrapping_add(x >> 3);
            a = a * 0.5 + (h & 1023) as f32;
            h ^= truncate(a);
        } else {
            h = (h ^ x).wrapping_mul(22_695_477);
            h = h.wrapping_sub(h << 7) ^ x >> 9;
            a = (a + (h >> 22) as f32) * 0.25 + 3.0;
            h = h.wrapping_add(j);
        }
    }
    h ^ truncate(a * 1024.0)
}

fn photon(_: u32, mut rng: u32) -> u32 {
    let (mut x, mut y, mut z, mut path) = (0.0, 0.0, 0.0, 0.0);
    loop {
        let (step, mu) = (-(1.0 - uniform(&mut rng)).ln(), 2.0 * uniform(&mut rng) - 1.0);
        let (across, (sin, cos)) = ((1.0 - mu * mu).sqrt(), (std::f32::consts::TAU * uniform(&mut rng)).sin_cos());
        (x, y, z, path) = (x + step * across * cos, y + step * across * sin, z + step * mu, path + step);
        if uniform(&mut rng) < 0.02 {
            return f32::to_bits(x * x + y * y + z * z + path);
        }
    }
}

fn kmc(mut state: u32, mut rng: u32) -> u32 {
    for _ in 0..32 {
        let (threshold, mut sum) = (-(1.0 - uniform(&mut rng)).ln(), 0.0);
        let found = (0..128).find(|&site| {
            let hash = state.wrapping_add(site).wrapping_mul(0x9e37_79b1);
            sum += (-((hash >> 8) as f32 / 8_388_608.0)).exp() * 0.12;
            sum > threshold
        });
        state = found.map_or(state, |site| state.wrapping_mul(31).wrapping_add(site));
    }
    state
}

fn handler<const K: u32>(mut x: u32) -> u32 {
    for round in 0..std::hint::black_box(100) {
        x = if K & 1 != 0 { x.wrapping_mul(2_654_435_761 + 2 * K).wrapping_add(round) } else { x ^ x << (5 + K / 2) };
        x = if K & 2 != 0 { x ^ x >> (7 + K / 4) } else { x.wrapping_add(x.reverse_bits() | K) };
        x = if K & 4 != 0 { x.rotate_left(K).wrapping_sub(round) } else { (x ^ round).wrapping_mul(2 * K + 3) };
        let high = ((u64::from(x) * u64::from(0x85eb_ca6b + K)) >> 32) as u32;
        x = if K & 8 != 0 { x.wrapping_add(high) } else { x ^ x.wrapping_add(K) >> 3 };
    }
    x
}

macro_rules! handlers {
    ($($kind:literal)*) => { [$(handler::<$kind>),*] };
}

fn sparse_branch(_: u32, bits: u32) -> u32 {
    let x = f32::from_bits(bits);
    if x < 0.1 { (0..100).fold(x, |x, _| (x * x + 0.37).sqrt() * 0.9 + (-x).exp() * 0.1).to_bits() } else { bits }
}

fn rare_event(_: u32, mut rng: u32) -> u32 {
    let mut e = 1.0f32;
    for _ in 0..256 {
        e = e * 0.999 + 0.001;
        if uniform(&mut rng) < 0.06 {
            e = (0..6).fold(e, |e, _| e * (-0.1 * uniform(&mut rng)).exp() + (e + 1.0).sqrt() * 0.05);
        }
    }
    e.to_bits()
}

fn twin_paths(_: u32, mut rng: u32) -> u32 {
    let relax = |x: f32, a: f32, b: f32| a * (-x * x).exp() + b * (1.0 + x * x).ln();
    let (mut x, mut y) = (0.3, 0.7);
    for _ in 0..64 {
        if next(&mut rng) & 256 != 0 { x = relax(x + y, 0.8, 0.3) } else { y = relax(y + 0.5, 0.6, 0.4) }
    }
    (x + y).to_bits()
}

fn ragged(i: u32, length: u32) -> u32 {
    (0..length).fold(i + 1, |mut h, k| next(&mut h).wrapping_add(k).wrapping_mul(0x9e37_79b1))
}

fn tree(nodes: &[[u32; 4]], image: &[f32], i: usize) -> u32 {
    let [mut kind, mut offset, mut threshold, mut left] = nodes[0];
    while kind != 4 {
        let (here, there) = (image[i], image[(i + offset as usize) & (image.len() - 1)]);
        let value = match kind {
            0 => there,
            1 => (0.5 * (here * here + there * there)).sqrt(),
            2 => there / (here + there + 1e-3),
            _ => (-2.0 * (here - there).abs()).exp(),
        };
        [kind, offset, threshold, left] = nodes[left as usize + usize::from(value > threshold as f32 / 1024.0)];
    }
    offset
}

/// Every thread's test at every step, as the kernel has it.
fn reduce(block: &[u32]) -> u32 {
    let (mut partial, mut stride) = (block.to_vec(), 1);
    while stride < partial.len() {
        let divisor = std::hint::black_box(2 * stride as u32);
        for thread in (0..partial.len()).filter(|&thread| (thread as u32).is_multiple_of(divisor)) {
            partial[thread] = partial[thread].wrapping_add(partial[thread + stride]);
        }
        stride *= 2;
    }
    partial[0]
}

/// The `out` of a plain kernel.
pub fn run(kernel: &str, job: &Job) -> Vec<u32> {
    let words = |name: &str| job.inputs[name].as_slice::<u32>();
    let each =
        |name: &str, thread: fn(u32, u32) -> u32| (0..).zip(words(name)).map(|(i, &word)| thread(i, word)).collect();
    match kernel {
        "photon" => each("seed", photon),
        "kmc" => each("seed", kmc),
        "dispatch" => {
            let handlers = handlers![0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15];
            words("kind").iter().zip(words("seed")).map(|(&kind, &x)| handlers[kind as usize](x)).collect()
        }
        "sparse_branch" => each("values", sparse_branch),
        "rare_event" => each("seed", rare_event),
        "twin_paths" => each("seed", twin_paths),
        "ragged" => each("length", ragged),
        "tree" => {
            let (nodes, image) = (job.inputs["nodes"].as_slice(), job.inputs["image"].as_slice());
            (0..image.len()).map(|i| tree(nodes, image, i)).collect()
        }
        "reduce" => words("seed").chunks(256).map(reduce).collect(),
        _ => each("trips", branchy_loop),
    }
}
