//! The lab's time: real, or one shared clock that moves only when everything is idle.
//!
//! On the shared clock, processes get the time from a preloaded library (`preload/`), and a thread
//! of the controller (`stepper`) moves it. The controller itself keeps real clocks, and counts its
//! delays through [`Clock`], so a scenario reads the same on either kind of time.

#[cfg(shared_clock)]
mod grid;
#[cfg(shared_clock)]
mod page;
#[cfg_attr(not(shared_clock), path = "elsewhere.rs")]
mod shared;
#[cfg(shared_clock)]
mod stepper;
#[cfg(shared_clock)]
mod thread;
#[cfg(shared_clock)]
mod threads;

use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use self::shared::SharedClock;
use super::Lab;
use super::launch::Obstacle;

/// The time in a lab.
pub struct Clock {
    started: Instant,
    shared: OnceLock<Arc<SharedClock>>,
}

/// While this lives, lab time runs no faster than real time.
pub(crate) struct Pacing(Option<Arc<SharedClock>>);

impl Lab {
    /// Puts the lab on the shared clock, showing `date`. Call it before any process starts.
    ///
    /// Where that can't be done, the lab stays on real time, and the results say why. If a process
    /// turns out not to follow the clock, the cell starts again on real time.
    pub fn fast_forward(&self, date: SystemTime) -> Result<()> {
        let briefing = &self.0.briefing;
        let refusal = (briefing.real_time.clone())
            .or_else(|| Some(format!("the shared clock needs namespaces, and {}", briefing.portable.as_ref()?)))
            .or_else(|| {
                cfg!(not(shared_clock)).then(|| "the shared clock needs Linux with glibc, on x86-64 or AArch64".into())
            });
        if let Some(reason) = refusal {
            self.note("clock", format!("real time: {reason}"));
            self.record(|result| result.real_time = Some(reason));
            return Ok(());
        }
        if self.clock().shared.get().is_none() {
            let shared = SharedClock::start(self, date)?;
            let _ = self.clock().shared.set(shared.clone());
            self.journal().follow(move || shared.now());
            self.journal().detail("clock", format!("shared clock, from {}", humantime::format_rfc3339_seconds(date)));
        }
        Ok(())
    }
}

impl Clock {
    pub(super) fn new() -> Self {
        Self { started: Instant::now(), shared: OnceLock::new() }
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

    /// Like [`Clock::sleep`], but everything else that is due at that instant goes first.
    pub(super) async fn deadline(&self, time: Duration) {
        self.wait(time, u64::MAX).await;
    }

    /// Waits until traffic may cross a link. Links take turns, in the order of their `rank`.
    pub(super) async fn turn(&self, rank: u64) {
        if let Some(shared) = self.shared.get() {
            // With no latency at all, two ends that answer each other would stop time for good.
            shared.timer(Duration::from_millis(1), rank >> 1).await;
            shared.stir();
        }
    }

    /// Says that something happened now, so that the short timers which follow fire on time.
    pub(crate) fn stir(&self) {
        if let Some(shared) = self.shared.get() {
            shared.stir();
        }
    }

    /// For as long as something that keeps real time is being waited for.
    pub(crate) fn pace(&self) -> Pacing {
        Pacing(self.shared.get().inspect(|shared| shared.count_pacers(1)).cloned())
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

    pub(super) fn enrol(&self, command: &mut Command) {
        if let Some(shared) = self.shared.get() {
            shared.enrol(command);
        }
    }

    /// Names a process group. One that is not `clocked` need not follow the clock, but time still waits while it is busy.
    pub(super) fn introduce(&self, group: i32, name: &str, clocked: bool) {
        if let Some(shared) = self.shared.get() {
            shared.introduce(group, name, clocked);
        }
    }

    pub(super) fn obstacle(&self) -> Option<Obstacle> {
        self.shared.get()?.defector().map(Obstacle::NotOnTheClock)
    }

    /// Whether a process started from here would be on some lab's shared clock.
    pub(crate) fn reaches_children(&self) -> bool {
        self.is_shared() || std::env::var_os("CROSSWIRE_CLOCK").is_some()
    }
}

impl Drop for Pacing {
    fn drop(&mut self) {
        if let Some(shared) = &self.0 {
            shared.count_pacers(-1);
        }
    }
}
