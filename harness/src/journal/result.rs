//! A cell's entry of the results.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::verdict::{Suspect, Verdict};

/// The entry, as it stands in the cell's own folder of evidence.
pub(crate) const RESULT_FILE: &str = "cell.json";

/// Where a cell stands in a grid. Several cells may share a place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "docs/results.md describes each field")]
pub struct GridPlace {
    pub title: String,
    pub row: String,
    pub column: String,
}

/// One entry of `results.json`. Paths are relative to the output folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "docs/results.md describes each field")]
pub struct CellResult {
    pub name: String,
    pub axis: String,
    pub verdict: Verdict,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<Suspect>,
    pub wall_ms: u64,
    pub journal: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub real_time: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awake_ms: Option<u64>,
    #[serde(default)]
    pub agreed_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agreed_wall_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure_kind: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shrunk_steps: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shrunk_reproduced: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shrunk_replay: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub faults: Option<FaultCounts>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fault_kinds: BTreeMap<String, u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub megabits_per_second: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round_trip_ms: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grid: Option<GridPlace>,
    /// Become notes if the cell goes wrong.
    #[serde(skip)]
    pub(crate) hints: Vec<String>,
    /// Ends the journal's last line.
    #[serde(skip)]
    pub(crate) closing: String,
}

/// How many of a chaos run's faults took effect, and how many found nothing to break.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "docs/results.md describes each field")]
pub struct FaultCounts {
    pub applied: u32,
    pub skipped: u32,
}

impl CellResult {
    /// The result of a cell that could not be judged.
    pub(crate) fn error(reason: String) -> Self {
        Self { verdict: Verdict::Error, reason, ..Self::default() }
    }
}
