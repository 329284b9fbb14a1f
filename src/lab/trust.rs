//! Whether the baseline agrees with itself, which has to be known before a rewrite is blamed.

use super::compare::{differences, rule_that_fits};
use super::runs::Runs;
use reconverge_plan::{Plan, Race, Schedule};
use reconverge_ptx::{Effect, Space};

/// What a run of the baseline under another schedule showed.
#[derive(Debug, Default)]
pub struct Doubts {
    /// Each buffer that changed beyond its rule, with the rule that would cover it.
    pub unstable: Vec<(String, String)>,
    pub races: Vec<Race>,
}

impl Doubts {
    /// Adds what this back end finds. A run that fails there shows nothing.
    pub fn gather(&mut self, runs: &Runs) {
        let (Ok(other), Ok(usual)) = (runs.run(&runs.baseline, Schedule::Other), runs.run_baseline()) else { return };
        self.races.extend(other.races.iter().cloned());
        if usual.profile.as_ref().is_some_and(|profile| profile.sampled) {
            return;
        }
        for found in differences(&runs.baseline.buffers, &usual.changed, &other.changed) {
            if !self.covers(&found.buffer) {
                let rule = rule_that_fits(&usual.changed[&found.buffer], &other.changed[&found.buffer]);
                self.unstable.push((found.buffer, rule));
            }
        }
    }

    pub fn covers(&self, buffer: &str) -> bool {
        self.unstable.iter().any(|(name, _)| name == buffer)
    }

    /// Why outputs cannot be checked, and what to do.
    pub fn explain(&self) -> String {
        let unstable = |(buffer, rule): &(String, String)| {
            format!("the baseline's `{buffer}` depends on the order in which threads run: give it compare = {rule}")
        };
        match self.races.first() {
            Some(race) => format!("the baseline has {}", describe_race(race)),
            None => self.unstable.iter().map(unstable).collect::<Vec<_>>().join("; "),
        }
    }
}

pub fn describe_race(Race { variable, write, other }: &Race) -> String {
    format!("a race in shared memory: {write} writes `{variable}` and {other} uses it, with no barrier between them")
}

pub fn uses_shared_memory(plan: &Plan) -> bool {
    plan.module.insts().any(|inst| inst.space() == Some(Space::Shared))
}

/// Whether threads talk to each other, so that the schedule may matter even if every rewrite happens to agree.
pub fn threads_interact(plan: &Plan) -> bool {
    uses_shared_memory(plan) || plan.module.insts().any(|inst| inst.effect() == Effect::Atomic)
}
