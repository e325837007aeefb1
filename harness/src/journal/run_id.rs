//! The id of the command that is running.

use std::sync::LazyLock;

/// Tells this run from others. xtask gives one to all its tests.
pub(crate) static RUN_ID: LazyLock<String> = LazyLock::new(|| {
    let started = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros();
    std::env::var("CROSSWIRE_RUN").unwrap_or_else(|_| format!("{:x}.{started:x}", std::process::id()))
});
