//! Installs a folder's locked npm packages.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::locked_install::install_once;
use super::program::{Program, prepend_paths, run};
use super::progress;

/// Runs `npm ci` and any `build` script in `folder`, unless that was done for this lockfile.
pub(super) fn install(folder: &Path, node: impl FnOnce() -> Result<Program>) -> Result<()> {
    install_once(&folder.join("package-lock.json"), &folder.join("node_modules/.installed-lock.json"), || {
        progress::say(&format!("installing the npm packages of {}", folder.display()));
        let node = [node()?.path.with_file_name("")];
        for arguments in [&["ci", "--no-audit", "--no-fund", "--ignore-scripts"][..], &["run", "--if-present", "build"]]
        {
            let mut npm = Command::new("npm");
            prepend_paths(&mut npm, "PATH", &node);
            run(npm.args(arguments).current_dir(folder))?;
        }
        Ok(())
    })
}
