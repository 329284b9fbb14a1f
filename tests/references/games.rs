//! Chess, the fuzzer and kinetic Monte Carlo.

use crate::{assert_close, run, xorshift};
use std::collections::BTreeSet;

fn moves(opening: u32, positions: u32) -> u32 {
    run("perft", &format!("opening={opening} n={positions}")).after::<u32>("moves").iter().sum()
}

/// Each published count is the number of positions that gives the next.
#[test]
fn perft_gives_the_published_counts() {
    for (opening, counts) in [(0, [1, 20, 400, 8902, 197_281]), (1, [1, 48, 2039, 97_862, 4_085_603])] {
        for ply in counts.windows(2) {
            assert_eq!(moves(opening, ply[0]), ply[1], "opening {opening}");
        }
    }
}

/// What the fuzzer's bytecode says, as native code: the outcome and the sum.
fn read_records(input: &[u8]) -> [u32; 2] {
    let (mut bytes, mut sum) = (input.iter().map(|&byte| u32::from(byte)), 0u32);
    let [accepted, rejected, out_of_bounds, divided_by_zero] = [0, 1, 2, 3];
    while let Some(tag) = bytes.next() {
        if tag == 0 {
            return [accepted, sum];
        }
        for _ in 0..bytes.next().unwrap_or(0) {
            let Some(byte) = bytes.next() else { return [out_of_bounds, sum] };
            let scaled = sum.wrapping_add(100).wrapping_mul(31);
            sum = match tag {
                1 => sum.wrapping_add(byte),
                2 => sum.wrapping_mul(31) ^ byte,
                3 if byte == 0 => return [divided_by_zero, scaled],
                3 => scaled / byte,
                _ => return [rejected, sum],
            };
        }
    }
    [out_of_bounds, sum]
}

#[test]
fn the_fuzzers_bytecode_does_what_native_code_does() {
    let ran = run("fuzzer", "n=1000");
    let mut outcomes = BTreeSet::new();
    for (&(mut state), result) in ran.before::<u32>("seeds").iter().zip(ran.after::<[u32; 4]>("results")) {
        let mut input = ran.before::<u8>("sample").to_vec();
        for _ in 0..ran.count("mutations") {
            let random = xorshift(&mut state);
            input[random as usize % 64] ^= 1 << (random >> 29);
        }
        assert_eq!(result[..2], read_records(&input));
        outcomes.insert(result[0]);
    }
    assert_eq!(outcomes.len(), 4);
}

/// Lists every possible event afresh, once for each unit of its rate, where the kernel keeps a running total.
#[test]
fn lattice_kmc_follows_a_list_of_all_events() {
    let (ran, n, sites) = (run("lattice_kmc", "n=100 sites=13 events=50"), 100, 13);
    let ring = |lattice: &[u8], i: usize| -> Vec<u8> { lattice.iter().skip(i).step_by(n).copied().collect() };
    let mut times = Vec::new();
    for (i, &(mut state)) in ran.before::<u32>("seeds").iter().enumerate() {
        let (mut atoms, mut time) = (ring(ran.before("lattice"), i), 0.0);
        for _ in 0..50 {
            let mut events = Vec::new();
            for (site, next) in (0..sites).map(|site| (site, (site + 1) % sites)) {
                events.extend(vec![vec![site]; if atoms[site] == 0 { 2 } else { 3 }]);
                events.extend(vec![vec![site, next]; if atoms[site] > atoms[next] { 5 } else { 0 }]);
            }
            time -= (1.0 - f64::from(xorshift(&mut state) >> 8) / f64::from(1 << 24)).ln() / events.len() as f64;
            events[(xorshift(&mut state) as usize * events.len()) >> 32].iter().for_each(|&site| atoms[site] ^= 1);
        }
        assert_eq!(ring(ran.after("lattice"), i), atoms);
        times.push(time);
    }
    assert_close(ran.after("times"), &times);
}
