//! `exec:PATH`: any program that reads a plan folder and writes one is a strategy.
//!
//! The program is the user's own and runs with the user's rights. What it writes is verified and checked like any
//! other rewrite, and a crash or a hang costs only its own row.

use crate::{Error, Result, files};
use reconverge_plan::{Context, Failure, Plan, Registry, Rewritten, Strategy};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use wait_timeout::ChildExt;

const PREFIX: &str = "exec:";
/// The exit status by which a program declines.
const DECLINED: i32 = 3;
const DEFAULT_SECONDS: f64 = 60.0;
/// Only this much of the end of what a program prints is kept.
const MOST_PRINTED: u64 = 4096;

/// An outside program as a strategy. It is run as `PROGRAM IN OUT`; docs/plug-ins.md has the contract.
pub struct Exec {
    name: String,
    program: PathBuf,
    limit: Duration,
}

impl Exec {
    /// The strategy `exec:PATH`. It may take `$RECONVERGE_EXEC_SECONDS`, or a minute, for each plan.
    pub fn new(path: &str) -> Result<Exec> {
        let program = std::path::absolute(path).map_err(|_| Error::new("write the program's path after `exec:`"))?;
        std::fs::metadata(&program).map_err(|error| Error::about(Path::new(path), error))?;
        let seconds = std::env::var("RECONVERGE_EXEC_SECONDS").map_or(Some(DEFAULT_SECONDS), |text| text.parse().ok());
        let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let limit = limit.ok_or_else(|| Error::new("RECONVERGE_EXEC_SECONDS must be a number of seconds"))?;
        Ok(Exec { name: format!("{PREFIX}{path}"), program, limit })
    }

    /// The registry with every program that a spec, such as `exec:./mine.py+sort`, names.
    pub fn register(registry: Registry, spec: &str) -> Result<Registry> {
        let mut paths = spec.split('+').filter_map(|stage| stage.trim().strip_prefix(PREFIX));
        paths.try_fold(registry, |registry, path| Ok(registry.with(Exec::new(path)?)))
    }

    /// How the program ended, if it did in time, and what it printed on its two streams.
    fn call(&self, input: &Path, output: &Path) -> io::Result<(Option<ExitStatus>, String, String)> {
        std::fs::create_dir(output)?;
        // Files, unlike pipes, never fill up, nor stay open in some child of the program.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let mut command = Command::new(&self.program);
        command.args([input, output]).stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let mut child = command.spawn()?;
        let status = child.wait_timeout(self.limit)?;
        if status.is_none() {
            child.kill()?;
            child.wait()?;
        }
        Ok((status, tail(stdout)?, tail(stderr)?))
    }
}

impl Strategy for Exec {
    fn name(&self) -> &str {
        &self.name
    }

    fn summary(&self) -> &str {
        "An outside program that reads a plan folder and writes one"
    }

    fn rewrite(&self, plan: Plan, context: &Context) -> std::result::Result<Rewritten, Failure> {
        let broken = |problem: String| Failure::Broken(format!("`{}` {problem}", self.name));
        let folder = tempfile::tempdir().map_err(|error| broken(format!("has no folder to work in: {error}")))?;
        let (input, output) = (folder.path().join("in"), folder.path().join("out"));
        plan.write_folder(&input).map_err(Failure::Broken)?;
        plan.write_profile(&input, context.profile, context.machine).map_err(Failure::Broken)?;

        let advice = "it must be executable, and a script must start with a #! line that has no carriage return";
        let called = self.call(&input, &output).map_err(|error| broken(format!("cannot run: {error}; {advice}")));
        match called? {
            (None, ..) => Err(broken(format!("was stopped after {:?}; see RECONVERGE_EXEC_SECONDS", self.limit))),
            (Some(status), printed, _) if status.success() => Ok(Rewritten {
                plan: Plan::read_folder(&output).map_err(|problem| broken(format!("wrote a bad plan: {problem}")))?,
                notes: printed.lines().map(String::from).collect(),
            }),
            (Some(status), printed, _) if status.code() == Some(DECLINED) => {
                Err(Failure::declined(if printed.is_empty() { "it gave no reason".into() } else { printed }))
            }
            (Some(status), _, complaint) => Err(broken(format!("failed ({status})\n{complaint}").trim_end().into())),
        }
    }
}

fn tail(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_PRINTED)))?;
    file.take(MOST_PRINTED).read_to_end(&mut bytes)?;
    Ok(files::text(&bytes).trim().into())
}
