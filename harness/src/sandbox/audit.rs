//! The independent check that runs leave nothing behind.
//!
//! A process belongs to a lab if its environment or its browser profile names the lab's scratch
//! folder, or if an ancestor's does. It has leaked if no live owner holds that folder. Names and
//! stored process ids play no part, so the user's own programs are never suspects.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sysinfo::Process;

use super::process_tree::{self, ProcessTree};
use super::scratch::{self, CELL_VARIABLE, SCRATCH_VARIABLE};
use crate::journal::RUN_ID;

/// A process or folder that outlived its cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Leak {
    pub cell: String,
    pub what: String,
    /// False for the remains of another run, which must not fail this one.
    #[serde(skip)]
    pub of_this_run: bool,
}

/// Finds and removes whatever finished runs of this user have left.
pub(crate) fn audit() -> Result<Vec<Leak>> {
    let root = scratch::scratch_root()?;
    let gate = File::open(&root)?;
    gate.lock()?;
    let leak = |scratch: &Path, cell: Option<String>, what| Leak {
        cell: cell.or_else(|| scratch::cell_of(scratch)).unwrap_or("unknown".into()),
        what,
        of_this_run: scratch
            .strip_prefix(&root)
            .is_ok_and(|name| name.to_string_lossy().starts_with(&format!("{}-", *RUN_ID))),
    };

    // A cell that ends during the listing was in progress before it, so it is judged next time.
    let folders: Vec<PathBuf> =
        fs::read_dir(&root)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    let (in_use, abandoned): (Vec<_>, Vec<_>) = folders.into_iter().partition(|folder| scratch::is_in_use(folder));

    let mut leaks = Vec::new();
    let mut killed = HashSet::new();
    process_tree::in_rounds(|| {
        let (tree, mut found) = (ProcessTree::list_with_commands(), false);
        for process in tree.live() {
            let marked = tree.lineage(process).find_map(|relative| Some((scratch_of(relative, &root)?, relative)));
            let Some((scratch, marked)) = marked.filter(|(scratch, _)| !in_use.contains(scratch)) else { continue };
            if process_tree::kill(process) {
                found = true;
                if killed.insert(process.pid()) {
                    let what = format!("process {} ({})", process.pid(), process.name().to_string_lossy());
                    leaks.push(leak(&scratch, variable(marked, CELL_VARIABLE), what));
                }
            }
        }
        found
    });

    for folder in abandoned.iter().filter(|folder| folder.exists()) {
        let mut found = leak(folder, None, format!("folder {}", folder.display()));
        // The results must be written all the same.
        if let Some(error) = scratch::remove_tree(folder).err().filter(|_| folder.exists()) {
            found.what += &format!(", which can't be removed ({error})");
        }
        leaks.push(found);
    }
    Ok(leaks)
}

fn scratch_of(process: &Process, root: &Path) -> Option<PathBuf> {
    // Chromium overwrites its environment with its title, and joins its arguments into one.
    let profile_flag = format!("--user-data-dir={}/", root.display());
    let from_profile = process.cmd().iter().find_map(|argument| {
        let argument = argument.to_string_lossy();
        Some(root.join(argument.split_once(&profile_flag)?.1.split('/').next()?))
    });
    from_profile.or_else(|| {
        let named = PathBuf::from(variable(process, SCRATCH_VARIABLE)?);
        Some(root.join(named.strip_prefix(root).ok()?.iter().next()?))
    })
}

fn variable(process: &Process, name: &str) -> Option<String> {
    let mut entries = process.environ().iter().filter_map(|entry| entry.to_str());
    entries.find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

impl std::fmt::Display for Leak {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&crate::journal::one_line(&format!("leak: {} left {}; removed", self.cell, self.what)))
    }
}
