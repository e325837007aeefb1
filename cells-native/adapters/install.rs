//! Installs what the example adapters need. Call these before a cell: a lab has no network.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// From the running test, so that it also holds when that runs from an archive.
pub fn folder() -> PathBuf {
    let package = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&package).with_file_name("cells-native/adapters")
}

/// Returns the adapter's command.
pub fn node_datachannel() -> Vec<PathBuf> {
    crosswire::tools::npm_install(&folder().join("node-datachannel")).unwrap();
    vec!["node".into(), folder().join("node-datachannel/adapter.js")]
}

/// Returns the adapter's command, or `None` if the machine has no Python.
pub fn aiortc() -> Option<Vec<PathBuf>> {
    let folder = folder().join("aiortc");
    let (wanted, python, installed) =
        ["requirements.txt", ".venv/bin/python", ".venv/installed.txt"].map(|name| folder.join(name)).into();
    let lock = File::open(&wanted).unwrap();
    lock.lock().unwrap();
    if fs::read(&installed).ok() != fs::read(&wanted).ok() {
        // Debian packages the `venv` module apart.
        Command::new("python3")
            .args(["-m", "venv"])
            .arg(folder.join(".venv"))
            .status()
            .ok()
            .filter(|status| status.success())?;
        assert!(Command::new(&python).args(["-m", "pip", "install", "-qr"]).arg(&wanted).status().unwrap().success());
        fs::copy(wanted, installed).unwrap();
    }
    Some(vec![python, folder.join("adapter.py")])
}
