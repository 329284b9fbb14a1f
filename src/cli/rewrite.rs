//! `reconverge rewrite`

use super::options::{BackendName, WorkloadOptions};
use super::{FAULT, print, report_failure};
use crate::{Error, Lab, Result, Verdict, rewrite};
use reconverge_plan::{Bench, Plan, Registry, Rewritten, RunErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in's name or a workload file
    target: String,
    /// Such as sort:scope=grid+queue:idle=8, or auto
    #[arg(long, value_name = "SPEC")]
    strategy: String,
    /// Write the PTX, the plan and a C++ launcher here
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What checks and times the rewrite
    #[arg(long, value_enum, default_value_t)]
    backend: BackendName,
    #[command(flatten)]
    options: WorkloadOptions,
}

pub fn run(args: &Args, registry: &Registry) -> Result<ExitCode> {
    let spec = registry.parse(&args.strategy)?;
    let job = args.options.job(&args.target, std::slice::from_ref(&args.strategy), registry)?;
    let lab = job.lab(&args.options.rig(args.backend.open()?.as_ref()))?;
    let refuse = |problem: String| {
        eprintln!("error: nothing is written, since {problem}");
        Ok(FAULT.into())
    };
    match lab.run(lab.baseline()) {
        Err(error) if error.kind == RunErrorKind::Fault => return refuse(format!("the baseline failed: {error}")),
        outcome => outcome.map_err(Error::new)?,
    };
    let Rewritten { plan, mut notes } = match lab.rewrite(registry, &spec) {
        Ok(rewritten) => rewritten,
        Err(failure) => return report_failure(&spec, &failure),
    };
    notes.push(match lab.check(&plan) {
        Ok(Verdict::Same) => format!("the outputs are the baseline's{}", speedup(&lab, &plan).unwrap_or_default()),
        Ok(Verdict::Unverified(reason)) => format!("the outputs are unverified: {reason}"),
        Ok(Verdict::Mismatch(reason)) => return refuse(format!("the rewrite's outputs differ: {reason}")),
        Err(error) => return refuse(format!("the rewrite failed: {error}")),
    });
    let name = &job.workload.name;
    let header = rewrite::write(&lab.data().bind(&plan), name, &format!("{name} after {spec}"), &args.out)?;
    print(format!("{}\nWrote module.ptx, plan.json and the launcher {}\n", notes.join("\n"), header.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn speedup(lab: &Lab, plan: &Plan) -> Option<String> {
    let [Ok(before), Ok(after)] = lab.confirm(&[lab.baseline(), plan])[..] else { return None };
    Some(format!("; the {} speed-up is {:.2}", if lab.measures() { "measured" } else { "predicted" }, before / after))
}
