//! The memory that the controller shares with every process on the clock.
//!
//! The preloaded library compiles this file too. All fields are atomics, and all zeroes is valid.

use core::ffi::CStr;
use core::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

/// Names the file that holds the [`Page`].
pub const PAGE_VARIABLE: &CStr = c"CROSSWIRE_CLOCK";

/// Interrupts a thread whose deadline has come: a real-time signal that runtimes leave alone.
pub const WAKE_SIGNAL: i32 = 61;

/// The kernel's ceiling on thread ids. The file is sparse, so unused slots cost nothing.
const THREAD_IDS: usize = 1 << 22;

/// The calls that set a timer which the kernel keeps, out of the clock's reach.
pub const KERNEL_TIMERS: [&str; 5] = ["timerfd_settime", "timer_settime", "setitimer", "alarm", "a socket time-out"];

#[repr(C)]
pub struct Page {
    /// Lab time, in nanoseconds.
    pub now: AtomicU64,
    /// The date at lab time zero, in nanoseconds since 1970.
    pub epoch: AtomicU64,
    /// Set by a process that waits for time to pass by reading it over and over.
    pub spinning: AtomicU32,
    /// The id of a process that set a kernel timer, and the timer's index in [`KERNEL_TIMERS`].
    pub stray: [AtomicU32; 2],
    /// Indexed by thread id, so that neither `fork` nor `exec` needs any bookkeeping.
    pub slots: [Slot; THREAD_IDS],
}

/// One thread's timed wait.
#[repr(C)]
pub struct Slot {
    /// The lab time at which the wait ends; 0 while there is none.
    pub deadline: AtomicU64,
    /// The `timespec` that the kernel was given: far away, until the controller zeroes it.
    pub timeout: [AtomicI64; 2],
}
