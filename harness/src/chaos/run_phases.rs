//! One chaos run on any subject: its scenario, then the calm, then the verdict.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::checks::Readings;
use super::conditions::Check;
use super::control::Control;
use super::judge::States;
use super::plan::{Plan, Scenario};
use super::replay::Replay;
use super::run::Run;
use super::schedule::{self, SHORT_WAIT_MS};
use super::step::Step;
use super::subject::Subject;
use super::timed_step::limit_waits;
use super::traffic_checks::{CONTROL_STORM_RATE, first_excess, storm_rate};
use crate::config::{Action, Chaos};
use crate::journal::Verdict;
use crate::lab::Lab;

/// A subject of the user's own knows none of these.
const FOR_WEB_APPS: [Action; 6] =
    [Action::Pause, Action::Slow, Action::Sleep, Action::Roam, Action::Refuse, Action::Checkpoint];

impl Plan {
    /// Runs this plan on a subject that is ready, with changes to the default `weights`.
    pub async fn run_on(
        &self,
        lab: &Lab,
        subject: &mut impl Subject,
        settle: Duration,
        weights: &BTreeMap<Action, u16>,
    ) -> Result<()> {
        // Its clocks have been set.
        let mut chaos = Chaos { weights: weights.clone(), max_skew: Duration::ZERO, ..Chaos::default() };
        let mut plan = self.clone();
        if !subject.is_a_web_app() {
            FOR_WEB_APPS.iter().for_each(|action| _ = chaos.weights.entry(*action).or_insert(0));
            chaos.max_sleep = Duration::ZERO;
            plan.conditions.get_or_insert_default();
        }
        plan.run_with(lab, subject, settle, &chaos, Control::recall(lab, None, false)?).await
    }

    pub(super) async fn run_with(
        &self,
        lab: &Lab,
        subject: &mut impl Subject,
        settle: Duration,
        chaos: &Chaos,
        control: Control,
    ) -> Result<()> {
        let cast = subject.cast();
        ensure!(cast.devices.len() >= 2, "chaos needs two devices or more, and the subject has {:?}", cast.devices);
        let plan = control.plan().unwrap_or(self);
        let replay = Replay {
            seed: plan.seed,
            start: plan.start,
            settle: plan.settle.unwrap_or(settle),
            steps: Vec::new(),
            conditions: plan.conditions_for(&cast.devices, chaos),
        };
        let mut run = Run::new(lab, subject, replay);
        let outcome = run.whole(&plan.scenario, chaos, &control).await;
        run.conclude(outcome).await
    }
}

impl<S: Subject> Run<'_, S> {
    async fn whole(&mut self, scenario: &Scenario, chaos: &Chaos, control: &Control) -> Result<()> {
        if control.plan().is_some() {
            self.subject.fail_at(CONTROL_STORM_RATE);
        } else if self.makes(Check::Storm) {
            self.subject.fail_at(storm_rate(control.usual()));
        }
        self.replay.conditions.lines().iter().for_each(|line| self.lab.note("chaos", line));
        self.set_delays(true);
        let (initial, mut readings) = (self.look().await?.clone(), Readings::default());
        self.take_snapshot("at the start".into()).await;
        let played = async {
            self.require_call(self.replay.settle, "before any fault").await?;
            let unproven = self.play(scenario, chaos, &initial).await?;
            self.settle(&mut readings).await?;
            self.judge_states().await.map(|()| unproven)
        };
        let mut played = played.await;
        if control.plan().is_some() {
            return control.finish(self.lab, self.usage(&readings).await?, played.is_ok());
        }
        if played.is_ok() {
            self.judge_usage(Some(&readings), control).await?;
            let unproven = self.why_unproven(self.last_states.starts_with(&initial));
            let checked = async {
                self.check_alive().await?;
                self.check_newcomer().await
            };
            played = checked.await.and(played.map(|earlier| earlier.or(unproven)));
        }
        if played.is_err() {
            // A storm ends a run by raising the alarm.
            self.judge_usage(None, control).await?;
        }
        played?.map_or(Ok(()), |reason| Err(Verdict::Inconclusive.because(reason)))
    }

    /// An action that only a server can confirm shows no effect until later, so the final states count too.
    fn why_unproven(&self, is_unchanged: bool) -> Option<String> {
        let acted = self.replay.steps.iter().any(|timed| matches!(timed.step, Step::Act { .. }));
        (acted && self.subject.has_hook("state") && self.subject.has_hook("act") && !self.any_effect && is_unchanged)
            .then(|| "no action ever changed any state; check the `act` and `state` hooks".into())
    }

    /// Gives the reason if the run can prove nothing.
    async fn play(&mut self, scenario: &Scenario, chaos: &Chaos, initial: &States) -> Result<Option<String>> {
        match scenario {
            Scenario::Random(count) => {
                let mut steps = schedule::draw(self.replay.seed, *count, &self.subject.targets(), chaos);
                if !(self.lab.clock().is_shared() && self.subject.is_a_web_app()) {
                    limit_waits(&mut steps, SHORT_WAIT_MS);
                    for timed in &mut steps {
                        timed.after.take_if(|after| after.crossings.is_some() || !self.subject.is_a_web_app());
                    }
                }
                self.take_all(&steps).await?;
                if chaos.weights.get(&Action::Act) != Some(&0) {
                    self.make_up_for_no_effect(initial, *count).await?;
                }
            }
            Scenario::Steps(steps) => self.take_plainly(steps.clone()).await?,
            Scenario::TimedSteps(steps) => self.take_all(steps).await?,
            Scenario::Away(leave) => return self.away(*leave).await,
        }
        Ok(None)
    }

    /// A run that was cut short has no `readings`.
    async fn judge_usage(&mut self, readings: Option<&Readings>, control: &Control) -> Result<()> {
        let usage = self.usage(readings.unwrap_or(&Readings::default())).await?;
        let Some((kind, reason)) = first_excess(&usage, control.usual(), &self.replay.conditions.checks) else {
            return Ok(());
        };
        if control.is_missing() {
            Control::request(self.lab, &self.replay, readings.map(|_| usage));
            if readings.is_some() {
                return Ok(());
            }
        }
        Err(self.failure(kind, reason))
    }

    /// A draw can keep the one device that has the move away throughout. Such a run would prove nothing,
    /// so it goes on until the faults are undone and each device has acted.
    async fn make_up_for_no_effect(&mut self, initial: &States, taken: u32) -> Result<()> {
        if self.any_effect || !self.subject.has_hook("state") {
            return Ok(());
        }
        self.take_plainly(self.situation.undoing()).await?;
        self.subject.calm().await?;
        if self.look().await?.starts_with(initial) {
            let acts =
                self.cast.devices.iter().cloned().zip(taken + 1..).map(|(device, step)| Step::Act { device, step });
            self.take_plainly(Vec::from_iter(acts)).await?;
        }
        Ok(())
    }
}
