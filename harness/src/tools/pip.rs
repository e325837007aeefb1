//! Installs a folder's Python packages.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::locked_install::install_once;
use super::program::run;
use super::progress;

/// Installs the packages of `folder`'s `requirements.txt` into `.venv` there, unless that was done. Returns its Python.
///
/// Call it before a cell: a lab has no network. Processes may call it at the same time.
pub fn pip_install(folder: &Path) -> Result<PathBuf> {
    let [wanted, python, installed] =
        ["requirements.txt", ".venv/bin/python", ".venv/installed.txt"].map(|name| folder.join(name));
    install_once(&wanted, &installed, || {
        progress::say(&format!("installing the Python packages of {}", folder.display()));
        run(Command::new("python3").args(["-m", "venv"]).arg(folder.join(".venv")))
            .context("install Python 3 with its `venv` module, which Debian packages as python3-venv")?;
        run(Command::new(&python).args(["-m", "pip", "install", "-qr"]).arg(&wanted)).map(drop)
    })?;
    Ok(python)
}
