//! The table of system calls that the clock takes part in, and the filter that is made from it.

use nix::libc::{self, *};

use super::epoll_timeouts;
use super::time::{LAB_CLOCKS, SPIN_CALL, Unit, is_among};
use crate::clock::messages::Timers;
use crate::sandbox::seccomp::Condition::{self, HasAny, Is, IsGiven, IsPositive};
use crate::sandbox::seccomp::Filter;

/// In the order of the numbers by which a filter tells them to the tracer.
pub const KINDS_OF_TIMERS: [Timers; 3] = [Timers::Exact, Timers::ExactInPages, Timers::Coarse];

/// Calls that the libc crate does not name everywhere. New calls have one number on all machines.
const FUTEX_WAITV: i64 = 449;
const FUTEX_WAIT2: i64 = 455;
const IO_PGETEVENTS: i64 = if cfg!(target_arch = "x86_64") { 333 } else { 292 };
const RENAMEAT: i64 = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// How a call gives its time-out. Arguments are counted from 0.
#[derive(Clone, Copy, PartialEq)]
pub enum Timeout {
    Millis(usize),
    After(usize),
    At(usize),
    /// Like `After`, and the call writes back what is left.
    Remaining(usize, Unit),
    /// A sleep: the argument with the time, which the one for the rest follows, and that with the flags.
    Sleep(usize, Option<usize>),
}

#[derive(Clone, Copy)]
pub enum Call {
    /// A wait, with the error that it gives when its time is up, or 0.
    Wait(Timeout, i32),
    /// Like a wait, and its three sets of descriptors are empty when its time is up.
    Select(Timeout),
    /// `clock_gettime`, `gettimeofday` or `time`, when it does not go through the vDSO.
    ReadClock,
    ReadDate,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    ReadSeconds,
    Spin,
    /// Sets or reads a timer that the kernel would keep.
    Timer,
    SetSocketTimeout,
    /// Fails as on a kernel that lacks it, so that the program takes its other path.
    Refused,
    Listen,
    OpenToWrite,
    ChangeFile,
    SetFileTimes,
    /// `stat` or its kin, with the argument that takes the answer.
    Stat(usize),
}

/// A call, what its arguments must meet, and what it is. The first row that fits counts.
type Row = (i64, Vec<Condition>, Call);

fn wait(number: i64, mut conditions: Vec<Condition>, timeout: Timeout, error: i32) -> Row {
    conditions.push(match timeout {
        Timeout::Millis(index) => IsPositive(index as u32),
        Timeout::After(index) | Timeout::At(index) | Timeout::Remaining(index, _) | Timeout::Sleep(index, _) => {
            IsGiven(index as u32)
        }
    });
    (number, conditions, Call::Wait(timeout, error))
}

fn time_calls() -> Vec<Row> {
    use Timeout::*;
    let futex = |operation: i32, timeout| wait(SYS_futex, vec![Is(1, operation as u32)], timeout, ETIMEDOUT);
    let mut rows = vec![
        futex(FUTEX_WAIT_BITSET, At(3)),
        futex(FUTEX_WAIT, After(3)),
        futex(FUTEX_LOCK_PI, At(3)),
        futex(FUTEX_LOCK_PI2, At(3)),
        futex(FUTEX_WAIT_REQUEUE_PI, At(3)),
        wait(FUTEX_WAITV, vec![], At(3), ETIMEDOUT),
        wait(FUTEX_WAIT2, vec![], At(4), ETIMEDOUT),
        wait(SYS_epoll_pwait, vec![], Millis(3), 0),
        wait(SYS_epoll_pwait2, vec![], After(3), 0),
        wait(SYS_ppoll, vec![], Remaining(2, Unit::Nanos), 0),
        (SYS_pselect6, vec![IsGiven(4)], Call::Select(Remaining(4, Unit::Nanos))),
        wait(SYS_nanosleep, vec![], Sleep(0, None), 0),
        wait(SYS_rt_sigtimedwait, vec![], After(2), EAGAIN),
        wait(SYS_semtimedop, vec![], After(3), EAGAIN),
        wait(SYS_mq_timedsend, vec![], At(4), ETIMEDOUT),
        wait(SYS_mq_timedreceive, vec![], At(4), ETIMEDOUT),
        wait(SYS_io_getevents, vec![], After(4), 0),
        wait(IO_PGETEVENTS, vec![], After(4), 0),
        (SYS_gettimeofday, vec![], Call::ReadDate),
        (SPIN_CALL, vec![], Call::Spin),
        (SYS_setitimer, vec![Is(0, ITIMER_REAL as u32)], Call::Timer),
        (SYS_getitimer, vec![Is(0, ITIMER_REAL as u32)], Call::Timer),
        (SYS_setsockopt, vec![Is(1, SOL_SOCKET as u32), Is(2, SO_RCVTIMEO as u32)], Call::SetSocketTimeout),
        (SYS_setsockopt, vec![Is(1, SOL_SOCKET as u32), Is(2, SO_SNDTIMEO as u32)], Call::SetSocketTimeout),
        (SYS_io_uring_setup, vec![], Call::Refused),
    ];
    rows.extend(
        [SYS_timerfd_settime, SYS_timerfd_gettime, SYS_timer_settime, SYS_timer_gettime]
            .map(|call| (call, vec![], Call::Timer)),
    );
    for clock in (0..32).filter(|id| is_among(LAB_CLOCKS, (*id).into())) {
        // The id of a CPU's clock is negative, and may have any low bits.
        let is_it = || vec![Condition::IsSmall(0), Is(0, clock)];
        rows.extend([
            (SYS_clock_gettime, is_it(), Call::ReadClock),
            wait(SYS_clock_nanosleep, is_it(), Sleep(2, Some(1)), 0),
        ]);
    }
    #[cfg(target_arch = "x86_64")]
    rows.extend([
        wait(SYS_epoll_wait, vec![], Millis(3), 0),
        wait(SYS_poll, vec![], Millis(2), 0),
        (SYS_select, vec![IsGiven(4)], Call::Select(Remaining(4, Unit::Micros))),
        (SYS_time, vec![], Call::ReadSeconds),
        (SYS_alarm, vec![], Call::Timer),
    ]);
    rows
}

/// What only a program with exact timers is stopped at.
fn service_calls() -> Vec<Row> {
    let to_write = |index| vec![HasAny(index, (O_WRONLY | O_RDWR | O_CREAT) as u32)];
    let changes = [SYS_mkdirat, SYS_unlinkat, SYS_linkat, SYS_symlinkat, SYS_renameat2, RENAMEAT, SYS_fchmodat];
    let mut rows = Vec::from_iter(changes.map(|call| (call, vec![], Call::ChangeFile)));
    rows.extend([
        (SYS_listen, vec![], Call::Listen),
        (SYS_openat, to_write(2), Call::OpenToWrite),
        (SYS_utimensat, vec![], Call::SetFileTimes),
        (SYS_statx, vec![], Call::Stat(4)),
        (SYS_newfstatat, vec![], Call::Stat(2)),
        (SYS_fstat, vec![], Call::Stat(1)),
    ]);
    #[cfg(target_arch = "x86_64")]
    {
        rows.extend(
            [SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_link, SYS_symlink, SYS_rename, SYS_chmod]
                .map(|call| (call, vec![], Call::ChangeFile)),
        );
        rows.extend([(SYS_open, to_write(1), Call::OpenToWrite), (SYS_creat, vec![], Call::OpenToWrite)]);
        rows.extend([SYS_stat, SYS_lstat].map(|call| (call, vec![], Call::Stat(1))));
    }
    rows
}

pub fn table() -> Vec<Row> {
    [time_calls(), service_calls()].concat()
}

/// Each stop tells the tracer the place of its row in the table, and below that the kind of timers.
pub fn filter(timers: Timers) -> Filter {
    let kind = KINDS_OF_TIMERS.iter().position(|kind| *kind == timers).unwrap_or_default() as u32;
    let rows = if timers == Timers::Exact { table() } else { time_calls() };
    let is_stopped = |(row, _): &(Row, u32)| timers != Timers::ExactInPages || !epoll_timeouts::CALLS.contains(&row.0);
    Filter::new(rows.into_iter().zip(0..).filter(is_stopped).map(|((number, conditions, call), place)| {
        let action = match call {
            Call::Refused => libc::SECCOMP_RET_ERRNO | ENOSYS as u32,
            _ => libc::SECCOMP_RET_TRACE | place << 2 | kind,
        };
        (number, conditions, action)
    }))
}
