//! Searching the other strategies, their sites and knobs, and their compositions.
//!
//! Every candidate is a spec that a user could have typed. The search goes in rounds, each on the model: every
//! strategy's first proposal; a second strategy on top of the best so far; the other proposals of those that came
//! close. The best few are then confirmed on the user's back end, outputs included, and the fastest is kept if it
//! clearly beats the kernel as it is.

use crate::kit::Result;
use rayon::prelude::*;
use reconverge_plan::{Context, Failure, Knob, Options, Plan, Rewritten, Spec, Stage, Strategy, Values};
use std::collections::HashSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const BUDGET: Knob = Knob {
    name: "budget",
    values: Values::Range(1, 86_400),
    help: "Seconds after which no new candidate is tried on the model; by default 15",
};
const CONFIRM: Knob = Knob {
    name: "confirm",
    values: Values::Range(1, 1000),
    help: "How many of the best candidates are confirmed; by default 24 on a GPU and 2 on the model",
};

/// A rewrite must be this much faster to be worth having, and a second strategy to be worth adding.
const LEAST_GAIN: f64 = 1.02;
/// A strategy's other proposals are tried if its first is at least this share as fast as the best.
const CLOSE: f64 = 0.6;
const MOST_STAGES: usize = 3;

pub struct Auto;

impl Strategy for Auto {
    fn name(&self) -> &str {
        "auto"
    }

    fn summary(&self) -> &str {
        "Searches strategies, sites, knobs and compositions, and keeps the fastest, or the kernel as it is"
    }

    fn knobs(&self) -> &[Knob] {
        &[BUDGET, CONFIRM]
    }

    fn rewrite(&self, plan: Plan, context: &Context) -> Result<Rewritten> {
        let deadline = Instant::now() + Duration::from_secs(context.options.number(BUDGET.name).unwrap_or(15).into());
        let root = Candidate {
            spec: Spec { stages: Vec::new() },
            plan,
            notes: Vec::new(),
            predicted_ms: Some(context.profile.time_ms),
        };
        let mut search = Search {
            context,
            deadline,
            candidates: Vec::new(),
            rejected: Vec::new(),
            untried: Vec::new(),
            seen: Mutex::default(),
        };
        search.explore(&root);
        for stages in 1..MOST_STAGES {
            let best = search.best_ms();
            let mut bases: Vec<Candidate> =
                search.candidates.iter().filter(|it| it.spec.stages.len() == stages).cloned().collect();
            bases.retain(|it| {
                it.ms() * LEAST_GAIN < root.ms() && it.ms() * if stages == 1 { CLOSE } else { 1.0 } <= best
            });
            bases.sort_by(|a, b| a.ms().total_cmp(&b.ms()));
            bases.iter().take(2).for_each(|base| search.explore(base));
        }
        search.refine();
        Ok(search.decide(root))
    }

    fn proposals(&self, _: &Plan, _: &Context) -> Vec<Options> {
        Vec::new()
    }
}

#[derive(Clone)]
struct Candidate {
    spec: Spec,
    plan: Plan,
    notes: Vec<String>,
    /// `None` if only the GPU is to judge it.
    predicted_ms: Option<f64>,
}

impl Candidate {
    fn ms(&self) -> f64 {
        self.predicted_ms.unwrap_or(f64::INFINITY)
    }
}

/// Proposals kept for later: what they apply to, and how fast their strategy's first was.
struct Untried {
    base: Candidate,
    stages: Vec<Stage>,
    first_ms: f64,
}

struct Search<'a> {
    context: &'a Context<'a>,
    deadline: Instant,
    candidates: Vec<Candidate>,
    rejected: Vec<String>,
    untried: Vec<Untried>,
    seen: Mutex<HashSet<[u8; 32]>>,
}

impl Search<'_> {
    fn best_ms(&self) -> f64 {
        self.candidates.iter().map(Candidate::ms).fold(self.context.profile.time_ms, f64::min)
    }

    /// Tries each strategy on top of a candidate, with its first proposal that it does not decline.
    fn explore(&mut self, base: &Candidate) {
        let Context { bench, registry, .. } = *self.context;
        let plan = base.plan.normalised();
        let Some(Ok(profile)) = (Instant::now() < self.deadline).then(|| bench.profile(&plan)) else { return };
        let context = Context { profile: &profile, options: &Options::default(), ..*self.context };
        let strategies: Vec<&dyn Strategy> = registry.iter().collect();
        let first_of = |strategy: &&dyn Strategy| {
            let stage = |options| Stage { strategy: strategy.name().into(), options };
            let (mut stages, mut refusal) = (strategy.proposals(&plan, &context).into_iter().map(stage), None);
            let found = stages
                .by_ref()
                .find_map(|stage| self.attempt(base, stage, true).map_err(|why| refusal.get_or_insert(why).len()).ok());
            (found, refusal, stages.collect::<Vec<_>>())
        };
        for (found, refusal, stages) in strategies.par_iter().with_max_len(1).map(first_of).collect::<Vec<_>>() {
            self.rejected.extend(refusal.filter(|_| base.spec.stages.is_empty()));
            if let Some(found) =
                found.filter(|found| base.spec.stages.is_empty() || found.ms() * LEAST_GAIN < base.ms())
            {
                self.untried.push(Untried { base: base.clone(), stages, first_ms: found.ms() });
                self.candidates.push(found);
            }
        }
    }

    /// Tries the other proposals of the strategies that came close. A GPU judges these faster than the model does.
    fn refine(&mut self) {
        let (best, mut untried) = (self.best_ms(), std::mem::take(&mut self.untried));
        untried.sort_by(|a, b| a.first_ms.total_cmp(&b.first_ms));
        let measures = self.context.bench.measures();
        let site = |stage: &Stage| stage.options.text("site").map(str::to_owned);
        let mut trials: Vec<(&Candidate, &Stage)> = Vec::new();
        for (rank, Untried { base, stages, first_ms }) in untried.iter().enumerate() {
            let close = first_ms * CLOSE <= best && rank < if measures { 4 } else { 2 };
            // Another site is another rewrite, however the first did.
            let others = stages.iter().filter(|stage| {
                close || (base.spec.stages.is_empty() && stage.options.0.len() == 1 && site(stage).is_some())
            });
            trials.extend(others.map(|stage| (base, stage)));
        }
        let attempt = |&(base, stage): &(&Candidate, &Stage)| self.attempt(base, stage.clone(), !measures).ok();
        let mut found: Vec<(usize, Candidate)> =
            trials.iter().enumerate().par_bridge().filter_map(|(at, trial)| Some((at, attempt(trial)?))).collect();
        found.sort_by_key(|(at, _)| *at);
        self.candidates.extend(found.into_iter().map(|(_, candidate)| candidate));
    }

    /// Applies one more stage, or says why not.
    fn attempt(&self, base: &Candidate, stage: Stage, predict: bool) -> std::result::Result<Candidate, String> {
        let Context { machine, bench, registry, .. } = *self.context;
        let spec = Spec { stages: [base.spec.stages.clone(), vec![stage.clone()]].concat() };
        if predict && Instant::now() >= self.deadline {
            return Err(format!("{spec} was not tried: the time budget ran out"));
        }
        let Rewritten { plan, notes } = registry
            .apply(&Spec { stages: vec![stage] }, &base.plan, machine, bench)
            .map_err(|failure| match failure {
                Failure::Declined { .. } => format!("{spec} declined: {failure}"),
                Failure::Broken(_) => format!("{spec} failed: {failure}"),
            })?;
        let is_new = self.seen.lock().is_ok_and(|mut seen| seen.insert(*plan.fingerprint().as_bytes()));
        if !is_new {
            return Err(format!("{spec} gives the same plan as another candidate"));
        }
        // The normal form is what a further stage would profile, so one run serves both.
        let profile = predict
            .then(|| bench.profile(&plan.normalised()))
            .transpose()
            .map_err(|error| format!("{spec} failed: {error}"))?;
        Ok(Candidate {
            spec,
            plan,
            notes: [base.notes.clone(), notes].concat(),
            predicted_ms: profile.map(|profile| profile.time_ms),
        })
    }

    /// Confirms the most promising candidates beside the kernel as it is, and reports on all.
    fn decide(mut self, root: Candidate) -> Rewritten {
        let bench = self.context.bench;
        let most = self.context.options.number(CONFIRM.name).unwrap_or(if bench.measures() { 24 } else { 2 }) as usize;
        let hopeless = |it: &Candidate| {
            it.predicted_ms.is_some_and(|ms| ms * if bench.measures() { CLOSE } else { LEAST_GAIN } > root.ms())
        };
        self.candidates.sort_by(|a, b| hopeless(a).cmp(&hopeless(b)).then(a.ms().total_cmp(&b.ms())));
        let finalists = self.candidates.iter().take(most).filter(|it| !hopeless(it));
        let times = bench.confirm(&[&root].into_iter().chain(finalists).map(|it| &it.plan).collect::<Vec<_>>());
        let speedup = |at: usize| Some(times[0].as_ref().ok()? / times.get(at + 1)?.as_ref().ok()?);
        let confirmed = (0..self.candidates.len()).filter_map(|at| Some((at, speedup(at)?)));
        let winner = confirmed
            .filter(|&(_, speedup)| speedup >= LEAST_GAIN)
            .max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)))
            .map(|(at, _)| at);

        let verdict = |at: usize, candidate: &Candidate| {
            let predicted = candidate.predicted_ms.map(|ms| format!("predicted {:.2}x", root.ms() / ms));
            let measured = speedup(at).filter(|_| bench.measures()).map(|speedup| format!("measured {speedup:.2}x"));
            let failed = times.get(at + 1).and_then(|time| time.clone().err());
            let parts: Vec<String> = [predicted, measured, failed].into_iter().flatten().collect();
            format!(
                "{}: {}",
                candidate.spec,
                if parts.is_empty() { "not among those confirmed".into() } else { parts.join(", ") }
            )
        };
        let chosen = winner.map_or(&root, |at| &self.candidates[at]);
        let mut notes = vec![match (winner, &times[0]) {
            (Some(at), _) => format!("chose {}", verdict(at, chosen)),
            (None, Err(problem)) => format!("kept the kernel as it is, since nothing can be confirmed: {problem}"),
            (None, Ok(_)) => "kept the kernel as it is: nothing was clearly faster".into(),
        }];
        notes.extend(chosen.notes.iter().cloned());
        let losers = self.candidates.iter().enumerate().filter(|&(at, _)| Some(at) != winner);
        notes.extend(losers.map(|(at, candidate)| format!("rejected {}", verdict(at, candidate))));
        notes.append(&mut self.rejected);
        Rewritten { plan: chosen.plan.clone(), notes }
    }
}
