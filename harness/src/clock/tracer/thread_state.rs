//! Whether one thread is at rest, by its files in `/proc`.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::epoll_timeouts::EpollTimeout;
use super::tracee::Tracee;

/// How the kernel's functions begin in which nearly every thread waits for its next event.
/// Each version of Linux inlines others of them.
const LOCK_WAITS: [&str; 2] = ["futex_do_wait", "futex_wait"];
const EVENT_WAITS: [&str; 5] = ["do_epoll_wait", "ep_poll", "do_sys_poll", "do_select", "poll_schedule_timeout"];
const CALL_WAITS: [&str; 6] =
    ["do_wait", "pipe_read", "skb_wait_for_more", "unix_stream_", "inet_csk_accept", "seccomp_notify"];

#[derive(Clone, Copy, PartialEq)]
pub enum ThreadState {
    Busy,
    /// On a futex, from which as a rule only its own process wakes it.
    OnALock,
    Polling,
    /// Asleep in any other call.
    Blocked,
    /// By a signal or the tracer, or as a zombie.
    Stopped,
    Gone,
}

pub struct WatchedThread {
    pub id: Tracee,
    pub last_state: ThreadState,
    /// Whether it has ever been seen busy since its first rest. Most of a browser's threads never are.
    pub is_lively: bool,
    /// Set once it has been seen in a call that may poll.
    epoll: Option<Option<EpollTimeout>>,
    stat: File,
    /// Names the function in which it is blocked, or is `0`. A kernel without symbols has no such file.
    wchan: Option<File>,
    /// What that last gave, if it decided the state.
    last_function: Option<[u8; 40]>,
}

impl WatchedThread {
    pub fn new(process: i32, id: i32) -> io::Result<Self> {
        let open = |file| File::open(format!("/proc/{process}/task/{id}/{file}"));
        Ok(Self {
            id: Tracee(id),
            last_state: ThreadState::Busy,
            is_lively: false,
            epoll: None,
            stat: open("stat")?,
            wchan: open("wchan").ok(),
            last_function: None,
        })
    }

    /// The letter in `stat` alone won't do. A thread takes the letter `S` before it sleeps, and may work for long
    /// under it, or lose its CPU: `wait` reaps a child that way.
    pub fn look(&mut self) -> ThreadState {
        let mut buffer = [0; 40];
        let length = self.wchan.as_ref().and_then(|wchan| wchan.read_at(&mut buffer, 0).ok()).unwrap_or(0);
        if self.last_function.replace(buffer) == Some(buffer) {
            return self.last_state;
        }
        let function =
            str::from_utf8(&buffer[..length]).unwrap_or_default().trim_start_matches('_').trim_start_matches("anon_");
        let is_in = |places: &[&str]| places.iter().any(|place| function.starts_with(place));
        let was_at_rest = self.last_state != ThreadState::Busy;
        self.last_state = if is_in(&LOCK_WAITS) {
            ThreadState::OnALock
        } else if is_in(&EVENT_WAITS) {
            ThreadState::Polling
        } else if is_in(&CALL_WAITS) {
            ThreadState::Blocked
        } else if is_in(&["ptrace_stop"]) {
            ThreadState::Stopped
        } else {
            self.last_function = None;
            match self.letter() {
                None => ThreadState::Gone,
                Some(b'R' | b'D') => ThreadState::Busy,
                // The kernel answers only when the thread is running, or has left its queue for the CPU.
                Some(_) if length <= 1 && self.id.describe("syscall").starts_with("running") => ThreadState::Busy,
                Some(b'S') => ThreadState::Blocked,
                Some(_) => ThreadState::Stopped,
            }
        };
        self.is_lively |= was_at_rest && self.last_state == ThreadState::Busy;
        self.last_state
    }

    /// For an idle lab at the time `now`.
    pub fn note_timeout(&mut self, now: u64) -> io::Result<()> {
        // A kernel that names no function, or another one, shows a thread that polls as blocked.
        let may_poll = matches!(self.last_state, ThreadState::Polling | ThreadState::Blocked);
        if may_poll && self.epoll.is_none() {
            self.epoll = Some(EpollTimeout::of(self.id)?);
        }
        match self.epoll.as_mut().and_then(Option::as_mut) {
            Some(timeout) if may_poll => timeout.look(now),
            Some(timeout) => timeout.forget(),
            None => {}
        }
        Ok(())
    }

    pub fn timeout(&self) -> Option<&EpollTimeout> {
        self.epoll.as_ref()?.as_ref()
    }

    pub fn forget_timeout(&mut self) {
        self.epoll.iter_mut().flatten().for_each(EpollTimeout::forget);
    }

    fn letter(&self) -> Option<u8> {
        let mut start = [0; 40];
        let length = self.stat.read_at(&mut start, 0).ok()?;
        start.get(start[..length].iter().rposition(|byte| *byte == b')')? + 2).copied()
    }
}
