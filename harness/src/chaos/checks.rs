//! The calms of a run, and the checks that are made in them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::conditions::Check;
use super::judge::{self, Agreement};
use super::run::{BEAT, Run};
use super::step::Step;
use super::subject::Subject;
use super::targets::split_tab;
use super::timed_step::TimedStep;
use super::traffic_checks::{Reading, Usage};
use crate::journal::Event;

/// Traffic and connections are measured over the last third of `settle`, if that is in this range.
const WINDOW: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(30));
/// Links lose their delay for this long at the end. A state that always moves is otherwise never equal on two devices.
const UNDELAYED: Duration = Duration::from_secs(5);
/// How long a page has to become ready before its login is taken to have run out, and an act to show any effect.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long picture and sound have to show, once they should be there.
const CALL_PATIENCE: Duration = Duration::from_secs(10);

/// Each device's readings, with the time that they span.
#[derive(Default)]
pub(super) struct Readings(BTreeMap<String, Vec<Reading>>, Duration);

impl<S: Subject> Run<'_, S> {
    async fn undo_faults(&mut self) -> Result<()> {
        self.lab.journal().event("chaos", Event::Calm);
        for step in self.situation.undoing() {
            self.apply(&step).await?;
            self.lab.pause(BEAT).await?;
        }
        self.subject.calm().await
    }

    pub(super) async fn take_all(&mut self, steps: &[TimedStep]) -> Result<()> {
        if let Some(TimedStep { step, after: Some(after) }) = steps.first() {
            self.let_pass(*after, step).await?;
        }
        for (place, timed) in steps.iter().enumerate() {
            self.subject.reach(Some(place + 1)).await?;
            if timed.step == (Step::Checkpoint {}) {
                self.checkpoint(timed).await?;
            } else {
                self.take(timed, steps.get(place + 1)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn take_plainly(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        self.take_all(&Vec::from_iter(steps.into_iter().map(TimedStep::from))).await
    }

    /// The calm in the middle of a run. It lasts only until the devices agree.
    async fn checkpoint(&mut self, timed: &TimedStep) -> Result<()> {
        self.record(timed.clone());
        self.undo_faults().await?;
        self.until_agreed(async |_, _| Ok(true)).await?;
        self.require_agreement("diverged", "after the calm of a checkpoint")?;
        self.require_call(self.replay.settle, "after the calm of a checkpoint").await?;
        self.set_delays(true);
        Ok(())
    }

    fn undelayed_from(&self) -> Duration {
        self.replay.settle.saturating_sub(UNDELAYED).max(self.replay.settle / 2)
    }

    /// One look, at the time `at` after a calm. Returns whether all agree.
    async fn observe(&mut self, at: Duration) -> Result<bool> {
        if at >= self.undelayed_from() {
            self.set_delays(false);
        }
        self.check_invariant().await?;
        self.look().await?;
        let unready = self.last_tabs.iter().zip(&self.last_states).filter(|(_, state)| state.is_none());
        let unready = Vec::from_iter(unready.map(|(tab, _)| tab.clone()));
        if at >= PATIENCE.min(self.replay.settle / 2) && !unready.is_empty() {
            let long_away = self.long_away.clone();
            for tab in unready.iter().filter(|tab| long_away.contains(split_tab(tab).0)) {
                self.long_away.remove(split_tab(tab).0);
                self.subject.set_up_again(tab).await?;
            }
        }
        self.note_agreement();
        Ok(judge::agreed(&self.last_states).is_some())
    }

    /// Lets time pass until the next look, at the latest at `until`. Traffic brings it sooner while the states differ.
    async fn pause_between_looks(&self, agreement: &Agreement, calm: Duration, until: Duration) -> Result<()> {
        let at = || self.lab.clock().now() - calm;
        let until = if at() < self.undelayed_from() { until.min(self.undelayed_from()) } else { until };
        let pause = agreement.pause(at()).min(until.saturating_sub(at()));
        if agreement.since.is_some() {
            self.lab.pause(pause).await?;
        } else if self.lab.within(pause, self.subject.activity()).await?.is_some() {
            self.lab.pause(BEAT.min(until.saturating_sub(at()))).await?;
        }
        Ok(())
    }

    /// Waits for at most `settle` until the devices agree and `is_done` says so. That gets the time so far.
    async fn until_agreed(&mut self, is_done: impl AsyncFn(&mut Self, Duration) -> Result<bool>) -> Result<()> {
        let calm = self.lab.clock().now();
        loop {
            let at = self.lab.clock().now() - calm;
            if self.observe(at).await? && is_done(self, at).await? || at >= self.replay.settle {
                return Ok(());
            }
            self.pause_between_looks(&Agreement::default(), calm, self.replay.settle).await?;
        }
    }

    /// The calm at the end. It lasts for all of `settle`, since agreement may be undone later.
    pub(super) async fn settle(&mut self, readings: &mut Readings) -> Result<()> {
        self.undo_faults().await?;
        let (lab, settle) = (self.lab, self.replay.settle);
        let (calm, real_calm, mut agreement) = (lab.clock().now(), Instant::now(), Agreement::default());
        let window = Some((settle / 3).min(WINDOW.1)).filter(|window| *window >= WINDOW.0);
        self.seen_to_agree = None;
        loop {
            let at = lab.clock().now() - calm;
            self.observe(at).await?;
            if agreement.look(at, &self.last_states) && self.subject.has_hook("state") {
                lab.record(|result| {
                    result.agreed_ms = agreement.since.map(|since| since.as_millis() as u64);
                    result.agreed_wall_ms = agreement.since.map(|_| real_calm.elapsed().as_millis() as u64);
                });
            }
            let window_start = settle - window.unwrap_or_default();
            for device in self.cast.devices.iter().filter(|_| window.is_some() && at >= window_start) {
                readings.0.entry(device.clone()).or_default().push(self.subject.reading(device, true).await?);
            }
            if at >= settle {
                readings.1 = window.unwrap_or_default();
                return Ok(());
            }
            self.pause_between_looks(&agreement, calm, if at < window_start { window_start } else { settle }).await?;
        }
    }

    /// For a run that has ended early too.
    pub(super) async fn usage(&self, Readings(readings, window): &Readings) -> Result<Vec<Usage>> {
        let mut all = Vec::new();
        for device in &self.cast.devices {
            let tabs = self.situation.open_tabs().iter().filter(|tab| split_tab(tab).0 == device).count().max(1);
            let own = readings.get(device).filter(|_| !window.is_zero());
            let peak = self.subject.reading(device, false).await?.peak;
            all.push(Usage { peak, ..Usage::over(device, tabs, own.map_or(&[], Vec::as_slice), *window) });
        }
        Ok(all)
    }

    fn require_agreement(&self, kind: &str, when: &str) -> Result<()> {
        if judge::agreed(&self.last_states).is_some() {
            return Ok(());
        }
        self.lab.journal().save("states.diff", judge::diff(&self.last_tabs, &self.last_states).as_bytes())?;
        let settle = humantime::format_duration(self.replay.settle);
        Err(self.failure(kind, format!("the states differ {settle} {when}: {}", self.difference())))
    }

    /// In a call, everybody must come to play everybody's picture and sound within `limit`.
    pub(super) async fn require_call(&mut self, limit: Duration, when: &str) -> Result<()> {
        // It may take a click to join.
        if self.subject.has_hook("act") && self.subject.call_complaint(CALL_PATIENCE.min(limit)).await?.is_some() {
            for device in self.situation.open_tabs() {
                self.apply(&Step::Act { device, step: 0 }).await?;
            }
        }
        let Some(complaint) = self.subject.call_complaint(limit).await? else { return Ok(()) };
        Err(self.failure("call", format!("{when}, {complaint}")))
    }

    async fn complaint_of_check(&mut self) -> Result<Option<String>> {
        let Some(state) = judge::agreed(&self.last_states) else { return Ok(None) };
        self.subject.check_text(state, &self.history).await
    }

    pub(super) async fn judge_states(&mut self) -> Result<()> {
        self.require_agreement("diverged", "after the calm")?;
        self.require_call(CALL_PATIENCE, "after the calm").await?;
        let Some(complaint) = self.complaint_of_check().await? else { return Ok(()) };
        Err(self.complaint("check", &complaint, complaint.clone()))
    }

    /// Devices can agree only because nothing has happened since their connections died.
    pub(super) async fn check_alive(&mut self) -> Result<()> {
        if !self.makes(Check::Alive) || !self.subject.has_hook("act") || !self.subject.has_hook("state") {
            return Ok(());
        }
        self.subject.expect_health();
        let numbers = self.replay.steps.iter().filter_map(|timed| match timed.step {
            Step::Act { step, .. } => Some(step),
            _ => None,
        });
        let first = numbers.max().unwrap_or(0).max(self.replay.steps.len() as u32).saturating_add(1);
        for (device, step) in self.situation.open_tabs().into_iter().zip(first..=u32::MAX) {
            let (before, when) = (self.last_states.clone(), format!("after {device} acted once more"));
            self.lab.note("chaos", format!("to show that it is still alive, {device} acts (step {step})"));
            self.apply(&Step::Act { device, step }).await?;
            // An act may rightly change nothing, as when it is another player's turn.
            self.until_agreed(async |run, at| Ok(run.last_states != before || at >= PATIENCE)).await?;
            self.require_agreement("alive", &when)?;
        }
        let complaint = Cell::new(None);
        self.until_agreed(async |run, _| {
            let latest = run.complaint_of_check().await?;
            complaint.set(latest.clone());
            Ok(latest.is_none())
        })
        .await?;
        self.require_agreement("alive", "after each device acted once more")?;
        let Some(complaint) = complaint.take() else { return Ok(()) };
        Err(self.complaint("alive", &complaint, format!("after each device acted once more: {complaint}")))
    }

    pub(super) async fn check_newcomer(&mut self) -> Result<()> {
        self.newcomer = if self.makes(Check::Newcomer) { self.subject.add_newcomer().await? } else { None };
        let Some(name) = self.newcomer.clone() else { return Ok(()) };
        self.until_agreed(async |_, _| Ok(true)).await?;
        let when = format!("after {name} joined");
        self.require_agreement("newcomer", &when)?;
        self.require_call(self.replay.settle, &when).await
    }
}
