//! Runs plans in labs of their own.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::control::Control;
use super::plan::Plan;
use super::replay::Replay;
use super::targets::Targets;
use super::web::{self, Inspection, RunSetting};
use crate::config::Config;
use crate::journal::Verdict;
use crate::lab::{Briefing, Launch, PortBorrower, is_portable_chosen};
use crate::sandbox::Scratch;
use crate::stack::Stack;

const PREPARE_CELL: &str = "prepare";
/// So that what was prepared lies in the past of each run.
const PREPARED_BEFORE: Duration = Duration::from_secs(600);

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

/// What one of a batch's labs is to do.
#[derive(Serialize, Deserialize)]
pub(super) enum ChaosJob {
    /// Run the `prepare` commands, with the clock at this date, and save the files.
    Prepare(SystemTime),
    Run(Plan),
    /// A step of shrinking, which need not make a control run of its own.
    Trial(Plan),
    /// Like a trial, and every message and picture goes into its events.
    Record(Plan),
    Inspect(Plan, Inspection),
    /// Call each hook once.
    Checkup,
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

    /// A run that stops before `step`, or at the end, and lends its browsers' debugging ports.
    pub fn inspection(&self, name: &str, plan: &Plan, step: Option<usize>) -> Result<(Launch, PortBorrower)> {
        let job = ChaosJob::Inspect(plan.clone(), Inspection { step, folder: self.shared.path().into() });
        Ok((self.launch_job(name, job)?, PortBorrower::wait_in(self.shared.path())?))
    }

    pub fn checkup(&self) -> Result<Launch> {
        self.launch_job("checkup", ChaosJob::Checkup)
    }

    pub(super) fn launch_job(&self, name: &str, job: ChaosJob) -> Result<Launch> {
        let shared = self.shared.path().to_owned();
        Ok(Launch {
            name: name.into(),
            axis: "chaos".into(),
            out: self.out.clone(),
            real_time: self.real_time.clone(),
            labs_at_once: if matches!(job, ChaosJob::Trial(_)) { self.jobs } else { 1 },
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
}

/// The other half of [`Batch::launch`], inside the lab.
pub(crate) fn perform() -> Result<i32> {
    let (briefing, (config, shared, is_prepared, job)) = Briefing::with_job::<(PathBuf, PathBuf, bool, ChaosJob)>()?;
    briefing.perform(Verdict::Error, async |lab| {
        let config = Config::load(&config)?;
        let run = async |plan, is_trusted, inspection| {
            let (prepared, control) =
                (is_prepared.then_some(&*shared), Control::recall(lab, Some(&shared), is_trusted)?);
            web::run_prepared(lab, &config, &plan, RunSetting { prepared, control, inspection }).await
        };
        let date = match job {
            ChaosJob::Run(plan) => return run(plan, false, None).await,
            ChaosJob::Trial(plan) => return run(plan, true, None).await,
            ChaosJob::Record(plan) => {
                lab.network().recorder().turn_on();
                return run(plan, true, None).await;
            }
            ChaosJob::Inspect(plan, inspection) => return run(plan, true, Some(inspection)).await,
            ChaosJob::Checkup => return web::check_up(lab, &config).await,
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
