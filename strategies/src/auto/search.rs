//! The rounds of the search.

use super::candidate::Candidate;
use crate::kit::{ITEMS, SITE};
use rayon::prelude::*;
use reconverge_plan::{Context, Failure, Options, Plan, Rewritten, Spec, Stage, Strategy};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// A rewrite must be this much faster to be worth having, and a further stage to be worth adding.
const LEAST_GAIN: f64 = 1.02;
/// A candidate is followed up if it is at least this share as fast as the best.
const CLOSE: f64 = 0.6;
/// A GPU does not get a candidate that the model gives less than this speed-up.
const HOPELESS: f64 = 0.4;
/// How many of the best are timed again, side by side, for the choice.
const FINALISTS: usize = 3;

pub struct Search<'a> {
    context: &'a Context<'a>,
    deadline: Instant,
    /// The model's time for the kernel as it is.
    time_ms: f64,
    /// The first is the kernel as it is.
    candidates: Vec<Candidate>,
    /// The fingerprints of their plans.
    seen: HashSet<[u8; 32]>,
    /// Why strategies gave no candidate.
    refusals: Vec<String>,
}

impl<'a> Search<'a> {
    pub fn new(context: &'a Context<'a>, budget: Duration) -> Result<Self, Failure> {
        let unchanged = Candidate::new(Spec { stages: Vec::new() }, context.original.clone(), Vec::new());
        let unchanged = Candidate { predicted: Some(1.0), ..unchanged };
        Ok(Search {
            time_ms: context.bench.profile(context.original)?.time_ms,
            context,
            deadline: Instant::now() + budget,
            candidates: vec![unchanged],
            seen: HashSet::new(),
            refusals: Vec::new(),
        })
    }

    /// The positions of the candidates that came close, the fastest first.
    fn leaders(&self) -> Vec<usize> {
        let speedup = |at: usize| self.candidates[at].speedup();
        let mut order: Vec<usize> = (0..self.candidates.len()).collect();
        order.sort_by(|&a, &b| speedup(b).total_cmp(&speedup(a)));
        let best = speedup(order[0]);
        order.retain(|&at| speedup(at) >= CLOSE * best);
        order
    }

    /// Tries every strategy on top of the best candidates that have this many stages.
    pub fn add_a_stage(&mut self, stages: usize) {
        let is_base = |&at: &usize| {
            self.candidates[at].spec.stages.len() == stages
                && (stages == 0 || self.candidates[at].speedup() > LEAST_GAIN)
        };
        let leaders = self.leaders().into_iter().take(if stages > 1 { 1 } else { usize::MAX });
        let bases: Vec<usize> = leaders.filter(is_base).take(2).collect();
        let (mut found, mut refusals) = (Vec::new(), Vec::new());
        for result in bases.into_iter().flat_map(|base| self.first_proposals(base)) {
            match result {
                Ok(candidate) => found.push(candidate),
                Err(refusal) => refusals.extend(refusal.filter(|_| stages == 0)),
            }
        }
        self.refusals.append(&mut refusals);
        self.admit(found);
    }

    /// For each strategy, its first proposal that it does not decline, or why it declined.
    fn first_proposals(&self, base: usize) -> Vec<Result<Candidate, Option<String>>> {
        let plan = self.candidates[base].plan.normalised();
        let in_time = base == 0 || Instant::now() < self.deadline;
        let Some(Ok(profile)) = in_time.then(|| self.context.bench.profile(&plan)) else { return Vec::new() };
        let original = &self.candidates[base].plan;
        let context = Context { profile: &profile, original, options: &Options::default(), ..*self.context };
        // A sample of a rewritten plan's blocks says little about its time.
        let predict = !(self.context.profile.sampled && self.context.bench.measures());
        let first_of = |strategy: &&dyn Strategy| {
            let stage = |options| Stage { strategy: strategy.name().into(), options };
            let (mut stages, mut refusal) = (strategy.proposals(&plan, &context).into_iter().map(stage), None);
            while let Some(stage) = stages.next() {
                match self.attempt(base, stage, predict) {
                    Ok(found) => return Ok(Candidate { alternatives: Some((base, stages.collect())), ..found }),
                    Err(reason) => refusal = refusal.or(Some(reason)),
                }
            }
            Err(refusal)
        };
        let strategies: Vec<&dyn Strategy> = context.registry.iter().collect();
        strategies.par_iter().with_max_len(1).map(first_of).collect()
    }

    /// Tries the other proposals of the strategies that came close, and the other sites and items of all. A GPU judges these
    /// sooner than the model would.
    pub fn refine(&mut self) {
        let measures = self.context.bench.measures();
        // A further stage that gained nothing is as fast as its base, and would only take the place of a real rival.
        let stands_alone = |candidate: &Candidate| {
            let base = candidate.alternatives.as_ref().map(|(base, _)| *base);
            base.is_some_and(|base| base == 0 || candidate.speedup() > LEAST_GAIN * self.candidates[base].speedup())
        };
        let rivals = self.leaders().into_iter().filter(|&at| stands_alone(&self.candidates[at]));
        let leaders: Vec<usize> = rivals.take(if measures { 4 } else { 2 }).collect();
        let others = (1..self.candidates.len()).filter(|at| !leaders.contains(at));
        let mut trials: Vec<(usize, &Stage)> = Vec::new();
        for at in leaders.iter().copied().chain(others) {
            let Some((base, stages)) = &self.candidates[at].alternatives else { continue };
            let is_another_target = |stage: &Stage| {
                *base == 0 && stage.options.0.keys().all(|knob| [SITE.name, ITEMS.name].contains(&knob.as_str()))
            };
            trials.extend(
                stages
                    .iter()
                    .filter(|stage| leaders.contains(&at) || is_another_target(stage))
                    .map(|stage| (*base, stage)),
            );
        }
        // In order, so that a deadline cuts off the least promising.
        let attempt = |(order, &(base, stage)): (usize, &(usize, &Stage))| {
            Some((order, self.attempt(base, stage.clone(), !measures).ok()?))
        };
        let mut found: Vec<(usize, Candidate)> = trials.iter().enumerate().par_bridge().filter_map(attempt).collect();
        found.sort_by_key(|(order, _)| *order);
        self.admit(found.into_iter().map(|(_, candidate)| candidate).collect());
    }

    /// Applies one more stage, or says why not.
    fn attempt(&self, base: usize, stage: Stage, predict: bool) -> Result<Candidate, String> {
        let (Context { machine, bench, registry, .. }, base) = (*self.context, &self.candidates[base]);
        let spec = Spec { stages: [base.spec.stages.clone(), vec![stage.clone()]].concat() };
        // With a GPU, the first round goes on without the model rather than not at all.
        let in_time = Instant::now() < self.deadline;
        if !(in_time || (bench.measures() && base.spec.stages.is_empty() && self.candidates.len() == 1)) {
            return Err(format!("{spec} was not tried: the time budget ran out"));
        }
        let rewritten = registry.apply(&Spec { stages: vec![stage] }, &base.plan, machine, bench).map_err(
            |failure| match failure {
                Failure::Declined { .. } => format!("{spec} declined: {failure}"),
                Failure::Broken(_) => format!("{spec} failed: {failure}"),
            },
        )?;
        let mut candidate = Candidate::new(spec, rewritten.plan, [base.notes.clone(), rewritten.notes].concat());
        // The normal form is what a further stage would profile, so one run serves both.
        match (predict && in_time).then(|| bench.profile(&candidate.plan.normalised())) {
            Some(Ok(own)) => candidate.predicted = Some(self.time_ms / own.time_ms),
            Some(Err(error)) => candidate.problem = Some(error.to_string()),
            None => {}
        }
        Ok(candidate)
    }

    /// Adds the candidates whose plans are new, and has a GPU measure them.
    fn admit(&mut self, found: Vec<Candidate>) {
        let first = self.candidates.len();
        self.candidates
            .extend(found.into_iter().filter(|candidate| self.seen.insert(*candidate.plan.fingerprint().as_bytes())));
        let has_hope = |&at: &usize| {
            self.candidates[at].problem.is_none()
                && self.candidates[at].predicted.is_none_or(|speedup| speedup >= HOPELESS)
        };
        if self.context.bench.measures() {
            self.confirm(&(first..self.candidates.len()).filter(has_hope).collect::<Vec<_>>());
        }
    }

    /// Runs candidates beside the unchanged kernel on the user's back end, which also checks their outputs.
    fn confirm(&mut self, positions: &[usize]) {
        if positions.is_empty() {
            return;
        }
        let bench = self.context.bench;
        let times =
            bench.confirm(&[0].iter().chain(positions).map(|&at| &self.candidates[at].plan).collect::<Vec<_>>());
        for (&at, time) in positions.iter().zip(&times[1..]) {
            match (&times[0], time) {
                (Ok(unchanged), Ok(time)) if bench.measures() => self.candidates[at].measured = Some(unchanged / time),
                (Ok(unchanged), Ok(time)) => self.candidates[at].predicted = Some(unchanged / time),
                (Err(problem), _) | (_, Err(problem)) => self.candidates[at].problem = Some(problem.clone()),
            }
        }
    }

    /// The fastest that holds up when it is confirmed, with a note on every other.
    /// Giving back `normal`, the plan that `auto` got, leaves the kernel as it is.
    pub fn decide(mut self, normal: Plan) -> Rewritten {
        // A longer spec has to earn its extra stages.
        let merit = |candidate: &Candidate| candidate.speedup() / LEAST_GAIN.powi(candidate.spec.stages.len() as i32);
        let ranked = |candidates: &[Candidate]| {
            let mut order: Vec<usize> = (0..candidates.len()).collect();
            order.sort_by(|&a, &b| merit(&candidates[b]).total_cmp(&merit(&candidates[a])));
            order
        };
        let (mut confirmed, at_once) = (vec![0], if self.context.bench.measures() { FINALISTS } else { 1 });
        while !confirmed.contains(&ranked(&self.candidates)[0]) {
            let unconfirmed =
                ranked(&self.candidates).into_iter().take_while(|&at| at != 0).filter(|at| !confirmed.contains(at));
            let finalists: Vec<usize> = unconfirmed.take(at_once).collect();
            self.confirm(&finalists);
            confirmed.extend(finalists);
        }

        let order = ranked(&self.candidates);
        let chosen = &self.candidates[order[0]];
        let verdict = if order[0] == 0 {
            "kept the kernel as it is: nothing was clearly faster".into()
        } else {
            format!("chose {chosen}")
        };
        let rejected = order[1..].iter().filter(|&&at| at != 0).map(|&at| format!("rejected {}", self.candidates[at]));
        let notes =
            [verdict].into_iter().chain(chosen.notes.clone()).chain(rejected).chain(self.refusals.clone()).collect();
        Rewritten { plan: if order[0] == 0 { normal } else { chosen.plan.clone() }, notes }
    }
}
