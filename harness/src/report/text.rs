//! Results for the terminal.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::grid::{self, Grid, LEGEND};
use super::results::Results;
use crate::journal::{CellResult, Verdict, excerpt, one_line};
use crate::tools::Tool;

/// Print the text with `anstream`, which takes these out again unless it goes to a terminal.
fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => AnsiColor::Green.on_default(),
        Verdict::Unsupported => Style::new().dimmed(),
        Verdict::KnownFailure => AnsiColor::Yellow.on_default(),
        Verdict::Fail => AnsiColor::Red.on_default().bold(),
        Verdict::Inconclusive | Verdict::Error => AnsiColor::Magenta.on_default().bold(),
    }
}

fn table(grid: &Grid) -> String {
    let plain = |text: &str| (one_line(text), Style::new());
    let mut lines = vec![Vec::from_iter([""].iter().chain(&grid.columns).map(|name| plain(name)))];
    for (row, name) in grid.rows.iter().enumerate() {
        let places = (0..grid.columns.len()).map(|column| grid.at(row, column));
        lines.push([plain(name)].into_iter().chain(places.map(|(text, worst)| (text, style(worst)))).collect());
    }
    let width = |column: usize| lines.iter().map(|line| line[column].0.chars().count()).max().unwrap_or_default();
    let widths: Vec<_> = (0..=grid.columns.len()).map(width).collect();
    let mut text = format!("\n{}\n", one_line(grid.title));
    for line in &lines {
        for ((word, style), width) in line.iter().zip(&widths) {
            let _ = write!(text, "  {style}{word:width$}{style:#}");
        }
        text.push('\n');
    }
    text
}

/// A cell's verdict, with its reason if it did not pass.
pub(crate) fn cell_line(cell: &CellResult) -> String {
    let (style, verdict, seconds) = (style(cell.verdict), cell.verdict.to_string(), cell.wall_ms as f64 / 1000.0);
    let mut line = format!("{style}{verdict:>13}{style:#} {} ({seconds:.1} s)", one_line(&cell.name));
    if let Some((megabits, round_trip)) = cell.megabits_per_second.zip(cell.round_trip_ms) {
        let _ = write!(line, ", {megabits:.1} Mbit/s, round trip {round_trip:.1} ms");
    }
    if let Some(agreed) = cell.agreed_ms.filter(|_| cell.verdict == Verdict::Pass) {
        let _ = write!(line, ", agreed after {:.1} s of app time", agreed as f64 / 1000.0);
    }
    for reason in excerpt(&cell.reason, 10_000).lines().filter(|_| cell.verdict != Verdict::Pass) {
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
        let grids = grid::arrange(&self.cells);
        let mut text: String = grids.iter().map(table).collect();
        if grids.iter().any(Grid::needs_legend) {
            let _ = writeln!(text, "  {LEGEND}");
        }
        text.push('\n');
        for leak in &self.leaks {
            let _ = writeln!(text, "{leak}");
        }
        let pinned = Tool::Chromium.pinned_version().unwrap_or_default();
        if let Some(version) = self.tools.get(Tool::Chromium.name()) {
            let origin = self.tools.get("chromium-origin");
            let remark = origin
                .map(|origin| format!(" from {}, not the pinned build (Chrome for Testing {pinned})", one_line(origin)))
                .unwrap_or_default();
            let _ = writeln!(text, "browser: Chromium {}{remark}", one_line(version));
        }
        if self.cells.iter().all(|cell| cell.verdict.is_acceptable() && cell.verdict != Verdict::Pass) {
            text += "no cell passed or failed, so this run proves nothing\n";
        }
        text + &self.totals()
    }
}
