//! `reconverge doctor`: tries each part, and says what is missing and what works without it.

use super::options::CompilerOption;
use crate::workload::{Overrides, Size, Workload};
use crate::{Error, Lab, Result, Rig, files};
use reconverge_cuda::{Compiler, Gpu};
use reconverge_plan::{Arrays, Machine};
use std::process::ExitCode;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    compiler: CompilerOption,
}

/// A small built-in of integer arithmetic, on which the model and a GPU must agree.
fn sample_outputs(rig: &Rig) -> Result<Arrays> {
    let workload = Workload::load("ragged", None)?;
    let data = workload.data(Size::Model, &Overrides::from([("n".into(), 1024u32.into())]))?;
    Lab::new(&workload.plan, data, rig).outputs(&workload.plan).map_err(Error::new)
}

fn compiler(command: Option<&str>) -> Result<String> {
    let compiler = Compiler::find(command).map_err(Error::new)?;
    let folder = tempfile::tempdir().map_err(Error::new)?;
    let source = folder.path().join("doctor.cu");
    files::write(&source, "__global__ void doctor(int* out) { *out = 1; }\n")?;
    compiler.compile(&source, &[]).map_err(Error::new)?;
    Ok(compiler.describe().to_string())
}

fn gpu(rig: &Rig, expected: &Arrays) -> Result<String> {
    let gpu = Arc::new(Gpu::open().map_err(Error::new)?);
    match sample_outputs(&Rig { gpu: Some(gpu.clone()), ..rig.clone() })? == *expected {
        true => Ok(gpu.info().to_string()),
        false => Err(Error(format!("{} gives other outputs than the model", gpu.info()))),
    }
}

/// Only the model has to work.
pub fn run(args: &Args) -> Result<ExitCode> {
    let rig = Rig::new(Machine::h100());
    let expected = sample_outputs(&rig)?;
    let model = format!("reconverge {}, on {} threads", env!("CARGO_PKG_VERSION"), rayon::current_num_threads());
    let parts = [
        ("model", Ok(model), ""),
        ("compiler", compiler(args.compiler.compiler.as_deref()), "Built-ins and .ptx files work without it."),
        ("gpu", gpu(&rig, &expected), "Only --backend gpu needs it."),
    ];
    for (part, state, without) in parts {
        super::print(match state {
            Ok(description) => format!("{part:9}ok: {description}\n"),
            Err(error) => {
                format!("{part:9}not available: {}\n", format!("{error}\n{without}").replace('\n', "\n         "))
            }
        })?;
    }
    Ok(ExitCode::SUCCESS)
}
