//! The kernel as it is.

use reconverge_plan::{Context, Failure, Options, Plan, Rewritten, Strategy};

pub struct Baseline;

impl Strategy for Baseline {
    fn name(&self) -> &str {
        "baseline"
    }

    fn summary(&self) -> &str {
        "The kernel as it is; always runs"
    }

    fn rewrite(&self, plan: Plan, _: &Context) -> Result<Rewritten, Failure> {
        Ok(Rewritten { plan, notes: Vec::new() })
    }

    fn proposals(&self, _: &Plan, _: &Context) -> Vec<Options> {
        Vec::new()
    }
}
