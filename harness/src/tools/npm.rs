//! Installs a folder's locked npm packages.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::program::{Program, prepend_paths, run};
use super::progress;

/// Runs `npm ci` and any `build` script in `folder`, unless that was done for this lockfile.
pub(super) fn install(folder: &Path, node: impl FnOnce() -> Result<Program>) -> Result<()> {
    let lockfile = folder.join("package-lock.json");
    let lock = File::open(&lockfile).with_context(|| format!("can't read {}", lockfile.display()))?;
    lock.lock()?;
    let installed = folder.join("node_modules/.installed-lock.json");
    if fs::read(&installed).ok() == Some(fs::read(&lockfile)?) {
        return Ok(());
    }
    progress::say(&format!("installing the npm packages of {}", folder.display()));
    let node = [node()?.path.with_file_name("")];
    for arguments in [&["ci", "--no-audit", "--no-fund", "--ignore-scripts"][..], &["run", "--if-present", "build"]] {
        let mut npm = Command::new("npm");
        prepend_paths(&mut npm, "PATH", &node);
        run(npm.args(arguments).current_dir(folder))?;
    }
    fs::copy(lockfile, installed)?;
    Ok(())
}
