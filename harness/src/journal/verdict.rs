//! How a cell ends.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a cell proved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Every promise held.
    Pass,
    /// A member lacks the feature, or portable mode does.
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
        Stop { verdict: self, reason: reason.to_string(), suspects: Vec::new() }.into()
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
    /// Who may be at fault. Empty where the failure does not tell.
    pub suspects: Vec<Suspect>,
}

/// A member that may have caused a failure, and the promise that it would then have broken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    /// Its role in the cell, such as `offerer`, or its name there.
    pub who: String,
    /// A fixed name, such as `delivery`. `docs/known-failures.md` lists them.
    pub promise: String,
}

/// Names the suspects of a failure.
pub(crate) trait Blame {
    /// Each suspect is who, and which promise. A failure that already has suspects keeps those.
    fn blame(self, suspects: &[(&str, &str)]) -> Self;
}

impl Blame for anyhow::Error {
    fn blame(mut self, suspects: &[(&str, &str)]) -> Self {
        let stop = self.downcast_mut::<Stop>();
        if let Some(stop) = stop.filter(|stop| stop.verdict == Verdict::Fail && stop.suspects.is_empty()) {
            let suspect =
                |(who, promise): &(&str, &str)| Suspect { who: who.to_string(), promise: promise.to_string() };
            stop.suspects = suspects.iter().map(suspect).collect();
        }
        self
    }
}

impl<T> Blame for anyhow::Result<T> {
    fn blame(self, suspects: &[(&str, &str)]) -> Self {
        self.map_err(|error| error.blame(suspects))
    }
}

impl Suspect {
    pub(crate) fn all_of(error: &anyhow::Error) -> &[Self] {
        error.downcast_ref::<Stop>().map_or(&[], |stop| &stop.suspects)
    }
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
