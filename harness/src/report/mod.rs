//! A run's results, and the files and text made from them.

mod grid;
mod html;
mod junit;
mod markdown;
mod merge;
mod text;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::merge::merge;
pub(crate) use self::text::cell_line;
use crate::journal::{CellResult, Folder, Verdict, file_name};
use crate::lab::audit::Leak;
use crate::lab::launch::RESULT_FILE;

const FORMAT_VERSION: u32 = 1;
const RESULTS_FILE: &str = "results.json";
pub(crate) const HTML_FILE: &str = "report.html";

type Render = fn(&Results, &Path) -> Result<String>;

/// `results.json` is last, so that a run which has one has them all.
const SUMMARIES: [(&str, Render); 4] = [
    ("junit.xml", |results, _| junit::render(results)),
    ("summary.md", |results, _| Ok(markdown::render(results))),
    (HTML_FILE, html::render),
    (RESULTS_FILE, |results, _| Ok(serde_json::to_string_pretty(results)?)),
];

/// The contents of `results.json`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Results {
    pub version: u32,
    pub tools: BTreeMap<String, String>,
    pub leaks: Vec<Leak>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    pub cells: Vec<CellResult>,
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
    fn folder(&self) -> String {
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
        Self { version: FORMAT_VERSION, tools, leaks, shard: None, cells }
    }

    pub fn exit_code(&self) -> i32 {
        let any = |verdict| self.cells.iter().any(|cell| cell.verdict == verdict);
        match () {
            () if any(Verdict::Fail) || !self.leaks.is_empty() => 1,
            () if any(Verdict::Inconclusive) || any(Verdict::Error) || !any(Verdict::Pass) => 3,
            () => 0,
        }
    }

    pub fn write(&self, out: &Path) -> Result<()> {
        std::fs::create_dir_all(out).with_context(|| format!("can't create {}", out.display()))?;
        SUMMARIES.iter().try_for_each(|(file, render)| Folder::reopen(out).write(file, render(self, out)?.as_bytes()))
    }

    /// The last line of a run: how many cells had each verdict.
    fn totals(&self) -> String {
        let counts = grid::count(&self.cells).into_iter().map(|(verdict, count)| format!("{count} {verdict}"));
        let cells = if self.cells.len() == 1 { "cell" } else { "cells" };
        format!("{} {cells}: {}; {} leaks", self.cells.len(), Vec::from_iter(counts).join(", "), self.leaks.len())
    }
}

fn cell_folders(out: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(out).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
    // One with results of its own is another run's.
    let mut folders: Vec<_> = folders.filter(|folder| !folder.join(RESULTS_FILE).exists()).collect();
    folders.sort();
    folders
}

/// The results that cells have left in their folders under `out`.
pub(crate) fn collect(out: &Path) -> Result<Vec<CellResult>> {
    let files = cell_folders(out).into_iter().map(|folder| folder.join(RESULT_FILE)).filter(|file| file.is_file());
    let read = |file: &Path| anyhow::Ok(serde_json::from_slice(&std::fs::read(file)?)?);
    files.map(|file| read(&file).with_context(|| format!("can't read {}", file.display()))).collect()
}

/// Removes what an earlier run wrote in `out`, so that none of it passes for this run's.
pub(crate) fn clear(out: &Path) -> Result<()> {
    clear_summaries(out)?;
    cell_folders(out).iter().try_for_each(|folder| Folder::clear(folder))
}

/// Removes the files that sum up an earlier run, and leaves its cells' evidence.
pub(crate) fn clear_summaries(out: &Path) -> Result<()> {
    Folder::clear_files(out)?;
    let taken = SUMMARIES.iter().map(|(file, _)| file).find(|file| out.join(file).exists());
    taken.map_or(Ok(()), |file| {
        anyhow::bail!(
            "{} holds a {file} that Crosswire did not write; move it, or name another folder with --out",
            out.display()
        )
    })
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
