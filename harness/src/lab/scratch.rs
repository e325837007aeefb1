//! The throw-away folder of one lab, which is also the mark by which the audit knows its processes.
//!
//! The owner keeps a file in the folder locked. A lock ends with its process and can't be mistaken
//! for another's, as a process id can.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

/// Names the scratch folder in the environment of every process in a lab.
pub(super) const SCRATCH_VARIABLE: &str = "CROSSWIRE_SCRATCH";
/// Names the cell there.
pub(super) const CELL_VARIABLE: &str = "CROSSWIRE_CELL";
const OWNER_FILE: &str = "owner";

/// Tells this run's folders from those of other runs. xtask gives one to all its tests.
pub(crate) static RUN: LazyLock<String> = LazyLock::new(|| {
    let started = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros();
    std::env::var("CROSSWIRE_RUN").unwrap_or_else(|_| format!("{:x}.{started:x}", std::process::id()))
});

pub(crate) struct Scratch {
    folder: tempfile::TempDir,
    _owner: File,
}

impl Scratch {
    pub fn new(cell: &str) -> Result<Self> {
        let root = root()?;
        let create = || -> Result<Self> {
            let gate = File::open(&root)?;
            // The audit waits for the gate, so it never meets a folder that isn't locked yet.
            gate.lock_shared()?;
            let folder = tempfile::Builder::new().prefix(&format!("{}-", *RUN)).tempdir_in(&root)?;
            let mut owner = File::create(folder.path().join(OWNER_FILE))?;
            owner.lock()?;
            owner.write_all(cell.as_bytes())?;
            Ok(Self { folder, _owner: owner })
        };
        create().with_context(|| format!("can't make a folder in {}; free some space, or set TMPDIR", root.display()))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// This user's private folder of scratch folders.
pub(super) fn root() -> Result<PathBuf> {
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
