//! Installs what the example adapters need. Call these before a cell: a lab has no network.

use std::path::{Path, PathBuf};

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

/// Returns the adapter's command.
pub fn aiortc() -> Vec<PathBuf> {
    let folder = folder().join("aiortc");
    vec![crosswire::tools::pip_install(&folder).unwrap(), folder.join("adapter.py")]
}
