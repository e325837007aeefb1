//! The timers that the kernel would keep: `timerfd`, `alarm` and its kin, and POSIX timers. Here they keep lab time.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::machine::Registers;
use super::time::{LAB_CLOCKS, Unit, is_among};
use super::tracee::Tracee;
use crate::clock::shared_memory::{SECOND, SharedPage};
use crate::clock::ticks::Precision;
use crate::sandbox::borrow_file;

/// `TFD_IOC_SET_TICKS`, which makes a `timerfd` readable.
const SET_TICKS: u32 = 0x4008_5400;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TimerName {
    /// By its mark. The kernel's own timer is never set, and keeps the mark as its interval.
    File(i64),
    Alarm(i32),
    /// By its process, and its id there.
    Posix(i32, i32),
}

#[derive(Clone, Copy)]
pub struct KernelTimer {
    pub deadline: u64,
    interval: u64,
    pub precision: Precision,
    process: i32,
    /// For a `timerfd`: where it was last seen, and how often it has expired unread.
    descriptor: i32,
    unread: u64,
}

#[derive(Default)]
pub struct KernelTimers {
    armed: BTreeMap<TimerName, KernelTimer>,
    marks: i64,
}

/// What `/proc/…/timers` says of a POSIX timer.
#[derive(Debug, PartialEq)]
struct PosixTimer {
    signal: i32,
    value: u64,
    is_silent: bool,
    thread: Option<i32>,
    clock: i64,
}

impl KernelTimers {
    pub fn all(&self) -> impl Iterator<Item = &KernelTimer> {
        self.armed.values()
    }

    /// Carries out a call that sets or reads a timer. Returns its result, or `None` to leave it to the kernel.
    pub fn call(
        &mut self,
        thread: Tracee,
        process: i32,
        registers: &Registers,
        precision: Precision,
        page: &SharedPage,
    ) -> io::Result<Option<i64>> {
        let ([first, second, third, fourth, ..], number) = (registers.arguments(), registers.number());
        let (unit, new, old, is_absolute) = match number {
            libc::SYS_timerfd_settime | libc::SYS_timer_settime => (Unit::Nanos, Some(third), fourth, second & 1 == 1),
            libc::SYS_timerfd_gettime | libc::SYS_timer_gettime => (Unit::Nanos, None, second, false),
            libc::SYS_setitimer => (Unit::Micros, Some(second), third, false),
            libc::SYS_getitimer => (Unit::Micros, None, second, false),
            _ => (Unit::Nanos, None, 0, false),
        };
        let is_alarm = old == 0 && new.is_none();
        let read = |address| {
            thread
                .read::<[[i64; 2]; 2]>(address)
                .and_then(|[interval, first]| unit.decode(interval).zip(unit.decode(first)))
        };
        let setting = match new.map(read) {
            Some(None) => return Ok(None),
            _ if is_alarm => Some((0, u64::from(first as u32) * SECOND)),
            setting => setting.flatten(),
        };
        let name = match number {
            libc::SYS_timerfd_settime | libc::SYS_timerfd_gettime => {
                let file = match borrow_file(process, first as i32) {
                    Err(error) if error.raw_os_error() == Some(libc::EBADF) => return Ok(None),
                    file => file?,
                };
                let Some(mark) = mark_of(&file) else { return Ok(None) };
                self.marks += 1;
                let mark = if mark == 0 { self.marks } else { mark };
                if setting.is_some() {
                    // Setting it also forgets the expiries that nobody has read.
                    set_mark(&file, mark)?;
                }
                TimerName::File(mark)
            }
            libc::SYS_timer_settime | libc::SYS_timer_gettime => match posix_timer(process, first as i32)? {
                Some(timer) if is_among(LAB_CLOCKS, timer.clock as u64) => TimerName::Posix(process, first as i32),
                _ => return Ok(None),
            },
            _ => TimerName::Alarm(process),
        };

        let (interval, left) = self
            .armed
            .get(&name)
            .map_or((0, 0), |timer| (timer.interval, timer.deadline.saturating_sub(page.time()).max(1000)));
        thread.write(old, &[unit.encode(interval), unit.encode(left)]);
        match setting {
            Some((_, 0)) => _ = self.armed.remove(&name),
            Some((interval, time)) => {
                let (deadline, descriptor) = (page.deadline(time, is_absolute), first as i32);
                self.armed.insert(name, KernelTimer { deadline, interval, precision, process, descriptor, unread: 0 });
            }
            None => {}
        }
        Ok(Some(if is_alarm { left.div_ceil(SECOND) as i64 } else { 0 }))
    }

    /// Fires those for which `is_due` holds, and returns whether there were any. `processes` may hold their files.
    pub fn fire(
        &mut self,
        now: u64,
        is_due: impl Fn(&KernelTimer) -> bool,
        processes: impl Fn() -> Vec<i32>,
    ) -> io::Result<bool> {
        let due = Vec::from_iter(self.armed.extract_if(.., |_, timer| is_due(timer)));
        for (name, mut timer) in due.iter().copied() {
            let expiries = 1 + (now - timer.deadline).checked_div(timer.interval).unwrap_or(0);
            let exists = match name {
                TimerName::File(mark) => timer.expire_file(mark, expiries, &processes)?,
                // SAFETY: `kill` takes no pointers. A process's timers are forgotten when it ends.
                TimerName::Alarm(process) => (unsafe { libc::kill(process, libc::SIGALRM) }) == 0,
                TimerName::Posix(process, id) => posix_timer(process, id)
                    .ok()
                    .flatten()
                    .inspect(|timer| timer.expire(process, id, expiries))
                    .is_some(),
            };
            if exists && timer.interval > 0 {
                self.armed.insert(name, KernelTimer { deadline: timer.deadline + expiries * timer.interval, ..timer });
            }
        }
        Ok(!due.is_empty())
    }

    pub fn forget(&mut self, ended: i32) {
        self.armed.retain(|name, timer| matches!(name, TimerName::File(_)) || timer.process != ended);
    }
}

impl KernelTimer {
    /// Returns whether any process still has the file.
    fn expire_file(&mut self, mark: i64, expiries: u64, processes: impl Fn() -> Vec<i32>) -> io::Result<bool> {
        let elsewhere = std::iter::once_with(processes).flatten().flat_map(|process| {
            let entries = std::fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
            let timers = entries
                .filter(|entry| entry.path().read_link().is_ok_and(|kind| kind.ends_with("anon_inode:[timerfd]")));
            timers.filter_map(move |entry| Some((process, entry.file_name().to_str()?.parse().ok()?)))
        });
        let borrow = |(process, descriptor)| Some((process, descriptor, borrow_file(process, descriptor).ok()?));
        let mut candidates = [(self.process, self.descriptor)].into_iter().chain(elsewhere).filter_map(borrow);
        let Some((process, descriptor, file)) = candidates.find(|(.., file)| mark_of(file) == Some(mark)) else {
            return Ok(false);
        };
        let is_unread =
            poll(&mut [PollFd::new(std::os::fd::AsFd::as_fd(&file), PollFlags::POLLIN)], PollTimeout::ZERO)? > 0;
        *self =
            Self { process, descriptor, unread: if is_unread { self.unread + expiries } else { expiries }, ..*self };
        // SAFETY: the request reads one `u64`.
        nix::Error::result(unsafe { libc::ioctl(file.as_raw_fd(), SET_TICKS as _, &self.unread) })?;
        Ok(true)
    }
}

/// 0 for a `timerfd` that has none yet, and `None` for any other file.
fn mark_of(file: &OwnedFd) -> Option<i64> {
    let mut setting = [0i64; 4];
    // SAFETY: `setting` has the layout of an `itimerspec`.
    (unsafe { libc::timerfd_gettime(file.as_raw_fd(), setting.as_mut_ptr().cast()) } == 0).then_some(setting[0])
}

fn set_mark(file: &OwnedFd, mark: i64) -> nix::Result<i32> {
    // SAFETY: as above.
    nix::Error::result(unsafe {
        libc::timerfd_settime(file.as_raw_fd(), 0, [mark, 0, 0, 0].as_ptr().cast(), std::ptr::null_mut())
    })
}

fn posix_timer(process: i32, id: i32) -> io::Result<Option<PosixTimer>> {
    Ok(PosixTimer::parse(&std::fs::read_to_string(format!("/proc/{process}/timers"))?, id))
}

impl PosixTimer {
    fn parse(table: &str, id: i32) -> Option<Self> {
        let mut words = table.split_once(&format!("ID: {id}\n"))?.1.split_whitespace().skip(1).step_by(2);
        let ((signal, value), (how, whom)) = (words.next()?.split_once('/')?, words.next()?.split_once('/')?);
        Some(Self {
            signal: signal.parse().ok()?,
            value: u64::from_str_radix(value, 16).ok()?,
            is_silent: how == "none",
            thread: whom.strip_prefix("tid.").and_then(|id| id.parse().ok()),
            clock: words.next()?.parse().ok()?,
        })
    }

    fn expire(&self, process: i32, id: i32, expiries: u64) {
        // A `siginfo_t`, as the kernel fills it in for a timer.
        let mut about = [0i32; 32];
        about[..8].copy_from_slice(&[
            self.signal,
            0,
            libc::SI_TIMER,
            0,
            id,
            expiries as i32 - 1,
            self.value as i32,
            (self.value >> 32) as i32,
        ]);
        // SAFETY: each call reads one `siginfo_t`.
        let _ = unsafe {
            match self.thread {
                _ if self.is_silent => 0,
                Some(thread) => libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, self.signal, &about),
                None => libc::syscall(libc::SYS_rt_sigqueueinfo, process, self.signal, &about),
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_a_table_of_timers() {
        let table = "ID: 11\nsignal: 14/0000000000000000\nnotify: none/pid.7\nClockID: -6\nID: 1\nsignal: 32/00000000000000ff\nnotify: signal/tid.9\nClockID: 1\n";
        assert_eq!(
            PosixTimer::parse(table, 1),
            Some(PosixTimer { signal: 32, value: 255, is_silent: false, thread: Some(9), clock: 1 })
        );
        crate::testing::fuzz_text(table, |text| _ = PosixTimer::parse(text, 1));
    }
}
