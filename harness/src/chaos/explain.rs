//! Explains a failure: shrinks it, and records it again with every message and picture.

use std::cell::Cell;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::{StreamExt, stream};

use super::batch::{Batch, ChaosJob};
use super::replay::Replay;
use super::run::REPLAY_FILE;
use super::targets::Targets;
use super::{recording, shrink};
use crate::journal::{
    CellResult, Folder, Message, RECORDING_FILE, SHRUNK_DIFF_FILE, SHRUNK_RECORDING_FILE, Verdict, file_name, one_line,
    stored_events,
};
use crate::lab::Launch;
use crate::sandbox::Scratch;

const SHRINK_TIME: Duration = Duration::from_secs(300);
const CONFIRMATIONS: usize = 5;
const SHRUNK_FILE: &str = "shrunk.json";
const RECORDING_LIMIT: u64 = 32 << 20;

/// A failure, made short.
pub(crate) struct Story {
    pub replay: Replay,
    reason: String,
    /// How many further runs failed in the same way.
    reproduced: usize,
    out_of_budget: bool,
    lost: LostMessages,
}

/// The last messages that a run lost.
#[derive(Default)]
pub(crate) struct LostMessages(Vec<Message>);

impl Batch {
    fn evidence_of(&self, failed: &CellResult) -> Folder {
        Folder::reopen(&self.out.join(file_name(&failed.name)))
    }

    /// Runs `job` with its evidence in the returned folder, if it fails as `failed` did.
    async fn repeat(&self, failed: &CellResult, job: ChaosJob) -> Option<(CellResult, Launch, Scratch)> {
        let scratch = Scratch::new(&failed.name).ok()?;
        let launch = Launch { out: scratch.path().join("trials"), ..self.launch_job("trial", job).ok()? };
        let result = launch.run().await;
        (result.verdict == Verdict::Fail && result.failure_kind == failed.failure_kind)
            .then_some((result, launch, scratch))
    }

    /// Records the whole of the run that gave `failed`.
    pub async fn record(&self, failed: &CellResult) -> Result<LostMessages> {
        self.record_as(failed, Replay::load(self.evidence_of(failed).path().join(REPLAY_FILE))?, false).await
    }

    /// Saves nothing if the replay does not fail in the same way.
    async fn record_as(&self, failed: &CellResult, replay: Replay, is_shrunk: bool) -> Result<LostMessages> {
        let Some((_, launch, _scratch)) = self.repeat(failed, ChaosJob::Record(replay.into())).await else {
            return Ok(LostMessages::default());
        };
        let (evidence, records) =
            (self.evidence_of(failed), recording::finish(stored_events(&launch.evidence(), RECORDING_LIMIT)));
        let lines: String = records.iter().map(|record| format!("{}\n", serde_json::json!(record))).collect();
        evidence.write(if is_shrunk { SHRUNK_RECORDING_FILE } else { RECORDING_FILE }, lines.as_bytes())?;
        if let Some(diff) = std::fs::read(launch.evidence().join("states.diff")).ok().filter(|_| is_shrunk) {
            evidence.write(SHRUNK_DIFF_FILE, &diff)?;
        }
        Ok(LostMessages(recording::last_lost(&records)))
    }

    /// Shrinks the run that gave `failed`, records both, and saves all that with its evidence.
    pub async fn shrink(&self, failed: &mut CellResult, on_run: impl Fn(u32)) -> Result<Story> {
        let evidence = self.evidence_of(failed);
        let (original, runs, began) = (Replay::load(evidence.path().join(REPLAY_FILE))?, Cell::new(0), Instant::now());
        let reason_of = async |job| {
            runs.update(|runs| runs + 1);
            on_run(runs.get());
            self.repeat(failed, job).await.map(|(result, ..)| result.reason)
        };
        let is_spent = || runs.get() >= shrink::RUN_BUDGET || began.elapsed() >= SHRINK_TIME;
        let still_fails = async |replay: &Replay| {
            if is_spent() { None } else { Some(reason_of(ChaosJob::Trial(replay.clone().into())).await.is_some()) }
        };
        let replay = shrink::shrink(original, &Targets::of(&self.config)?, self.jobs, still_fails).await;
        let out_of_budget = is_spent();

        let again = stream::iter(0..CONFIRMATIONS).map(|_| reason_of(ChaosJob::Run(replay.clone().into())));
        let (again, _, lost) = tokio::try_join!(
            async { Ok(again.buffered(self.jobs).collect::<Vec<_>>().await) },
            self.record(failed),
            self.record_as(failed, replay.clone(), true)
        )?;
        let reason = again.iter().flatten().next().unwrap_or(&failed.reason).clone();
        let story = Story { reason, reproduced: again.iter().flatten().count(), out_of_budget, replay, lost };
        evidence.write(SHRUNK_FILE, story.replay.to_json().as_bytes())?;
        evidence.write("story.txt", story.to_string().as_bytes())?;
        failed.shrunk_steps = Some(story.replay.steps.len());
        failed.shrunk_reproduced = Some(story.reproduced);
        failed.shrunk_replay = Some(format!("{}/{SHRUNK_FILE}", file_name(&failed.name)));
        Ok(story)
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in self.replay.conditions.lines() {
            writeln!(f, "     {}.", one_line(&line))?;
        }
        for (index, step) in self.replay.steps.iter().enumerate() {
            writeln!(f, "{:3}. {}", index + 1, one_line(&step.to_string()))?;
        }
        writeln!(f, "     Then all is calm, and: {}", one_line(&self.reason))?;
        let has_a_fault = self.replay.steps.iter().any(|timed| timed.step.rule().is_fault);
        if !has_a_fault && self.replay.conditions.lines().is_empty() {
            writeln!(f, "     This takes no fault. If the app is right, check that the hooks open the same data.")?;
        }
        let cut_short = if self.out_of_budget { " Shrinking ran out of budget, so fewer steps may do." } else { "" };
        writeln!(f, "     This reproduced in {} of {CONFIRMATIONS} runs.{cut_short}", self.reproduced)?;
        write!(f, "{}", self.lost)
    }
}

impl fmt::Display for LostMessages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.is_empty() {
            writeln!(f, "     The last messages that were lost:")?;
        }
        let line = |message: &Message| writeln!(f, "{:12.3} s  {}", message.sent, one_line(&message.to_string()));
        self.0.iter().try_for_each(line)
    }
}
