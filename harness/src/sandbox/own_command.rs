//! Starts this executable again, as the `crosswire` command.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};

/// The first argument with which any executable that links this crate acts as the `crosswire` command.
pub(crate) const SELF_MARK: &str = "--as-crosswire";

static IS_THE_COMMAND: AtomicBool = AtomicBool::new(false);

/// Says that this executable's own `main` runs the command, so that it needs no mark.
pub(crate) fn skip_the_mark() {
    IS_THE_COMMAND.store(true, Relaxed);
}

/// What must precede a subcommand in this executable's arguments.
pub(crate) fn mark() -> Option<&'static str> {
    (!IS_THE_COMMAND.load(Relaxed)).then_some(SELF_MARK)
}

/// The `crosswire` command of the build that is running.
///
/// Every executable that links this crate can act as the command, so tests need no installed copy.
pub fn own_command() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("can't find this executable")?);
    command.args(mark());
    Ok(command)
}
