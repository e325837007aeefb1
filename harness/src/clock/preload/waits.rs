//! Timed waits. Each becomes the same wait with a time-out that only the controller can end.

use core::ffi::c_void;
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::SeqCst;

use crate::clocks::{Tally, deadline_at, origin};
use crate::page;
use crate::page::{Page, WAKE_SIGNAL};
use crate::sys::{self, EINTR, EINVAL, SECOND, Time, original};

/// Beyond any date, as an absolute time-out and as a relative one.
const NEVER_SECONDS: i64 = 1 << 33;

/// Locks back off with sleeps this short, and only when the machine is busy. So those take no lab time.
const BACK_OFF_NANOS: u64 = 100_000;
/// With more of them at one instant, a process is polling, and time has to pass.
const BACK_OFF_LIMIT: u32 = 64;

type Opaque = *mut c_void;

#[derive(Clone, Copy)]
enum Timeout {
    After(Time),
    At(Time),
    /// Until the lab is next idle, however long was asked for.
    Rest(Time),
}

/// Runs `wait` with the time-out that the kernel should get. Also tells whether the deadline came.
///
/// The controller zeroes that time-out and then signals the thread. So the wait is either
/// interrupted, or restarted by the kernel or by glibc with a time-out that has passed.
unsafe fn timed<T>(timeout: Timeout, wait: impl FnOnce(*const Time) -> T) -> (T, bool) {
    let (Timeout::After(given) | Timeout::At(given) | Timeout::Rest(given)) = timeout;
    let valid = given.seconds >= 0 && (0..SECOND as i64).contains(&given.fraction);
    let Some(page) = page().filter(|_| valid) else { return (wait(&given), false) };
    let deadline = match timeout {
        Timeout::After(delay) => page.now.load(SeqCst).saturating_add(delay.nanos()),
        Timeout::At(time) => deadline_at(page, time),
        Timeout::Rest(_) => page.now.load(SeqCst).max(1),
    };
    let is_due = |page: &Page| page.now.load(SeqCst) >= deadline;
    if is_due(page) && !matches!(timeout, Timeout::Rest(_)) {
        return (wait(&Time::ZERO), true);
    }

    let slot = &page.slots[sys::thread_id() % page.slots.len()];
    sys::unblock(WAKE_SIGNAL);
    slot.timeout[0].store(NEVER_SECONDS, SeqCst);
    slot.timeout[1].store(0, SeqCst);
    // Non-zero only if this is a signal handler that interrupted another wait.
    let interrupted = slot.deadline.swap(deadline, SeqCst);
    let result = wait(slot.timeout.as_ptr().cast());
    slot.deadline.store(interrupted, SeqCst);
    slot.timeout[0].store(NEVER_SECONDS, SeqCst);
    (result, is_due(page))
}

unsafe fn was_interrupted(result: i32) -> bool {
    result == -1 && *sys::__errno_location() == EINTR
}

fn millis(count: i32) -> Time {
    Time::from_nanos(count as u64 * 1_000_000)
}

/// A copy of a `sigset_t` that lets the controller's signal through.
unsafe fn admitting_wake(mask: *const [u64; 16]) -> Option<[u64; 16]> {
    let mut mask = *mask.as_ref()?;
    mask[0] &= !(1 << (WAKE_SIGNAL - 1));
    Some(mask)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppoll(files: Opaque, count: u64, timeout: *const Time, mask: *const [u64; 16]) -> i32 {
    let ppoll = original!(ppoll: fn(Opaque, u64, *const Time, Option<&[u64; 16]>) -> i32);
    let Some(&delay) = timeout.as_ref() else { return ppoll(files, count, null(), mask.as_ref()) };
    match timed(Timeout::After(delay), |timeout| ppoll(files, count, timeout, admitting_wake(mask).as_ref())) {
        (result, true) if was_interrupted(result) => ppoll(files, count, &Time::ZERO, None),
        (result, _) => result,
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn poll(files: Opaque, count: u64, timeout: i32) -> i32 {
    let delay = millis(timeout.max(0));
    ppoll(files, count, if timeout < 0 { null() } else { &delay }, null())
}

/// What `poll` becomes under `_FORTIFY_SOURCE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __poll_chk(files: Opaque, count: u64, timeout: i32, _size: usize) -> i32 {
    poll(files, count, timeout)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn epoll_pwait(
    epoll: i32,
    events: Opaque,
    room: i32,
    timeout: i32,
    mask: *const [u64; 16],
) -> i32 {
    let epoll_pwait = original!(epoll_pwait: fn(i32, Opaque, i32, i32, Option<&[u64; 16]>) -> i32);
    if timeout <= 0 || page().is_none() {
        return epoll_pwait(epoll, events, room, timeout, mask.as_ref());
    }
    // epoll is never restarted after a signal, so it needs no time-out at all.
    let wait = |time: *const Time| {
        epoll_pwait(epoll, events, room, -((*time).seconds.signum() as i32), admitting_wake(mask).as_ref())
    };
    match timed(Timeout::After(millis(timeout)), wait) {
        (result, true) if was_interrupted(result) => 0,
        (result, _) => result,
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn epoll_wait(epoll: i32, events: Opaque, room: i32, timeout: i32) -> i32 {
    epoll_pwait(epoll, events, room, timeout, null())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pselect(
    count: i32,
    read: Opaque,
    write: Opaque,
    except: Opaque,
    timeout: *const Time,
    mask: *const [u64; 16],
) -> i32 {
    let pselect = original!(pselect: fn(i32, Opaque, Opaque, Opaque, *const Time, Option<&[u64; 16]>) -> i32);
    let Some(&delay) = timeout.as_ref() else { return pselect(count, read, write, except, null(), mask.as_ref()) };
    match timed(Timeout::After(delay), |timeout| {
        pselect(count, read, write, except, timeout, admitting_wake(mask).as_ref())
    }) {
        // Once more, because only a call that completes clears the sets.
        (result, true) if was_interrupted(result) => pselect(count, read, write, except, &Time::ZERO, None),
        (result, _) => result,
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn select(count: i32, read: Opaque, write: Opaque, except: Opaque, timeout: *mut Time) -> i32 {
    let Some(timeout) = timeout.as_mut() else { return pselect(count, read, write, except, null(), null()) };
    let delay =
        Time { seconds: timeout.seconds + timeout.fraction / 1_000_000, fraction: timeout.fraction % 1_000_000 * 1000 };
    let started = monotonic();
    let result = pselect(count, read, write, except, &delay, null());
    *timeout = Time::from_nanos(delay.nanos().saturating_sub(monotonic() - started));
    timeout.fraction /= 1000;
    result
}

unsafe fn monotonic() -> u64 {
    let mut now = Time::ZERO;
    crate::clocks::clock_gettime(1, &mut now);
    now.nanos()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_nanosleep(clock: i32, flags: i32, time: *const Time, left: *mut Time) -> i32 {
    const ABSOLUTE: i32 = 1;
    let Some((page, origin)) = page().and_then(|page| Some((page, origin(page, clock)?))) else {
        return original!(clock_nanosleep: fn(i32, i32, *const Time, *mut Time) -> i32)(clock, flags, time, left);
    };
    if (*time).seconds < 0 || !(0..SECOND as i64).contains(&(*time).fraction) {
        return EINVAL;
    }
    static BACK_OFFS: Tally = Tally::new();
    let is_short = flags & ABSOLUTE == 0 && (1..=BACK_OFF_NANOS).contains(&(*time).nanos());
    if is_short && BACK_OFFS.add(page.now.load(SeqCst)) < BACK_OFF_LIMIT {
        let ppoll = original!(ppoll: fn(Opaque, u64, *const Time, Option<&[u64; 16]>) -> i32);
        timed(Timeout::Rest(*time), |timeout| ppoll(null_mut(), 0, timeout, None));
        return 0;
    }
    let deadline = match flags & ABSOLUTE {
        0 => page.now.load(SeqCst).saturating_add((*time).nanos()),
        _ => (*time).nanos().saturating_sub(origin),
    };
    let remaining = || Time::from_nanos(deadline.saturating_sub(page.now.load(SeqCst)));
    if ppoll(null_mut(), 0, &remaining(), null()) == 0 {
        return 0;
    }
    if let Some(left) = left.as_mut().filter(|_| flags & ABSOLUTE == 0) {
        *left = remaining();
    }
    EINTR
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nanosleep(delay: *const Time, left: *mut Time) -> i32 {
    sys::with_errno(-i64::from(clock_nanosleep(1, 0, delay, left))) as i32
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn usleep(micros: u32) -> i32 {
    nanosleep(&Time::from_nanos(u64::from(micros) * 1000), null_mut())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sleep(seconds: u32) -> u32 {
    let mut left = Time::ZERO;
    nanosleep(&Time { seconds: seconds.into(), fraction: 0 }, &mut left);
    left.seconds as u32
}

/// Waits whose last argument is an absolute time-out, and that glibc restarts after a signal.
macro_rules! restarted_waits {
    ($($name:ident($($argument:ident: $kind:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $kind,)* time: *const Time) -> i32 {
            let original = original!($name: fn($($kind,)* *const Time) -> i32);
            match timed(Timeout::At(*time), |time| original($($argument,)* time)) {
                // Semaphores report the signal instead.
                (result, true) if was_interrupted(result) => original($($argument,)* &Time::ZERO),
                (result, _) => result,
            }
        }
    )*};
}

restarted_waits! {
    pthread_cond_timedwait(condition: Opaque, mutex: Opaque);
    pthread_cond_clockwait(condition: Opaque, mutex: Opaque, clock: i32);
    pthread_mutex_timedlock(mutex: Opaque);
    pthread_mutex_clocklock(mutex: Opaque, clock: i32);
    sem_timedwait(semaphore: Opaque);
    sem_clockwait(semaphore: Opaque, clock: i32);
}

/// Rust's `std`, Abseil and V8 wait on futexes through this. Both ABIs pass its variable
/// arguments as they pass fixed ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syscall(number: i64, a: i64, b: i64, c: i64, d: i64, e: i64, f: i64) -> i64 {
    const WAIT: i64 = 0;
    const WAIT_BITSET: i64 = 9;
    let timeout = match (number, b & 127) {
        (sys::SYS_CLOCK_GETTIME, _) => return crate::clocks::clock_gettime(a as i32, b as *mut Time).into(),
        (sys::SYS_FUTEX, WAIT) if d != 0 => Timeout::After(*(d as *const Time)),
        (sys::SYS_FUTEX, WAIT_BITSET) if d != 0 => Timeout::At(*(d as *const Time)),
        _ => return sys::with_errno(sys::raw(number, [a, b, c, d, e, f])),
    };
    let futex = |time: *const Time| sys::raw(number, [a, b, c, time as i64, e, f]);
    sys::with_errno(match timed(timeout, futex) {
        (result, true) if result == -i64::from(EINTR) => futex(&Time::ZERO),
        (result, _) => result,
    })
}
