//! Reading the time.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::page;
use crate::page::Page;
use crate::sys::{self, SECOND, Time};

const REALTIME: i32 = 0;

/// What the monotonic clocks show at lab time zero. Some programs take 0 for "never".
const UPTIME: u64 = 1000 * SECOND;

/// Reads of one unchanged time after which a process counts as waiting for it to change.
const SPIN_READS: u32 = 50_000;

/// What `clock` shows at lab time zero; `None` for the clocks that count CPU time.
pub fn origin(page: &Page, clock: i32) -> Option<u64> {
    match clock {
        REALTIME | 5 | 8 | 11 => Some(page.epoch.load(Relaxed)),
        1 | 4 | 6 | 7 | 9 => Some(UPTIME),
        _ => None,
    }
}

/// The lab time that an absolute time-out stands for.
///
/// A condition variable does not tell its clock, but dates and uptimes lie decades apart.
pub fn deadline_at(page: &Page, time: Time) -> u64 {
    let is_date = time.nanos() > 500_000_000 * SECOND;
    time.nanos().saturating_sub(if is_date { page.epoch.load(Relaxed) } else { UPTIME })
}

/// Counts how often a process does something while time stands still.
pub struct Tally {
    at: AtomicU64,
    count: AtomicU32,
}

impl Tally {
    pub const fn new() -> Self {
        Self { at: AtomicU64::new(0), count: AtomicU32::new(0) }
    }

    /// Returns the earlier times at `now`.
    pub fn add(&self, now: u64) -> u32 {
        if self.at.load(Relaxed) != now {
            self.at.store(now, Relaxed);
            self.count.store(0, Relaxed);
        }
        self.count.fetch_add(1, Relaxed)
    }
}

fn now(page: &Page) -> u64 {
    static READS: Tally = Tally::new();
    let now = page.now.load(SeqCst);
    if READS.add(now) == SPIN_READS {
        page.spinning.store(1, Relaxed);
    }
    now
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: i32, time: *mut Time) -> i32 {
    match page().and_then(|page| Some(origin(page, clock)? + now(page))) {
        Some(nanos) => {
            *time = Time::from_nanos(nanos);
            0
        }
        None => sys::with_errno(sys::raw(sys::SYS_CLOCK_GETTIME, [clock.into(), time as i64, 0, 0, 0, 0])) as i32,
    }
}

unsafe fn date() -> Time {
    let mut date = Time::ZERO;
    clock_gettime(REALTIME, &mut date);
    date
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gettimeofday(time: *mut Time, zone: *mut [i32; 2]) -> i32 {
    if let Some(time) = time.as_mut() {
        *time = date();
        time.fraction /= 1000;
    }
    if let Some(zone) = zone.as_mut() {
        *zone = [0; 2];
    }
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn time(copy: *mut i64) -> i64 {
    let seconds = date().seconds;
    if let Some(copy) = copy.as_mut() {
        *copy = seconds;
    }
    seconds
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn timespec_get(time: *mut Time, base: i32) -> i32 {
    *time = date();
    base
}
