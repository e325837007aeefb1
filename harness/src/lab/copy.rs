//! A throw-away copy of the user's folder, for labs that can't overlay it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Folders that are too large to copy for each run, and hold no state of the app.
const LINKED: [&str; 5] = ["node_modules", "target", ".git", ".venv", "venv"];

/// Copies `folder` into `place`, and returns the copy. Folders that hold one of `ours` are left out.
///
/// The copy stands at the same depth as the original, among links to the neighbours of each
/// ancestor, so that paths such as `../server.js` and `../node_modules` keep working.
pub(super) fn stand_in(folder: &Path, place: &Path, ours: &[&Path]) -> Result<PathBuf> {
    let mirror = |original: &Path| place.join("copy").join(original.strip_prefix("/").unwrap_or(original));
    fs::create_dir_all(mirror(folder))?;
    for ancestor in folder.ancestors().skip(1) {
        for neighbour in fs::read_dir(ancestor).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if !folder.starts_with(&neighbour) {
                symlink(&neighbour, mirror(&neighbour))?;
            }
        }
    }

    let mut walk = walkdir::WalkDir::new(folder).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry?;
        let (from, to, kind) = (entry.path(), mirror(entry.path()), entry.file_type());
        let copied = if kind.is_dir() && ours.iter().any(|path| path.starts_with(from)) {
            walk.skip_current_dir();
            Ok(())
        } else if kind.is_dir() && LINKED.iter().any(|name| entry.file_name() == *name) {
            walk.skip_current_dir();
            // Entry by entry, so that a cache which a tool creates in there lands in the copy.
            fs::create_dir(&to)?;
            fs::read_dir(from)?.flatten().try_for_each(|inner| symlink(inner.path(), to.join(inner.file_name())))
        } else if kind.is_dir() {
            fs::create_dir(&to)
        } else if kind.is_symlink() {
            symlink(fs::read_link(from)?, &to)
        } else if kind.is_file() {
            fs::copy(from, &to).map(drop)
        } else {
            Ok(())
        };
        copied.with_context(|| format!("can't copy {}", from.display()))?;
    }
    Ok(mirror(folder))
}
