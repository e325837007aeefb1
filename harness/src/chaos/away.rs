//! The `away` scenario: the first device leaves at the end of its turn, and the others play on.

use anyhow::Result;

use super::judge;
use super::plan::Leave;
use super::run::Run;
use super::step::Step;
use super::subject::Subject;

const WARM_UP_ROUNDS: usize = 5;
/// In an app with no turns, acting never stops having an effect.
const LONGEST_TURN: usize = 10;
const ACTS_WHILE_AWAY: usize = 40;

impl<S: Subject> Run<'_, S> {
    /// Runs up to the return, which the calm brings. Gives the reason if the run can prove nothing.
    pub(super) async fn away(&mut self, leave: Option<Leave>) -> Result<Option<String>> {
        let (devices, seed) = (self.cast.devices.clone(), self.replay.seed);
        let (leaver, stayers) = devices.split_first().expect("a cast has devices");
        for device in devices.iter().cycle().take(WARM_UP_ROUNDS * devices.len()) {
            self.act(device).await?;
        }
        // Or else the leaver might not know that its turn has come.
        self.wait_until(async |run| Ok(judge::agreed(run.look().await?).is_some())).await?;

        let mut parting = self.subject.state_text(leaver).await?;
        for _ in 0..LONGEST_TURN {
            self.act(leaver).await?;
            self.take_plainly([Step::Wait { ms: 500 }]).await?;
            let now = self.subject.state_text(leaver).await?;
            if std::mem::replace(&mut parting, now) == parting {
                break;
            }
        }
        self.take_plainly(leave.unwrap_or(Leave::seeded(seed)).steps(leaver.clone(), seed)).await?;
        if self.subject.last_fault_missed() {
            self.lab.journal().remark(format!("{leaver} had no connection to leave half-open"));
        }

        // The pause lasts until the leaver's last move has come, which may take a whole poll.
        self.take_plainly([Step::Wait { ms: 3000 }]).await?;
        self.wait_until(async |run| Ok(run.subject.state_text(&stayers[0]).await? == parting)).await?;
        let before = self.subject.state_text(&stayers[0]).await?;
        for device in stayers.iter().cycle().take(ACTS_WHILE_AWAY) {
            self.act(device).await?;
        }
        self.take_plainly([Step::Wait { ms: 10_000 }]).await?;

        let unchanged = self.subject.has_hook("state") && self.subject.state_text(&stayers[0]).await? == before;
        Ok(unchanged.then(|| format!("{} changed nothing while {leaver} was away", stayers[0])))
    }

    async fn act(&mut self, device: &str) -> Result<()> {
        self.take_plainly([Step::Act { device: device.into(), step: self.replay.steps.len() as u32 + 1 }]).await
    }

    /// Waits for at most `settle`, and records the time as one step.
    async fn wait_until(&mut self, condition: impl AsyncFn(&mut Self) -> Result<bool>) -> Result<()> {
        let (lab, began) = (self.lab, self.lab.clock().now());
        lab.poll(self.replay.settle, async || condition(self).await).await?;
        let ms = (lab.clock().now() - began).as_millis() as u32;
        if ms > 0 {
            self.record(Step::Wait { ms }.into());
        }
        Ok(())
    }
}
