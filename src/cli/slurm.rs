//! `reconverge slurm`: an sbatch script, meant to be edited, that runs a sweep as a job array over `--shard`.

use super::{Cli, print};
use crate::{Error, Result};
use clap::Parser;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The number of tasks in the array
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    shards: u32,
    /// The partition to run in
    #[arg(long, value_name = "NAME", value_parser = word)]
    partition: Option<String>,
    /// The account to charge
    #[arg(long, value_name = "NAME", value_parser = word)]
    account: Option<String>,
    /// The GPUs for each task, such as 1 or h100:1
    #[arg(long, value_name = "GPUS", value_parser = word)]
    gpus: Option<String>,
    /// The time limit of each task
    #[arg(long, value_name = "TIME", value_parser = word, default_value = "01:00:00")]
    time: String,
    /// The cores for each task
    #[arg(long, value_name = "N", default_value_t = 1)]
    cpus: u32,
    /// What would follow `reconverge run`, with --out
    #[arg(last = true, required = true, value_name = "RUN ARGUMENTS")]
    run: Vec<String>,
}

/// sbatch has quoting rules of its own, so its options take only what needs none.
fn word(text: &str) -> std::result::Result<String, String> {
    let plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.,:@/".contains(c));
    if plain { Ok(text.into()) } else { Err("use letters, digits and _ - . , : @ / only".into()) }
}

fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String> {
    shlex::try_join(words).map_err(Error::new)
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let words = || args.run.iter().map(String::as_str);
    let checked = Cli::try_parse_from(["reconverge", "run", "--shard", "1/1"].into_iter().chain(words()));
    checked.unwrap_or_else(|error| error.exit());
    let (program, here) = (std::env::current_exe().map_err(Error::new)?, std::env::current_dir().map_err(Error::new)?);

    let options = [
        ("job-name", Some("reconverge".to_owned())),
        ("array", Some(format!("1-{}", args.shards))),
        ("time", Some(args.time.clone())),
        ("cpus-per-task", Some(args.cpus.to_string())),
        ("partition", args.partition.clone()),
        ("account", args.account.clone()),
        ("gpus", args.gpus.clone()),
    ];
    let mut lines = vec!["#!/bin/bash".to_owned()];
    lines.extend(options.into_iter().filter_map(|(name, value)| Some(format!("#SBATCH --{name}={}", value?))));
    lines.extend([
        "# Submit this with sbatch, and again to resume. Then `reconverge chart` on its --out folder joins the shards."
            .into(),
        "set -euo pipefail".into(),
        format!("cd {}", quoted([&*here.to_string_lossy()])?),
        format!(
            "{} run --shard \"$SLURM_ARRAY_TASK_ID/{}\" {}\n",
            quoted([&*program.to_string_lossy()])?,
            args.shards,
            quoted(words())?
        ),
    ]);
    print(lines.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}
