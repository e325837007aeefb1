//! Lets a test's executable stand in for the `crosswire` command, which a lab needs for its first process and its
//! reference members: see [`crate::lab::own_command`]. The command itself never comes this way.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use nix::sys::signal::{SigHandler, Signal, signal};

use crate::sandbox::SELF_MARK;

/// This has to run before `main`, where a test's harness would take over, and before any thread exists, since only
/// a single thread can enter a user namespace.
///
/// With lld, this priority puts it after the constructors that have none. aws-lc finds the CPU's AES
/// instructions in one of those.
#[cfg_attr(target_os = "linux", ctor::ctor(unsafe, priority = 70000))]
#[cfg_attr(not(target_os = "linux"), ctor::ctor(unsafe))]
fn stand_in_for_the_command() {
    let mut arguments = early_arguments().into_iter().skip(1).peekable();
    if arguments.next_if(|first| first == SELF_MARK).is_some() {
        // SAFETY: ignoring a signal installs no handler. Rust does the same before `main`.
        let _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) };
        std::process::exit(crate::cli::run(arguments));
    }
}

/// On musl, `std` has no arguments before `main`.
fn early_arguments() -> Vec<OsString> {
    if cfg!(not(target_env = "musl")) {
        return std::env::args_os().collect();
    }
    let words = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let words = words.strip_suffix(b"\0").unwrap_or_default().split(|byte| *byte == 0);
    words.map(|word| OsString::from_vec(word.into())).collect()
}
