//! Results follow from the schedule, and not from the host.

use crate::support::{Job, heavy, model, yardstick};
use crate::synchronisation::LOCK;
use reconverge_model::Model;
use reconverge_plan::{Backend, Machine, Schedule};

const APPEND: &str = "atom.global.add.u32 %r1, [%base], 1; setp.eq.u32 %p0, %r1, 0; @%p0 ret;
    mad.wide.u32 %rd0, %r1, 4, %base; st.global.u32 [%rd0], %i;";

#[test]
fn any_number_of_host_threads_gives_the_same_run() {
    // Threads all over the grid read and write the same few words, with no atomics.
    let racy = format!(
        "mov.u32 %r3, 20; $again: mad.lo.u32 %r1, %i, 77, %r0; and.b32 %r1, %r1, 255; mad.wide.u32 %rd0, %r1, 4, %base;
        ld.global.u32 %r0, [%rd0]; {} add.u32 %r0, %r0, %i; st.global.u32 [%rd0], %r0;
        sub.u32 %r3, %r3, 1; setp.ne.u32 %p0, %r3, 0; @%p0 bra $again;",
        heavy()
    );
    let queue = yardstick::job("photon", "refill4", 32_768);
    for job in [queue, Job::of(LOCK, 8, 32), Job::of(APPEND, 200, 128), Job::of(&racy, 96, 256)] {
        let [first, others @ ..] =
            [1, 2, 8].map(|threads| job.try_on(&Model::new(Machine::h100().with_sms(5)).threads(threads)).unwrap());
        for other in others {
            assert!(other.outputs == first.outputs && other.profile == first.profile);
        }
    }
}

#[test]
fn persistent_warps_share_a_queue_evenly() {
    // Each thread counts the items that it draws.
    let body = format!(
        "mov.u32 %r2, 0; $draw: atom.global.add.u32 %r1, [counter], 1; setp.ge.u32 %p0, %r1, 204800; @%p0 bra $done;
        {} add.u32 %r2, %r2, 1; bra $draw; $done: st.global.u32 [%out], %r2;",
        heavy().repeat(4)
    );
    let drawn = Job::with_prelude(".global .u32 counter;", &body, 16, 256).out();
    assert_eq!(drawn.iter().sum::<u32>(), 204_800);
    assert!(drawn.iter().all(|count| (45..=55).contains(count)), "{drawn:?}");
}

#[test]
fn the_other_schedule_shows_what_depends_on_order() {
    let outputs = |job: &Job| {
        [Schedule::Usual, Schedule::Other]
            .map(|schedule| model().run(&job.plan, &job.inputs, schedule).unwrap().outputs)
    };
    for job in [Job::of(APPEND, 1, 32), Job::of(APPEND, 40, 1), Job::of("st.global.u32 [%base], %i;", 3, 64)] {
        let [usual, other] = outputs(&job);
        assert_ne!(usual, other);
    }
    let [usual, other] = outputs(&yardstick::job("ragged", "grid_sorted", 4096));
    assert_eq!(usual, other);
}

#[test]
fn a_thread_sees_its_own_writes_at_once() {
    let body = "st.global.u32 [%out], 0x11223344; st.global.u8 [%out+1], %t; red.global.add.u32 [%out], 1;
        st.global.u8 [%out+3], 0; ld.global.u32 %r0, [%out]; add.u32 %r0, %r0, 1; st.global.u32 [%out], %r0;";
    assert_eq!(Job::of(body, 3, 40).out()[41], 0x0022_0146);
}

#[test]
fn a_sample_stands_for_the_whole_grid() {
    for (kernel, variant) in [("dispatch", "block_sorted/256"), ("ragged", "grid_sorted")] {
        let job = yardstick::job(kernel, variant, 131_072);
        let (whole, sample) = (job.profile(), job.try_on(&model().sample(65_536)).unwrap().profile.unwrap());
        assert!(sample.sampled && !whole.sampled);
        assert!((sample.warp_instructions() / whole.warp_instructions() - 1.0).abs() < 0.15, "{kernel}");
        assert!((sample.time_ms / whole.time_ms - 1.0).abs() < 0.15, "{kernel}");
    }
    let persistent = yardstick::job("photon", "refill4", 4096);
    assert!(!persistent.try_on(&model().sample(256)).unwrap().profile.unwrap().sampled);
}
