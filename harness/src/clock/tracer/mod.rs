//! The process that keeps the shared clock, for any program, at the level of system calls.
//!
//! A seccomp filter stops a program at each call that waits with a time-out or sets a timer, and `ptrace` changes the
//! call. Reading the time needs no stop, as each program's vDSO is patched to read a shared page.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod machine;

mod calls;
mod due;
mod epoll_timeouts;
mod file_times;
mod idle;
mod kernel_timers;
mod lone_wake;
mod socket_timeouts;
mod stepper;
mod stops;
mod thread_state;
mod time;
mod tracee;
mod vdso;
mod waits;

pub(super) use self::calls::filter;
pub(super) use self::epoll_timeouts::put_off_real_timeouts;
pub(super) use self::stepper::awaited_signals;
pub(crate) use self::stepper::run;
pub(super) use self::vdso::reading_code;
