//! A command's output folder: taking it over at the start, and writing the results there at the end.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::SystemTime;

use anstream::println;
use anyhow::{Result, ensure};

use super::usage_error::{Usage, shell_words};
use crate::journal::CellResult;
use crate::report::{self, CommandRun, Results, Shard};
use crate::sandbox::{SELF_MARK, audit};

/// Set by xtask: what the user typed.
const COMMAND_VARIABLE: &str = "CROSSWIRE_COMMAND";

/// Locks `out`, and removes its summaries.
pub(super) fn take_over(out: &Path) -> Result<File> {
    let lock = lock_folder(out)?;
    report::clear_summaries(out).map_err(Usage::from)?;
    Ok(lock)
}

/// Keeps other runs out of `out` for as long as the returned file is open.
pub(super) fn lock_folder(out: &Path) -> Result<File> {
    let lock = std::fs::create_dir_all(out).and_then(|()| File::open(out));
    let lock = lock.map_err(|error| {
        Usage(format!("can't use {} for the results ({error}); name another folder with --out", out.display()))
    })?;
    ensure!(
        !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)),
        Usage(format!("another run is writing to {}; wait, or name another folder with --out", out.display()))
    );
    Ok(lock)
}

/// Ends a run: audits, writes the results, and returns the exit code.
pub(super) fn finish(cells: Vec<CellResult>, shard: Option<Shard>, out: &Path) -> Result<i32> {
    let (leaks, stale): (Vec<_>, Vec<_>) = audit()?.into_iter().partition(|leak| leak.of_this_run);
    stale.iter().for_each(|leak| println!("from an earlier run: {leak}"));
    publish(Results { shard, ..Results::new(cells, leaks) }, out)
}

pub(super) fn publish(mut results: Results, out: &Path) -> Result<i32> {
    let arguments = std::env::args_os().skip(1).filter(|word| word != SELF_MARK).map(|word| word.display().to_string());
    let own = || shell_words(&Vec::from_iter(["crosswire".into()].into_iter().chain(arguments)));
    results.run = Some(CommandRun {
        ended: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        command: std::env::var(COMMAND_VARIABLE).unwrap_or_else(|_| own()),
        folder: std::env::current_dir()?.file_name().unwrap_or_default().display().to_string(),
    });
    results.write(out)?;
    println!("{}\nreport: {}", results.summary(), out.join(report::HTML_FILE).display());
    Ok(results.exit_code())
}
