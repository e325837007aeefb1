//! Installs what a file lists, once, however many processes ask for it at the same time.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};

/// Runs `install` unless `record` shows that it has been run for the present contents of `list`.
pub(super) fn install_once(list: &Path, record: &Path, install: impl FnOnce() -> Result<()>) -> Result<()> {
    let lock = File::open(list).with_context(|| format!("can't read {}", list.display()))?;
    lock.lock()?;
    if fs::read(record).ok() != Some(fs::read(list)?) {
        install()?;
        fs::copy(list, record)?;
    }
    Ok(())
}
