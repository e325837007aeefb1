//! The media suite: audio and video between any two WebRTC stacks, with every frame counted.
//!
//! A browser makes the signals and judges what comes back. The other stacks only send back what they receive.
//! [`run`] takes a case by name, a [`Network`], and an [`Engine`] for each end.

mod call;
mod cases;
mod oracle;
mod scenarios;
mod setup;
mod steps;

pub use self::cases::CASES;
pub use self::setup::run;
pub(crate) use self::setup::{cell_name, run_on, set_up};
pub use crate::engine::{Engine, Network};
