//! The CPU time of the model, with its full profile and timing, beside the same work as scalar native code.
//!
//! `cargo bench -p reconverge-model`

#[path = "../../tests/support/mod.rs"]
mod support;
mod twins;

use cpu_time::ProcessTime;
use criterion::{Bencher, Criterion, SamplingMode, criterion_group, criterion_main};
use std::hint::black_box;
use std::time::Duration;
use support::yardstick::{self, KERNELS, THREADS};

fn in_cpu_time<R>(bencher: &mut Bencher, work: impl Fn() -> R) {
    bencher.iter_custom(|runs| {
        let start = ProcessTime::now();
        (0..runs).for_each(|_| drop(black_box(work())));
        start.elapsed()
    });
}

/// A twin that does other work would be no yardstick. Floats may differ a little, as the libraries do.
fn assert_twin(kernel: &str, job: &support::Job) {
    let is_float = ["photon", "sparse_branch", "rare_event", "twin_paths"].contains(&kernel);
    let agree =
        |&(a, b): &(u32, u32)| a == b || (is_float && (f32::from_bits(a) / f32::from_bits(b) - 1.0).abs() < 1e-3);
    let pairs: Vec<_> = job.out().into_iter().zip(twins::run(kernel, job)).collect();
    assert!(pairs.iter().filter(|pair| agree(pair)).count() * 100 >= pairs.len() * 99, "{kernel}");
}

fn against_native(criterion: &mut Criterion) {
    let model = support::model().threads(1);
    for (kernel, _) in KERNELS {
        let job = yardstick::job(kernel, "plain", THREADS);
        let mut group = criterion.benchmark_group(kernel);
        group.sampling_mode(SamplingMode::Flat).sample_size(10).warm_up_time(Duration::from_millis(100));
        group.measurement_time(Duration::from_secs(1));
        assert_twin(kernel, &yardstick::job(kernel, "plain", 1024));
        group.bench_function("model", |bencher| in_cpu_time(bencher, || job.try_on(&model)));
        group.bench_function("native", |bencher| in_cpu_time(bencher, || twins::run(kernel, &job)));
    }
}

/// In wall time, on one host thread and on two.
fn scaling(criterion: &mut Criterion) {
    for (kernel, variant) in [("kmc", "plain"), ("photon", "refill4")] {
        let (job, mut group) =
            (yardstick::job(kernel, variant, THREADS), criterion.benchmark_group(format!("threads/{kernel}")));
        group.sampling_mode(SamplingMode::Flat).sample_size(10).warm_up_time(Duration::from_millis(100));
        group.measurement_time(Duration::from_secs(1));
        for threads in [1, 2] {
            let model = support::model().threads(threads);
            group.bench_function(threads.to_string(), |bencher| bencher.iter(|| job.try_on(&model)));
        }
    }
}

criterion_group!(benches, against_native, scaling);
criterion_main!(benches);
