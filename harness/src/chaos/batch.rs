//! Runs plans in labs of their own, and shrinks those that fail.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::{StreamExt, stream};

use super::plan::Plan;
use super::replay::Replay;
use super::run::REPLAY_FILE;
use super::step::Step;
use super::{shrink, web};
use crate::config::Config;
use crate::journal::{CellResult, Folder, Verdict, file_name};
use crate::lab::{Briefing, Launch};
use crate::sandbox::Scratch;

/// The budget for shrinking one failure.
pub(crate) const SHRINK_RUNS: u32 = 300;
pub(crate) const SHRINK_TIME: Duration = Duration::from_secs(300);
const CONFIRMATIONS: usize = 5;
const SHRUNK_FILE: &str = "shrunk.json";

/// What the runs of one command share.
pub(crate) struct Batch {
    pub config: Config,
    pub out: PathBuf,
    pub jobs: usize,
    pub real_time: Option<String>,
}

/// A failure, made short.
pub(crate) struct Story {
    pub steps: Vec<Step>,
    pub reason: String,
    /// How many of how many further runs failed in the same way.
    pub reproduced: (usize, usize),
    pub out_of_budget: bool,
}

impl Batch {
    pub fn launch(&self, name: &str, plan: &Plan) -> Result<Launch> {
        let job = serde_json::to_vec(&(&self.config.file, plan))?;
        let (name, out, real_time) = (name.into(), self.out.clone(), self.real_time.clone());
        let project = self.config.working_folders();
        Ok(Launch { name, axis: "chaos".into(), out, real_time, project, ..Launch::of_command("chaos-cell", job) })
    }

    pub fn check(&self, replay: &Replay) -> Result<()> {
        replay.check(&web::cast_of(&self.config)?)
    }

    /// Shrinks the run that gave `failed`, and saves the result with its evidence.
    pub async fn shrink(&self, failed: &mut CellResult, on_run: impl Fn(u32)) -> Result<Story> {
        let evidence = Folder::reopen(&self.out.join(file_name(&failed.name)));
        let original = Replay::load(evidence.path().join(REPLAY_FILE))?;
        let trials = Scratch::new(&failed.name)?;
        let (runs, began) = (Cell::new(0), Instant::now());
        let try_steps = async |steps: &[Step]| -> Option<CellResult> {
            runs.update(|runs| runs + 1);
            on_run(runs.get());
            let plan = Plan::from(Replay { steps: steps.to_vec(), ..original.clone() });
            let launch = Launch {
                out: trials.path().join("trials"),
                ..self.launch(&format!("shrinking-{}", runs.get()), &plan).ok()?
            };
            let result = launch.run().await;
            let _ = Folder::clear(&launch.evidence());
            (result.verdict == Verdict::Fail && result.failure_kind == failed.failure_kind).then_some(result)
        };
        let is_spent = || runs.get() >= SHRINK_RUNS || began.elapsed() >= SHRINK_TIME;
        let still_fails = async |steps: &[Step]| if is_spent() { None } else { Some(try_steps(steps).await.is_some()) };
        let steps = shrink::shrink(original.steps.clone(), &web::cast_of(&self.config)?, self.jobs, still_fails).await;
        let out_of_budget = is_spent();

        let again: Vec<_> =
            stream::iter(0..CONFIRMATIONS).map(|_| try_steps(&steps)).buffered(self.jobs).collect().await;
        let reason = again.iter().flatten().next().map_or(&failed.reason, |result| &result.reason).clone();
        let story = Story { reason, reproduced: (again.iter().flatten().count(), CONFIRMATIONS), out_of_budget, steps };
        evidence.write(SHRUNK_FILE, Replay { steps: story.steps.clone(), ..original }.to_json().as_bytes())?;
        evidence.write("story.txt", story.to_string().as_bytes())?;
        failed.shrunk_steps = Some(story.steps.len());
        failed.shrunk_replay = Some(format!("{}/{SHRUNK_FILE}", file_name(&failed.name)));
        Ok(story)
    }
}

impl std::fmt::Display for Story {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (index, step) in self.steps.iter().enumerate() {
            writeln!(f, "{:3}. {}", index + 1, crate::journal::one_line(&step.to_string()))?;
        }
        writeln!(f, "     Then all is calm, and: {}", crate::journal::one_line(&self.reason))?;
        let cut_short = if self.out_of_budget { " Shrinking ran out of budget, so fewer steps may do." } else { "" };
        writeln!(f, "     This reproduced in {} of {} runs.{cut_short}", self.reproduced.0, self.reproduced.1)
    }
}

/// The other half of [`Batch::launch`], inside the lab.
pub(crate) fn perform() -> Result<i32> {
    let (briefing, (config, plan)) = Briefing::with_job::<(PathBuf, Plan)>()?;
    briefing.perform(Verdict::Error, async |lab| web::run(lab, &Config::load(Path::new(&config))?, &plan).await)
}
