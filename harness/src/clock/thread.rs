//! Whether one thread is at rest, by its files in `/proc`.

use std::cell::Cell;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use nix::libc;

use super::page::WAKE_SIGNAL;

/// How the kernel's functions begin in which nearly every thread waits for its next event.
const RESTING_PLACES: [&str; 6] =
    ["futex_do_wait", "futex_wait", "do_epoll_wait", "ep_poll", "do_sys_poll", "poll_schedule_timeout"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Busy,
    Asleep,
    /// By a signal, or as a zombie. It can't be woken.
    Stopped,
    Gone,
}

pub(super) struct Thread {
    pub id: i32,
    pub process: i32,
    pub stopped: bool,
    /// Whether it has ever been woken by the clock or seen busy. Most of a browser's threads never are.
    pub lively: Cell<bool>,
    stat: File,
    /// Names the function in which it is blocked, or is `0`. A kernel without symbols has no such file.
    wchan: Option<File>,
}

impl Thread {
    pub fn watch(process: i32, id: i32) -> io::Result<Self> {
        let open = |file| File::open(format!("/proc/{process}/task/{id}/{file}"));
        Ok(Self { id, process, stopped: false, lively: false.into(), stat: open("stat")?, wchan: open("wchan").ok() })
    }

    /// The letter in `stat` alone won't do. A thread takes the letter `S` before it sleeps, and may work for long
    /// under it, or lose its CPU: `wait` reaps a child that way.
    pub fn state(&self) -> State {
        let mut buffer = [0; 40];
        let length = self.wchan.as_ref().and_then(|wchan| wchan.read_at(&mut buffer, 0).ok()).unwrap_or(0);
        if RESTING_PLACES.iter().any(|place| buffer[..length].starts_with(place.as_bytes())) {
            return State::Asleep;
        }
        let is_blocked = length > 1;
        match self.letter() {
            None => State::Gone,
            Some(b'R' | b'D') => State::Busy,
            // The kernel answers only when the thread is running, or has left its queue for the CPU.
            Some(_) if !is_blocked && self.system_call().starts_with("running") => State::Busy,
            Some(b'S') => State::Asleep,
            Some(_) => State::Stopped,
        }
    }

    fn letter(&self) -> Option<u8> {
        let mut start = [0; 40];
        let length = self.stat.read_at(&mut start, 0).ok()?;
        start.get(start[..length].iter().rposition(|byte| *byte == b')')? + 2).copied()
    }

    /// Its number and arguments; empty if it can't be read.
    pub fn system_call(&self) -> String {
        fs::read_to_string(format!("/proc/{}/task/{}/syscall", self.process, self.id)).unwrap_or_default()
    }

    pub fn wake(&self) {
        self.lively.set(true);
        // SAFETY: `tgkill` takes no pointers.
        unsafe { libc::syscall(libc::SYS_tgkill, self.process, self.id, WAKE_SIGNAL) };
    }
}
