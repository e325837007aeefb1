//! The clock, as the rest of the crate uses it.

use std::process::{Command, ExitStatus};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::messages::{ON_CLOCK_VARIABLE, Timers};
use super::shared::SharedClock;
use crate::sandbox::Sandbox;

/// The time in a lab. Clones share it.
#[derive(Clone)]
pub struct Clock {
    started: Instant,
    shared: Arc<OnceLock<Arc<SharedClock>>>,
}

/// While this lives, lab time runs no faster than real time.
pub(crate) struct Pacing(Option<Arc<SharedClock>>, Duration);

impl Clock {
    pub(crate) fn share(&self, sandbox: &Sandbox, date: SystemTime, core: Option<usize>) -> Result<()> {
        let shared = SharedClock::start(sandbox, date, core)?;
        let _ = self.shared.set(shared.clone());
        sandbox.journal().follow(move || shared.now());
        Ok(())
    }

    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), shared: Arc::default() }
    }

    /// The lab time that has passed.
    pub fn now(&self) -> Duration {
        self.shared.get().map_or_else(|| self.started.elapsed(), |shared| shared.now())
    }

    /// Whether this is the shared clock rather than real time.
    pub fn is_shared(&self) -> bool {
        self.shared.get().is_some()
    }

    /// Lets `time` pass. On the shared clock, the lab is also idle when this returns.
    pub async fn sleep(&self, time: Duration) {
        self.wait(time, u64::MAX - 1).await;
    }

    /// Like [`Clock::sleep`], but with an even grid it ends only on a quarter of that, so that many share a step.
    pub(crate) async fn sleep_roughly(&self, time: Duration) {
        let (now, quarter) = (self.now(), self.shared.get().map_or(0, |shared| shared.even_grid().as_nanos() / 4));
        self.sleep(Duration::from_nanos_u128((now + time).as_nanos().next_multiple_of(quarter.max(1))) - now).await;
    }

    /// Like [`Clock::sleep`], but everything else that is due at that instant goes first.
    pub(crate) async fn deadline(&self, time: Duration) {
        self.wait(time, u64::MAX).await;
    }

    /// Waits until lab time is `due`, and traffic may cross a link. Links take turns, in the order of their `rank`.
    pub(crate) async fn turn(&self, due: Duration, rank: u64) {
        let left = due.saturating_sub(self.now());
        match self.shared.get() {
            Some(shared) => {
                shared.timer(left, rank >> 1).await;
                shared.note_activity();
            }
            None if left > Duration::from_millis(1) => tokio::time::sleep(left).await,
            None => {}
        }
    }

    /// Says that something happened now, so that the short timers which follow fire on time.
    pub(crate) fn note_activity(&self) {
        if let Some(shared) = self.shared.get() {
            shared.note_activity();
        }
    }

    /// For as long as something that keeps real time is being waited for, and at most for `limit`.
    pub(crate) fn pace(&self, limit: Duration) -> Pacing {
        let end = self.now() + limit;
        Pacing(self.shared.get().inspect(|shared| shared.pace_until(end, true)).cloned(), end)
    }

    /// From now on coarse timers fire at the multiples of `milliseconds`, whatever traffic there is.
    pub(crate) fn use_even_grid(&self, milliseconds: u64) {
        self.shared.get().inspect(|shared| shared.use_even_grid(milliseconds));
    }

    /// Stops the shared clock, or lets it go on.
    pub(crate) fn hold(&self, is_held: bool) {
        self.shared.get().inspect(|shared| shared.hold(is_held));
    }

    /// Sets how much CPU time the lab may use without coming to rest before that counts as a stall.
    pub(crate) fn tolerate_work(&self, work: Duration) {
        if let Some(shared) = self.shared.get() {
            shared.tolerate_work(work);
        }
    }

    async fn wait(&self, time: Duration, rank: u64) {
        match self.shared.get() {
            Some(shared) => shared.timer(time, rank).await,
            None => tokio::time::sleep(time).await,
        }
    }

    pub(crate) fn enrol(&self, command: &mut Command, timers: Timers) {
        if let Some(shared) = self.shared.get() {
            shared.enrol(command, timers);
        }
    }

    /// Resolves when a program may have opened a port. Only the tracer tells of that, and only for its own programs.
    pub(crate) async fn until_a_port_may_be_new(&self, all_are_traced: bool) {
        match self.shared.get().filter(|_| all_are_traced) {
            Some(shared) => shared.until_a_port_opens().await,
            None => self.sleep(Duration::from_millis(250)).await,
        }
        self.sleep(Duration::ZERO).await;
    }

    /// How a process with exact timers ended, which only its parent and the tracer know.
    pub(crate) async fn exit_of(&self, process: i32) -> Option<ExitStatus> {
        self.sleep(Duration::ZERO).await;
        self.shared.get()?.exit_of(process)
    }

    pub(crate) fn escape(&self) -> Option<String> {
        self.shared.get()?.escape()
    }

    /// Whether a process started from here would be on some lab's shared clock.
    pub(crate) fn reaches_children(&self) -> bool {
        self.is_shared() || std::env::var_os(ON_CLOCK_VARIABLE).is_some()
    }
}

impl Drop for Pacing {
    fn drop(&mut self) {
        if let Some(shared) = &self.0 {
            shared.pace_until(self.1, false);
        }
    }
}
