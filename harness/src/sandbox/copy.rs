//! Throw-away copies of the user's folders, for where no overlay covers them.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::handle::Sandbox;

impl Sandbox {
    /// Lets processes write to `folders` without changing them. Returns the folder that then stands for `/`.
    ///
    /// A copy stands at the same depth as its original, among links to the neighbours of each ancestor, so that paths
    /// such as `../server.js` and `../node_modules` keep working. Results and scratch folders are not copied.
    pub fn make_disposable(&self, folders: &[PathBuf]) -> Result<PathBuf> {
        let is_covered = |folder: &PathBuf| {
            nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK) != Err(nix::errno::Errno::EROFS)
        };
        if !self.is_portable() && folders.iter().all(is_covered) {
            return Ok("/".into());
        }
        let root = self.folder("copy")?;
        let evidence = self.journal().folder().unwrap_or_default();
        let out = Some(evidence.with_file_name(""))
            .filter(|out| !folders.iter().any(|folder| folder.starts_with(out)))
            .unwrap_or(evidence);
        stand_in(folders, &root, &[&out, &self.scratch().with_file_name("")])?;
        self.journal().note("lab", format!("working on a copy of {folders:?}"));
        Ok(root)
    }
}

fn stand_in(folders: &[PathBuf], root: &Path, left_out: &[&Path]) -> Result<()> {
    let mirror = |original: &Path| root.join(original.strip_prefix("/").unwrap_or(original));
    let mut outermost = folders.to_vec();
    outermost.sort();
    outermost.dedup_by(|inner, outer| inner.starts_with(outer));
    let is_copied = |path: &Path| outermost.iter().any(|folder| path.starts_with(folder));
    for folder in &outermost {
        // A link into a copied folder must lead to the copy.
        copy_tree(
            folder,
            &mirror(folder),
            left_out,
            |target| if is_copied(&target) { mirror(&target) } else { target },
        )?;
    }
    for ancestor in outermost.iter().flat_map(|folder| folder.ancestors().skip(1)) {
        for neighbour in fs::read_dir(ancestor).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if mirror(&neighbour).symlink_metadata().is_err() {
                symlink(&neighbour, mirror(&neighbour))?;
            }
        }
    }
    Ok(())
}

/// Copies a folder with its files' times, which build tools go by. `relink` gives the target of each link's copy.
fn copy_tree(from: &Path, to: &Path, left_out: &[&Path], relink: impl Fn(PathBuf) -> PathBuf) -> Result<()> {
    for entry in walkdir::WalkDir::new(from).into_iter().filter_entry(|entry| !left_out.contains(&entry.path())) {
        let entry = entry?;
        let (copy, kind) = (to.join(entry.path().strip_prefix(from)?), entry.file_type());
        let copied = if kind.is_dir() {
            fs::create_dir_all(&copy)
        } else if kind.is_symlink() {
            symlink(relink(fs::read_link(entry.path())?), &copy)
        } else if kind.is_file() {
            copy_file(entry.path(), &copy)
        } else {
            Ok(())
        };
        copied.with_context(|| format!("can't copy {}", entry.path().display()))?;
    }
    Ok(())
}

pub(super) fn copy_file(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::copy(from, to)?;
    File::open(to)?.set_modified(from.metadata()?.modified()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_write_to_a_copy_reaches_the_original() {
        let (original, root) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let at = |path: &str| original.path().join(path);
        for folder in ["app/node_modules/x", "app/out", "server", "other"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        symlink(at("server"), at("app/link")).unwrap();
        stand_in(&[at("app/node_modules"), at("app"), at("server")], root.path(), &[&at("app/out")]).unwrap();

        let copy = root.path().join(at("app").strip_prefix("/").unwrap());
        for file in ["node_modules/x/a", "../server/b", "link/c"] {
            fs::write(copy.join(file), "").unwrap();
            assert!(!at("app").join(file).exists(), "{file}");
        }
        assert!(copy.join("../other").exists() && !copy.join("out").exists());
    }
}
