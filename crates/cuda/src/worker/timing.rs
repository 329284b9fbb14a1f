//! Timing one run of a plan, and deciding how many runs are enough.
//!
//! Every run starts with a cold, clean L2 cache. A spinning kernel holds the stream while the host queues the steps,
//! so the time between the two events is the GPU's alone. Only a step that reads a device word makes the GPU wait for
//! the host; that is a cost of the plan, and counts.

use super::card::Card;
use super::driver::{Event, Memory};
use super::launcher::Launcher;
use super::program::Program;
use reconverge_plan::{RunError, Timing};
use std::time::{Duration, Instant};

/// The fewest samples that give a 95% interval for a median.
const FEWEST: usize = 6;
/// Quick plans get this many before their interval is trusted.
const USUAL: usize = 15;
const MOST: usize = 61;
/// A plan that has run this long in all gets no more than the fewest.
const BUDGET_MS: f64 = 40.0;
/// An interval that is this narrow, relative to the median, is good enough.
const PRECISION: f64 = 0.01;

const SWEEP_THREADS: usize = 1024;
const SHORTEST_HOLD: Duration = Duration::from_micros(100);
const LONGEST_HOLD: Duration = Duration::from_millis(2);

pub struct Stopwatch {
    program: Program,
    sweep: Memory,
    start: Event,
    end: Event,
}

impl Stopwatch {
    pub fn new(card: &Card) -> Result<Stopwatch, RunError> {
        let sweep = Memory::new((2 * card.l2_bytes).max(1).next_multiple_of(16 * SWEEP_THREADS))?;
        sweep.span().fill(0)?;
        let program = Program::load(include_str!("timing.ptx"), card)?;
        Ok(Stopwatch { program, sweep, start: Event::new()?, end: Event::new()? })
    }

    /// Runs the plan's steps once. A plan's first run is its warm-up, and gives no sample.
    pub fn sample(&self, launcher: &mut Launcher, samples: &mut Samples) -> Result<(), RunError> {
        let launch = |name, blocks: usize, threads: usize, argument: u64| {
            let args = [argument.to_le_bytes().into()];
            self.program.kernel(name)?.launch([blocks as u32, 1, 1], [threads as u32, 1, 1], 0, &args)
        };
        let sweep = self.sweep.span();
        launch("sweep", sweep.bytes / 16 / SWEEP_THREADS, SWEEP_THREADS, sweep.address)?;
        let hold = (2 * samples.queueing.unwrap_or_default()).clamp(SHORTEST_HOLD, LONGEST_HOLD);
        launch("hold", 1, 1, hold.as_nanos() as u64)?;

        let began = Instant::now();
        self.start.record()?;
        launcher.execute(|plan| &plan.steps)?;
        self.end.record()?;
        let is_warm = samples.queueing.replace(began.elapsed()).is_some();
        let milliseconds = self.end.since(&self.start)?;
        if is_warm {
            samples.add(milliseconds);
        }
        Ok(())
    }
}

/// The times of one plan.
#[derive(Clone, Default)]
pub struct Samples {
    /// Sorted.
    milliseconds: Vec<f64>,
    /// How long the host took to queue the last run.
    queueing: Option<Duration>,
}

impl Samples {
    fn add(&mut self, time: f64) {
        self.milliseconds.insert(self.milliseconds.partition_point(|&other| other < time), time);
    }

    pub fn suffice(&self) -> bool {
        let precise = || {
            let Timing { median_ms, interval_ms: [low, high], .. } = self.timing();
            high - low <= PRECISION * median_ms
        };
        let (count, spent) = (self.milliseconds.len(), self.milliseconds.iter().sum::<f64>());
        count >= MOST || (count >= FEWEST && spent >= BUDGET_MS) || (count >= USUAL && precise())
    }

    /// The median, and the interval for it that assumes nothing about the distribution.
    pub fn timing(&self) -> Timing {
        let (times, last) = (&self.milliseconds, self.milliseconds.len() - 1);
        let trimmed = trimmed(times.len());
        Timing {
            median_ms: f64::midpoint(times[last / 2], times[last.div_ceil(2)]),
            interval_ms: [times[trimmed], times[last - trimmed]],
            repeats: times.len() as u32,
        }
    }
}

/// The most samples that can be left off each end, with the true median still among the rest 95 times in 100.
fn trimmed(count: usize) -> usize {
    // The number of samples below the median is binomial; `tail` is the chance of `below` or fewer.
    let mut chance = 0.5f64.powi(count as i32);
    let (mut below, mut tail) = (0, chance);
    while tail <= 0.025 {
        chance *= (count - below) as f64 / (below + 1) as f64;
        below += 1;
        tail += chance;
    }
    below.saturating_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(times: impl IntoIterator<Item = f64>) -> Samples {
        let mut samples = Samples::default();
        times.into_iter().for_each(|time| samples.add(time));
        samples
    }

    #[test]
    fn the_interval_has_the_ranks_of_the_sign_test() {
        for (count, ranks) in [(6, [1.0, 6.0]), (10, [2.0, 9.0]), (15, [4.0, 12.0]), (20, [6.0, 15.0])] {
            let timing = samples((1..=count).rev().map(f64::from)).timing();
            assert_eq!((timing.median_ms, timing.interval_ms), (f64::from(count + 1) / 2.0, ranks));
        }
    }

    #[test]
    fn slow_plans_get_few_runs_and_noisy_ones_many() {
        assert!(samples([50.0; FEWEST]).suffice() && !samples([50.0; FEWEST - 1]).suffice());
        assert!(samples([0.1; USUAL]).suffice());
        let noisy = |count| samples((0..count).map(|at| 0.1 + 0.001 * at as f64));
        assert!(!noisy(MOST - 1).suffice() && noisy(MOST).suffice());
    }

    #[test]
    fn the_kernels_parse() {
        assert_eq!(reconverge_ptx::parse(include_str!("timing.ptx"), "timing.ptx").unwrap().kernels().count(), 2);
    }
}
