//! The files in an output folder: writing them, reading the cells' back, and clearing them away.

use std::path::Path;

use anyhow::{Context, Result};

use super::results::{RESULTS_FILE, Results};
use super::{html, junit, markdown};
use crate::journal::{CellResult, Folder, RESULT_FILE};

pub(crate) const HTML_FILE: &str = "report.html";

type Render = fn(&Results, &Path) -> Result<String>;

/// `results.json` is last, so that a run which has one has them all.
const SUMMARIES: [(&str, Render); 4] = [
    ("junit.xml", |results, _| junit::render(results)),
    ("summary.md", |results, _| Ok(markdown::render(results))),
    (HTML_FILE, html::render),
    (RESULTS_FILE, |results, _| Ok(serde_json::to_string_pretty(results)?)),
];

impl Results {
    pub fn write(&self, out: &Path) -> Result<()> {
        std::fs::create_dir_all(out).with_context(|| format!("can't create {}", out.display()))?;
        SUMMARIES.iter().try_for_each(|(file, render)| Folder::reopen(out).write(file, render(self, out)?.as_bytes()))
    }
}

/// The results that cells have left in their folders under `out`.
pub(crate) fn collect(out: &Path) -> Result<Vec<CellResult>> {
    let files = Folder::cells_in(out).into_iter().map(|folder| folder.join(RESULT_FILE)).filter(|file| file.is_file());
    let read = |file: &Path| anyhow::Ok(serde_json::from_slice(&std::fs::read(file)?)?);
    files.map(|file| read(&file).with_context(|| format!("can't read {}", file.display()))).collect()
}

/// Removes what an earlier run wrote in `out`, so that none of it passes for this run's.
pub(crate) fn clear(out: &Path) -> Result<()> {
    clear_summaries(out)?;
    Folder::clear_cells(out)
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
