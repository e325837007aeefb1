//! A chaos run in progress: takes steps, and follows the devices' states.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::conditions::Check;
use super::history::History;
use super::judge::{self, States};
use super::replay::Replay;
use super::situation::Situation;
use super::step::Step;
use super::step_rule::Aim;
use super::subject::Subject;
use super::targets::{Cast, split_tab};
use super::timed_step::{StepTiming, TimedStep};
use crate::journal::{Event, FaultCounts, Snapshot, TabSnapshot, Verdict, excerpt};
use crate::lab::Lab;

pub(crate) const REPLAY_FILE: &str = "replay.json";

/// What passes after each step: about the least in which a person does two things.
pub(super) const BEAT: Duration = Duration::from_millis(200);
/// The longest that a step waits for traffic.
const CROSSINGS_LIMIT: Duration = Duration::from_secs(60);
/// A login may rightly run out in a wait of this length.
const LONG_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Run<'a, S> {
    pub lab: &'a Lab,
    pub subject: &'a mut S,
    pub cast: Cast,
    pub situation: Situation,
    /// Holds the steps taken so far.
    pub replay: Replay,
    pub history: History,
    pub any_effect: bool,
    pub newcomer: Option<String>,
    /// The tabs that were last compared, and their states.
    pub last_tabs: Vec<String>,
    pub last_states: States,
    pub seen_to_agree: Option<bool>,
    /// The devices whose login may have run out.
    pub long_away: BTreeSet<String>,
    began: Duration,
    /// The time that a ratio to real time leaves out.
    uncounted: Duration,
    faults: FaultCounts,
}

impl<'a, S: Subject> Run<'a, S> {
    pub fn new(lab: &'a Lab, subject: &'a mut S, replay: Replay) -> Self {
        Self {
            lab,
            situation: Situation::calm(&subject.targets()),
            cast: subject.cast(),
            subject,
            replay,
            history: History::default(),
            any_effect: false,
            newcomer: None,
            last_tabs: Vec::new(),
            last_states: States::new(),
            seen_to_agree: None,
            long_away: BTreeSet::new(),
            began: lab.clock().now(),
            uncounted: Duration::ZERO,
            faults: FaultCounts::default(),
        }
    }

    pub fn makes(&self, check: Check) -> bool {
        self.replay.conditions.checks.contains(&check)
    }

    /// Gives each link the run's delay, or takes it away.
    pub fn set_delays(&mut self, is_on: bool) {
        for (device, conditions) in &self.replay.conditions.devices {
            self.subject.set_delay(device, Duration::from_millis(conditions.delay_ms.into()) * is_on.into());
        }
    }

    /// `next` is the step that follows, which may say how much time is to pass before it.
    pub async fn take(&mut self, timed: &TimedStep, next: Option<&TimedStep>) -> Result<()> {
        let step = &timed.step;
        if !self.situation.admits(step) {
            self.note_skipped(step, "it makes no sense here".into());
            return Ok(());
        }
        if let Some(why) = self.subject.obstacle_to(step) {
            self.lab.journal().remark(format!("a step was skipped, as {why}"));
            self.note_skipped(step, why);
            self.faults.skipped += 1;
            return Ok(());
        }
        self.record(timed.clone());
        let before = match step {
            Step::Act { device, .. } if !self.any_effect => self.subject.state_text(device).await?,
            _ => None,
        };
        self.apply(step).await?;
        self.count(step);
        match next.and_then(|next| Some((next.after?, &next.step))) {
            Some((after, next)) => self.let_pass(after, next).await?,
            None if matches!(step, Step::Wait { .. }) => {}
            None => self.lab.pause(BEAT).await?,
        }
        if let Some((before, device)) = before.zip(step.device()) {
            self.any_effect = self.subject.state_text(device).await?.is_some_and(|after| after != before);
        }
        self.check_invariant().await?;
        // Less often as a run grows long.
        let taken = self.replay.steps.len();
        if taken.is_multiple_of(taken / 100 + 1) {
            self.take_snapshot(format!("after step {taken}: {step}")).await;
        }
        Ok(())
    }

    pub async fn let_pass(&mut self, StepTiming { crossings, ms }: StepTiming, next: &Step) -> Result<()> {
        let is_meant = |device: &&String| next.device().is_none_or(|tab| split_tab(tab).0 == *device);
        let crossed =
            || self.cast.devices.iter().filter(is_meant).map(|device| self.subject.crossings(device)).sum::<u64>();
        let goal = crossed() + u64::from(crossings.unwrap_or(0));
        let traffic = async {
            while crossed() < goal {
                self.subject.activity().await;
            }
        };
        self.lab.within(CROSSINGS_LIMIT, traffic).await?;
        // With 0 too, so that the receiver has come to rest.
        self.lab.pause(Duration::from_millis(ms.unwrap_or(0).into())).await
    }

    fn count(&mut self, step: &Step) {
        if step.rule().aim != Aim::Nobody && self.subject.last_fault_missed() {
            self.faults.applied = self.faults.applied.saturating_sub((!step.rule().is_fault).into());
            self.faults.skipped += 1;
            self.note_skipped(step, "there was no connection to break".into());
        } else if step.rule().is_fault {
            self.faults.applied += 1;
            let kind = json!(step.action()).as_str().unwrap_or_default().to_owned();
            self.lab.record(|result| *result.fault_kinds.entry(kind).or_default() += 1);
        }
    }

    pub fn record(&mut self, step: TimedStep) {
        let (number, text) = (self.replay.steps.len() + 1, step.to_string());
        self.lab.journal().event("chaos", Event::Step { number, text });
        self.replay.steps.push(step);
    }

    fn note_skipped(&self, step: &Step, why: String) {
        self.lab.journal().event("chaos", Event::Skipped { step: step.to_string(), why });
    }

    /// For a recorded run: notes what each tab shows and holds. No verdict rests on it, so it ignores errors.
    pub async fn take_snapshot(&mut self, moment: String) {
        if !self.lab.network().recorder().is_on() {
            return;
        }
        let (mut tabs, mut names, mut states) = (Vec::new(), Vec::new(), States::new());
        for name in self.situation.open_tabs().into_iter().chain(self.newcomer.clone()) {
            let can_answer = self.situation.can_run_hooks(&name);
            let state = if can_answer { self.subject.state_text(&name).await.ok().flatten() } else { None };
            let text = state.as_ref().map(|state| if self.subject.has_hook("state") { state.get() } else { "" });
            let (shown, picture) = (text.map(|text| excerpt(text, 20_000)), self.subject.new_picture(&name));
            if can_answer {
                names.push(name.clone());
                states.push(state);
            }
            tabs.push(TabSnapshot { name, state: shown, picture });
        }
        let agree = (states.len() > 1).then(|| judge::agreed(&states).is_some());
        let difference = judge::first_difference(&names, &states);
        agree.into_iter().for_each(|agree| self.note_whether(agree, || difference.clone()));
        self.lab.journal().event("chaos", Event::Snapshot(Snapshot { moment, tabs, agree, difference }));
    }

    pub async fn check_invariant(&mut self) -> Result<()> {
        for tab in self.situation.open_tabs() {
            if self.makes(Check::Invariant)
                && self.situation.can_run_hooks(&tab)
                && let Some(complaint) = self.subject.invariant(&tab).await?
            {
                return Err(self.complaint("invariant", &complaint, format!("on {tab}: {complaint}")));
            }
        }
        Ok(())
    }

    pub fn note_agreement(&mut self) {
        let (tabs, states) = (self.last_tabs.clone(), self.last_states.clone());
        self.note_whether(judge::agreed(&states).is_some(), || judge::first_difference(&tabs, &states));
    }

    fn note_whether(&mut self, agree: bool, difference: impl FnOnce() -> String) {
        if self.seen_to_agree.replace(agree) != Some(agree) {
            let news = if agree { Event::StatesAgree } else { Event::StatesDiffer { difference: difference() } };
            self.lab.journal().event("chaos", news);
        }
    }

    /// Carries out a step, whether it is one of the replay's or one that the run adds.
    pub async fn apply(&mut self, step: &Step) -> Result<()> {
        self.history.add(step, self.lab.clock().now() - self.began, &self.situation, self.replay.settle);
        let before = self.situation.faults.clone();
        self.situation.take(step);
        let after = &self.situation.faults;
        for change @ (target, fault) in before.difference(after).chain(after.difference(&before)) {
            self.lab.journal().fault(&target.join(" to "), &fault.to_string(), after.contains(change));
        }
        match step {
            Step::Wait { ms } => return self.wait(Duration::from_millis((*ms).into())).await,
            Step::Sleep { device } => _ = self.long_away.insert(device.clone()),
            _ => {}
        }
        self.lab.clock().note_activity();
        self.lab.network().recorder().blame(|| step.to_string());
        self.subject.apply(step).await
    }

    async fn wait(&mut self, time: Duration) -> Result<()> {
        self.uncounted += if self.situation.all_sleep() { time } else { time.saturating_sub(self.replay.settle) };
        if time >= LONG_WAIT && !self.replay.conditions.checks.is_empty() {
            self.long_away.extend(self.cast.devices.clone());
        }
        self.lab.pause(time).await
    }

    /// Reads the state of each open tab.
    pub async fn look(&mut self) -> Result<&States> {
        let (mut tabs, mut states) = (self.situation.open_tabs(), States::new());
        tabs.extend(self.newcomer.clone());
        for tab in &tabs {
            let state = self.subject.state_text(tab).await?;
            // Equal states share their memory.
            let known = states.iter().chain(&self.last_states).find(|known| **known == state).cloned();
            states.push(known.unwrap_or(state));
        }
        (self.last_tabs, self.last_states) = (tabs, states);
        Ok(&self.last_states)
    }

    pub fn difference(&self) -> String {
        judge::first_difference(&self.last_tabs, &self.last_states)
    }

    /// Shrinking keeps the `kind` the same.
    pub fn failure(&self, kind: &str, reason: String) -> anyhow::Error {
        self.lab.record(|result| result.failure_kind = Some(kind.into()));
        Verdict::Fail.because(reason)
    }

    /// The kind has the complaint's first word, so that "lost A-12" and "lost B-3" count as one failure.
    pub fn complaint(&self, hook: &str, complaint: &str, reason: String) -> anyhow::Error {
        let gist: String = complaint.chars().take_while(|character| character.is_alphabetic()).take(20).collect();
        self.failure(format!("{hook} {gist}").trim_end(), reason)
    }

    pub async fn conclude(mut self, outcome: Result<()>) -> Result<()> {
        let failed = outcome.as_ref().is_err_and(|error| Verdict::of(error) == Verdict::Fail);
        let states = serde_json::to_string(&BTreeMap::from_iter(self.last_tabs.iter().zip(&self.last_states)))?;
        let digest = Sha256::new().chain_update(format!("[{},", json!(self.replay.steps))).chain_update(&states);
        let digest = digest.chain_update("]").finalize();
        self.lab.journal().save(REPLAY_FILE, self.replay.to_json().as_bytes())?;
        self.lab.journal().save("states.json", states.as_bytes())?;
        self.lab.record(|result| {
            result.replay = Some(REPLAY_FILE.into());
            result.app_ms = Some(self.lab.clock().now().as_millis() as u64);
            result.awake_ms = Some(self.lab.clock().now().saturating_sub(self.uncounted).as_millis() as u64);
            result.faults = Some(self.faults);
            result.digest = Some(hex::encode(&digest[..8]));
            result.closing = format!("final states: {}", excerpt(&states, 20_000));
            result.failure_kind = failed.then(|| result.failure_kind.take().unwrap_or("crash".into()));
        });
        // After a crash, the other devices still have evidence to give.
        if failed {
            self.lab.sandbox().clear_alarm();
        }
        self.take_snapshot("at the end".into()).await;
        if self.lab.next_memo().get().is_none() {
            self.subject.reach(None).await?;
        }
        self.subject.save_evidence(outcome.is_err()).await;
        outcome
    }
}
