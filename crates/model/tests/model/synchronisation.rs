//! Barriers, warp intrinsics, locks and races.

use crate::support::{Job, heavy, model};
use reconverge_plan::{Backend, Race, Schedule};

/// Each thread takes the lock in `out[0]` and adds 1 to `out[1]`.
pub const LOCK: &str = "$take: atom.global.cas.b32 %r1, [%base], 0, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra $take;
    ld.volatile.global.u32 %r2, [%base+4]; add.u32 %r2, %r2, 1; st.volatile.global.u32 [%base+4], %r2;
    membar.gl; atom.global.exch.b32 %r1, [%base], 0;";

fn races(job: &Job) -> Vec<Race> {
    model().run(&job.plan, &job.inputs, Schedule::Other).unwrap().races
}

#[test]
fn a_shuffle_waits_for_the_lane_that_sets_the_value() {
    let body = format!(
        "setp.ne.u32 %p0, %t, 0; @%p0 bra $all; {} mov.u32 %r0, 42;\n$all: shfl.sync.idx.b32 %r0, %r0, 0, 31, -1; st.global.u32 [%out], %r0;",
        heavy()
    );
    assert_eq!(Job::of(&body, 1, 32).out(), [42; 32]);
}

#[test]
fn lanes_meet_at_different_instructions_of_one_kind() {
    let body = "and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0; @%p0 bra $even;
        add.u32 %r2, %t, 100; shfl.sync.bfly.b32 %r0, %r2, 1, 31, -1; vote.sync.ballot.b32 %r4, %p0, -1; bra $join;
        $even: add.u32 %r3, %t, 200; shfl.sync.bfly.b32 %r0, %r3, 1, 31, -1; vote.sync.ballot.b32 %r4, %p0, -1;
        $join: xor.b32 %r0, %r0, %r4; st.global.u32 [%out], %r0;";
    assert_eq!(Job::of(body, 1, 32).out()[..4], [101, 200, 103, 202].map(|value| value ^ 0x5555_5555));
}

#[test]
fn a_vote_does_not_wait_for_lanes_that_end() {
    let body =
        "setp.ge.u32 %p0, %t, 20; @%p0 bra $end; vote.sync.ballot.b32 %r0, !%p0, -1; st.global.u32 [%out], %r0; $end:";
    assert_eq!(Job::of(body, 1, 32).out()[19..21], [0xfffff, 0]);
}

#[test]
fn halves_of_a_warp_vote_apart() {
    let body = "setp.lt.u32 %p0, %t, 16; selp.u32 %r1, 0xffff, 0xffff0000, %p0; redux.sync.add.u32 %r0, %t, %r1; st.global.u32 [%out], %r0;";
    assert_eq!(Job::of(body, 1, 32).out()[15..17], [120, 376]);
}

#[test]
fn a_barrier_takes_threads_from_any_path_and_skips_those_that_ended() {
    let body = ".shared .b32 s[96]; mov.u32 %r1, s; mad.lo.u32 %r2, %t, 4, %r1; setp.ge.u32 %p0, %t, 70; @%p0 ret;
        and.b32 %r3, %t, 1; setp.eq.u32 %p1, %r3, 0; @%p1 bra $even;
        st.shared.u32 [%r2], %t; barrier.red.popc.u32 %r5, 0, %p1; bra $join;
        $even: st.shared.u32 [%r2], %t; barrier.red.popc.u32 %r5, 0, %p1;
        $join: mad.lo.u32 %r4, %t, -4, %r1; ld.shared.u32 %r0, [%r4+276]; mad.lo.u32 %r0, %r5, 100, %r0; st.global.u32 [%out], %r0;";
    let job = Job::of(body, 1, 96);
    assert_eq!(job.out()[..70], (3500..3570).rev().collect::<Vec<u32>>());
    assert_eq!(races(&job), []);
}

#[test]
fn a_producer_arrives_at_a_named_barrier_and_goes_on() {
    let body = format!(
        ".shared .b32 s; setp.ge.u32 %p0, %t, 64; @%p0 ret; setp.ge.u32 %p0, %t, 32; @%p0 bra $consume;
        {} st.shared.u32 [s], 7; bar.arrive 3, 64; ret;
        $consume: bar.sync 3, 64; ld.shared.u32 %r0, [s]; st.global.u32 [%out], %r0;",
        heavy()
    );
    assert_eq!(Job::of(&body, 1, 128).out()[32..64], [7; 32]);
}

#[test]
fn a_lock_taken_inside_a_warp_completes() {
    assert_eq!(Job::of(LOCK, 1, 32).out()[..2], [0, 32]);
    assert_eq!(Job::of(LOCK, 4, 64).out()[..2], [0, 256]);
    let shared = LOCK.replace("global", "shared").replace("%base", "s");
    let body = format!(
        ".shared .b32 s[2]; st.shared.v2.u32 [s], {{0, 0}}; bar.sync 0;\n{shared}\nbar.sync 0; ld.shared.u32 %r0, [s+4]; st.global.u32 [%out], %r0;"
    );
    assert_eq!(Job::of(&body.replace(".b32 s[2]", ".align 8 .b32 s[2]"), 1, 64).out(), [64; 64]);
}

#[test]
fn lanes_that_spin_on_each_other_in_a_chain_all_finish() {
    // Lane `t` waits for lane `t + 1`.
    let body = "setp.eq.u32 %p0, %t, 31; @%p0 bra $go;
        $wait: ld.volatile.global.u32 %r0, [%out+4]; setp.eq.u32 %p0, %r0, 0; @%p0 bra $wait;
        $go: add.u32 %r0, %r0, 1; st.volatile.global.u32 [%out], %r0;";
    assert_eq!(Job::of(body, 1, 32).out(), (1..=32).rev().collect::<Vec<u32>>());
}

#[test]
fn a_block_may_wait_for_an_earlier_one() {
    let body = "setp.lt.u32 %p0, %i, 32; @%p0 bra $go;
        $wait: ld.acquire.gpu.global.u32 %r0, [%out+-128]; setp.eq.u32 %p0, %r0, 0; @%p0 bra $wait;
        $go: add.u32 %r0, %r0, 1; st.release.gpu.global.u32 [%out], %r0;";
    let job = Job::of(body, 100, 32);
    for schedule in [Schedule::Usual, Schedule::Other] {
        let run = model().sample(320).run(&job.plan, &job.inputs, schedule).unwrap();
        assert_eq!(run.outputs["out"].as_slice::<u32>().last(), Some(&100));
    }
}

#[test]
fn a_missing_barrier_is_a_race_with_both_lines() {
    let sum = |in_loop: &str| {
        let body = format!(
            ".shared .b32 partial[256]; mov.u32 %r1, partial; mad.lo.u32 %r1, %t, 4, %r1; st.shared.u32 [%r1], 1; bar.sync 0; mov.u32 %r2, 1;
            $loop: shl.b32 %r3, %r2, 1; rem.u32 %r4, %t, %r3; setp.ne.u32 %p0, %r4, 0; @%p0 bra $next;
            mad.lo.u32 %r5, %r2, 4, %r1; ld.shared.u32 %r6, [%r5];
            ld.shared.u32 %r7, [%r1]; add.u32 %r7, %r7, %r6; st.shared.u32 [%r1], %r7;
            $next: {in_loop} mov.u32 %r2, %r3; setp.lt.u32 %p0, %r2, 256; @%p0 bra $loop;
            bar.sync 0; ld.shared.u32 %r0, [partial]; st.global.u32 [%out], %r0;"
        );
        Job::of(&body, 2, 256)
    };
    assert_eq!((races(&sum("bar.sync 0;")), sum("bar.sync 0;").out()), (Vec::new(), vec![256; 512]));
    let found: Vec<String> =
        races(&sum("")).iter().map(|race| format!("{} {} {}", race.variable, race.write, race.other)).collect();
    assert_eq!(found, ["partial test.cu:4 test.cu:3"]);
}

#[test]
fn atomics_flags_and_exchanges_after_syncwarp_are_no_races() {
    let body = ".shared .b32 s[66]; mov.u32 %r1, s; st.shared.u32 [s+256], 1; atom.shared.add.u32 %r0, [s+260], 1;
        mad.lo.u32 %r2, %t, 4, %r1; st.shared.u32 [%r2], %t; bar.warp.sync -1;
        xor.b32 %r3, %t, 1; mad.lo.u32 %r2, %r3, 4, %r1; ld.shared.u32 %r0, [%r2]; st.global.u32 [%out], %r0;";
    assert_eq!(races(&Job::of(body, 1, 64)), []);
    assert_eq!(races(&Job::of(&body.replace("bar.warp.sync -1;", ""), 1, 64)).len(), 1);
}
