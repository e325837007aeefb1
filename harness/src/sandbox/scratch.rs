//! The throw-away folder of one lab, which is also the mark by which the audit knows its processes.
//!
//! The owner keeps a file in the folder locked. A lock ends with its process and can't be mistaken
//! for another's, as a process id can.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::journal::RUN_ID;

/// Names the scratch folder in the environment of every process in a lab.
pub(crate) const SCRATCH_VARIABLE: &str = "CROSSWIRE_SCRATCH";
/// Names the cell there.
pub(crate) const CELL_VARIABLE: &str = "CROSSWIRE_CELL";
const OWNER_FILE: &str = "owner";

pub(crate) struct Scratch {
    folder: tempfile::TempDir,
    _owner: File,
    /// The audit waits for this, so it never meets a folder that is half made or half removed.
    gate: File,
}

impl Scratch {
    pub fn new(cell: &str) -> Result<Self> {
        let root = scratch_root()?;
        let create = || -> Result<Self> {
            let gate = File::open(&root)?;
            gate.lock_shared()?;
            let folder = tempfile::Builder::new().prefix(&format!("{}-", *RUN_ID)).tempdir_in(&root)?;
            let mut owner = File::create(folder.path().join(OWNER_FILE))?;
            owner.lock()?;
            owner.write_all(cell.as_bytes())?;
            gate.unlock()?;
            Ok(Self { folder, _owner: owner, gate })
        };
        create().with_context(|| format!("can't make a folder in {}; free some space, or set TMPDIR", root.display()))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.gate.lock_shared();
        let _ = remove_tree(self.path());
    }
}

/// Removes a folder whole, also where a program has made parts of it read-only, as Go's module cache is.
pub(super) fn remove_tree(folder: &Path) -> std::io::Result<()> {
    fs::remove_dir_all(folder).or_else(|_| {
        let mut locked = vec![folder.to_owned()];
        while let Some(next) = locked.pop() {
            fs::set_permissions(&next, fs::Permissions::from_mode(0o700))?;
            let entries = fs::read_dir(next)?.flatten();
            locked.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
            );
        }
        fs::remove_dir_all(folder)
    })
}

/// This user's private folder of scratch folders.
pub(crate) fn scratch_root() -> Result<PathBuf> {
    let user = nix::unistd::geteuid().as_raw();
    let root = std::path::absolute(std::env::temp_dir())?.join(format!("crosswire-{user}"));
    let made = DirBuilder::new().mode(0o700).recursive(true).create(&root);
    made.with_context(|| format!("can't create {}; set TMPDIR to a writable folder", root.display()))?;
    let found = fs::symlink_metadata(&root)?;
    ensure!(
        found.is_dir() && found.uid() == user,
        "{} is not your own folder; remove it, or set TMPDIR",
        root.display()
    );
    Ok(root)
}

pub(super) fn is_in_use(scratch: &Path) -> bool {
    File::open(scratch.join(OWNER_FILE)).is_ok_and(|owner| owner.try_lock_shared().is_err())
}

pub(super) fn cell_of(scratch: &Path) -> Option<String> {
    fs::read_to_string(scratch.join(OWNER_FILE)).ok()
}
