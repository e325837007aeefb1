//! `report.html`: one file that holds the results, the evidence that is worth a look, and the page.

use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::json;

use super::results::Results;
use super::timeline::Timeline;
use crate::journal::{Folder, Verdict, excerpt, read_start, stored_events};

/// Evidence is embedded, for the worst cells first, until there is this much. The rest is linked.
const EVIDENCE_LIMIT: usize = 24 << 20;
/// Less for cells that did not go wrong, which keeps a large green report quick.
const IDLE_EVIDENCE_LIMIT: usize = 4 << 20;
const FILE_LIMIT: u64 = 8 << 20;

/// As JSON inside a `<script>`, where only `<` could end the element.
fn data(id: &str, value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value)?.replace('<', "\\u003c");
    Ok(format!("<script type=\"application/json\" id=\"{id}\">{json}</script>\n"))
}

fn evidence(folder: &Path) -> impl Serialize {
    let read = |file: &str| read_start(&folder.join(file), FILE_LIMIT);
    let text = |file| String::from_utf8_lossy(&read(file)).into_owned();
    let mut files = Folder::reopen(folder).files();
    files.retain(|file| folder.join(file).metadata().is_ok_and(|file| file.len() > 0));
    let images =
        files.iter().filter(|file| file.ends_with(".png")).map(|file| (file, BASE64_STANDARD.encode(read(file))));
    json!({
        "timeline": Timeline::of(&stored_events(folder, 2 * FILE_LIMIT)),
        "story": text("story.txt"),
        "diff": excerpt(&text("states.diff"), 100_000),
        "images": Vec::from_iter(images),
        "files": files,
    })
}

pub(super) fn render(results: &Results, out: &Path) -> Result<String> {
    let mut cells: Vec<_> = results.cells.iter().enumerate().filter(|(_, cell)| !cell.journal.is_empty()).collect();
    cells.sort_by_key(|(_, cell)| (cell.verdict.is_acceptable(), cell.verdict != Verdict::KnownFailure, cell.verdict));
    let mut blocks = String::new();
    for (index, cell) in cells {
        if blocks.len() < if cell.verdict.is_acceptable() { IDLE_EVIDENCE_LIMIT } else { EVIDENCE_LIMIT } {
            blocks += &data(&format!("evidence-{index}"), &evidence(&out.join(cell.folder())))?;
        }
    }
    Ok(format!(
        "{}<style>\n{}</style>\n{}{blocks}<script>\n{}</script>\n",
        include_str!("page.html"),
        include_str!("page.css"),
        data("results", results)?,
        include_str!("page.js")
    ))
}
