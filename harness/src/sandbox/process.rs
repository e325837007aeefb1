//! Supervised processes: logged, watched, and killed with their group when dropped.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
pub use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::ChildStdin;
use tokio::sync::{mpsc, oneshot, watch};

use super::handle::Sandbox;
use super::namespaces;
use crate::journal::{Blame, Event, Journal, Verdict, excerpt, one_line};

/// The longest line that a member may print.
pub(crate) const LINE_LIMIT: usize = 4 << 20;
const TAIL_LINES: usize = 16;
/// More than a pipe holds. Output past this, after a process has ended, is its daemon's.
const PIPE_LIMIT: usize = 2 << 20;

type OnLine = Arc<dyn Fn(&str) + Send + Sync>;

/// How to run a process.
pub(crate) struct ProcessSpec {
    /// What the journal and messages call it.
    pub name: String,
    pub command: Command,
    /// The network namespace to run it in, if not the sandbox's own.
    pub network: Option<Arc<File>>,
    /// The verdict that its exit brings.
    pub vital: Option<Verdict>,
    /// Ends the message about that exit.
    pub remedy: String,
    pub on_line: OnLine,
    /// Its stdin and stdout lead to [`Process::tell`] and [`Process::lines`].
    pub talks: bool,
    /// Its output goes to its own log only.
    pub quiet: bool,
    /// It keeps the capabilities that the sandbox has over its namespaces.
    pub privileged: bool,
}

/// A running process, with everything in its process group.
pub struct Process {
    name: String,
    id: Pid,
    exit: watch::Receiver<Option<ExitStatus>>,
    shared: Arc<Shared>,
    stdin: Option<ChildStdin>,
    stdout: Option<mpsc::Receiver<String>>,
}

#[derive(Default)]
struct Shared {
    tail: Mutex<VecDeque<String>>,
    /// The verdict that its exit would bring.
    vital: Mutex<Option<Verdict>>,
    /// From here on its id may be another process's.
    reaped: AtomicBool,
    silenced: AtomicBool,
}

impl ProcessSpec {
    pub fn new(name: &str, command: Command) -> Self {
        let (name, remedy, on_line) = (name.into(), String::new(), Arc::new(|_: &str| {}));
        Self {
            name,
            command,
            network: None,
            vital: None,
            remedy,
            on_line,
            talks: false,
            quiet: false,
            privileged: false,
        }
    }

    pub fn start(self, sandbox: &Sandbox) -> Result<Process> {
        let Self { name, mut command, network, vital, remedy, on_line, talks, quiet, privileged } = self;
        if !command.get_envs().any(|(variable, _)| variable == "TMPDIR") {
            command.env("TMPDIR", sandbox.folder("tmp")?);
        }
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.stdin(if talks { Stdio::piped() } else { Stdio::null() });
        let prepare = move || {
            network.as_deref().map_or(Ok(()), namespaces::enter_network)?;
            if !privileged {
                namespaces::drop_privileges();
            }
            Ok(())
        };
        // SAFETY: `prepare` makes plain system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
        let program = command.get_program().to_string_lossy().into_owned();
        let spawned = tokio::process::Command::from(command).spawn();
        let mut child = spawned.with_context(|| {
            let hint = if program.contains(' ') { ", or should its words be strings of their own" } else { "" };
            format!("can't start {name}: is `{program}` installed and executable{hint}?")
        })?;
        let id = Pid::from_raw(child.id().expect("not yet waited for") as i32);

        let shared = Arc::new(Shared { vital: Mutex::new(vital), ..Shared::default() });
        let ((lines, stdout), (ended, has_ended)) = (mpsc::channel(256), watch::channel(false));
        let (sandbox, journal) = (sandbox.clone(), sandbox.journal().clone());
        let output = Output { journal, name: name.clone(), shared: shared.clone(), on_line, quiet, has_ended };
        let drained = [
            output.clone().follow(child.stdout.take().expect("piped above"), talks.then_some(lines)),
            output.follow(child.stderr.take().expect("piped above"), None),
        ];
        let (exited, exit) = watch::channel(None);
        let (stdin, stdout) = (child.stdin.take(), Some(stdout));
        let process = Process { name: name.clone(), id, exit, shared: shared.clone(), stdin, stdout };
        tokio::spawn(async move {
            let Ok(status) = child.wait().await else { return };
            let _ = nix::sys::signal::killpg(id, Signal::SIGKILL);
            shared.reaped.store(true, Ordering::Relaxed);
            ended.send_replace(true);
            futures_util::future::join_all(drained).await;
            if !quiet && !shared.silenced.load(Ordering::Relaxed) {
                sandbox.journal().note(&name, format!("ended with {status}"));
            }
            if let Some(verdict) = *shared.vital.lock().expect("no holder panics") {
                let reason = format!("{name} ended with {status}{}{remedy}", shared.last_words());
                sandbox.raise_alarm(verdict.because(reason).blame(&[(&name, "no-crash")]));
            }
            exited.send_replace(Some(status));
        });
        Ok(process)
    }
}

/// Carries a process's output to the journal.
#[derive(Clone)]
struct Output {
    journal: Journal,
    name: String,
    shared: Arc<Shared>,
    on_line: OnLine,
    quiet: bool,
    has_ended: watch::Receiver<bool>,
}

impl Output {
    /// The returned future resolves once the process has ended and all that it wrote has been read. That can be long
    /// before the pipe closes, which a daemon that it forked may keep open for good.
    fn follow(
        self,
        stream: impl AsyncRead + Unpin + Send + 'static,
        listener: Option<mpsc::Sender<String>>,
    ) -> oneshot::Receiver<()> {
        let (undrained, drained) = oneshot::channel();
        tokio::spawn(async move {
            let (mut stream, mut bytes, mut undrained, mut late) =
                (BufReader::new(stream), Vec::new(), Some(undrained), 0);
            loop {
                // One byte past the limit, so that a listener can tell that the line was too long.
                let mut limited = (&mut stream).take(LINE_LIMIT as u64 + 1);
                let Ok(length @ 1..) = self.unless_stuck(limited.read_until(b'\n', &mut bytes), &mut undrained).await
                else {
                    return;
                };
                let line = String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']).to_owned();
                bytes.clear();
                self.log(&line, listener.is_some());
                if let Some(listener) = &listener {
                    let _ = self.unless_stuck(listener.send(line), &mut undrained).await;
                }
                late += if *self.has_ended.borrow() { length } else { 0 };
                undrained.take_if(|_| late > PIPE_LIMIT);
                tokio::task::consume_budget().await;
            }
        });
        drained
    }

    /// Awaits `step`. If that has to wait after the process has ended, its output counts as read.
    async fn unless_stuck<T>(&self, step: impl Future<Output = T>, undrained: &mut Option<oneshot::Sender<()>>) -> T {
        let (mut step, mut has_ended) = (std::pin::pin!(step), self.has_ended.clone());
        tokio::select! {
            biased;
            value = &mut step => return value,
            _ = has_ended.wait_for(|has_ended| *has_ended) => *undrained = None,
        }
        step.await
    }

    fn log(&self, line: &str, is_an_event: bool) {
        (self.on_line)(line);
        match excerpt(line, 4000) {
            _ if self.shared.silenced.load(Ordering::Relaxed) => {}
            text if self.quiet => self.journal.detail(&self.name, text),
            text if is_an_event => self.journal.event(&self.name, Event::of_member(text)),
            text => self.journal.note(&self.name, text),
        }
        if !is_an_event {
            let mut tail = self.shared.tail.lock().expect("no holder panics");
            if tail.len() >= TAIL_LINES {
                tail.pop_front();
            }
            tail.push_back(excerpt(line, 400));
        }
    }
}

impl Shared {
    fn signal(&self, group: Pid, signal: Signal) {
        if !self.reaped.load(Ordering::Relaxed) {
            let _ = nix::sys::signal::killpg(group, signal);
        }
    }

    fn last_words(&self) -> String {
        let tail = self.tail.lock().expect("no holder panics");
        let lines: String = tail.iter().map(|line| format!("\n    {}", one_line(line))).collect();
        if lines.is_empty() { lines } else { format!("; its log ends:{lines}") }
    }
}

impl Process {
    /// Its name in the journal.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Its process id, as seen inside the lab.
    pub fn id(&self) -> u32 {
        self.id.as_raw() as u32
    }

    /// Sends `signal` to its process group, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        self.shared.signal(self.id, signal);
    }

    /// Asks it to end, and ends it if it has not in a few seconds.
    pub(crate) fn terminate(&self) {
        self.signal(Signal::SIGTERM);
        let (shared, id) = (self.shared.clone(), self.id);
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(3)).await;
            shared.signal(id, Signal::SIGKILL);
        });
    }

    /// Ends it, with `reason` among its last words.
    pub(crate) fn kill_because(&self, reason: String) {
        self.shared.tail.lock().expect("no holder panics").push_back(format!("(killed, as {reason})"));
        self.signal(Signal::SIGKILL);
    }

    /// Changes what [`Spawn::vital`](crate::lab::Spawn::vital) set. With `None`, its exit raises no alarm.
    pub(crate) fn set_vital(&self, verdict: Option<Verdict>) {
        *self.shared.vital.lock().expect("no holder panics") = verdict;
    }

    /// Resolves when it has ended and its output is in the journal.
    pub fn exited(&self) -> impl Future<Output = ExitStatus> + use<> {
        let mut exit = self.exit.clone();
        async move {
            let status = exit.wait_for(Option::is_some).await.ok().and_then(|status| *status);
            match status {
                Some(status) => status,
                None => std::future::pending().await,
            }
        }
    }

    /// Gives [`Process::last_words`] at any later time.
    pub(crate) fn log_reader(&self) -> impl Fn() -> String + use<> {
        let shared = self.shared.clone();
        move || shared.last_words()
    }

    /// The end of its log, as a clause to append to a message; empty if it logged nothing.
    pub fn last_words(&self) -> String {
        self.shared.last_words()
    }

    /// Writes a line to a [talking](crate::lab::Spawn::talking) process.
    pub async fn tell(&mut self, line: &str) -> Result<()> {
        let stdin = self.stdin.as_mut().with_context(|| format!("{} has no stdin", self.name))?;
        stdin.write_all(format!("{line}\n").as_bytes()).await.with_context(|| format!("{} closed its stdin", self.name))
    }

    /// Keeps whatever it still does out of the evidence, which by now may be another cell's.
    pub(crate) fn silence(&self) {
        self.shared.silenced.store(true, Ordering::Relaxed);
    }

    pub(crate) fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// The stdout of a [talking](crate::lab::Spawn::talking) process. Panics if taken twice.
    pub fn lines(&mut self) -> mpsc::Receiver<String> {
        self.stdout.take().expect("stdout is taken once")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.set_vital(None);
        self.signal(Signal::SIGKILL);
    }
}
