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
#[cfg(feature = "webrtc")]
pub mod channels;
pub mod chaos;
mod cli;
mod clock;
pub mod config;
#[cfg(feature = "webrtc")]
mod engine;
mod journal;
pub mod lab;
#[cfg(feature = "webrtc")]
pub mod media;
mod net;
mod random;
mod reentry;
mod report;
mod sandbox;
#[cfg(feature = "webrtc")]
pub mod session;
mod signals;
mod stack;
#[cfg(test)]
mod testing;
pub mod tools;

pub use anyhow::{Error, Result};
#[doc(hidden)]
pub use cli::main;
pub use journal::{Journal, Verdict};
#[doc(inline)]
pub use lab::cell;
