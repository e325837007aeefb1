//! A chaos run in progress: takes steps, follows the devices' states, and judges them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::judge::{self, Agreement, States};
use super::replay::Replay;
use super::situation::Situation;
use super::step::Step;
use super::subject::Subject;
use super::targets::Cast;
use crate::journal::{Event, FaultCounts, Verdict, excerpt};
use crate::lab::Lab;

pub(crate) const REPLAY_FILE: &str = "replay.json";

/// What passes after each step: about the least in which a person does two things.
const BEAT: Duration = Duration::from_millis(200);

pub(super) struct Run<'a, S> {
    pub lab: &'a Lab,
    pub subject: &'a mut S,
    pub cast: Cast,
    pub situation: Situation,
    /// Holds the steps taken so far.
    pub replay: Replay,
    pub any_effect: bool,
    pub last_states: States,
    faults: FaultCounts,
    seen_to_agree: Option<bool>,
}

impl<'a, S: Subject> Run<'a, S> {
    pub fn new(lab: &'a Lab, subject: &'a mut S, replay: Replay) -> Self {
        let (cast, (any_effect, last_states, seen_to_agree, faults)) = (subject.cast(), Default::default());
        Self {
            lab,
            situation: Situation::calm(&subject.targets()),
            subject,
            cast,
            replay,
            any_effect,
            last_states,
            seen_to_agree,
            faults,
        }
    }

    pub async fn take_all(&mut self, steps: &[Step]) -> Result<()> {
        for step in steps {
            self.take(step).await?;
        }
        Ok(())
    }

    pub async fn take(&mut self, step: &Step) -> Result<()> {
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
        self.record(step);
        match step {
            Step::Wait { ms } => self.lab.pause(Duration::from_millis((*ms).into())).await?,
            Step::Act { device, .. } if !self.any_effect => {
                let before = self.subject.state_text(device).await?;
                self.perform(step).await?;
                self.any_effect = before.is_some()
                    && self.subject.state_text(device).await?.is_some_and(|after| Some(after) != before);
            }
            _ => self.perform(step).await?,
        }
        let is_a_fault = !matches!(step, Step::Act { .. } | Step::Wait { .. }) && step.rule().undoes.is_none();
        self.faults.applied += u32::from(is_a_fault || matches!(step, Step::Freeze { .. }));
        if !matches!(step, Step::Wait { .. }) && self.subject.last_fault_missed() {
            (self.faults.applied, self.faults.skipped) =
                (self.faults.applied.saturating_sub(1), self.faults.skipped + 1);
            self.note_skipped(step, "there was no connection to break".into());
        }
        self.glance().await;
        Ok(())
    }

    pub fn record(&mut self, step: &Step) {
        self.replay.steps.push(step.clone());
        self.lab.journal().event("chaos", Event::Step { number: self.replay.steps.len(), text: step.to_string() });
    }

    fn note_skipped(&self, step: &Step, why: String) {
        self.lab.journal().event("chaos", Event::Skipped { step: step.to_string(), why });
    }

    /// Dates divergence for the timeline. No verdict rests on it, so it leaves hidden pages alone,
    /// ignores errors, and looks less often as a run grows long.
    async fn glance(&mut self) {
        let taken = self.replay.steps.len();
        if self.situation.all_visible()
            && taken.is_multiple_of(taken / 100 + 1)
            && let Ok(states) = self.states().await
        {
            self.last_states = states;
            self.note_agreement();
        }
    }

    fn note_agreement(&mut self) {
        let agree = judge::agreed(&self.last_states).is_some();
        if self.seen_to_agree.replace(agree) != Some(agree) {
            let news = if agree { Event::StatesAgree } else { Event::StatesDiffer { difference: self.difference() } };
            self.lab.journal().event("chaos", news);
        }
    }

    pub async fn perform(&mut self, step: &Step) -> Result<()> {
        let before = self.situation.faults.clone();
        self.situation.take(step);
        let after = &self.situation.faults;
        for change @ (target, fault) in before.difference(after).chain(after.difference(&before)) {
            self.lab.journal().fault(&target.join(" to "), &fault.to_string(), after.contains(change));
        }
        self.lab.clock().note_activity();
        self.subject.apply(step).await?;
        self.lab.pause(BEAT).await
    }

    pub async fn states(&mut self) -> Result<States> {
        let mut states = States::new();
        for device in &self.cast.devices {
            let state = self.subject.state_text(device).await?;
            // Equal states share their memory.
            let known = states.iter().chain(&self.last_states).find(|known| **known == state).cloned();
            states.push(known.unwrap_or(state));
        }
        Ok(states)
    }

    pub async fn judge(&mut self) -> Result<()> {
        let (lab, settle) = (self.lab, self.replay.settle);
        let (calm, real_calm) = (lab.clock().now(), Instant::now());
        let mut agreement = Agreement::default();
        self.seen_to_agree = None;
        loop {
            let at = lab.clock().now() - calm;
            self.last_states = self.states().await?;
            if agreement.look(at, &self.last_states) || self.seen_to_agree.is_none() {
                self.note_agreement();
                lab.record(|result| {
                    result.agreed_ms = agreement.since.map(|since| since.as_millis() as u64);
                    result.agreed_wall_ms = agreement.since.map(|_| real_calm.elapsed().as_millis() as u64);
                });
            }
            if at >= settle {
                break;
            }
            let left = || settle.saturating_sub(lab.clock().now() - calm);
            let pause = agreement.pause(at).min(left());
            if agreement.since.is_some() {
                self.lab.pause(pause).await?;
            } else if lab.within(pause, self.subject.activity()).await?.is_some() {
                self.lab.pause(BEAT.min(left())).await?;
            }
        }

        let Some(state) = judge::agreed(&self.last_states) else {
            lab.journal().save("states.diff", judge::diff(&self.cast.devices, &self.last_states).as_bytes())?;
            let reason = format!(
                "the states differ {} after the calm: {}",
                humantime::format_duration(settle),
                self.difference()
            );
            return Err(self.failure("diverged".into(), reason));
        };
        let Some(complaint) = self.subject.check_text(state).await? else { return Ok(()) };
        // Its first word, so that "lost A-12" and "lost B-3" count as one failure.
        let gist: String = complaint.chars().take_while(|character| character.is_alphabetic()).take(20).collect();
        Err(self.failure(format!("check {gist}").trim_end().into(), complaint))
    }

    fn difference(&self) -> String {
        judge::first_difference(&self.cast.devices, &self.last_states)
    }

    fn failure(&self, kind: String, reason: String) -> anyhow::Error {
        self.lab.record(|result| result.failure_kind = Some(kind));
        Verdict::Fail.because(reason)
    }

    pub async fn conclude(self, outcome: Result<()>) -> Result<()> {
        let failed = outcome.as_ref().is_err_and(|error| Verdict::of(error) == Verdict::Fail);
        let states = serde_json::to_string(&BTreeMap::from_iter(self.cast.devices.iter().zip(&self.last_states)))?;
        let digest = Sha256::new().chain_update(format!("[{},", json!(self.replay.steps))).chain_update(&states);
        let digest = digest.chain_update("]").finalize();
        self.lab.journal().save(REPLAY_FILE, self.replay.to_json().as_bytes())?;
        self.lab.journal().save("states.json", states.as_bytes())?;
        self.lab.record(|result| {
            result.replay = Some(REPLAY_FILE.into());
            result.app_ms = Some(self.lab.clock().now().as_millis() as u64);
            result.faults = Some(self.faults);
            result.digest = Some(hex::encode(&digest[..8]));
            result.closing = format!("final states: {}", excerpt(&states, 20_000));
            result.failure_kind = failed.then(|| result.failure_kind.take().unwrap_or("crash".into()));
        });
        // After a crash, the other devices still have evidence to give.
        if failed {
            self.lab.sandbox().clear_alarm();
        }
        self.subject.save_evidence(outcome.is_err()).await;
        outcome
    }
}
