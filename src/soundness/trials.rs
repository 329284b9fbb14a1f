//! Which strategies, knobs and compositions a random kernel gets.

use super::RandomKernel;
use crate::Lab;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reconverge_plan::{Bench, Context, Options, Registry, Spec, Stage, Strategy, Values};

/// The most subjects that one kernel gets; the one that it suits is always among them.
const SUBJECTS_PER_KERNEL: usize = 3;

pub struct Trial {
    /// Whose tally it counts towards.
    pub subject: String,
    pub spec: Spec,
    /// Whether the kernel is made for the strategy, and no knob is set.
    pub suited: bool,
}

/// Each strategy that rewrites by itself.
pub fn single_strategies(registry: &Registry) -> Vec<Spec> {
    let names = registry.iter().map(Strategy::name).filter(|name| !["baseline", "auto"].contains(name));
    names.map(|name| Spec { stages: vec![Stage { strategy: name.into(), options: Options::default() }] }).collect()
}

pub fn choose(kernel: &RandomKernel, subjects: &[Spec], registry: &Registry, lab: &Lab) -> Vec<Trial> {
    let mut dice = Dice { rng: ChaCha8Rng::seed_from_u64(kernel.seed.rotate_left(32)), registry, lab };
    let mut subjects: Vec<&Spec> = subjects.iter().collect();
    subjects.shuffle(&mut dice.rng);
    subjects.sort_by_key(|spec| spec.to_string() != kernel.suits);
    let Some(&first) = subjects.first() else { return Vec::new() };

    let trial = |subject: &Spec, spec, suited| Trial { subject: subject.to_string(), spec, suited };
    let mut trials = vec![trial(first, first.clone(), first.to_string() == kernel.suits)];
    for &subject in subjects.iter().take(SUBJECTS_PER_KERNEL) {
        let proposed = dice.proposed(subject);
        let spec = dice.turn_knobs(proposed);
        if spec != *first {
            trials.push(trial(subject, spec, false));
        }
    }
    if let Some(other) = single_strategies(registry).choose(&mut dice.rng) {
        let mut parts = [first, other].map(|spec| spec.stages.clone());
        parts.shuffle(&mut dice.rng);
        let spec = dice.turn_knobs(Spec { stages: parts.concat() });
        trials.push(Trial { subject: "compositions".into(), spec, suited: false });
    }
    trials
}

struct Dice<'a> {
    rng: ChaCha8Rng,
    registry: &'a Registry,
    lab: &'a Lab,
}

impl Dice<'_> {
    /// The spec with one of its first strategy's own proposals, which reach sites other than the likeliest.
    fn proposed(&mut self, subject: &Spec) -> Spec {
        let (mut spec, plan) = (subject.clone(), self.lab.baseline().normalised());
        let Stage { strategy, options } = &mut spec.stages[0];
        if let (Ok(strategy), Ok(profile)) = (self.registry.get(strategy), self.lab.profile(&plan)) {
            let context = Context {
                machine: self.lab.machine(),
                profile: &profile,
                options,
                bench: self.lab,
                registry: self.registry,
            };
            let proposals = strategy.proposals(&plan, &context);
            for (knob, value) in proposals.choose(&mut self.rng).into_iter().flat_map(|proposal| proposal.0.clone()) {
                options.0.entry(knob).or_insert(value);
            }
        }
        spec
    }

    /// Gives random values to some of the knobs that have none.
    fn turn_knobs(&mut self, mut spec: Spec) -> Spec {
        for Stage { strategy, options } in &mut spec.stages {
            for knob in self.registry.get(strategy).map_or(&[][..], Strategy::knobs) {
                if let Some(value) = self.value(knob.values).filter(|_| self.rng.random_ratio(1, 3)) {
                    options.0.entry(knob.name.into()).or_insert(value);
                }
            }
        }
        spec
    }

    fn value(&mut self, values: Values) -> Option<String> {
        match values {
            Values::Range(least, most) => {
                let power = 1u32 << self.rng.random_range(least.max(1).ilog2()..=most.max(1).ilog2());
                let choices = [least, most, power, power, power, power + self.rng.random_range(0..power)];
                choices.choose(&mut self.rng).map(|&value| value.clamp(least, most).to_string())
            }
            Values::OneOf(words) => words.choose(&mut self.rng).map(|word| word.to_string()),
            Values::Text(_) => None,
        }
    }
}
