//! A worker process, and what it already holds.

use super::{Inputs, Text, failure};
use crate::protocol::channel::{self, Channel};
use crate::protocol::{self, Info, Key, Reply, Request, TIMED_OUT, WORKER_VARIABLE};
use reconverge_plan::{RunError, RunErrorKind};
use std::collections::HashSet;
use std::io::{self, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Past this many, the worker unloads its modules, so that a long sweep does not fill the card with code.
const MOST_MODULES: usize = 1024;

pub struct Process {
    child: Child,
    channel: BufReader<Channel>,
    modules: HashSet<Key>,
    inputs: Option<Key>,
}

impl Process {
    pub fn start() -> Result<(Process, Info), RunError> {
        let unavailable = |problem: String| RunError::new(RunErrorKind::Unavailable, problem);
        if !crate::worker::can_serve() {
            return Err(unavailable("this program cannot use a GPU: its `main` must call `serve_if_worker`".into()));
        }
        let mut worker =
            Process::spawn().map_err(|error| unavailable(format!("cannot start a GPU worker: {error}")))?;
        match worker.receive() {
            Ok(Reply::Opened(info)) => Ok((worker, info)),
            Ok(other) => Err(unavailable(failure(other).message)),
            Err(_) => Err(unavailable(worker.cause_of_death(Duration::ZERO).message)),
        }
    }

    fn spawn() -> io::Result<Process> {
        let (ours, theirs) = channel::create()?;
        let mut command = Command::new(std::env::current_exe()?);
        // What kernels print would repeat with every timed run, and break our own output.
        let child = command.env(WORKER_VARIABLE, "1").stdin(theirs).stdout(Stdio::null()).spawn()?;
        Ok(Process { child, channel: BufReader::new(ours), modules: HashSet::new(), inputs: None })
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        protocol::send(self.channel.get_mut(), request)
    }

    pub fn receive(&mut self) -> io::Result<Reply> {
        protocol::receive(&mut self.channel)
    }

    pub fn receive_bytes(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.channel.read_exact(bytes)
    }

    pub fn has(&self, (key, _): &Text) -> bool {
        self.modules.contains(key)
    }

    /// Sends those of the modules that the worker lacks.
    pub fn load(&mut self, texts: &[Text]) -> io::Result<()> {
        if self.modules.len() > MOST_MODULES {
            self.modules.clear();
            self.send(&Request::Forget)?;
        }
        let new = texts.iter().filter(|(key, _)| self.modules.insert(*key));
        let request = Request::Load(new.map(|(key, text)| (*key, text.to_string())).collect());
        self.send(&request)
    }

    /// Sends the inputs, unless they are the ones that the worker has.
    pub fn set_inputs(&mut self, Inputs { key, arrays }: Inputs) -> io::Result<()> {
        if self.inputs.replace(key) == Some(key) {
            return Ok(());
        }
        let layout = arrays.iter().map(|(name, array)| (name.clone(), array.element(), array.len()));
        self.send(&Request::Inputs(layout.collect()))?;
        arrays.values().try_for_each(|array| self.channel.get_mut().write_all(array.bytes()))
    }

    /// Whether a worker that has stopped answering was ended by its time limit.
    pub fn timed_out(&mut self) -> bool {
        // A process that is already ending keeps its own status.
        _ = self.child.kill();
        self.child.wait().is_ok_and(|status| status.code() == Some(TIMED_OUT))
    }

    /// Why the worker stopped answering.
    pub fn cause_of_death(mut self, limit: Duration) -> RunError {
        let message = match (self.timed_out(), self.child.wait()) {
            (true, _) => {
                format!("stopped after {limit:?} on the GPU: a runaway loop or a deadlock? The model can name the line")
            }
            (_, Ok(status)) => format!("the GPU's worker process ended ({status})"),
            (_, Err(error)) => format!("the GPU's worker process was lost: {error}"),
        };
        RunError::new(RunErrorKind::Fault, message)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
