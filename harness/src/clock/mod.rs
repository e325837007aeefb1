//! The lab's time: real, or one shared clock that moves only when everything is idle.
//!
//! The shared clock is a process of its own, the `tracer`, which answers the system calls that read the time or wait
//! for it. The cell itself keeps real clocks, and counts its delays through [`Clock`], so a scenario reads the same on
//! either kind of time.

mod handle;
mod messages;
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod shared;
#[cfg(target_os = "linux")]
mod shared_memory;
#[cfg(target_os = "linux")]
mod ticks;
#[cfg(target_os = "linux")]
pub(crate) mod tracer;

pub use self::handle::Clock;
pub(crate) use self::handle::Pacing;
pub(crate) use self::messages::Timers;
