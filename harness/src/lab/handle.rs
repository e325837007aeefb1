//! The lab, as a cell's body sees it.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use super::briefing::{Briefing, MEMO_FILE};
use crate::clock::Clock;
use crate::journal::{CellResult, Journal};
use crate::net::{Host, LabNetwork};
use crate::sandbox::{Process, Sandbox, Scratch};
use crate::tools::{Program, Tool};

/// Runs `work` on one thread, which is all that a controller needs and is cheap for the clock to watch.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(outcome)
}

/// The private machine in which a cell runs. Clones share it.
#[derive(Clone)]
pub struct Lab(Arc<Parts>);

struct Parts {
    briefing: Briefing,
    sandbox: Sandbox,
    clock: Clock,
    network: LabNetwork,
    programs_folder: OnceLock<PathBuf>,
    next_memo: OnceLock<String>,
    doubt: OnceLock<String>,
}

impl Lab {
    pub(super) fn new(briefing: Briefing, journal: Journal, is_online: bool) -> Self {
        let (sandbox, clock) =
            (Sandbox::new(journal, &briefing.scratch, briefing.is_portable, is_online), Clock::new());
        let network = LabNetwork::new(&sandbox, &clock);
        Self(Arc::new(Parts {
            briefing,
            sandbox,
            clock,
            network,
            programs_folder: OnceLock::new(),
            next_memo: OnceLock::new(),
            doubt: OnceLock::new(),
        }))
    }

    /// Supervision without isolation or evidence, for a program that runs outside any cell.
    /// Its files go when the returned guard does.
    pub(crate) fn standalone(name: &str) -> Result<(Self, impl Sized + use<>)> {
        let scratch = Scratch::new(name)?;
        let briefing = Briefing { scratch: scratch.path().to_owned(), is_portable: true, ..Briefing::default() };
        Ok((Self::new(briefing, Journal::discarding(), true), scratch))
    }

    pub(crate) fn briefing(&self) -> &Briefing {
        &self.0.briefing
    }

    pub(crate) fn sandbox(&self) -> &Sandbox {
        &self.0.sandbox
    }

    pub(crate) fn network(&self) -> &LabNetwork {
        &self.0.network
    }

    /// Where the user's programs run, if not in this process's own folder.
    pub(crate) fn programs_folder(&self) -> &OnceLock<PathBuf> {
        &self.0.programs_folder
    }

    /// Once this is set, the cell's verdict is void. It starts afresh, and finds the text in [`Lab::memo`].
    pub(crate) fn next_memo(&self) -> &OnceLock<String> {
        &self.0.next_memo
    }

    /// Once this is set, the verdict stands only if the cell also passes in another lab, with this as its memo.
    pub(crate) fn doubt(&self) -> &OnceLock<String> {
        &self.0.doubt
    }

    pub(crate) fn memo(&self) -> Option<String> {
        std::fs::read_to_string(self.briefing().evidence.join(MEMO_FILE)).ok()
    }

    /// A name that no other run has: lower-case letters and digits.
    pub(crate) fn run_name(&self) -> String {
        let unique = self.sandbox().scratch().file_name().unwrap_or_default().as_encoded_bytes();
        format!("run{}", hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(unique)[..8]))
    }

    /// The lab's time.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// The cell's evidence.
    pub fn journal(&self) -> &Journal {
        self.sandbox().journal()
    }

    /// Records a line in the journal.
    pub fn note(&self, who: &str, what: impl Display) {
        self.journal().note(who, what);
    }

    /// Records what a fault was seen to do to `who`. The report marks it on the timeline.
    pub fn effect(&self, who: &str, what: impl Display) {
        self.journal().effect(who, what);
    }

    /// Reads or adds to the cell's entry of the results.
    pub(crate) fn record<T>(&self, change: impl FnOnce(&mut CellResult) -> T) -> T {
        self.journal().result(change)
    }

    /// Whether the lab has no namespaces, and so shares the machine's loopback.
    pub fn is_portable(&self) -> bool {
        self.sandbox().is_portable()
    }

    /// Ends the cell as `unsupported` in portable mode.
    pub fn require_namespaces(&self, purpose: &str) -> Result<()> {
        self.sandbox().require_namespaces(purpose)
    }

    /// A tool from the cache. If it is missing, the cell starts again once it has been fetched.
    pub fn tool(&self, tool: Tool) -> Result<Program> {
        self.sandbox().tool(tool)
    }

    /// A folder that lasts as long as the lab.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        self.sandbox().folder(name)
    }

    /// Puts the lab on the shared clock, showing `date`. Call it before any process starts.
    ///
    /// Where that can't be done, the lab stays on real time, and the results say why. If a process
    /// turns out not to follow the clock, the cell starts again on real time.
    pub fn fast_forward(&self, date: SystemTime) -> Result<()> {
        if self.clock().is_shared() {
            return Ok(());
        }
        let in_portable_mode = || self.is_portable().then(|| "portable mode has no shared clock".into());
        let refusal = self.briefing().real_time.clone().or_else(in_portable_mode);
        let share = || self.clock().share(self.sandbox(), date, self.briefing().core);
        match refusal.or_else(|| share().err().map(|error| format!("{error:#}"))) {
            Some(reason) => {
                self.note("clock", format!("real time: {reason}"));
                self.record(|result| result.real_time = Some(reason));
            }
            None => self
                .journal()
                .detail("clock", format!("shared clock, from {}", humantime::format_rfc3339_seconds(date))),
        }
        Ok(())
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
        self.sandbox().unless_alarmed(limited).await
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

    /// Waits for what no event tells of. Returns whether `holds` became true within `limit`.
    pub(crate) async fn poll(&self, limit: Duration, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<bool> {
        let began = self.clock().now();
        while !holds().await? {
            if !self.pause_before_asking_again(began, limit).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// One pause of a wait that `began` at that lab time: an eighth of the time so far. False once `limit` has passed.
    pub(crate) async fn pause_before_asking_again(&self, began: Duration, limit: Duration) -> Result<bool> {
        let waited = self.clock().now() - began;
        if waited < limit {
            self.pause((waited / 8).clamp(Duration::from_millis(2), Duration::from_secs(1))).await?;
        }
        Ok(waited < limit)
    }

    /// Waits until `server`, on the lab's own network, accepts connections on `port`.
    pub(crate) async fn wait_for_port(&self, server: &Process, port: u16) -> Result<()> {
        const LIMIT: Duration = Duration::from_secs(60);
        let what = format!("{} to listen on port {port}", server.name());
        let listens = self.poll(LIMIT, async || Ok(Host::default().dial(port).await.is_ok())).await;
        ensure!(
            listens.with_context(|| format!("while waiting for {what}"))?,
            "waited {} s in vain for {what}; check its `port`{}",
            LIMIT.as_secs(),
            server.last_words()
        );
        Ok(())
    }
}
