//! The control run, which shows how much traffic and how many connections an app has with the same acts and no faults.
//!
//! Most runs need none. The verdict of one that looks suspicious stands if its control clears it. If not, or if a
//! storm has cut it short, it starts afresh, and knows what is usual.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::conditions::{Check, Conditions};
use super::plan::{Plan, Scenario};
use super::replay::Replay;
use super::schedule::SHORT_WAIT_MS;
use super::step::Step;
use super::timed_step::limit_waits;
use super::traffic_checks::{Usage, first_excess};
use crate::journal::write_atomically;
use crate::lab::Lab;

/// In the folder that the runs of one command share.
const USUAL_FILE: &str = "usual.json";

/// What a run knows of its control.
pub(crate) struct Control {
    stage: Stage,
    /// Holds what the controls of the command's runs have measured.
    file: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
enum Stage {
    /// It has none yet. The controls of other runs can clear it of suspicion, but not convict it.
    Missing(Vec<Usage>),
    /// It is the control of a run that makes these `checks`, and that had this `usage` if it came to its end.
    Running {
        plan: Box<Plan>,
        checks: BTreeSet<Check>,
        usage: Option<Vec<Usage>>,
    },
    Measured(Vec<Usage>),
}

fn read(file: Option<&PathBuf>) -> Result<Vec<Usage>> {
    let text = file.and_then(|file| std::fs::read(file).ok());
    Ok(text.map(|text| serde_json::from_slice(&text)).transpose()?.unwrap_or_default())
}

impl Control {
    /// With `is_trusted`, the controls of the command's other runs stand in for this run's own.
    pub fn recall(lab: &Lab, shared: Option<&Path>, is_trusted: bool) -> Result<Self> {
        let file = shared.map(|folder| folder.join(USUAL_FILE));
        if let Some(memo) = lab.memo() {
            return Ok(Self { stage: serde_json::from_str(&memo)?, file });
        }
        let usual = read(file.as_ref())?;
        let stage = if is_trusted && !usual.is_empty() { Stage::Measured(usual) } else { Stage::Missing(usual) };
        Ok(Self { stage, file })
    }

    /// The plan of this run, if it is a control.
    pub fn plan(&self) -> Option<&Plan> {
        if let Stage::Running { plan, .. } = &self.stage { Some(plan) } else { None }
    }

    pub(super) fn usual(&self) -> &[Usage] {
        if let Stage::Missing(usual) | Stage::Measured(usual) = &self.stage { usual } else { &[] }
    }

    pub(super) fn is_missing(&self) -> bool {
        matches!(self.stage, Stage::Missing(_))
    }

    /// Asks for a control of the run in `replay`. Without its `usage`, which only a whole run has, its verdict is void.
    pub(super) fn request(lab: &Lab, replay: &Replay, usage: Option<Vec<Usage>>) {
        let is_kept = |step: &Step| {
            matches!(step, Step::Wait { .. } | Step::Act { .. } | Step::NewTab { .. } | Step::CloseTab { .. })
        };
        let mut kept =
            Vec::from_iter(replay.steps.iter().map(|timed| timed.step.clone()).filter(is_kept).map(Into::into));
        limit_waits(&mut kept, SHORT_WAIT_MS);
        let (scenario, conditions) = (Scenario::TimedSteps(kept), Some(Conditions::default()));
        let plan = Box::new(Plan { scenario, conditions, ..replay.clone().into() });
        let memo = if usage.is_some() { lab.doubt() } else { lab.next_memo() };
        let stage = Stage::Running { plan, checks: replay.conditions.checks.clone(), usage };
        memo.get_or_init(|| serde_json::json!(stage).to_string());
    }

    /// Ends a control run, which has measured `own`. It passes only if it clears the run that asked for it.
    pub(super) fn finish(&self, lab: &Lab, own: Vec<Usage>, went_well: bool) -> Result<()> {
        if let Some(file) = &self.file {
            let usual = Vec::from_iter(own.iter().cloned().chain(read(Some(file))?).take(256));
            write_atomically(file, &serde_json::to_vec(&usual)?)?;
        }
        if let Stage::Running { checks, usage: Some(usage), .. } = &self.stage
            && went_well
            && first_excess(usage, &own, checks).is_none()
        {
            return Ok(());
        }
        lab.next_memo().get_or_init(|| serde_json::json!(Stage::Measured(own)).to_string());
        bail!("the control run is over")
    }
}
