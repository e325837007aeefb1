//! `report.html`: one file that holds the results, the evidence that is worth a look, and the page.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use super::results::Results;
use super::sequence::{Sequence, first_lasting_difference};
use super::timeline::Timeline;
use crate::journal::{
    Event, Folder, RECORDING_FILE, Record, SHRUNK_DIFF_FILE, SHRUNK_RECORDING_FILE, Verdict, events_in, excerpt,
    read_start, stored_events,
};

/// Evidence is embedded, for the worst cells first, until there is this much. The rest is linked.
const EVIDENCE_LIMIT: usize = 24 << 20;
/// Less for cells that did not go wrong, which keeps a large green report quick.
const IDLE_EVIDENCE_LIMIT: usize = 4 << 20;
const FILE_LIMIT: u64 = 8 << 20;

const SCRIPT: &str = concat!(
    include_str!("page/elements.js"),
    include_str!("page/overview.js"),
    include_str!("page/timeline.js"),
    include_str!("page/sequence.js"),
    include_str!("page/snapshots.js"),
    include_str!("page/cell.js"),
    include_str!("page/main.js")
);

/// As JSON inside a `<script>`, where only `<` could end the element.
fn data(id: &str, value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value)?.replace('<', "\\u003c");
    Ok(format!("<script type=\"application/json\" id=\"{id}\">{json}</script>\n"))
}

/// What the page shows of one run. Only a recorded one has a sequence chart and snapshots.
fn run(records: &[Record], is_shrunk: bool, diff: &str, images: Vec<(&String, String)>) -> Value {
    let snapshots = records.iter().filter_map(|record| match &record.event {
        Event::Snapshot(snapshot) => Some(snapshot),
        _ => None,
    });
    let snapshots = Vec::from_iter(snapshots);
    json!({
        "is_shrunk": is_shrunk,
        "timeline": Timeline::of(records),
        "sequence": (!snapshots.is_empty()).then(|| Sequence::of(records)),
        "lasting": first_lasting_difference(&snapshots),
        "snapshots": snapshots,
        "diff": excerpt(diff, 100_000),
        "images": images,
    })
}

fn evidence(folder: &Path, is_acceptable: bool) -> Value {
    let read = |file: &str| read_start(&folder.join(file), FILE_LIMIT);
    let text = |file| String::from_utf8_lossy(&read(file)).into_owned();
    let mut files = Folder::reopen(folder).files();
    files.retain(|file| folder.join(file).metadata().is_ok_and(|file| file.len() > 0));
    let images =
        files.iter().filter(|file| file.ends_with(".png")).map(|file| (file, BASE64_STANDARD.encode(read(file))));
    let recording = |file| files.contains(file).then(|| events_in(&folder.join(file), 2 * FILE_LIMIT));
    let shrunk =
        recording(SHRUNK_RECORDING_FILE).map(|records| run(&records, true, &text(SHRUNK_DIFF_FILE), Vec::new()));
    let whole = recording(RECORDING_FILE).unwrap_or_else(|| stored_events(folder, 2 * FILE_LIMIT));
    let replays = ["shrunk.json", "replay.json"].into_iter().filter(|file| !is_acceptable && files.contains(*file));
    json!({
        "runs": Vec::from_iter(shrunk.into_iter().chain([run(&whole, false, &text("states.diff"), images.collect())])),
        "story": text("story.txt"),
        "replays": BTreeMap::from_iter(replays.map(|file| (file, text(file)))),
        "files": files,
    })
}

pub(super) fn render(results: &Results, out: &Path) -> Result<String> {
    let mut cells: Vec<_> = results.cells.iter().enumerate().filter(|(_, cell)| !cell.journal.is_empty()).collect();
    cells.sort_by_key(|(_, cell)| {
        (cell.verdict.is_acceptable(), cell.shrunk_steps.is_none(), cell.verdict != Verdict::KnownFailure, cell.verdict)
    });
    let mut blocks = String::new();
    for (index, cell) in cells {
        if blocks.len() < if cell.verdict.is_acceptable() { IDLE_EVIDENCE_LIMIT } else { EVIDENCE_LIMIT } {
            blocks +=
                &data(&format!("evidence-{index}"), &evidence(&out.join(cell.folder()), cell.verdict.is_acceptable()))?;
        }
    }
    Ok(format!(
        "{}<style>\n{}</style>\n{}{blocks}<script>\n{SCRIPT}</script>\n",
        include_str!("page/frame.html"),
        include_str!("page/style.css"),
        data("results", results)?,
    ))
}
