//! Supervised processes: logged, watched, and killed with their group when dropped.

use std::collections::VecDeque;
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
use tokio::sync::{mpsc, watch};

use super::launch::BRIEFING_VARIABLE;
use super::{Host, Lab, namespaces};
use crate::journal::{Verdict, excerpt, one_line};
use crate::tools::Tool;

/// The longest line that a member may print.
pub(crate) const LINE_LIMIT: usize = 4 << 20;
const TAIL_LINES: usize = 16;

type OnLine = Arc<dyn Fn(&str) + Send + Sync>;

/// A process that is about to start. See [`Lab::process`].
pub struct Spawn {
    lab: Lab,
    name: String,
    command: Command,
    host: Host,
    vital: Option<Verdict>,
    remedy: String,
    on_line: OnLine,
    talks: bool,
    quiet: bool,
    clocked: bool,
    privileged: bool,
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

impl Lab {
    /// Prepares to run `command` under the name that the journal and messages use for it.
    pub fn process(&self, name: &str, command: Command) -> Spawn {
        let (lab, name) = (self.clone(), name.to_owned());
        Spawn {
            lab,
            name,
            command,
            host: Host::default(),
            vital: None,
            remedy: String::new(),
            on_line: Arc::new(|_| {}),
            talks: false,
            quiet: false,
            clocked: true,
            privileged: false,
        }
    }
}

impl Spawn {
    /// Runs it on `host` instead of on the lab's own network.
    pub(crate) fn on(self, host: &Host) -> Self {
        Self { host: host.clone(), ..self }
    }

    /// If it exits unbidden, every wait in the lab ends at once with `verdict`.
    pub fn vital(self, verdict: Verdict) -> Self {
        Self { vital: Some(verdict), ..self }
    }

    /// Marks it as a vital tool, whose exit is an error that tells how to get another build.
    pub(crate) fn tool(self, tool: Tool) -> Self {
        Self { vital: Some(Verdict::Error), remedy: format!("\n{}", tool.remedy()), ..self }
    }

    /// Connects its stdin and stdout to [`Process::tell`] and [`Process::lines`].
    pub fn talking(self) -> Self {
        Self { talks: true, ..self }
    }

    /// Shows each line of its output to `on_line`.
    pub(crate) fn overheard(self, on_line: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_line: Arc::new(on_line), ..self }
    }

    /// Keeps its output out of the merged journal. Its own log still has it.
    pub(crate) fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }

    /// With `false`, leaves it on real time even if the lab runs on the shared clock.
    pub(crate) fn clocked(self, clocked: bool) -> Self {
        Self { clocked, ..self }
    }

    /// Lets it configure the lab's network.
    pub(super) fn privileged(self) -> Self {
        Self { privileged: true, ..self }
    }

    /// Starts it.
    pub fn start(self) -> Result<Process> {
        let Self { lab, name, mut command, host, vital, remedy, on_line, talks, quiet, clocked, privileged } = self;
        if !command.get_envs().any(|(variable, _)| variable == "TMPDIR") {
            command.env("TMPDIR", lab.temporary_files());
        }
        command.env_remove(BRIEFING_VARIABLE).process_group(0);
        command.stdin(if talks { Stdio::piped() } else { Stdio::null() }).stdout(Stdio::piped()).stderr(Stdio::piped());
        if clocked {
            lab.clock().enrol(&mut command);
        }
        let prepare = move || {
            host.enter()?;
            if !privileged {
                namespaces::drop_privileges();
            }
            Ok(())
        };
        // SAFETY: `prepare` makes two plain system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
        let program = command.get_program().to_string_lossy().into_owned();
        let spawned = tokio::process::Command::from(command).spawn();
        let mut child = spawned.with_context(|| {
            let hint = if program.contains(' ') { ", or should its words be strings of their own" } else { "" };
            format!("can't start {name}: is `{program}` installed and executable{hint}?")
        })?;
        let id = Pid::from_raw(child.id().expect("not yet waited for") as i32);
        lab.clock().introduce(id.as_raw(), &name, clocked);

        let shared = Arc::new(Shared { vital: Mutex::new(vital), ..Shared::default() });
        let (lines, stdout) = mpsc::channel(256);
        let output = Output { lab: lab.clone(), name: name.clone(), shared: shared.clone(), on_line, quiet };
        let readers = [
            tokio::spawn(output.clone().read(child.stdout.take().expect("piped above"), talks.then_some(lines))),
            tokio::spawn(output.read(child.stderr.take().expect("piped above"), None)),
        ];
        let (exited, exit) = watch::channel(None);
        let process = Process {
            name: name.clone(),
            id,
            exit,
            shared: shared.clone(),
            stdin: child.stdin.take(),
            stdout: Some(stdout),
        };
        tokio::spawn(async move {
            let Ok(status) = child.wait().await else { return };
            let _ = nix::sys::signal::killpg(id, Signal::SIGKILL);
            shared.reaped.store(true, Ordering::Relaxed);
            // A daemon that it forked may keep the pipes open for good. The cell must not pass meanwhile.
            let _pacing = shared.vital.lock().expect("no holder panics").map(|_| lab.clock().pace());
            let _ = tokio::time::timeout(Duration::from_millis(500), futures_util::future::join_all(readers)).await;
            if !quiet && !shared.silenced.load(Ordering::Relaxed) {
                lab.note(&name, format!("ended with {status}"));
            }
            if let Some(verdict) = *shared.vital.lock().expect("no holder panics") {
                lab.alarm(verdict, format!("{name} ended with {status}{}{remedy}", shared.last_words()));
            }
            exited.send_replace(Some(status));
        });
        Ok(process)
    }
}

#[derive(Clone)]
struct Output {
    lab: Lab,
    name: String,
    shared: Arc<Shared>,
    on_line: OnLine,
    quiet: bool,
}

impl Output {
    async fn read(self, stream: impl AsyncRead + Unpin, listener: Option<mpsc::Sender<String>>) {
        let mut stream = BufReader::new(stream);
        let mut bytes = Vec::new();
        // One byte past the limit, so that a listener can tell that the line was too long.
        while let Ok(1..) = (&mut stream).take(LINE_LIMIT as u64 + 1).read_until(b'\n', &mut bytes).await {
            let line = String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']).to_owned();
            bytes.clear();
            (self.on_line)(&line);
            match self.quiet {
                _ if self.shared.silenced.load(Ordering::Relaxed) => {}
                true => self.lab.journal().detail(&self.name, excerpt(&line, 4000)),
                false => self.lab.note(&self.name, excerpt(&line, 4000)),
            }
            if let Some(listener) = &listener {
                let _ = listener.send(line).await;
            } else {
                let mut tail = self.shared.tail.lock().expect("no holder panics");
                if tail.len() >= TAIL_LINES {
                    tail.pop_front();
                }
                tail.push_back(excerpt(&line, 400));
            }
            tokio::task::consume_budget().await;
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
    pub(super) fn terminate(&self) {
        self.signal(Signal::SIGTERM);
        let (shared, id) = (self.shared.clone(), self.id);
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(3)).await;
            shared.signal(id, Signal::SIGKILL);
        });
    }

    /// Ends it, with `reason` among its last words.
    pub(super) fn kill_because(&self, reason: String) {
        self.shared.tail.lock().expect("no holder panics").push_back(format!("(killed, as {reason})"));
        self.signal(Signal::SIGKILL);
    }

    /// Changes what [`Spawn::vital`] set. With `None`, its exit raises no alarm.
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

    /// The end of its log, as a clause to append to a message; empty if it logged nothing.
    pub fn last_words(&self) -> String {
        self.shared.last_words()
    }

    /// Writes a line to a [talking](Spawn::talking) process.
    pub async fn tell(&mut self, line: &str) -> Result<()> {
        let stdin = self.stdin.as_mut().with_context(|| format!("{} has no stdin", self.name))?;
        stdin.write_all(format!("{line}\n").as_bytes()).await.with_context(|| format!("{} closed its stdin", self.name))
    }

    /// Keeps whatever it still does out of the evidence, which by now may be another cell's.
    pub(super) fn silence(&self) {
        self.shared.silenced.store(true, Ordering::Relaxed);
    }

    pub(crate) fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// The stdout of a [talking](Spawn::talking) process. Panics if taken twice.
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
