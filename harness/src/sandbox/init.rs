//! The first process of a sandbox: it makes the namespaces, runs the cell, and ends what is left.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use super::namespaces::{self, Layout};
use super::{keeper, process_tree, scratch};

/// Runs this executable with `arguments` to its end, or until the owner dies. Call it before any thread starts.
pub(crate) fn run(is_portable: bool, layout: &Layout, arguments: &[OsString]) -> Result<i32> {
    let mut body = Command::new(std::env::current_exe()?);
    body.args(arguments);
    // Out of reach of the terminal's Ctrl-C: the owner decides what that means.
    nix::unistd::setsid()?;
    let code = if is_portable {
        let code = keeper::supervise(body)?;
        process_tree::end_all_below(std::process::id());
        code
    } else {
        namespaces::run(layout, body)?
    };
    if code.is_none() {
        let _ = scratch::remove_tree(&layout.scratch);
    }
    Ok(code.unwrap_or(1))
}
