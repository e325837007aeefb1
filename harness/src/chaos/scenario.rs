//! One chaos run on any subject: its scenario, then the calm, then the verdict.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::judge::States;
use super::plan::{Plan, Scenario};
use super::replay::Replay;
use super::run::Run;
use super::schedule;
use super::step::Step;
use super::subject::Subject;
use crate::config::Action;
use crate::journal::{Event, Verdict};
use crate::lab::Lab;

impl Plan {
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
        let mut run = Run::new(lab, subject, replay);
        let outcome = run.whole(&self.scenario, weights).await;
        run.conclude(outcome).await
    }
}

impl<S: Subject> Run<'_, S> {
    async fn whole(&mut self, scenario: &Scenario, weights: &BTreeMap<Action, u16>) -> Result<()> {
        let initial = self.states().await?;
        let mut doubt = None;
        match scenario {
            Scenario::Random(count) => {
                let mut weights = weights.clone();
                if !self.subject.can_pause() {
                    weights.entry(Action::Pause).or_insert(0);
                }
                self.take_all(&schedule::draw(self.replay.seed, *count, &self.subject.targets(), &weights)).await?;
                if weights.get(&Action::Act) != Some(&0) {
                    self.make_up_for_no_effect(&initial, *count).await?;
                }
            }
            Scenario::Steps(steps) => self.take_all(steps).await?,
            Scenario::Away(leave) => doubt = self.away(*leave).await?,
        }

        self.lab.journal().event("chaos", Event::Calm);
        for step in self.situation.undoing() {
            self.perform(&step).await?;
        }
        self.subject.calm().await?;
        self.judge().await?;

        // An action that only a server can confirm shows no effect until later.
        let acted = self.replay.steps.iter().any(|step| matches!(step, Step::Act { .. }));
        if acted && !self.any_effect && self.last_states == initial {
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
}
