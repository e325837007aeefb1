//! Tests real-time software the way it will be used: native peers and real browsers, real servers,
//! bad networks, phones that go to sleep.
//!
//! Read [`cell`] first, which runs a test in a private [`lab::Lab`]. The suites are scenarios to
//! call from there. The `crosswire` command runs the same scenarios.

#![warn(missing_docs)]
#![cfg_attr(
    not(all(feature = "webrtc", feature = "moq")),
    allow(dead_code, unused_imports, reason = "plumbing for the suites left out")
)]

#[cfg(feature = "moq")]
pub mod audio;
mod browser;
mod cell;
#[cfg(feature = "webrtc")]
pub mod channels;
pub mod chaos;
mod cli;
pub mod config;
#[cfg(feature = "webrtc")]
mod engine;
mod journal;
pub mod lab;
mod report;
#[cfg(feature = "webrtc")]
pub mod session;
#[cfg(test)]
mod testing;
pub mod tools;

pub use anyhow::{Error, Result};
pub use cell::cell;
#[doc(hidden)]
pub use cli::main;
pub use journal::{Journal, Verdict};

/// Lets every executable that links this crate act as the command: see [`lab::own_command`].
///
/// It has to run before `main`, where a test's harness would take over, and before any thread
/// exists, since only a single thread can enter a user namespace.
///
/// With lld, this priority puts it after the constructors that have none. aws-lc finds the CPU's AES
/// instructions in one of those.
#[cfg_attr(target_os = "linux", ctor::ctor(unsafe, priority = 70000))]
#[cfg_attr(not(target_os = "linux"), ctor::ctor(unsafe))]
fn act_as_the_command() {
    let mut arguments = std::env::args_os().skip(1).peekable();
    if arguments.next_if(|first| first == lab::SELF_MARK).is_some() {
        // SAFETY: ignoring a signal installs no handler. Rust does the same before `main`.
        let _ = unsafe { nix::sys::signal::signal(lab::Signal::SIGPIPE, nix::sys::signal::SigHandler::SigIgn) };
        std::process::exit(cli::main(arguments));
    }
}
