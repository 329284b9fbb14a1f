//! One rewrite that `auto` has tried.

use reconverge_plan::{Plan, Spec, Stage};
use std::fmt;

#[derive(Clone)]
pub struct Candidate {
    pub spec: Spec,
    pub plan: Plan,
    /// What its strategies said.
    pub notes: Vec<String>,
    /// The speed-up on the model.
    pub predicted: Option<f64>,
    /// The speed-up on a GPU.
    pub measured: Option<f64>,
    /// Why it cannot be used: a fault, or other outputs.
    pub problem: Option<String>,
    /// The other proposals of its last strategy, and the position of the candidate that they would apply to.
    pub alternatives: Option<(usize, Vec<Stage>)>,
}

impl Candidate {
    pub fn new(spec: Spec, plan: Plan, notes: Vec<String>) -> Candidate {
        Candidate { spec, plan, notes, predicted: None, measured: None, problem: None, alternatives: None }
    }

    /// The best that is known of its speed-up.
    pub fn speedup(&self) -> f64 {
        self.measured.or(self.predicted).filter(|_| self.problem.is_none()).unwrap_or(0.0)
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let predicted = self.predicted.map(|speedup| format!("predicted {speedup:.2}x"));
        let measured = self.measured.map(|speedup| format!("measured {speedup:.2}x"));
        let parts: Vec<String> = [predicted, measured, self.problem.clone()].into_iter().flatten().collect();
        write!(f, "{}: {}", self.spec, parts.join(", "))
    }
}
