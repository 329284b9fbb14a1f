//! What a check found.

use super::trials::Trial;
use reconverge_plan::Failure;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

/// The result of a [`Check`](super::Check).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// How many kernels were generated.
    pub kernels: u64,
    /// How many of them the machine cannot run, as when they assume another warp width.
    pub skipped: u64,
    /// For each subject, and one for all compositions.
    pub tallies: BTreeMap<String, Tally>,
    /// In the order of their seeds.
    pub failures: Vec<Failed>,
}

/// How a strategy's trials went.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// All trials.
    pub tried: u64,
    /// Those that gave a plan.
    pub rewritten: u64,
    /// Those that gave wrong outputs, a fault or a broken plan.
    pub failed: u64,
    /// The kernels made for this strategy, on which it ran with no knob set.
    pub suited: u64,
    /// Those of them that it rewrote.
    pub suited_rewritten: u64,
    /// Why it declined the others, and how often.
    pub suited_declined: BTreeMap<String, u64>,
}

/// A trial that went wrong. [`RandomKernel::write`](super::RandomKernel::write) gives its kernel as a workload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Failed {
    /// The kernel's seed.
    pub seed: u64,
    /// The strategies and their knobs.
    pub spec: String,
    /// What went wrong.
    pub problem: String,
}

impl Tally {
    pub(super) fn count(&mut self, trial: &Trial, failed: bool) {
        let (suited, rewrite) = (trial.suited, &trial.rewrite);
        self.tried += 1;
        self.rewritten += u64::from(rewrite.is_ok());
        self.failed += u64::from(failed);
        self.suited += u64::from(suited);
        self.suited_rewritten += u64::from(suited && rewrite.is_ok());
        if let (true, Err(Failure::Declined { reason, .. })) = (suited, rewrite) {
            *self.suited_declined.entry(reason.clone()).or_default() += 1;
        }
    }

    fn add(&mut self, other: Tally) {
        self.tried += other.tried;
        self.rewritten += other.rewritten;
        self.failed += other.failed;
        self.suited += other.suited;
        self.suited_rewritten += other.suited_rewritten;
        other
            .suited_declined
            .into_iter()
            .for_each(|(why, count)| *self.suited_declined.entry(why).or_default() += count);
    }
}

impl Report {
    pub(super) fn merged(mut self, other: Report) -> Report {
        self.kernels += other.kernels;
        self.skipped += other.skipped;
        self.failures.extend(other.failures);
        other.tallies.into_iter().for_each(|(subject, tally)| self.tallies.entry(subject).or_default().add(tally));
        self
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.tallies.keys().map(|subject| subject.chars().count()).fold("strategy".len(), usize::max);
        writeln!(f, "{:width$}    tried  rewritten  failed  rewritten, of kernels made for it", "strategy")?;
        for (subject, Tally { tried, rewritten, failed, suited, suited_rewritten, .. }) in &self.tallies {
            let share = (100 * suited_rewritten).checked_div(*suited).map(|share| format!("  {share}% of {suited}"));
            writeln!(f, "{subject:width$}  {tried:7}  {rewritten:9}  {failed:6}{}", share.unwrap_or_default())?;
        }
        let skipped = (self.skipped > 0).then(|| format!(" ({} skipped: the machine cannot run them)", self.skipped));
        writeln!(f, "{} kernels{}, {} failures", self.kernels, skipped.unwrap_or_default(), self.failures.len())
    }
}
