//! Runs plans in labs of their own, and shrinks those that fail.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use futures_util::{StreamExt, stream};

use serde::{Deserialize, Serialize};

use super::control::Control;
use super::plan::Plan;
use super::replay::Replay;
use super::run::REPLAY_FILE;
use super::targets::Targets;
use super::{shrink, web};
use crate::config::Config;
use crate::journal::{CellResult, Folder, Verdict, file_name};
use crate::lab::{Briefing, Launch, is_portable_chosen};
use crate::sandbox::Scratch;
use crate::stack::Stack;

/// The budget for shrinking one failure.
pub(crate) const SHRINK_RUNS: u32 = 300;
pub(crate) const SHRINK_TIME: Duration = Duration::from_secs(300);
const CONFIRMATIONS: usize = 5;
const PREPARE_CELL: &str = "prepare";
/// So that what was prepared lies in the past of each run.
const PREPARED_BEFORE: Duration = Duration::from_secs(600);
const SHRUNK_FILE: &str = "shrunk.json";

/// What the runs of one command share.
pub(crate) struct Batch {
    pub config: Config,
    pub out: PathBuf,
    pub jobs: usize,
    real_time: Option<String>,
    /// Holds the files that the `prepare` commands left, and what control runs have measured.
    shared: Scratch,
    prepares_once: bool,
}

/// A failure, made short.
pub(crate) struct Story {
    pub replay: Replay,
    pub reason: String,
    /// How many of how many further runs failed in the same way.
    pub reproduced: (usize, usize),
    pub out_of_budget: bool,
}

/// What one of a batch's labs is to do.
#[derive(Serialize, Deserialize)]
enum ChaosJob {
    /// Run the `prepare` commands, with the clock at this date, and save the files.
    Prepare(SystemTime),
    Run(Plan),
    /// A step of shrinking, which need not make a control run of its own.
    Trial(Plan),
}

impl Batch {
    pub fn new(config: Config, out: PathBuf, jobs: usize, real_time: Option<String>) -> Result<Self> {
        // In portable mode each run prepares for itself, as nothing there tells which files have changed.
        let prepares_once = config.services.iter().any(|service| !service.prepare.is_empty()) && !is_portable_chosen()?;
        Ok(Self { config, out, jobs, real_time, shared: Scratch::new(PREPARE_CELL)?, prepares_once })
    }

    pub fn launch(&self, name: &str, plan: &Plan) -> Result<Launch> {
        self.launch_job(name, ChaosJob::Run(plan.clone()))
    }

    /// The lab that must pass before any run that begins at `start`, if the config has anything to prepare.
    pub fn preparation(&self, start: SystemTime) -> Result<Option<Launch>> {
        self.prepares_once
            .then(|| self.launch_job(PREPARE_CELL, ChaosJob::Prepare(start - PREPARED_BEFORE)))
            .transpose()
    }

    fn launch_job(&self, name: &str, job: ChaosJob) -> Result<Launch> {
        let shared = self.shared.path().to_owned();
        Ok(Launch {
            name: name.into(),
            axis: "chaos".into(),
            out: self.out.clone(),
            real_time: self.real_time.clone(),
            project: self.config.working_folders(),
            shared_folders: vec![shared.clone()],
            ..Launch::of_command(
                "chaos-cell",
                serde_json::to_vec(&(&self.config.file, &shared, self.prepares_once, job))?,
            )
        })
    }

    pub fn check(&self, replay: &Replay) -> Result<()> {
        replay.check(&Targets::of(&self.config)?)
    }

    /// Shrinks the run that gave `failed`, and saves the result with its evidence.
    pub async fn shrink(&self, failed: &mut CellResult, on_run: impl Fn(u32)) -> Result<Story> {
        let evidence = Folder::reopen(&self.out.join(file_name(&failed.name)));
        let original = Replay::load(evidence.path().join(REPLAY_FILE))?;
        let trials = Scratch::new(&failed.name)?;
        let (runs, began) = (Cell::new(0), Instant::now());
        let try_steps = async |replay: &Replay, job: fn(Plan) -> ChaosJob| -> Option<CellResult> {
            runs.update(|runs| runs + 1);
            on_run(runs.get());
            let launch = Launch {
                out: trials.path().join("trials"),
                ..self.launch_job(&format!("shrinking-{}", runs.get()), job(replay.clone().into())).ok()?
            };
            let result = launch.run().await;
            let _ = Folder::clear(&launch.evidence());
            (result.verdict == Verdict::Fail && result.failure_kind == failed.failure_kind).then_some(result)
        };
        let is_spent = || runs.get() >= SHRINK_RUNS || began.elapsed() >= SHRINK_TIME;
        let still_fails = async |replay: &Replay| {
            if is_spent() { None } else { Some(try_steps(replay, ChaosJob::Trial).await.is_some()) }
        };
        let replay = shrink::shrink(original, &Targets::of(&self.config)?, self.jobs, still_fails).await;
        let out_of_budget = is_spent();

        let again: Vec<_> = stream::iter(0..CONFIRMATIONS)
            .map(|_| try_steps(&replay, ChaosJob::Run))
            .buffered(self.jobs)
            .collect()
            .await;
        let reason = again.iter().flatten().next().map_or(&failed.reason, |result| &result.reason).clone();
        let story =
            Story { reason, reproduced: (again.iter().flatten().count(), CONFIRMATIONS), out_of_budget, replay };
        evidence.write(SHRUNK_FILE, story.replay.to_json().as_bytes())?;
        evidence.write("story.txt", story.to_string().as_bytes())?;
        failed.shrunk_steps = Some(story.replay.steps.len());
        failed.shrunk_replay = Some(format!("{}/{SHRUNK_FILE}", file_name(&failed.name)));
        Ok(story)
    }
}

impl std::fmt::Display for Story {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for line in self.replay.conditions.lines() {
            writeln!(f, "     {}.", crate::journal::one_line(&line))?;
        }
        for (index, step) in self.replay.steps.iter().enumerate() {
            writeln!(f, "{:3}. {}", index + 1, crate::journal::one_line(&step.to_string()))?;
        }
        writeln!(f, "     Then all is calm, and: {}", crate::journal::one_line(&self.reason))?;
        let cut_short = if self.out_of_budget { " Shrinking ran out of budget, so fewer steps may do." } else { "" };
        writeln!(f, "     This reproduced in {} of {} runs.{cut_short}", self.reproduced.0, self.reproduced.1)
    }
}

/// The other half of [`Batch::launch`], inside the lab.
pub(crate) fn perform() -> Result<i32> {
    let (briefing, (config, shared, is_prepared, job)) = Briefing::with_job::<(PathBuf, PathBuf, bool, ChaosJob)>()?;
    briefing.perform(Verdict::Error, async |lab| {
        let config = Config::load(&config)?;
        let date = match job {
            ChaosJob::Run(ref plan) | ChaosJob::Trial(ref plan) => {
                let control = Control::recall(lab, Some(&shared), matches!(job, ChaosJob::Trial(_)))?;
                return web::run_prepared(lab, &config, plan, is_prepared.then_some(&shared), control).await;
            }
            ChaosJob::Prepare(date) => date,
        };
        let began = SystemTime::now();
        lab.fast_forward(date)?;
        // A build may work for long without a pause.
        lab.clock().tolerate_work(PREPARED_BEFORE);
        let mut stack = Stack::new(lab, &config, 0).await?;
        stack.prepare_only().await?;
        stack.stop_all().await?;
        lab.sandbox().save_changes(&shared, began)
    })
}
