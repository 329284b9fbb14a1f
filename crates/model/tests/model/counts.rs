//! Counts that can be worked out by hand.

use crate::support::{Job, heavy, model};
use reconverge_model::Model;
use reconverge_plan::Machine;

const KEEP: &str = "st.global.u32 [%out], %r0;";

fn assert_near(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 0.06, "{value} is not about {expected}");
}

/// `%r1` chooses one of `paths` equally long arms.
fn switch(paths: u32, key: &str) -> Job {
    let labels: Vec<String> = (0..paths).map(|path| format!("$arm{path}")).collect();
    let arms: String = labels.iter().map(|label| format!("{label}: {} bra $join;\n", heavy().repeat(2))).collect();
    let jump = format!("$table: .branchtargets {}; brx.idx %r1, $table;", labels.join(", "));
    Job::of(&format!("{key} rem.u32 %r1, %r1, {paths}; {jump}\n{arms}$join: {KEEP}"), 1, 64)
}

/// Each thread loops `%r1` times; the body is line 2 and what follows line 4.
fn looping(trips: &str, threads: u32) -> Job {
    let body =
        format!("{trips}\n$loop: {} sub.u32 %r1, %r1, 1;\nsetp.ne.u32 %p0, %r1, 0; @%p0 bra $loop;\n{KEEP}", heavy());
    Job::of(&body, 1, threads)
}

#[test]
fn k_paths_cost_k_times_unless_each_warp_agrees() {
    let one = switch(1, "mov.u32 %r1, %t;").profile().warp_instructions();
    for paths in [2, 8, 32] {
        let profile = switch(paths, "mov.u32 %r1, %t;").profile();
        assert_near(profile.warp_instructions(), f64::from(paths) * one);
        assert_near(profile.efficiency(), 1.0 / f64::from(paths));
    }
    assert_eq!(switch(2, "shr.u32 %r1, %t, 5;").profile().active_efficiency(), 1.0);
}

#[test]
fn an_if_with_no_else_diverges() {
    let job = Job::of(&format!("setp.ge.u32 %p0, %t, 10; @%p0 bra $skip;\n{}\n$skip: {KEEP}", heavy()), 1, 32);
    let profile = job.profile();
    let [branch, inside, after] = [1, 2, 3].map(|line| job.counts_at(&profile, line).0);
    assert_eq!((branch.splits, branch.edges, inside.warps, inside.lanes), (1, vec![22, 10], 1, 10));
    assert_eq!((after.warps, after.lanes), (1, 32));
    assert_near(profile.active_lanes[10] as f64, 200.0);
}

#[test]
fn a_warp_loops_as_long_as_its_longest_lane() {
    let job = looping("add.u32 %r1, %t, 69;", 32);
    let profile = job.profile();
    assert_eq!((job.counts_at(&profile, 2).0.warps, job.counts_at(&profile, 4).0.warps), (100, 1));
    assert_near(profile.active_lanes[32] as f64, 69.0 * 203.0);

    let job = looping("and.b32 %r1, %t, 1; mad.lo.u32 %r1, %r1, 300, 500;", 32);
    assert_eq!(job.counts_at(&job.profile(), 2).0.warps, 800);
    assert_near(job.profile().efficiency(), 0.8125);
}

#[test]
fn one_long_thread_bounds_the_time() {
    let profile = looping("setp.eq.u32 %p0, %t, 3; selp.u32 %r1, 20000, 1, %p0;", 64).profile();
    assert_near(profile.efficiency(), 1.0 / 32.0);
    assert_eq!(profile.launches[0].bound, reconverge_plan::Bound::LongestThread);
    assert_near(profile.launches[0].longest_warp_ms, profile.time_ms);
}

#[test]
fn early_returns_cost_only_when_they_are_scattered() {
    let leaving = |bit: u32| {
        Job::of(
            &format!("and.b32 %r1, %t, {bit}; setp.ne.u32 %p0, %r1, 0; @%p0 ret;\n{} {KEEP}", heavy().repeat(3)),
            2,
            128,
        )
    };
    assert_near(leaving(1).profile().efficiency(), 0.5);
    assert_eq!(leaving(64).profile().active_efficiency(), 1.0);
}

#[test]
fn lanes_rejoin_around_continue_and_early_return() {
    // Odd lanes skip half of each trip, and lane 0 returns from inside the loop.
    let body = format!(
        "mov.u32 %r1, 0; and.b32 %r2, %t, 1;
        $loop: add.u32 %r1, %r1, 1; activemask.b32 %r3; setp.gt.u32 %p0, %r1, 10; @%p0 bra $done;
        setp.ne.u32 %p1, %r2, 0; @%p1 bra $loop;
        add.u32 %r4, %t, %r1; setp.eq.u32 %p2, %r4, 1; @%p2 ret;
        {} bra $loop;
        $done: st.global.u32 [%out], %r3;",
        heavy()
    );
    let job = Job::of(&body, 1, 32);
    let profile = job.profile();
    assert_eq!([2, 5, 6].map(|line| job.counts_at(&profile, line).0.warps), [11, 10, 1]);
    assert_eq!(job.out()[1..], [!1; 31]);
}

#[test]
fn nested_loops_that_share_a_header_stay_nested() {
    // In each of two outer trips, one half of the warp takes three inner trips and the other half one.
    let body = format!(
        "mov.u32 %r1, 0; mov.u32 %r2, 0;
        $both: {} add.u32 %r2, %r2, 1; xor.b32 %r3, %t, %r1; and.b32 %r3, %r3, 1; mul.lo.u32 %r3, %r3, 3; setp.lt.u32 %p0, %r2, %r3; @%p0 bra $both;
        mov.u32 %r2, 0; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 2; @%p0 bra $both;
        {KEEP}",
        heavy()
    );
    let job = Job::of(&body, 1, 32);
    assert_eq!([2, 3].map(|line| job.counts_at(&job.profile(), line).0.warps), [6, 2]);
}

#[test]
fn lanes_wait_at_the_end_of_an_inner_loop_that_leads_straight_back_to_the_outer() {
    let body = format!(
        "mov.u32 %r1, 0;
        $outer: add.u32 %r1, %r1, 1; setp.gt.u32 %p0, %r1, 3; @%p0 bra $end;
        mov.u32 %r2, 0;
        $inner: {} add.u32 %r2, %r2, 1; setp.le.u32 %p0, %r2, %t; @%p0 bra $inner; bra $outer;
        $end: {KEEP}",
        heavy()
    );
    let job = Job::of(&body, 1, 32);
    let job = Job { plan: job.plan.normalised(), ..job };
    let profile = job.profile();
    assert_eq!((job.counts_at(&profile, 2).0.warps, job.counts_at(&profile, 4).0.warps), (4, 3 * 32));
}

#[test]
fn an_atomic_that_changes_nothing_is_not_taken_for_spinning() {
    let body = format!(
        "add.u32 %r1, %t, 1;
        $loop: red.global.max.u32 [%base], 0; sub.u32 %r1, %r1, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra $loop;
        {KEEP}"
    );
    let job = Job::of(&body, 1, 32);
    assert_eq!(job.counts_at(&job.profile(), 3).0.warps, 1);
}

#[test]
fn code_before_a_break_runs_once_for_each_trip() {
    let body = format!(
        "mov.u32 %r1, 0; and.b32 %r2, %t, 3;
        $loop: setp.ne.u32 %p0, %r1, %r2; @%p0 bra $next;
        {} bra $done;
        $next: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 3; @%p0 bra $loop;
        $done: {KEEP}",
        heavy()
    );
    let job = Job::of(&body, 1, 32);
    assert_eq!([3, 5].map(|line| job.counts_at(&job.profile(), line).0.warps), [3, 1]);
}

#[test]
fn a_cycle_with_two_ways_in_runs_and_rejoins() {
    let body = format!(
        "and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0; @%p0 bra $second;
        $first: add.u32 %r0, %r0, 1;
        $second: add.u32 %r0, %r0, 10; setp.lt.u32 %p1, %r0, 40; @%p1 bra $first;
        {KEEP}"
    );
    let job = Job::of(&body, 1, 32);
    assert_eq!(job.out()[..2], [43, 44]);
    assert_eq!(job.counts_at(&job.profile(), 4).0.warps, 1);
}

#[test]
fn a_short_branch_counts_as_predicated() {
    let job =
        Job::of(&format!("setp.ge.u32 %p0, %t, 8; @%p0 bra $skip;\nmul.lo.u32 %r0, %t, %t;\n$skip: {KEEP}"), 1, 32);
    let profile = job.profile();
    let (arm, multiply) = job.counts_at(&profile, 2);
    assert_eq!((arm.predicated, arm.lanes, multiply.guarded_off), (true, 32, 24));
    assert!(profile.active_efficiency() == 1.0 && profile.efficiency() < 1.0);
}

#[test]
fn sectors_follow_the_addresses() {
    for (stride, offset, sectors) in [(4, 0, 4), (4, 4, 5), (128, 0, 32), (0, 0, 1), (8, 0, 8)] {
        let body = format!(
            "setp.ge.u32 %p0, %i, 32; @%p0 ret; mad.wide.u32 %rd0, %t, {stride}, %base;\nld.global.u32 %r0, [%rd0+{offset}];\n{KEEP}"
        );
        let job = Job::of(&body, 1, 1024);
        let load = job.counts_at(&job.profile(), 2).1;
        assert_eq!((load.requests, load.sectors), (1, sectors), "stride {stride}, offset {offset}");
    }
}

#[test]
fn bank_conflicts_follow_the_stride() {
    for (words, conflicts) in [(1, 0), (0, 0), (2, 1), (32, 31), (33, 0)] {
        let body = format!(
            ".shared .align 4 .b32 s[2048]; mov.u32 %r1, s; mad.lo.u32 %r1, %t, {}, %r1;\nld.shared.u32 %r0, [%r1+128];\n{KEEP}",
            4 * words
        );
        let job = Job::of(&body, 1, 32);
        let load = job.counts_at(&job.profile(), 2).1;
        assert_eq!((load.shared_requests, load.bank_conflicts), (1, conflicts), "a stride of {words} words");
    }
}

#[test]
fn a_trace_follows_the_first_warp() {
    let job = looping("min.u32 %r1, %t, 2; add.u32 %r1, %r1, 1;", 64);
    let trace = job.try_on(&model().trace(4)).unwrap().profile.unwrap().trace;
    assert_eq!(trace.iter().map(|(_, mask)| *mask as u32).collect::<Vec<_>>(), [!0, !0, !1, !3]);
}

#[test]
fn narrower_warps_lose_less() {
    let job = switch(2, "shr.u32 %r1, %t, 4;");
    for (warp_width, efficiency) in [(8, 1.0), (16, 1.0), (32, 0.5), (64, 0.5)] {
        let run = job.try_on(&Model::new(Machine { warp_width, ..Machine::h100() })).unwrap();
        assert_near(run.profile.unwrap().efficiency(), efficiency);
        assert_eq!(run.outputs, job.run().outputs);
    }
}
