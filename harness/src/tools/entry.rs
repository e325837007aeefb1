//! One entry of the cache: locked while it is filled, complete or absent, checked when read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::program::Program;
use super::progress;
use crate::journal::RUN_ID;

const MANIFEST: &str = "manifest.json";

pub(super) struct Entry {
    root: PathBuf,
    name: String,
}

/// Paths are relative to the entry, so that a cache can be moved, or absolute if outside it.
#[derive(Serialize, Deserialize)]
struct Manifest {
    program: Program,
    files: BTreeMap<PathBuf, Stamp>,
}

/// Size, modification time and the owner's permissions: cheap enough to check before every use.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp(u64, i64, u32);

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self(file.len(), file.mtime(), file.mode() & 0o500))
    }
}

pub(super) fn cache_root() -> Result<PathBuf> {
    match std::env::var_os("CROSSWIRE_CACHE").filter(|value| !value.is_empty()) {
        Some(root) => Ok(std::path::absolute(Path::new(&root))?),
        None => Ok(dirs::cache_dir().context("there is no home folder; set CROSSWIRE_CACHE")?.join("crosswire")),
    }
}

impl Entry {
    pub fn new(root: &Path, name: &str) -> Self {
        Self { root: root.to_owned(), name: name.to_owned() }
    }

    fn path(&self, suffix: &str) -> PathBuf {
        self.root.join(format!("{}{suffix}", self.name))
    }

    /// The installed program, unless the entry is absent or damaged.
    pub fn read(&self) -> Option<Program> {
        let folder = self.path("");
        let Manifest { program, files } = serde_json::from_slice(&fs::read(folder.join(MANIFEST)).ok()?).ok()?;
        let intact = files.iter().all(|(file, stamp)| Stamp::of(&folder.join(file)).as_ref() == Some(stamp));
        intact.then(|| program.with_paths(|path| folder.join(path)))
    }

    /// Has `install` fill an empty folder, unless another process gets there first.
    pub fn fill(&self, install: impl FnOnce(&Path) -> Result<Program>) -> Result<Program> {
        let lock = fs::create_dir_all(&self.root).and_then(|()| File::create(self.path(".lock")));
        let lock = lock.with_context(|| {
            format!("can't write to the tool cache {}; set CROSSWIRE_CACHE to a writable folder", self.root.display())
        })?;
        lock.lock()?;
        if let Some(program) = self.read() {
            return Ok(program);
        }

        // Without this memory, each cell of a run would sit through the same failing download.
        let run = std::env::var("NEXTEST_RUN_ID").unwrap_or_else(|_| RUN_ID.clone());
        let failure = fs::read_to_string(self.path(".failed")).unwrap_or_default();
        if let Some((failed_run, message)) = failure.split_once('\n')
            && run == failed_run
        {
            bail!("{message}");
        }
        self.replace(install).inspect_err(|error| {
            let _ = fs::write(self.path(".failed"), format!("{run}\n{error:#}"));
        })
    }

    fn replace(&self, install: impl FnOnce(&Path) -> Result<Program>) -> Result<Program> {
        if self.path("").exists() {
            progress::say(&format!("{} is damaged; replacing it", self.path("").display()));
        }
        // An installer that was killed may have left a folder, and a child still writing to it.
        let prefix = format!("{}.partial-", self.name);
        for stale in fs::read_dir(&self.root)?.flatten() {
            if stale.file_name().to_string_lossy().starts_with(&prefix) {
                let _ = fs::remove_dir_all(stale.path());
            }
        }
        let staging = tempfile::Builder::new().prefix(&prefix).tempdir_in(&self.root)?;
        let folder = staging.path().join("new");
        fs::create_dir(&folder)?;
        let program = install(&folder)?;

        let relative = |path: &Path| path.strip_prefix(&folder).unwrap_or(path).to_owned();
        let files = walkdir::WalkDir::new(&folder).into_iter().flatten().filter(|file| file.file_type().is_file());
        let files = files.map(walkdir::DirEntry::into_path).chain([program.path.clone()]);
        let files = files.filter_map(|file| Some((relative(&file), Stamp::of(&file)?))).collect();
        let manifest = Manifest { program: program.with_paths(relative), files };
        fs::write(folder.join(MANIFEST), serde_json::to_vec(&manifest)?)?;

        let _ = fs::rename(self.path(""), staging.path().join("old"));
        fs::rename(&folder, self.path(""))?;
        let _ = fs::remove_file(self.path(".failed"));
        self.read().with_context(|| format!("{} changed while it was installed", self.name))
    }
}

impl Program {
    fn with_paths(self, change: impl Fn(&Path) -> PathBuf) -> Self {
        let libraries = self.libraries.iter().map(|folder| change(folder)).collect();
        Self { path: change(&self.path), libraries, ..self }
    }
}
