//! The microkernels.

use crate::{run, xorshift};

fn check_each(name: &str, settings: &str, expected: impl Fn(u32) -> u32) {
    let ran = run(name, &format!("n=300 {settings}"));
    assert_eq!(ran.after::<u32>("out"), (0..300).map(expected).collect::<Vec<_>>());
}

fn churned(mut state: u32, trips: u32) -> u32 {
    (0..trips).fold(state, |_, _| xorshift(&mut state))
}

#[test]
fn each_path_has_its_own_constant() {
    check_each("paths", "k=32 run=3 trips=2", |i| {
        (0..8).fold(i + 1, |value, _| (value ^ value >> 15).wrapping_mul(2_654_435_761 + 2 * (i / 3 % 32)))
    });
}

#[test]
fn the_uneven_loops_run_their_trips() {
    check_each("staircase", "", |i| churned(i + 1, i % 128 + 5));
    check_each("straggler", "trips=999", |i| churned(i + 1, if i == 0 { 999 } else { 10 }));
}

#[test]
fn the_strided_loads_read_their_words() {
    check_each("banks", "stride=32 trips=3", |i| (0..3).map(|trip| ((i % 256 * 32 + trip) % 2048).pow(2)).sum());
    let ran = run("strides", "n=300 stride=3 shift=1");
    assert!(ran.after::<u32>("out").iter().eq(ran.before::<u32>("in").iter().skip(1).step_by(3).take(300)));
}
