//! The results of a whole run, as `results.json` holds them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::grid;
use crate::journal::{CellResult, Verdict, file_name};
use crate::sandbox::Leak;

pub(super) const FORMAT_VERSION: u32 = 1;
pub(super) const RESULTS_FILE: &str = "results.json";

/// The contents of `results.json`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Results {
    pub version: u32,
    pub tools: BTreeMap<String, String>,
    pub leaks: Vec<Leak>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<CommandRun>,
    pub cells: Vec<CellResult>,
}

/// When, where and how the results were made.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CommandRun {
    pub ended: String,
    pub command: String,
    /// Only its name, as reports get shared.
    pub folder: String,
}

/// Which share of a selection a run was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shard {
    /// What was shared out: `interop`, `chaos`, or a suite of the matrix.
    pub suite: String,
    pub share: usize,
    pub of: usize,
}

impl CellResult {
    /// The name of its folder of evidence. A results file may come from anywhere, so this is never a path.
    pub(super) fn folder(&self) -> String {
        file_name(self.journal.split('/').next().unwrap_or_default())
    }
}

impl Results {
    pub fn new(mut cells: Vec<CellResult>, leaks: Vec<Leak>) -> Self {
        let mut versions = BTreeMap::<_, BTreeSet<_>>::new();
        for (tool, version) in cells.iter().flat_map(|cell| &cell.tools) {
            versions.entry(tool.clone()).or_default().insert(version.clone());
        }
        let tools = versions.into_iter().map(|(tool, versions)| (tool, Vec::from_iter(versions).join(", "))).collect();
        for leak in &leaks {
            if let Some(cell) = cells.iter_mut().find(|cell| cell.name == leak.cell && cell.verdict.is_acceptable()) {
                (cell.verdict, cell.reason) = (Verdict::Fail, format!("leaked {}", leak.what));
            }
        }
        Self { version: FORMAT_VERSION, tools, leaks, shard: None, run: None, cells }
    }

    pub fn exit_code(&self) -> i32 {
        let any = |verdict| self.cells.iter().any(|cell| cell.verdict == verdict);
        match () {
            () if any(Verdict::Fail) || !self.leaks.is_empty() => 1,
            () if any(Verdict::Inconclusive) || any(Verdict::Error) || !any(Verdict::Pass) => 3,
            () => 0,
        }
    }

    /// The last line of a run: how many cells had each verdict.
    pub(super) fn totals(&self) -> String {
        let counts = grid::count(&self.cells).into_iter().map(|(verdict, count)| format!("{count} {verdict}"));
        let cells = if self.cells.len() == 1 { "cell" } else { "cells" };
        format!("{} {cells}: {}; {} leaks", self.cells.len(), Vec::from_iter(counts).join(", "), self.leaks.len())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::Verdict::*;
    use super::*;

    #[rstest]
    #[case(&[Pass, Unsupported, KnownFailure], 0)]
    #[case(&[Pass, Error, Fail], 1)]
    #[case(&[Pass, Inconclusive], 3)]
    #[case(&[Unsupported, KnownFailure], 3)]
    #[case(&[], 3)]
    fn verdicts_decide_the_exit_code(#[case] verdicts: &[Verdict], #[case] code: i32) {
        let cells = verdicts.iter().map(|&verdict| CellResult { verdict, ..CellResult::default() });
        assert_eq!(Results::new(cells.collect(), Vec::new()).exit_code(), code);
    }

    #[test]
    fn a_leak_fails_its_cell() {
        let cell = CellResult { name: "mesh".into(), verdict: Pass, ..CellResult::default() };
        let results =
            Results::new(vec![cell], vec![Leak { cell: "mesh".into(), what: "process 7".into(), of_this_run: true }]);
        assert_eq!((results.cells[0].verdict, results.exit_code()), (Fail, 1));
    }
}
