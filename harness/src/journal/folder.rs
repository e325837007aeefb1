//! A folder of evidence that remembers which of its files are ours.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

/// Lists the files written here, so that clearing the folder spares the user's.
const LEDGER: &str = ".crosswire";
/// Lists the cells' folders in an output folder, so that clearing it spares the user's copies of them.
const CELLS_LEDGER: &str = ".crosswire-cells";

#[derive(Clone, Debug)]
pub(crate) struct Folder(PathBuf);

impl Folder {
    /// Opens `path` with no evidence of an earlier run in it.
    pub fn fresh(path: &Path) -> Result<Self> {
        Self::clear(path)?;
        fs::create_dir_all(path).with_context(|| format!("can't create {}", path.display()))?;
        Ok(Self(std::path::absolute(path)?))
    }

    /// Like [`Folder::fresh`], for a cell's folder. The output folder around it is told of it.
    pub fn of_cell(path: &Path) -> Result<Self> {
        let folder = Self::fresh(path)?;
        append_line(&folder.0.with_file_name(CELLS_LEDGER), &path.file_name().unwrap_or_default().to_string_lossy())?;
        Ok(folder)
    }

    /// The folders that cells have been given in `out` since it was last cleared.
    pub fn cells_in(out: &Path) -> Vec<PathBuf> {
        listed_in(&out.join(CELLS_LEDGER)).iter().map(|name| out.join(name)).collect()
    }

    pub fn clear_cells(out: &Path) -> Result<()> {
        Self::cells_in(out).iter().try_for_each(|folder| Self::clear(folder))?;
        let _ = fs::remove_file(out.join(CELLS_LEDGER));
        Ok(())
    }

    /// Continues a folder that [`Folder::fresh`] made.
    pub fn reopen(path: &Path) -> Self {
        Self(path.to_owned())
    }

    /// Removes the files that Crosswire wrote in `path`, and the folder if that empties it.
    pub fn clear(path: &Path) -> Result<()> {
        if path.join(LEDGER).exists() {
            Self::clear_files(path)?;
            let _ = fs::remove_dir(path);
        }
        Ok(())
    }

    pub fn clear_files(path: &Path) -> Result<()> {
        if !path.join(LEDGER).exists() {
            return Ok(());
        }
        for name in Self::reopen(path).files().into_iter().chain([LEDGER.to_owned()]) {
            match fs::remove_file(path.join(&name)) {
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                    return Err(error).with_context(|| format!("can't remove {name} from {}", path.display()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn append(&self, name: &str) -> Result<File> {
        let path = self.claim(name)?;
        File::options()
            .create(true)
            .append(true)
            .open(&path)
            .with_context(|| format!("can't create {}", path.display()))
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> Result<()> {
        write_atomically(&self.claim(name)?, contents)
    }

    /// The names of the files that Crosswire has written here.
    pub fn files(&self) -> BTreeSet<String> {
        listed_in(&self.0.join(LEDGER))
    }

    fn claim(&self, name: &str) -> Result<PathBuf> {
        let name = file_name(name);
        let path = self.0.join(&name);
        ensure!(
            path.symlink_metadata().is_err() || self.files().contains(&name),
            "Crosswire did not write {}; move it, or name another folder with --out",
            path.display()
        );
        append_line(&self.0.join(LEDGER), &name)?;
        Ok(path)
    }
}

fn listed_in(ledger: &Path) -> BTreeSet<String> {
    fs::read_to_string(ledger).unwrap_or_default().lines().map(file_name).collect()
}

/// In one write, since cells that run side by side share a ledger.
fn append_line(ledger: &Path, line: &str) -> Result<()> {
    let file = File::options().create(true).append(true).open(ledger);
    file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()))
        .with_context(|| format!("can't write in {}", ledger.with_file_name("").display()))
}

/// At most `limit` bytes of a file; none if it can't be read.
pub(crate) fn read_start(file: &Path, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = File::open(file).and_then(|file| file.take(limit).read_to_end(&mut bytes));
    bytes
}

/// Turns any text into one harmless path component. Different texts give different names.
pub(crate) fn file_name(text: &str) -> String {
    let harmless = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    if !text.is_empty() && text.len() <= 200 && !text.starts_with('.') && text.chars().all(harmless) {
        return text.to_owned();
    }
    let tail: Vec<char> = text.chars().rev().take(40).map(|c| if harmless(c) { c } else { '_' }).collect();
    format!("{}-{}", hex::encode(&Sha256::digest(text)[..4]), tail.iter().rev().collect::<String>())
}

/// Replaces `path` in one step, so that no reader and no crash meets half a file.
pub(crate) fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let folder = path.parent().context("the path has no folder")?;
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        file.write_all(contents)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("can't write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clearing_spares_the_users_files() {
        let dir = tempfile::tempdir().unwrap();
        Folder::fresh(dir.path()).unwrap().write("ours.txt", b"").unwrap();
        fs::write(dir.path().join("theirs.txt"), "").unwrap();
        assert!(Folder::reopen(dir.path()).write("theirs.txt", b"").is_err());
        Folder::clear(dir.path()).unwrap();
        let left: Vec<_> = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(left, ["theirs.txt"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(256))]
        #[test]
        fn a_name_is_one_stable_component(text in "[./\\\\\n a-zé]{0,300}") {
            let name = file_name(&text);
            assert!(!name.contains(['/', '\n']) && !name.starts_with('.') && name.len() < 255);
            assert_eq!(file_name(&name), name);
        }
    }
}
