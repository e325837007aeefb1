//! Results for the terminal.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::Results;
use crate::journal::{CellResult, Verdict, excerpt, one_line};
use crate::tools::Tool;

/// A cell's verdict, with its reason if it did not pass.
pub(crate) fn cell_line(cell: &CellResult) -> String {
    let mut line =
        format!("{:>13} {} ({:.1} s)", cell.verdict.to_string(), one_line(&cell.name), cell.wall_ms as f64 / 1000.0);
    if let Some(agreed) = cell.agreed_ms.filter(|_| cell.verdict == Verdict::Pass) {
        let _ = write!(line, ", agreed after {:.1} s of app time", agreed as f64 / 1000.0);
    }
    for reason in excerpt(&cell.reason, 4000).lines().filter(|_| cell.verdict != Verdict::Pass) {
        let _ = write!(line, "\n{:14}{}", "", one_line(reason));
    }
    for note in &cell.notes {
        let _ = write!(line, "\n{:14}note: {}", "", one_line(note));
    }
    if let Some(rerun) = cell.rerun.as_ref().filter(|_| !cell.verdict.is_acceptable()) {
        let _ = write!(line, "\n{:14}again: {}", "", one_line(rerun));
    }
    line
}

impl Results {
    /// The closing lines of a run.
    pub fn summary(&self) -> String {
        let mut text = String::new();
        for leak in &self.leaks {
            let _ = writeln!(text, "{leak}");
        }
        let pinned = Tool::Chromium.pinned_version().unwrap_or_default();
        if let Some(version) = self.tools.get(Tool::Chromium.name()) {
            let origin = self.tools.get("chromium-origin");
            let remark = origin
                .map(|origin| format!(" from {origin}, not the pinned Chrome for Testing {pinned}"))
                .unwrap_or_default();
            let _ = writeln!(text, "browser: Chromium {}{remark}", one_line(version));
        }
        let mut counts = BTreeMap::<_, usize>::new();
        self.cells.iter().for_each(|cell| *counts.entry(cell.verdict).or_default() += 1);
        let counts: Vec<_> = counts.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect();
        let _ = write!(text, "{} cells: {}; {} leaks", self.cells.len(), counts.join(", "), self.leaks.len());
        text
    }
}
