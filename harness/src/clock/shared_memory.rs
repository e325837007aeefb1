//! The file that the cell and the tracer share, and that every process on the clock maps.
//!
//! It has three parts: the code that reads the time, the [`SharedPage`], and room for each process to count its reads.

use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The size of each part: a whole number of pages on any machine.
pub const PART: usize = 1 << 16;
pub const FILE_SIZE: usize = 3 * PART;
/// Only in this lab, which has a `/dev/shm` of its own.
pub const FILE: &str = "/dev/shm/.crosswire-clock";

pub const SECOND: u64 = 1_000_000_000;
/// What the monotonic clocks show at lab time zero. Some programs take 0 for "never".
pub const UPTIME: u64 = 1000 * SECOND;

/// All times are in nanoseconds. The code in the first part knows where the first two fields are.
#[repr(C)]
pub struct SharedPage {
    pub now: AtomicU64,
    /// The date at lab time zero, since 1970.
    pub epoch: AtomicU64,
    /// The tick of the cell's first timer, plus one; 0 while it has none.
    pub first_timer: AtomicU64,
    /// The tick at which something last happened.
    pub active_at: AtomicU64,
    /// If not 0, coarse timers fire at the multiples of this many ticks, however long the quiet.
    pub even_grid: AtomicU64,
    /// Until this lab time, the clock runs no faster than real time.
    pub paced_until: AtomicU64,
    /// The CPU time that the lab may use without coming to rest.
    pub tolerated_work: AtomicU64,
    /// The cell has been told to fire a timer, and has yet to do so.
    pub is_firing: AtomicBool,
    /// Time stands still until further notice.
    pub is_held: AtomicBool,
}

/// Maps the file for the rest of this process's life.
pub fn map(file: &File) -> std::io::Result<&'static SharedPage> {
    let memory = Box::leak(Box::new(memmap2::MmapOptions::new().len(FILE_SIZE).map_raw(file)?));
    // SAFETY: the part is aligned, large enough and never unmapped. It holds only atomics, which begin as zeroes.
    Ok(unsafe { &*memory.as_ptr().add(PART).cast() })
}
