//! The time-outs of a device's `epoll` calls, which the tracer reads only when the lab is idle.
//!
//! A browser makes thousands of them in one instant, and stopping at each would be slow. Its event loops take an early
//! or interrupted return as a cue to read the clock and wait again, so such a return does no harm.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::libc;

use super::tracee::{Tracee, parse_call};
use crate::clock::ticks::Precision;

#[cfg(target_arch = "x86_64")]
pub const CALLS: [i64; 2] = [libc::SYS_epoll_pwait, libc::SYS_epoll_wait];
#[cfg(not(target_arch = "x86_64"))]
pub const CALLS: [i64; 1] = [libc::SYS_epoll_pwait];

/// Lets the kernel end the time-outs of this process and its descendants days late, so that real time does not.
/// Async-signal-safe.
pub fn put_off_real_timeouts() -> io::Result<()> {
    Ok(nix::sys::prctl::set_timerslack(1_000_000_000_000_000)?)
}

/// The wait of one thread that polls.
pub struct EpollTimeout {
    /// Gives the call in which the thread sleeps.
    file: File,
    pub precision: Precision,
    /// Its arguments and its deadline. A later wait with the same arguments is taken for this one, and so ends early.
    wait: Option<([u64; 6], u64)>,
}

impl EpollTimeout {
    /// `None` for a thread on real time.
    pub fn of(thread: Tracee) -> io::Result<Option<Self>> {
        let file = thread.is_traced().then(|| File::open(thread.path("syscall"))).transpose()?;
        Ok(file.map(|file| Self { file, precision: Precision::outside_pages(&thread.name()), wait: None }))
    }

    /// The calls that the filter has stopped have no time-out by now.
    pub fn look(&mut self, now: u64) {
        let mut text = [0; 256];
        let length = self.file.read_at(&mut text, 0).unwrap_or(0);
        let call = str::from_utf8(&text[..length]).ok().and_then(parse_call);
        self.wait = call.filter(|(number, _)| CALLS.contains(number)).and_then(|(_, arguments)| {
            let millis = u64::try_from(arguments[3] as i32).ok()?;
            self.wait.filter(|(known, _)| *known == arguments).or(Some((arguments, now + millis * 1_000_000)))
        });
    }

    pub fn deadline(&self) -> Option<u64> {
        self.wait.map(|(_, deadline)| deadline)
    }

    pub fn forget(&mut self) {
        self.wait = None;
    }
}
