//! The `crosswire` command.
//!
//! It prints through anstream, whose macros ignore a closed pipe: a run must outlive `| head`.

mod chaos;
mod command;
mod doctor;
mod init;
#[cfg(any(feature = "webrtc", feature = "moq"))]
mod matrix;
mod output;
mod runner;
mod test_run;
mod usage_error;

pub use self::command::main;
pub(crate) use self::command::run;
