//! Timers that the kernel keeps. They can't follow the clock, so setting one is reported.

use core::sync::atomic::Ordering::SeqCst;

use crate::page;
use crate::sys::{self, Time, original};

/// The interval, then the first expiry.
type Setting = *const [Time; 2];

/// `kind` indexes `KERNEL_TIMERS`.
fn report(kind: u32, expiry: Option<Time>) {
    if let Some(page) = page().filter(|_| expiry.is_some_and(|time| time.nanos() > 0)) {
        page.stray[1].store(kind, SeqCst);
        page.stray[0].store(sys::getpid() as u32, SeqCst);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn timerfd_settime(timer: i32, flags: i32, new: Setting, old: Setting) -> i32 {
    report(0, new.as_ref().map(|setting| setting[1]));
    original!(timerfd_settime: fn(i32, i32, Setting, Setting) -> i32)(timer, flags, new, old)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn timer_settime(timer: usize, flags: i32, new: Setting, old: Setting) -> i32 {
    report(1, new.as_ref().map(|setting| setting[1]));
    original!(timer_settime: fn(usize, i32, Setting, Setting) -> i32)(timer, flags, new, old)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn setitimer(which: i32, new: Setting, old: Setting) -> i32 {
    const REAL: i32 = 0;
    report(2, new.as_ref().filter(|_| which == REAL).map(|setting| setting[1]));
    original!(setitimer: fn(i32, Setting, Setting) -> i32)(which, new, old)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn alarm(seconds: u32) -> u32 {
    report(3, Some(Time { seconds: seconds.into(), fraction: 0 }));
    original!(alarm: fn(u32) -> u32)(seconds)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn setsockopt(socket: i32, level: i32, name: i32, value: *const Time, size: u32) -> i32 {
    const SOCKET_RECEIVE_TIMEOUT: (i32, i32) = (1, 20);
    if (level, name) == SOCKET_RECEIVE_TIMEOUT && size as usize == size_of::<Time>() && !value.is_null() {
        report(4, Some(value.read_unaligned()));
    }
    original!(setsockopt: fn(i32, i32, i32, *const Time, u32) -> i32)(socket, level, name, value, size)
}
