//! The options that several commands share.

use crate::experiment::Choices;
use crate::lab::WHOLE_PROFILE_THREADS;
use crate::runner::Job;
use crate::workload::Workload;
use crate::{Error, Result, Rig};
use reconverge_cuda::Gpu;
use reconverge_plan::{Expr, Machine, Registry};
use std::sync::Arc;
use std::time::Duration;

pub const GPU_SECONDS: u32 = 30;

#[derive(clap::Args)]
pub struct CompilerOption {
    /// The command that compiles .cu files, in place of the nvcc that is found
    #[arg(long, value_name = "COMMAND", env = "RECONVERGE_NVCC")]
    pub compiler: Option<String>,
}

/// What to load, and what the model imitates.
#[derive(clap::Args)]
pub struct WorkloadOptions {
    /// The GPU that the model imitates [default: h100]
    #[arg(long, value_name = "NAME|FILE")]
    machine: Option<String>,
    /// Run the whole grid on N of the machine's SMs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    sms: Option<u32>,
    /// Override a parameter; repeatable
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, Expr)>,
    /// Profile a sample of the blocks when a launch has more threads than this
    #[arg(long, value_name = "THREADS", default_value_t = WHOLE_PROFILE_THREADS)]
    sample_above: u64,
    /// The model stops a launch as a runaway after this many warp instructions in which no warp ends
    #[arg(long, value_name = "COUNT", default_value_t = reconverge_model::DEFAULT_LIMIT)]
    max_instructions: u64,
    #[command(flatten)]
    compiler: CompilerOption,
}

fn setting(text: &str) -> std::result::Result<(String, Expr), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().into(), value.parse()?))
}

impl WorkloadOptions {
    /// `strategies` are specs as the user wrote them.
    pub fn choices(&self, strategies: &[String], registry: &Registry) -> Result<Choices> {
        Ok(Choices {
            specs: strategies.iter().map(|spec| registry.parse(spec)).collect::<std::result::Result<_, _>>()?,
            machine: self.machine.as_deref().map(Machine::load).transpose()?,
            sms: self.sms,
            overrides: self.settings.iter().cloned().collect(),
            profile_seed: None,
            compiler: self.compiler.compiler.clone(),
        })
    }

    /// The job for one workload, which is a built-in's name or a file.
    pub fn job(&self, target: &str, strategies: &[String], registry: &Registry) -> Result<Job> {
        let choices = self.choices(strategies, registry)?;
        let job = choices.job(Workload::load(target, choices.compiler.as_deref())?, registry)?;
        choices.check(std::iter::once(&job))?;
        Ok(job)
    }

    /// For [`Job::lab`], which puts in the job's machine.
    pub fn rig(&self, gpu: Option<&Arc<Gpu>>) -> Rig {
        let gpu = gpu.map(|gpu| gpu.clone() as _);
        Rig {
            gpu,
            whole_profile_threads: self.sample_above,
            runaway_instructions: self.max_instructions,
            ..Rig::new(Machine::h100())
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum BackendName {
    /// The warp model, which predicts times
    #[default]
    Model,
    /// A real GPU, through its driver
    Gpu,
}

impl BackendName {
    /// The GPU, if that is the back end.
    pub fn open(self) -> Result<Option<Arc<Gpu>>> {
        self.open_with_limit(GPU_SECONDS)
    }

    /// As [`Self::open`], where a run that takes more than `seconds` counts as hung.
    pub fn open_with_limit(self, seconds: u32) -> Result<Option<Arc<Gpu>>> {
        let limited = |gpu: Gpu| Arc::new(gpu.with_time_limit(Duration::from_secs(seconds.into())));
        (self == BackendName::Gpu).then(|| Gpu::open().map(limited).map_err(Error::new)).transpose()
    }
}
