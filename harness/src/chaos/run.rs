//! One chaos run on any subject: steps, then calm, then judgement.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::judge::{self, Agreement, States};
use super::replay::Replay;
use super::schedule;
use super::step::{Cast, Situation, Step};
use crate::config::Action;
use crate::journal::{Verdict, excerpt};
use crate::lab::Lab;

pub(crate) const REPLAY_FILE: &str = "replay.json";

/// What passes after each step: about the least in which a person does two things.
const BEAT: Duration = Duration::from_millis(200);

/// Something that chaos can be done to.
#[allow(async_fn_in_trait, reason = "a cell runs on one thread, so no future has to be Send")]
pub trait Subject {
    /// Whom steps can be aimed at.
    fn cast(&self) -> Cast;

    /// Carries out a step that makes sense now, and records the effect that was observed.
    /// A fault that should have bitten and did not is an `inconclusive` error.
    async fn apply(&mut self, step: &Step) -> Result<()>;

    /// One device's state, or `None` if it is not ready to give one.
    async fn state(&mut self, device: &str) -> Result<Option<Value>>;

    /// Says what is wrong with the state that all agree on, if anything is.
    async fn check(&mut self, _state: &Value) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether the last step was a socket fault that found no socket to hit.
    fn last_fault_missed(&self) -> bool {
        false
    }

    /// Called once every fault has been undone.
    async fn calm(&mut self) -> Result<()> {
        Ok(())
    }

    /// Resolves when a state may have changed. It only makes the time of agreement more exact.
    async fn activity(&self) {
        std::future::pending().await
    }

    /// Saves what helps to understand the run.
    async fn save_evidence(&mut self, _failed: bool) {}
}

/// What happens before the calm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Scenario {
    /// This many steps, drawn from the weights.
    Random(u32),
    /// The first device leaves in this way, or in a seeded one, while the others play on.
    Away(Option<super::Leave>),
    /// Exactly these steps. One that makes no sense at its place is skipped.
    Steps(Vec<Step>),
}

/// Everything that decides a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Decides the steps, the pages' random numbers and the order of traffic.
    pub seed: u64,
    /// What happens before the calm.
    pub scenario: Scenario,
    /// The date that the shared clock starts from.
    pub start: SystemTime,
    /// How long devices have to agree; the config's `settle` if `None`.
    pub settle: Option<Duration>,
}

impl Plan {
    /// Starts now, with the config's `settle`.
    pub fn new(seed: u64, scenario: Scenario) -> Self {
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Self { seed, scenario, start: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds), settle: None }
    }

    /// Runs this plan on a subject that is ready, with changes to the default `weights`.
    pub async fn run_on(
        &self,
        lab: &Lab,
        subject: &mut impl Subject,
        settle: Duration,
        weights: &BTreeMap<Action, u16>,
    ) -> Result<()> {
        let cast = subject.cast();
        ensure!(cast.devices.len() >= 2, "chaos needs two devices or more, and the subject has {:?}", cast.devices);
        let replay =
            Replay { seed: self.seed, start: self.start, settle: self.settle.unwrap_or(settle), steps: Vec::new() };
        let situation = Situation::calm(&cast);
        let mut run = Run {
            lab,
            subject,
            cast,
            situation,
            replay,
            any_effect: false,
            last_states: Vec::new(),
            seen_to_agree: None,
        };
        let outcome = run.whole(&self.scenario, weights).await;
        run.conclude(outcome).await
    }
}

impl From<Replay> for Plan {
    fn from(Replay { seed, start, settle, steps }: Replay) -> Self {
        Self { seed, scenario: Scenario::Steps(steps), start, settle: Some(settle) }
    }
}

pub(super) struct Run<'a, S> {
    pub lab: &'a Lab,
    pub subject: &'a mut S,
    pub cast: Cast,
    situation: Situation,
    /// Holds the steps taken so far.
    pub replay: Replay,
    any_effect: bool,
    last_states: States,
    seen_to_agree: Option<bool>,
}

impl<S: Subject> Run<'_, S> {
    async fn whole(&mut self, scenario: &Scenario, weights: &BTreeMap<Action, u16>) -> Result<()> {
        let initial = self.states().await?;
        let mut doubt = None;
        match scenario {
            Scenario::Random(count) => {
                self.take_all(&schedule::draw(self.replay.seed, *count, &self.cast, weights)).await?;
                if weights.get(&Action::Act) != Some(&0) {
                    self.make_up_for_no_effect(&initial, *count).await?;
                }
            }
            Scenario::Steps(steps) => self.take_all(steps).await?,
            Scenario::Away(leave) => doubt = self.away(*leave).await?,
        }

        self.lab.note("chaos", "calm");
        for step in self.situation.undoing() {
            self.perform(&step).await?;
        }
        self.subject.calm().await?;
        self.judge().await?;

        // An action that only a server can confirm shows no effect until later.
        let acted = self.replay.steps.iter().any(|step| matches!(step, Step::Act { .. }));
        if !(self.any_effect || acted && self.last_states != initial) {
            doubt = doubt.or(Some("no action ever changed any state; check the `act` and `state` hooks".into()));
        }
        doubt.map_or(Ok(()), |reason| Err(Verdict::Inconclusive.because(reason)))
    }

    /// A draw can keep the one device that has the move away throughout. Such a run would prove nothing,
    /// so it goes on until the faults are undone and each device has acted.
    async fn make_up_for_no_effect(&mut self, initial: &States, taken: u32) -> Result<()> {
        if self.any_effect {
            return Ok(());
        }
        self.take_all(&self.situation.undoing()).await?;
        self.subject.calm().await?;
        if self.states().await? == *initial {
            let acts =
                self.cast.devices.iter().cloned().zip(taken + 1..).map(|(device, step)| Step::Act { device, step });
            self.take_all(&Vec::from_iter(acts)).await?;
        }
        Ok(())
    }

    pub async fn take_all(&mut self, steps: &[Step]) -> Result<()> {
        for step in steps {
            self.take(step).await?;
        }
        Ok(())
    }

    pub async fn take(&mut self, step: &Step) -> Result<()> {
        if !self.situation.allows(step) {
            self.lab.note("chaos", format!("skipped, as it makes no sense here: {step}"));
            return Ok(());
        }
        self.replay.steps.push(step.clone());
        self.lab.note("chaos", format!("step {}: {step}", self.replay.steps.len()));
        match step {
            Step::Wait { ms } => self.lab.pause(Duration::from_millis((*ms).into())).await?,
            Step::Act { device, .. } if !self.any_effect => {
                let before = self.subject.state(device).await?;
                self.perform(step).await?;
                self.any_effect =
                    before.is_some() && self.subject.state(device).await?.is_some_and(|after| Some(after) != before);
            }
            _ => self.perform(step).await?,
        }
        self.glance().await;
        Ok(())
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
            let news = if agree { "states agree".into() } else { format!("states differ: {}", self.difference()) };
            self.lab.note("chaos", news);
        }
    }

    async fn perform(&mut self, step: &Step) -> Result<()> {
        let before = self.situation.faults();
        self.situation.take(step);
        let after = self.situation.faults();
        for change @ (who, fault) in before.difference(&after).chain(after.difference(&before)) {
            self.lab.journal().fault(who, fault, after.contains(change));
        }
        self.lab.clock().stir();
        self.subject.apply(step).await?;
        self.lab.pause(BEAT).await
    }

    pub async fn states(&mut self) -> Result<States> {
        let mut states = Vec::new();
        for device in &self.cast.devices {
            states.push(self.subject.state(device).await?);
        }
        Ok(states)
    }

    async fn judge(&mut self) -> Result<()> {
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
        let Some(complaint) = self.subject.check(state).await? else { return Ok(()) };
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

    async fn conclude(self, outcome: Result<()>) -> Result<()> {
        let failed = outcome.as_ref().is_err_and(|error| Verdict::of(error) == Verdict::Fail);
        let states = Value::Object(
            self.cast.devices.iter().cloned().zip(self.last_states.into_iter().map(|state| json!(state))).collect(),
        );
        let digest = Sha256::digest(json!([self.replay.steps, states]).to_string());
        self.lab.journal().save(REPLAY_FILE, self.replay.to_json().as_bytes())?;
        self.lab.journal().save("states.json", states.to_string().as_bytes())?;
        self.lab.record(|result| {
            result.replay = Some(REPLAY_FILE.into());
            result.app_ms = Some(self.lab.clock().now().as_millis() as u64);
            result.digest = Some(hex::encode(&digest[..8]));
            result.closing = format!("final states: {}", excerpt(&states.to_string(), 20_000));
            result.failure_kind = failed.then(|| result.failure_kind.take().unwrap_or("crash".into()));
        });
        // After a crash, the other devices still have evidence to give.
        if failed {
            self.lab.stand_down();
        }
        self.subject.save_evidence(outcome.is_err()).await;
        outcome
    }
}
