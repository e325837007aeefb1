//! The user's services: their order, their copies, the links between them, and what can be done to them.
//!
//! Start with [`Stack`]. Nothing here knows of devices or of steps.

#[cfg(target_os = "linux")]
mod crash_watch;
mod faults;
mod readiness;
mod replica;
mod start;
mod turn;
mod wiring;

pub(crate) use self::start::Stack;
pub(crate) use self::turn::{TURN_PORT, start_turn};
