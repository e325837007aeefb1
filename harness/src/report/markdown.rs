//! Results as Markdown, for the summary of a CI job.

use std::fmt::Write;

use super::grid::{self, Grid, LEGEND};
use super::results::Results;
use crate::journal::{Verdict, excerpt, one_line};

/// GitHub refuses a job summary of over 1 MiB.
const LISTED_CELLS: usize = 100;

/// Text that forms no markup, link or mention.
fn literal(text: &str) -> String {
    let mut escaped = String::new();
    for character in one_line(&excerpt(text, 1000)).chars() {
        match character.is_ascii_punctuation() && !"-,;'\"()/=".contains(character) {
            true => escaped += &format!("&#{};", u32::from(character)),
            false => escaped.push(character),
        }
    }
    escaped
}

fn row(cells: impl IntoIterator<Item = String>) -> String {
    format!("| {} |\n", Vec::from_iter(cells).join(" | "))
}

fn heading<'a>(names: impl IntoIterator<Item = &'a &'a str> + Clone) -> String {
    row(names.clone().into_iter().map(|name| literal(name))) + &row(names.into_iter().map(|_| "---".into()))
}

pub(super) fn render(results: &Results) -> String {
    let mut text = format!("## Crosswire\n\n{}\n", results.totals());
    let grids = grid::arrange(&results.cells);
    for grid in &grids {
        let _ = write!(text, "\n### {}\n\n{}", literal(grid.title), heading([""].iter().chain(&grid.columns)));
        for (index, name) in grid.rows.iter().enumerate() {
            text += &row([literal(name)].into_iter().chain((0..grid.columns.len()).map(|at| grid.at(index, at).0)));
        }
    }
    if grids.iter().any(Grid::needs_legend) {
        let _ = writeln!(text, "\n{LEGEND}");
    }

    let mut listed: Vec<_> = results.cells.iter().filter(|cell| cell.verdict >= Verdict::KnownFailure).collect();
    listed.sort_by_key(|cell| cell.verdict.is_acceptable());
    if !listed.is_empty() {
        let _ = write!(text, "\n{}", heading(&["Verdict", "Cell", "Reason", "Again"]));
    }
    for cell in listed.iter().take(LISTED_CELLS) {
        let again = cell.rerun.as_deref().unwrap_or_default();
        text += &row([&cell.verdict.to_string(), &cell.name, &cell.reason, again].map(literal));
    }
    if listed.len() > LISTED_CELLS {
        let _ = writeln!(text, "\n{} more are in report.html.", listed.len() - LISTED_CELLS);
    }
    for leak in results.leaks.iter().take(LISTED_CELLS) {
        let _ = writeln!(text, "\n{}", literal(&leak.to_string()));
    }
    let tools = results.tools.iter().map(|(tool, version)| literal(&format!("{tool} {version}")));
    text + &format!("\nTools: {}\n", Vec::from_iter(tools).join("; "))
}
