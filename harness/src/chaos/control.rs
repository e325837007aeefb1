//! The control run, which shows how much traffic and how many connections an app has with the same acts and no faults.
//!
//! Most runs need none. One that looks suspicious starts afresh twice: as its own control, and then as itself again.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::conditions::Conditions;
use super::plan::{Plan, Scenario};
use super::replay::Replay;
use super::schedule::SHORT_WAIT_MS;
use super::step::Step;
use super::traffic_checks::Usage;
use crate::journal::write_atomically;
use crate::lab::Lab;

/// In the folder that the runs of one command share.
const USUAL_FILE: &str = "usual.json";

/// What a run knows of its control.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Control {
    /// It has none yet. The controls of other runs can clear it of suspicion, but not convict it.
    Missing(Vec<Usage>),
    /// It is the control, and has this plan.
    Running(Plan),
    Measured(Vec<Usage>),
}

impl Control {
    /// With `is_trusted`, the controls of the command's other runs stand in for this run's own.
    pub fn recall(lab: &Lab, shared: Option<&Path>, is_trusted: bool) -> Result<Self> {
        let file = shared.map(|folder| folder.join(USUAL_FILE));
        let text = file.as_ref().and_then(|file| std::fs::read(file).ok());
        let mut usual: Vec<Usage> = text.map(|text| serde_json::from_slice(&text)).transpose()?.unwrap_or_default();
        let Some(memo) = lab.memo() else {
            return Ok(if is_trusted && !usual.is_empty() { Self::Measured(usual) } else { Self::Missing(usual) });
        };
        let control = serde_json::from_str(&memo)?;
        if let (Self::Measured(own), Some(file)) = (&control, file) {
            usual.splice(..0, own.clone());
            usual.truncate(256);
            write_atomically(&file, &serde_json::to_vec(&usual)?)?;
        }
        Ok(control)
    }

    pub fn for_run(replay: &Replay) -> Self {
        let kept = replay.steps.iter().filter_map(|timed| match timed.step.clone() {
            Step::Wait { ms } => Some(Step::Wait { ms: ms.min(SHORT_WAIT_MS) }),
            step @ (Step::Act { .. } | Step::NewTab { .. } | Step::CloseTab { .. }) => Some(step),
            _ => None,
        });
        Self::Running(Plan {
            scenario: Scenario::Steps(kept.collect()),
            conditions: Some(Conditions::default()),
            ..replay.clone().into()
        })
    }

    /// Voids the verdict, and has the cell start afresh with this.
    pub fn start_again(&self, lab: &Lab) {
        lab.next_memo().get_or_init(|| serde_json::json!(self).to_string());
    }
}
