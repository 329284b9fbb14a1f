//! Predicted times respond to what they should.

use crate::support::{Job, heavy};
use reconverge_model::{Model, calibrate};
use reconverge_plan::{Bound, IssueOrder, Machine};

const KEEP: &str = "st.global.u32 [%out], %r0;";

#[test]
fn each_limit_is_named() {
    let gather = "mul.lo.u32 %r1, %i, 2654435761; shr.u32 %r1, %r1, 14; mad.wide.u32 %rd0, %r1, 4, %base; ld.global.u32 %r0, [%rd0];";
    let cases = [
        (Job::of(&heavy(), 256, 256), Bound::Issue),
        (Job::of(gather, 1024, 256), Bound::Memory),
        (Job::of("red.global.add.u32 [%base], 1;", 256, 256), Bound::Atomics),
        (Job::of(&format!(".shared .b8 s[200000]; {} st.shared.u8 [s], %r0;", heavy()), 256, 32), Bound::Latency),
        (Job::of(KEEP, 1, 32), Bound::Launch),
    ];
    for (job, bound) in cases {
        assert_eq!(job.profile().launches[0].bound, bound);
    }
}

#[test]
fn a_warp_waits_for_a_load_and_not_for_a_store() {
    let time =
        |access: &str| Job::of(&format!("{access} {} {KEEP}", heavy()), 1, 32).profile().launches[0].longest_warp_ms;
    let (bare, cycle) = (time(""), 1e-6 / Machine::h100().clock_ghz);
    assert!(time("st.global.u32 [%out], %t;") - bare < 20.0 * cycle);
    assert!(time("ld.global.u32 %r0, [%out];") - bare > 250.0 * cycle);
}

#[test]
fn a_long_warp_that_starts_first_is_not_held_up_unless_warps_take_turns() {
    let body = format!(
        "setp.lt.u32 %p0, %i, 32; selp.u32 %r1, 500, 5, %p0; $again: {} sub.u32 %r1, %r1, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra $again; {KEEP}",
        heavy()
    );
    let slowdown = |issue_order| {
        let model = Model::new(Machine { issue_order, ..Machine::h100().with_sms(1) });
        let launch = Job::of(&body, 80, 256).try_on(&model).unwrap().profile.unwrap().launches.remove(0);
        launch.time_ms / launch.longest_warp_ms
    };
    let [first, in_turn] = [IssueOrder::OldestFirst, IssueOrder::RoundRobin].map(slowdown);
    assert!(first < 1.25 && in_turn > 1.5, "{first}, {in_turn}");
}

#[test]
fn a_small_grid_leaves_the_machine_unfilled() {
    let profile = Job::of(&heavy(), 1, 32).try_on(&Model::new(Machine::h100())).unwrap().profile.unwrap();
    assert_eq!((profile.efficiency(), profile.launches[0].fill), (1.0, 1.0 / 64.0 / 132.0));
}

#[test]
fn calibrating_on_the_model_finds_its_machine() {
    let mut machine = Machine { slice_of: None, clock_ghz: 1.2, ..Machine::h100().with_sms(2) };
    (machine.lanes.special, machine.latency.shared, machine.memory.l2_bytes) = (8.0, 40.0, 200_000);
    let found = calibrate(&Model::new(machine.clone()), &Machine::h100().with_sms(2)).unwrap();
    let figures = |of: &Machine| {
        let (lanes, latency, memory) = (&of.lanes, &of.latency, &of.memory);
        [
            [of.clock_ghz, lanes.issue, lanes.logic, lanes.multiply, lanes.special, lanes.double],
            [latency.arithmetic, latency.special, latency.branch, latency.shared, latency.l2, latency.dram],
            [
                latency.l1,
                latency.block,
                memory.l2_gb_per_s,
                memory.dram_gb_per_s,
                memory.atomics_per_ns,
                memory.contended_atomics_per_ns,
            ],
        ]
        .concat()
    };
    let is_near = |(found, given): (f64, f64)| (found / given - 1.0).abs() < 0.15;
    for (at, pair) in figures(&found).into_iter().zip(figures(&machine)).enumerate() {
        assert!(is_near(pair), "figure {at}: {pair:?}");
    }
}
