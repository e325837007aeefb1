//! Starts a process in the lab: on one of its hosts, and on its clock.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use super::briefing::BRIEFING_VARIABLE;
use super::handle::Lab;
use crate::clock::Timers;
use crate::journal::Verdict;
use crate::net::Host;
use crate::sandbox::{Descendants, Process, ProcessSpec};
use crate::tools::Tool;

/// A process that is about to start. See [`Lab::process`].
pub struct Spawn {
    lab: Lab,
    spec: ProcessSpec,
    timers: Timers,
}

impl Lab {
    /// Prepares to run `command` under the name that the journal and messages use for it.
    pub fn process(&self, name: &str, mut command: Command) -> Spawn {
        command.env_remove(BRIEFING_VARIABLE);
        Spawn { lab: self.clone(), spec: ProcessSpec::new(name, command), timers: Timers::Exact }
    }

    /// The command that a user's program and its first arguments make. A tool stands in where the machine lacks it.
    pub(crate) fn program(&self, words: &[OsString]) -> Result<Command> {
        let (program, arguments) = words.split_first().context("a member's command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.programs_folder().get().map_or(Path::new("."), PathBuf::as_path));
        self.put_within_reach(program, &mut command).map(|()| command)
    }

    /// Lets `command` find `program` by its name, if the machine lacks it and a tool has it.
    pub(crate) fn put_within_reach(&self, program: &OsStr, command: &mut Command) -> Result<()> {
        if let Some(tool) = Tool::that_provides(program).filter(|_| which::which(program).is_err()) {
            self.tool(tool)?.put_within_reach_of(command);
        }
        Ok(())
    }

    /// Stops `process` and its descendants where they are, or lets them go on. Returns how many there are.
    pub(crate) async fn set_stopped(&self, process: &Process, stopped: bool) -> Result<usize> {
        let signal = if stopped { Signal::SIGSTOP } else { Signal::SIGCONT };
        process.signal(signal);
        let family = Descendants::family_of(process.id());
        let count = family.signal(signal);
        // A traced process also shows as stopped for a moment at some calls.
        self.pause(Duration::ZERO).await?;
        let has_obeyed = async || Ok(family.are_stopped().iter().all(|is_stopped| *is_stopped == stopped));
        let no_effect = Verdict::Inconclusive.because(format!("{signal} had no effect on {}", process.name()));
        ensure!(self.poll(Duration::from_secs(5), has_obeyed).await?, no_effect);
        Ok(count)
    }
}

impl Spawn {
    fn with(mut self, change: impl FnOnce(&mut ProcessSpec)) -> Self {
        change(&mut self.spec);
        self
    }

    /// Runs it on `host` instead of on the lab's own network.
    pub(crate) fn on(self, host: &Host) -> Self {
        self.with(|spec| spec.network = host.network.clone())
    }

    /// If it exits unbidden, every wait in the lab ends at once with `verdict`.
    pub fn vital(self, verdict: Verdict) -> Self {
        self.with(|spec| spec.vital = Some(verdict))
    }

    /// Adds this to the message about such an exit.
    pub(crate) fn explained(self, remark: String) -> Self {
        self.with(|spec| spec.remedy = format!("\n{remark}"))
    }

    /// Marks it as a vital tool, whose exit is an error that tells how to get another build.
    pub(crate) fn tool(self, tool: Tool) -> Self {
        self.vital(Verdict::Error).timers(Timers::Coarse).explained(tool.remedy())
    }

    /// Connects its stdin and stdout to [`Process::tell`] and [`Process::lines`].
    pub fn talking(self) -> Self {
        self.with(|spec| spec.talks = true)
    }

    /// Shows each line of its output to `on_line`.
    pub(crate) fn on_each_line(self, on_line: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.with(|spec| spec.on_line = Arc::new(on_line))
    }

    /// Keeps its output out of the merged journal. Its own log still has it.
    pub(crate) fn quiet(self) -> Self {
        self.with(|spec| spec.quiet = true)
    }

    /// How it follows the shared clock, if the lab runs on that.
    pub(crate) fn timers(self, timers: Timers) -> Self {
        Self { timers, ..self }
    }

    /// Starts it.
    pub fn start(mut self) -> Result<Process> {
        self.lab.clock().enrol(&mut self.spec.command, self.timers);
        self.spec.start(self.lab.sandbox())
    }
}
