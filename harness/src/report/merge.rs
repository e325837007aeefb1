//! Joins the results of several shards, and notices a share that is missing or a cell that ran twice.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::results::{FORMAT_VERSION, RESULTS_FILE, Results, Shard};
use crate::journal::{CellResult, Folder};

fn load(folder: &Path) -> Result<Results> {
    let file = folder.join(RESULTS_FILE);
    let read = || {
        let results: serde_json::Value = serde_json::from_slice(&std::fs::read(&file)?)?;
        let version = &results["version"];
        ensure!(*version == FORMAT_VERSION, "its version is {version}, and this Crosswire reads {FORMAT_VERSION}");
        Ok(serde_json::from_value(results)?)
    };
    read().with_context(|| format!("can't read {}", file.display()))
}

/// Uploads often leave out dotted files, such as the folder's ledger, so this goes by what is there.
fn copy_evidence(from: &Path, to: &Path) -> Result<()> {
    let Ok(entries) = std::fs::read_dir(from) else { return Ok(()) };
    let folder = Folder::of_cell(to)?;
    for entry in entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file())) {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') {
            std::io::copy(&mut std::fs::File::open(entry.path())?, &mut folder.append(&name)?)?;
        }
    }
    Ok(())
}

/// `sources` has each cell's folder, with the output folder that it lies in. Making files is most of a large merge.
fn copy_all_evidence(sources: &[(String, &PathBuf)], out: &Path) -> Result<()> {
    let share = sources.len() / std::thread::available_parallelism()?.get() + 1;
    let copy = |(cell, from): &(String, &PathBuf)| copy_evidence(&from.join(cell), &out.join(cell));
    std::thread::scope(|scope| {
        let copying = Vec::from_iter(sources.chunks(share).map(|part| scope.spawn(|| part.iter().try_for_each(copy))));
        copying.into_iter().try_for_each(|thread| thread.join().expect("copying does not panic"))
    })
}

fn missing_shares(shards: &[Shard]) -> Vec<String> {
    let mut present = BTreeMap::<_, BTreeSet<_>>::new();
    shards.iter().for_each(|shard| _ = present.entry((&shard.suite, shard.of)).or_default().insert(shard.share));
    let missing = present.iter().flat_map(|((suite, of), shares)| {
        let absent = (1..=*of).filter(|share| !shares.contains(share)).take(100);
        absent.map(move |share| format!("shard {share}/{of} of {suite} is missing"))
    });
    missing.collect()
}

/// Copies the evidence into `out`. Whatever is amiss becomes a cell with the verdict `error`.
pub(crate) fn merge(folders: &[PathBuf], out: &Path) -> Result<Results> {
    let (mut cells, mut leaks, mut shards, mut amiss) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut first_runs, mut sources) = (BTreeMap::new(), BTreeMap::new());
    for folder in folders {
        let results = match load(folder) {
            Ok(results) => results,
            Err(error) => {
                amiss.push(format!("{error:#}"));
                continue;
            }
        };
        leaks.extend(results.leaks);
        shards.extend(results.shard);
        for cell in results.cells {
            // The mark of an interrupted shard is no cell that ran.
            if let Some(first) = first_runs.insert(cell.name.clone(), folder).filter(|_| !cell.journal.is_empty()) {
                amiss.push(format!("{} ran twice: in {} and in {}", cell.name, first.display(), folder.display()));
            }
            sources.entry(cell.folder()).or_insert(folder);
            cells.push(cell);
        }
    }
    copy_all_evidence(&Vec::from_iter(sources), out)?;
    amiss.extend(missing_shares(&shards));
    cells.sort_by(|a, b| a.name.cmp(&b.name));
    cells.extend(amiss.into_iter().zip(1..).map(|(reason, number)| CellResult {
        name: format!("merge-{number}"),
        axis: "merge".into(),
        ..CellResult::error(reason)
    }));
    Ok(Results::new(cells, leaks))
}
