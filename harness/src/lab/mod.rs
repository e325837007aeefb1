//! The lab: supervised processes, hosts and links, the fault proxy, the clock and the leak audit.
//!
//! Start with [`Lab`], which a cell's body is given. The lab knows nothing of browsers or protocols.

pub(crate) mod audit;
mod clock;
mod copy;
mod init;
mod keeper;
mod known;
pub(crate) mod launch;
mod namespaces;
mod network;
mod process;
pub(crate) mod proxy;
mod random;
mod scratch;
mod troupe;
pub(crate) mod udp;
mod wire;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;

pub use self::clock::Clock;
use self::launch::{Briefing, Obstacle};
pub(crate) use self::network::Attachment;
pub(crate) use self::network::Host;
pub(crate) use self::process::LINE_LIMIT;
pub use self::process::{Process, Signal, Spawn};
pub use self::proxy::{Direction, Link};
pub(crate) use self::random::Random;
pub(crate) use self::scratch::Scratch;
pub(crate) use self::troupe::{Troupe, emit, recent};
pub(crate) use self::udp::{Impairment, UdpCounts, UdpLink};
pub(crate) use self::wire::Wire;
use crate::journal::{CellResult, Journal, Stop, Verdict, file_name};
use crate::tools::{Program, Tool};

/// The first argument with which any executable that links this crate acts as the `crosswire` command.
pub(crate) const SELF_MARK: &str = "--as-crosswire";

/// The `crosswire` command of the build that is running.
///
/// Every executable that links this crate can act as the command, so tests need no installed copy.
pub fn own_command() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("can't find this executable")?);
    command.arg(SELF_MARK);
    Ok(command)
}

/// Runs `work` on one thread, which is all that a controller needs and is cheap for the clock to watch.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(outcome)
}

/// The private machine in which a cell runs. Clones share it.
#[derive(Clone)]
pub struct Lab(Arc<Shared>);

struct Shared {
    briefing: Briefing,
    journal: Journal,
    clock: Clock,
    alarm: watch::Sender<Option<Stop>>,
    result: Mutex<CellResult>,
    hosts: AtomicU32,
    programs_folder: std::sync::OnceLock<PathBuf>,
    port_claims: Mutex<Vec<std::fs::File>>,
    /// Whether a tool can be fetched from here.
    online: bool,
}

impl Lab {
    fn new(briefing: Briefing, journal: Journal, online: bool) -> Result<Self> {
        let (alarm, result, hosts, programs_folder, port_claims) = Default::default();
        let lab = Self(Arc::new(Shared {
            briefing,
            journal,
            clock: Clock::new(),
            alarm,
            result,
            hosts,
            programs_folder,
            port_claims,
            online,
        }));
        lab.folder("tmp")?;
        Ok(lab)
    }

    /// Supervision without isolation or evidence, for a program that runs outside any cell.
    /// Its files go when the returned guard does.
    pub(crate) fn standalone(name: &str) -> Result<(Self, impl Sized + use<>)> {
        let scratch = Scratch::new(name)?;
        let briefing =
            Briefing { scratch: scratch.path().to_owned(), portable: Some(name.into()), ..Briefing::default() };
        Ok((Self::new(briefing, Journal::discarding(), true)?, scratch))
    }

    /// The cell's evidence.
    pub fn journal(&self) -> &Journal {
        &self.0.journal
    }

    /// Records a line in the journal.
    pub fn note(&self, who: &str, what: impl Display) {
        self.0.journal.note(who, what);
    }

    /// The lab's time.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// Whether the lab has no namespaces, and so shares the machine's loopback.
    pub fn is_portable(&self) -> bool {
        self.0.briefing.portable.is_some()
    }

    /// Ends the cell as `unsupported` in portable mode.
    pub fn require_namespaces(&self, purpose: &str) -> Result<()> {
        let Some(reason) = &self.0.briefing.portable else { return Ok(()) };
        Err(Verdict::Unsupported.because(format!(
            "{purpose} needs namespaces, and {reason}. Use Linux; on Ubuntu, `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` allows them"
        )))
    }

    /// A tool from the cache. If it is missing, the cell starts again once it has been fetched.
    pub fn tool(&self, tool: Tool) -> Result<Program> {
        let program = if self.0.online { tool.provide()? } else { tool.find()?.ok_or(Obstacle::Missing(tool))? };
        if !program.version.is_empty() {
            self.record(|result| result.tools.insert(tool.name().into(), program.version.clone()));
        }
        if let Some(origin) = &program.origin {
            self.record(|result| result.tools.insert(format!("{}-origin", tool.name()), origin.clone()));
        }
        Ok(program)
    }

    /// A folder that lasts as long as the lab.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.0.briefing.scratch.join(file_name(name));
        std::fs::create_dir_all(&folder).with_context(|| format!("can't create {}", folder.display()))?;
        Ok(folder)
    }

    fn temporary_files(&self) -> PathBuf {
        self.0.briefing.scratch.join("tmp")
    }

    /// Waits for `event` for at most `limit` of lab time; `None` means that the time ran out.
    ///
    /// Fails at once if a vital process dies meanwhile.
    pub async fn within<T>(&self, limit: Duration, event: impl Future<Output = T>) -> Result<Option<T>> {
        let limited = async {
            tokio::select! {
                biased;
                value = event => Some(value),
                () = self.clock().deadline(limit) => None,
            }
        };
        self.unless_alarmed(limited).await
    }

    /// Like [`Lab::within`], for set-up: running out of time is an error that names `what` was awaited.
    pub async fn wait_for<T>(&self, what: &str, limit: Duration, event: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = self.within(limit, event).await.with_context(|| format!("while waiting for {what}"))?;
        outcome.with_context(|| format!("waited {} in vain for {what}", humantime::format_duration(limit)))?
    }

    /// Lets `time` pass, unless a vital process dies first.
    pub(crate) async fn pause(&self, time: Duration) -> Result<()> {
        self.within(time, std::future::pending::<()>()).await.map(drop)
    }

    /// Waits until `server`, on the lab's own network, accepts connections on `port`.
    pub(crate) async fn wait_for_port(&self, server: &Process, port: u16) -> Result<()> {
        const LIMIT: Duration = Duration::from_secs(60);
        let (started, what) = (self.clock().now(), format!("{} to listen on port {port}", server.name()));
        // No event tells of another process's `listen`.
        while let Err(refusal) = proxy::dial(port).await {
            let waited = self.clock().now() - started;
            ensure!(
                waited < LIMIT,
                "waited {} s in vain for {what}: {refusal}; check its `port`{}",
                LIMIT.as_secs(),
                server.last_words()
            );
            let pause = (waited / 50).max(Duration::from_millis(1));
            self.pause(pause).await.with_context(|| format!("while waiting for {what}"))?;
        }
        Ok(())
    }

    /// Ends every wait in the lab, and so the cell. The first alarm stands.
    pub(crate) fn alarm(&self, verdict: Verdict, reason: String) {
        self.0.alarm.send_if_modified(|alarm| alarm.is_none() && alarm.replace(Stop { verdict, reason }).is_none());
    }

    /// Lets waits go on after an alarm that has been heard.
    pub(crate) fn stand_down(&self) {
        self.0.alarm.send_replace(None);
    }

    async fn unless_alarmed<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut alarm = self.0.alarm.subscribe();
        tokio::select! {
            biased;
            value = work => Ok(value),
            Ok(stop) = alarm.wait_for(Option::is_some) => Err(stop.clone().expect("waited for above").into()),
        }
    }

    /// Reads or adds to the cell's entry of the results.
    pub(crate) fn record<T>(&self, change: impl FnOnce(&mut CellResult) -> T) -> T {
        change(&mut self.0.result.lock().expect("no holder panics"))
    }

    /// Keeps something that may explain a failure, to show beside it. The first few are enough.
    pub(crate) fn hint(&self, hint: String) {
        let hint = crate::journal::excerpt(&hint, 300);
        self.record(|result| {
            (result.hints.len() < 5 && !result.hints.contains(&hint)).then(|| result.hints.push(hint))
        });
    }

    /// Lets processes write to `folder` without changing it. Returns the path that they must use.
    pub(crate) fn disposable(&self, folder: &Path) -> Result<PathBuf> {
        let layer = self.folder("layer")?;
        let overlaid = match self.is_portable() || layer.starts_with(folder) {
            true => Err(anyhow::anyhow!("there is no room for an overlay")),
            false => namespaces::overlay(folder, &layer, &self.0.briefing.evidence),
        };
        let Err(error) = overlaid else { return Ok(folder.to_owned()) };
        self.note("lab", format!("working on a copy of {}: {error:#}", folder.display()));
        let Briefing { scratch_root, evidence, .. } = &self.0.briefing;
        copy::stand_in(folder, &layer, &[scratch_root, evidence, &evidence.with_file_name("")])
    }
}
