//! `reconverge calibrate`: measures the GPU with microbenchmarks, and prints a machine file for the model.

use crate::{Error, Result};
use reconverge_cuda::Gpu;
use reconverge_plan::Machine;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The machine, by name or file, that gives what an SM holds: threads, blocks, registers and shared memory
    #[arg(long, value_name = "NAME|FILE", default_value = "h100")]
    like: String,
    /// The new machine's name
    #[arg(long, default_value = "calibrated")]
    name: String,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let like = Machine::load(&args.like)?;
    let gpu = Gpu::open().map_err(Error::new)?;
    let base = Machine { name: args.name.clone(), description: gpu.info().to_string(), sms: gpu.info().sms, ..like };
    let machine = reconverge_model::calibrate(&gpu, &base).map_err(Error::new)?;
    super::print(machine.to_toml()).map(|()| ExitCode::SUCCESS)
}
