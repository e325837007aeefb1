//! The first process of a lab: it makes the namespaces, runs the cell, and ends what is left.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::keeper;

/// The exit code which says that this machine refuses the namespaces.
pub(super) const NO_NAMESPACES: i32 = 97;

/// Runs `body` to its end, or until the owner dies. Must be called before any thread starts.
pub(crate) fn run(isolate: bool, scratch: &Path, body: Command) -> Result<i32> {
    // Out of reach of the terminal's Ctrl-C: the owner decides what that means.
    nix::unistd::setsid()?;
    let code = if isolate {
        super::namespaces::run(scratch, body)?
    } else {
        let code = keeper::supervise(body)?;
        keeper::end_all_kept_by(std::process::id());
        code
    };
    if code.is_none() {
        let _ = std::fs::remove_dir_all(scratch);
    }
    Ok(code.unwrap_or(1))
}
