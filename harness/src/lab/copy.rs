//! A throw-away copy of the user's folder, for labs that can't overlay it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Folders that are too large to copy for each run, and hold no state of the app.
const LINKED: [&str; 5] = ["node_modules", "target", ".git", ".venv", "venv"];
/// Where bundlers write inside those.
const CACHES: [&str; 3] = [".cache", ".vite", ".vite-temp"];

/// Copies `folder` into `place`, and returns the copy. The folders in `ours` are left out.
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
        let copied = if kind.is_dir() && ours.contains(&from) {
            walk.skip_current_dir();
            Ok(())
        } else if kind.is_dir() && LINKED.iter().any(|name| entry.file_name() == *name) {
            walk.skip_current_dir();
            // Entry by entry, so that a cache which a tool keeps in there starts afresh in the copy.
            fs::create_dir(&to)?;
            let mut entries =
                fs::read_dir(from)?.flatten().filter(|inner| !CACHES.iter().any(|name| inner.file_name() == *name));
            entries.try_for_each(|inner| symlink(inner.path(), to.join(inner.file_name())))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_folders_and_bundlers_caches_are_left_out() {
        let (original, place) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let folders = ["dist/site", "target/debug", "dist/out", "node_modules/.vite"];
        folders.iter().for_each(|folder| fs::create_dir_all(original.path().join(folder)).unwrap());
        let ours = ["dist/out", "target/out"].map(|folder| original.path().join(folder));
        let copy = stand_in(original.path(), place.path(), &[&ours[0], &ours[1]]).unwrap();
        assert_eq!(folders.map(|folder| copy.join(folder).exists()), [true, true, false, false]);
    }
}
