//! Saves what a sandbox's processes have done to its files, and does the same to another sandbox.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::handle::Sandbox;
use super::namespaces::layout::LAYERS;

const FILES: &str = "files.tar";
const REMOVED: &str = "removed.json";

impl Sandbox {
    /// Saves into `folder` what has been written or removed since `began`. Needs namespaces.
    pub fn save_changes(&self, folder: &Path, began: SystemTime) -> Result<()> {
        let mut archive = tar::Builder::new(BufWriter::new(File::create(folder.join(FILES))?));
        archive.follow_symlinks(false);
        let (layers, mut removed) = (self.scratch().join(LAYERS), Vec::new());
        // The folders that no overlay covers are in memory, with the root. Stamps lag a little.
        let began = began.duration_since(SystemTime::UNIX_EPOCH)?.as_secs() as i64 - 1;
        let root_device = fs::metadata("/")?.dev();
        for top in [&layers, Path::new("/")] {
            for entry in WalkDir::new(top).min_depth(1).same_file_system(true).into_iter().flatten() {
                let (facts, name) = (entry.metadata()?, entry.path().strip_prefix(top)?);
                if top != layers
                    && (facts.dev() != root_device || facts.ctime() < began || facts.is_file() && facts.mtime() < began)
                {
                    continue;
                }
                // An overlay marks what was removed with a device, and a folder that was made anew with an attribute.
                if facts.file_type().is_char_device() || facts.is_dir() && is_opaque(entry.path()) {
                    removed.push(Path::new("/").join(name));
                }
                if facts.is_dir() || facts.is_file() || facts.is_symlink() {
                    archive
                        .append_path_with_name(entry.path(), name)
                        .with_context(|| format!("can't save /{}", name.display()))?;
                }
            }
        }
        archive.into_inner()?.flush()?;
        Ok(fs::write(folder.join(REMOVED), serde_json::to_vec(&removed)?)?)
    }

    /// Repeats the changes that [`Sandbox::save_changes`] left in `folder`.
    pub fn restore_changes(&self, folder: &Path) -> Result<()> {
        for path in serde_json::from_slice::<Vec<PathBuf>>(&fs::read(folder.join(REMOVED))?)? {
            // Not across a mount, behind which the files are real.
            for entry in WalkDir::new(path)
                .follow_root_links(false)
                .same_file_system(true)
                .contents_first(true)
                .into_iter()
                .flatten()
            {
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir(entry.path()));
            }
        }
        for entry in tar::Archive::new(BufReader::new(File::open(folder.join(FILES))?)).entries()? {
            let mut entry = entry?;
            let path = Path::new("/").join(entry.path()?);
            let is_there = path.is_dir() && entry.header().entry_type().is_dir()
                || path.is_symlink() && entry.link_name()?.as_deref() == path.read_link().ok().as_deref();
            if !is_there {
                entry.unpack(&path).with_context(|| format!("can't restore {}", path.display()))?;
            }
        }
        Ok(())
    }
}

fn is_opaque(folder: &Path) -> bool {
    xattr::get(folder, "user.overlay.opaque").is_ok_and(|value| value.is_some_and(|value| value == b"y"))
}
