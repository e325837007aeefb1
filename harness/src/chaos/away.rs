//! The `away` scenario: the first device leaves at the end of its turn, and the others play on.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::judge;
use super::run::{Run, Subject};
use super::step::{Sockets, Step};
use crate::lab::Random;

const WARM_UP_ROUNDS: usize = 5;
/// In an app with no turns, acting never stops having an effect.
const LONGEST_TURN: usize = 10;
const ACTS_WHILE_AWAY: usize = 40;

/// How the first device leaves.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Leave {
    /// Its window is minimised.
    Hide,
    /// It is hidden, and then frozen.
    Freeze,
    /// Its tab is closed.
    Close,
    /// It loses its network.
    Offline,
    /// Its sockets go silent.
    HalfOpen,
    /// It is hidden and gets `pagehide`.
    Pagehide,
}

impl Leave {
    pub(crate) fn seeded(seed: u64) -> Self {
        let all = <Self as clap::ValueEnum>::value_variants();
        all[Random::new(seed, "leave").below(all.len() as u64) as usize]
    }

    fn steps(self, device: String, seed: u64) -> Vec<Step> {
        let sockets = if Random::new(seed, "sockets").chance(0.5) { Sockets::Cut } else { Sockets::HalfOpen };
        match self {
            Self::Hide => vec![Step::Hide { device }],
            Self::Freeze => vec![Step::Hide { device: device.clone() }, Step::Freeze { device }],
            Self::Close => vec![Step::Close { device }],
            Self::Offline => vec![Step::Offline { device, sockets }],
            Self::HalfOpen => vec![Step::HalfOpen { device }],
            Self::Pagehide => vec![Step::Pagehide { device }],
        }
    }
}

impl<S: Subject> Run<'_, S> {
    /// Runs up to the return, which the calm brings. Gives the reason if the run can prove nothing.
    pub(super) async fn away(&mut self, leave: Option<Leave>) -> Result<Option<String>> {
        let (devices, seed) = (self.cast.devices.clone(), self.replay.seed);
        let (leaver, stayers) = devices.split_first().expect("a cast has devices");
        for device in devices.iter().cycle().take(WARM_UP_ROUNDS * devices.len()) {
            self.act(device).await?;
        }
        // Or else the leaver might not know that its turn has come.
        self.wait_until(async |run| Ok(judge::agreed(&run.states().await?).is_some())).await?;

        let mut parting = self.subject.state(leaver).await?;
        for _ in 0..LONGEST_TURN {
            self.act(leaver).await?;
            self.take(&Step::Wait { ms: 500 }).await?;
            let now = self.subject.state(leaver).await?;
            if std::mem::replace(&mut parting, now) == parting {
                break;
            }
        }
        self.take_all(&leave.unwrap_or(Leave::seeded(seed)).steps(leaver.clone(), seed)).await?;
        let hit_nothing = self.subject.last_fault_missed();

        // The pause lasts until the leaver's last move has come, which may take a whole poll.
        self.take(&Step::Wait { ms: 3000 }).await?;
        self.wait_until(async |run| Ok(run.subject.state(&stayers[0]).await? == parting)).await?;
        let before: Option<Value> = self.subject.state(&stayers[0]).await?;
        for device in stayers.iter().cycle().take(ACTS_WHILE_AWAY) {
            self.act(device).await?;
        }
        self.take(&Step::Wait { ms: 10_000 }).await?;

        let unchanged = self.subject.state(&stayers[0]).await? == before;
        Ok(match (hit_nothing, unchanged) {
            (true, _) => Some(format!("{leaver} had no connection to leave half-open")),
            (_, true) => Some(format!("{} changed nothing while {leaver} was away", stayers[0])),
            _ => None,
        })
    }

    async fn act(&mut self, device: &str) -> Result<()> {
        self.take(&Step::Act { device: device.into(), step: self.replay.steps.len() as u32 + 1 }).await
    }

    /// Waits for at most `settle`, and records the time as one step.
    async fn wait_until(&mut self, condition: impl AsyncFn(&mut Self) -> Result<bool>) -> Result<()> {
        const LOOK_EVERY: Duration = Duration::from_secs(1);
        let mut waited = Duration::ZERO;
        while waited < self.replay.settle && !condition(self).await? {
            self.lab.pause(LOOK_EVERY).await?;
            waited += LOOK_EVERY;
        }
        if !waited.is_zero() {
            let step = Step::Wait { ms: waited.as_millis() as u32 };
            self.lab.note("chaos", format!("step {}, now over: {step}", self.replay.steps.len() + 1));
            self.replay.steps.push(step);
        }
        Ok(())
    }
}
