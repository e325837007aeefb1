//! The channels suite: any WebRTC stack against any other, across real NATs and bad links.
//!
//! [`run`] takes a case by name, a [`Network`], and an [`Engine`] for each end.

mod cases;
mod data_cases;
mod ice_cases;
mod pair;
mod setup;

pub use self::cases::CASES;
pub(crate) use self::cases::is_clocked;
pub use self::setup::run;
pub(crate) use self::setup::{cell_name, run_on, set_up};
pub use crate::engine::{Engine, Network};
