//! The lab's time: real, or one shared clock that moves only when everything is idle.
//!
//! On the shared clock, processes get the time from a preloaded library (`preload/`), and a thread
//! of the controller (`stepper`) moves it. The controller itself keeps real clocks, and counts its
//! delays through [`Clock`], so a scenario reads the same on either kind of time.

#[cfg(shared_clock)]
mod grid;
mod handle;
#[cfg(shared_clock)]
mod page;
#[cfg_attr(not(shared_clock), path = "elsewhere.rs")]
mod shared;
#[cfg(shared_clock)]
mod stepper;
#[cfg(shared_clock)]
mod thread;
#[cfg(shared_clock)]
mod threads;

pub use self::handle::Clock;
pub(crate) use self::handle::Pacing;
