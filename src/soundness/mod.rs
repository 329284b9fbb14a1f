//! Checks on random kernels that a strategy either declines or keeps every output.
//!
//! Each rewrite is tuned on one set of inputs and checked on another, of another size. A report depends only on the
//! seeds, the strategies and the machine.
//!
//! ```
//! use reconverge::{Rig, plan::Machine, soundness::Check};
//!
//! // Add yours with `.with(MyStrategy)`, and name it below.
//! let registry = reconverge::strategies::registry();
//! let mut check = Check::new(&registry, Rig::new(Machine::h100()));
//! check.subjects = vec![registry.parse("predicate")?];
//! let report = check.run(0..5, &|| ())?;
//! assert!(report.failures.is_empty(), "{:?}", report.failures);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod generate;
mod report;
mod trials;

pub use generate::RandomKernel;
pub use report::{Failed, Report, Tally};

use crate::lab::{Difference, differences};
use crate::runner::Job;
use crate::workload::Overrides;
use crate::{Lab, Result, Rig, Verdict};
use rayon::prelude::*;
use reconverge_cuda::Compiler;
use reconverge_model::Model;
use reconverge_plan::{Backend, Failure, Plan, Registry, RunErrorKind, Schedule, Spec};

/// The seed of the inputs that rewrites are tuned on. They are checked on seed 1.
pub const PROFILE_SEED: u64 = 2;

/// Strategies to check, and what to run them on.
pub struct Check<'a> {
    /// Each is tried as it is, with random values for its other knobs, and before or after another strategy.
    pub subjects: Vec<Spec>,
    /// With a compiler, each rewrite must also pass ptxas, which is stricter about types than the model.
    pub assembler: Option<Compiler>,
    registry: &'a Registry,
    rig: Rig,
}

impl<'a> Check<'a> {
    /// A check of every strategy but `auto`, which only combines the others.
    pub fn new(registry: &'a Registry, rig: Rig) -> Check<'a> {
        Check { subjects: trials::single_strategies(registry), assembler: None, registry, rig }
    }

    /// Tries the kernels with these seeds, in parallel, and calls `on_kernel` after each.
    pub fn run(&self, seeds: impl Iterator<Item = u64> + Send, on_kernel: &(dyn Fn() + Sync)) -> Result<Report> {
        let each = |seed| self.kernel(&RandomKernel::new(seed)).inspect(|_| on_kernel());
        let reports = seeds.par_bridge().map(each);
        let mut report = reports.try_reduce(Report::default, |first, second| Ok(first.merged(second)))?;
        report.failures.sort_by_key(|failure| failure.seed);
        Ok(report)
    }

    fn kernel(&self, kernel: &RandomKernel) -> Result<Report> {
        let workload = kernel.load()?;
        let machine = self.rig.machine.with_sms(workload.sms.unwrap_or(1));
        let (workload, overrides, profile_seed) = (workload.into(), Overrides::new(), Some(PROFILE_SEED));
        let lab =
            Job { workload, machine, overrides, specs: Vec::new(), profile_seed, traced: false }.lab(&self.rig)?;

        let mut report = Report { kernels: 1, ..Report::default() };
        let failed = |spec: String, problem| Failed { seed: kernel.seed, spec, problem };
        if lab.run(lab.baseline()).is_err_and(|error| error.kind == RunErrorKind::Unsupported) {
            return Ok(Report { skipped: 1, ..report });
        } else if let Some(problem) = self.problem(&lab, lab.baseline()) {
            return Ok(Report { failures: vec![failed("baseline".into(), problem)], ..report });
        }
        let trials = trials::rewrite(kernel, &self.subjects, self.registry, &lab);
        // Side by side, so that a GPU compiles them together.
        let problems = trials.par_iter().map(|trial| match &trial.rewrite {
            Ok(rewritten) => self.problem(&lab, &rewritten.plan),
            Err(Failure::Broken(problem)) => Some(problem.clone()),
            Err(Failure::Declined { .. }) => None,
        });
        for (trial, problem) in trials.iter().zip(problems.collect::<Vec<_>>()) {
            report.tallies.entry(trial.subject.clone()).or_default().count(trial, problem.is_some());
            report.failures.extend(problem.map(|problem| failed(trial.spec.to_string(), problem)));
        }
        if self.rig.gpu.is_some()
            && !report.failures.is_empty()
            && let Some(Difference { buffer, detail }) = disagreement_with_the_model(&lab)
        {
            let problem = format!("the GPU and the model disagree on the kernel itself: in `{buffer}`, {detail}");
            return Ok(Report { kernels: 1, failures: vec![failed("baseline".into(), problem)], ..Report::default() });
        }
        Ok(report)
    }

    /// What is wrong with a plan. Random kernels have no races, so doubt about one counts too.
    fn problem(&self, lab: &Lab, plan: &Plan) -> Option<String> {
        let refusal = |compiler: &Compiler| compiler.assemble(&plan.module.to_string()).err();
        match lab.check(plan) {
            Ok(Verdict::Same) => self.assembler.as_ref().and_then(refusal).map(|error| error.to_string()),
            Ok(Verdict::Mismatch(reason) | Verdict::Unverified(reason)) => Some(reason),
            Err(error) => Some(error.to_string()),
        }
    }
}

/// ptxas has bugs too. Where it gets the baseline wrong, a rewrite that differs is not to blame.
fn disagreement_with_the_model(lab: &Lab) -> Option<Difference> {
    let plan = lab.data().bind(lab.baseline());
    let modelled = Model::new(lab.machine().clone()).run(&plan, &lab.data().inputs, Schedule::Usual).ok()?;
    differences(&plan.buffers, &modelled.outputs, &lab.outputs(&plan).ok()?).into_iter().next()
}
