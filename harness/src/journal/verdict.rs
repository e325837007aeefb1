//! How a cell ends.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// What a cell proved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Every promise held.
    Pass,
    /// A member or the machine lacks the feature.
    Unsupported,
    /// A third party's listed bug failed in exactly the listed way.
    KnownFailure,
    /// The subject broke a promise.
    Fail,
    /// Nothing was proved.
    Inconclusive,
    /// The harness or a tool failed.
    #[default]
    Error,
}

impl Verdict {
    /// Whether this verdict lets a run succeed.
    pub(crate) fn is_acceptable(self) -> bool {
        matches!(self, Self::Pass | Self::Unsupported | Self::KnownFailure)
    }

    /// The verdict that `error` stands for: its `Stop`'s, or else [`Verdict::Error`].
    pub(crate) fn of(error: &anyhow::Error) -> Self {
        error.downcast_ref::<Stop>().map_or(Self::Error, |stop| stop.verdict)
    }

    /// For a cell that shows an oracle at work: succeeds only if `outcome` has this verdict, for a
    /// reason that contains `reason`.
    pub fn expect(self, outcome: anyhow::Result<()>, reason: &str) -> anyhow::Result<()> {
        match outcome {
            Err(error) if Self::of(&error) != self => Err(error),
            Err(error) if format!("{error:#}").contains(reason) => Ok(()),
            Err(error) => {
                Err(Self::Fail.because(format!("expected `{self}` with {reason:?}, but the reason was: {error:#}")))
            }
            Ok(()) => Err(Self::Fail.because(format!("expected `{self}` with {reason:?}, but it passed"))),
        }
    }

    /// An error that ends a cell with this verdict.
    pub fn because(self, reason: impl fmt::Display) -> anyhow::Error {
        Stop { verdict: self, reason: reason.to_string() }.into()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The error that ends a cell with a verdict of its choice. Any other error ends it as `error`.
#[derive(Clone, Debug)]
pub struct Stop {
    /// The verdict to record.
    pub verdict: Verdict,
    /// Who did what, and what was expected.
    pub reason: String,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Stop {}

/// Returns with the verdict `fail`.
macro_rules! fail {
    ($($reason:tt)*) => { return Err($crate::journal::Verdict::Fail.because(format!($($reason)*))) };
}

/// Returns with the verdict `fail` unless the promise holds.
macro_rules! require {
    ($promise:expr, $($reason:tt)*) => {{ let holds: bool = $promise; if !holds { $crate::journal::fail!($($reason)*) } }};
}

pub(crate) use {fail, require};

/// Where a cell stands in a grid. Several cells may share a place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "docs/results.md describes each field")]
pub struct Place {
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
    pub wall_ms: u64,
    pub journal: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub real_time: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app_ms: Option<u64>,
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
    pub shrunk_replay: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub megabits_per_second: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round_trip_ms: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grid: Option<Place>,
    /// Become notes if the cell goes wrong.
    #[serde(skip)]
    pub(crate) hints: Vec<String>,
    /// Ends the journal's last line.
    #[serde(skip)]
    pub(crate) closing: String,
}
