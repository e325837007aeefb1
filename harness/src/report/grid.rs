//! Cells arranged in grids, for the terminal and for Markdown.

use std::collections::BTreeMap;

use crate::journal::{CellResult, Verdict};

pub(super) const LEGEND: &str = "✓ pass, ○ unsupported, ◐ known-failure, ✗ fail, ? inconclusive, ! error";

pub(super) type Counts = BTreeMap<Verdict, usize>;

#[derive(Default)]
pub(super) struct Grid<'a> {
    pub title: &'a str,
    pub rows: Vec<&'a str>,
    pub columns: Vec<&'a str>,
    places: BTreeMap<(usize, usize), Counts>,
}

pub(super) fn count(cells: &[CellResult]) -> Counts {
    let mut counts = Counts::new();
    cells.iter().for_each(|cell| *counts.entry(cell.verdict).or_default() += 1);
    counts
}

/// The place in `list` of what `is_it` accepts, which is added if it is new.
fn place_in<T>(list: &mut Vec<T>, new: T, is_it: impl Fn(&T) -> bool) -> usize {
    list.iter().position(is_it).unwrap_or_else(|| {
        list.push(new);
        list.len() - 1
    })
}

/// Grids, rows and columns come in the order of their first cells.
pub(super) fn arrange(cells: &[CellResult]) -> Vec<Grid<'_>> {
    let mut grids = Vec::new();
    for (place, verdict) in cells.iter().filter_map(|cell| Some((cell.grid.as_ref()?, cell.verdict))) {
        let new = Grid { title: &place.title, ..Grid::default() };
        let index = place_in(&mut grids, new, |grid| grid.title == place.title);
        let grid = &mut grids[index];
        let row = place_in(&mut grid.rows, &place.row, |row| *row == place.row);
        let column = place_in(&mut grid.columns, &place.column, |column| *column == place.column);
        *grid.places.entry((row, column)).or_default().entry(verdict).or_default() += 1;
    }
    grids
}

impl Grid<'_> {
    /// What stands in a place: a lone cell's verdict, or else counts as in [`LEGEND`]. Also its worst verdict.
    pub fn at(&self, row: usize, column: usize) -> (String, Verdict) {
        let Some(counts) = self.places.get(&(row, column)) else { return (String::new(), Verdict::Pass) };
        let worst = counts.keys().copied().filter(|verdict| *verdict != Verdict::Unsupported).max();
        let words = counts.iter().map(|(verdict, count)| match counts.values().sum::<usize>() {
            1 => verdict.to_string(),
            _ => format!("{count}{}", ['✓', '○', '◐', '✗', '?', '!'][*verdict as usize]),
        });
        (Vec::from_iter(words).join(" "), worst.unwrap_or(Verdict::Unsupported))
    }

    pub fn needs_legend(&self) -> bool {
        self.places.values().any(|counts| counts.values().sum::<usize>() > 1)
    }
}
