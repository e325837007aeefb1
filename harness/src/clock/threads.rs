//! Watches every thread of the lab through `/proc`, the controller's own included.
//!
//! Loopback and veth deliver within the sender's system call, and wake the receiver there, or else
//! leave the packet in a CPU's backlog. So when that is empty and no thread is runnable, no message
//! is on its way either.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Seek;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::{ClockId, clock_gettime};

use super::shared::LIBRARY_NAME;
use super::thread::{State, Thread};

pub(super) struct Threads {
    /// Its last field is the newest id in the lab, which tells when to list again.
    load: File,
    /// The kernel's queues of packets, one line for each CPU.
    backlogs: File,
    listed_up_to: Vec<u8>,
    processes: BTreeMap<i32, Process>,
    own_process: i32,
    own_thread: i32,
    last_busy: (i32, i32),
}

#[derive(Default)]
struct Process {
    threads: BTreeMap<i32, Thread>,
    cpu_time: Duration,
    /// Its CPU time and the count of looks when it was last checked for waits of its own.
    vetted: (Duration, u32),
    /// Its name when it was found to have the library. `exec` changes the name.
    enrolled_as: Option<String>,
}

impl Threads {
    pub fn new() -> Result<Self> {
        // Two descriptors for each thread of up to 32 browsers; and short sleeps that are short.
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(16_384)), hard)?;
        nix::sys::prctl::set_timerslack(1000)?;
        let (own_process, own_thread) = (std::process::id() as i32, nix::unistd::gettid().as_raw());
        Ok(Self {
            load: File::open("/proc/loadavg")?,
            backlogs: File::open("/proc/net/softnet_stat")?,
            listed_up_to: Vec::new(),
            processes: BTreeMap::new(),
            own_process,
            own_thread,
            last_busy: (0, 0),
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &Thread> {
        self.processes.values().flat_map(|process| process.threads.values())
    }

    /// Whether there was an instant, during the call, at which every thread was asleep.
    ///
    /// States are read one after another, so a thread can be woken behind the reader's back. But
    /// its waker then used CPU time, or is seen running.
    pub fn are_idle(&mut self) -> Result<bool> {
        let (process, thread) = self.last_busy;
        let suspect = self.processes.get(&process).and_then(|process| process.threads.get(&thread));
        if suspect.is_some_and(|thread| thread.state() == State::Busy) {
            return Ok(false);
        }
        self.read_cpu_times();
        // Most looks fail, and these do so before the many quiet threads are read.
        if self.packets_are_queued()? || !self.are_asleep(true) || self.read_cpu_times() || !self.are_asleep(false) {
            return Ok(false);
        }
        self.processes.retain(|_, process| !process.threads.is_empty());
        // An id is handed out a moment before its thread shows in /proc, so a listing only counts
        // as complete if nothing ran while it was made. A thread that is new to it may have.
        let newest = self.newest_id()?;
        if newest == self.listed_up_to {
            return Ok(!self.read_cpu_times());
        }
        let known = self.all().count();
        self.list()?;
        if !self.read_cpu_times() && self.all().count() == known {
            self.listed_up_to = newest;
        }
        // Look again even if it found none: a new thread may have woken another, and ended, unseen.
        Ok(false)
    }

    /// Reads the state of the threads that are `lively`, or of the others. Forgets those that have ended.
    fn are_asleep(&mut self, lively: bool) -> bool {
        for process in self.processes.values_mut() {
            let mut gone = Vec::new();
            for thread in process.threads.values_mut().filter(|thread| thread.lively.get() == lively) {
                match thread.state() {
                    State::Busy => {
                        thread.lively.set(true);
                        self.last_busy = (thread.process, thread.id);
                        return false;
                    }
                    State::Gone => gone.push(thread.id),
                    state => thread.stopped = state == State::Stopped,
                }
            }
            process.threads.retain(|id, _| !gone.contains(id));
        }
        true
    }

    /// Has the next look list every thread again, which takes a second look.
    pub fn distrust_listing(&mut self) {
        self.listed_up_to.clear();
    }

    /// Whether the kernel has put off delivering a packet, as it does when a CPU is overworked.
    fn packets_are_queued(&mut self) -> Result<bool> {
        const BACKLOG_LENGTH: usize = 11;
        self.backlogs.rewind()?;
        let cpus = std::io::read_to_string(&self.backlogs)?;
        Ok(cpus.lines().filter_map(|cpu| cpu.split(' ').nth(BACKLOG_LENGTH)).any(|length| length != "00000000"))
    }

    fn newest_id(&self) -> Result<Vec<u8>> {
        let mut buffer = [0; 128];
        let length = self.load.read_at(&mut buffer, 0)?;
        Ok(buffer[..length].rsplit(|byte| *byte == b' ').next().unwrap_or_default().to_vec())
    }

    fn list(&mut self) -> Result<()> {
        let ids = |folder: &str| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<i32>().ok())
        };
        for process in ids("/proc") {
            let threads = &mut self.processes.entry(process).or_default().threads;
            for id in ids(&format!("/proc/{process}/task")) {
                if id == self.own_thread || threads.contains_key(&id) {
                    continue;
                }
                match Thread::watch(process, id) {
                    Ok(thread) => drop(threads.insert(id, thread)),
                    Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => {}
                    Err(error) => return Err(error).context("the clock can't watch a thread"),
                }
            }
        }
        Ok(())
    }

    /// Returns whether any has changed.
    fn read_cpu_times(&mut self) -> bool {
        // The kernel's encoding of CPU clocks, as in `clock_getcpuclockid`.
        let read =
            |id: i32, kind| clock_gettime(ClockId::from_raw(!id << 3 | kind)).map_or(Duration::ZERO, Duration::from);
        let mut changed = false;
        for (&id, process) in &mut self.processes {
            let time = match id == self.own_process {
                true => process.threads.keys().map(|&thread| read(thread, 6)).sum(),
                false => read(id, 2),
            };
            changed |= std::mem::replace(&mut process.cpu_time, time) != time;
        }
        changed
    }

    /// The CPU time that the live processes have used.
    pub fn cpu_time(&mut self) -> Duration {
        self.read_cpu_times();
        self.processes.values().map(|process| process.cpu_time).sum()
    }

    pub fn last_busy(&self) -> String {
        format!("thread {} of {}", name_of(self.last_busy.1), name_of(self.last_busy.0))
    }

    /// Looks, while all is idle, for a process that lacks the library or waits behind its back. Says which, and how.
    pub fn find_defector(
        &mut self,
        is_exempt: impl Fn(i32) -> bool,
        has_deadline: impl Fn(i32) -> bool,
    ) -> Option<(i32, String)> {
        let others = self.processes.iter_mut().filter(|(id, _)| ![1, self.own_process].contains(id));
        for (&id, process) in others.filter(|(_, process)| process.vetted.0 != process.cpu_time) {
            let looks = process.vetted.1;
            process.vetted = (process.cpu_time, looks + 1);
            // A browser's hundred threads use the same few waits throughout, so samples will do.
            if looks % 32 != 0
                && process.enrolled_as.as_ref().is_some_and(|name| name.contains("chrom") || name.contains("headless"))
            {
                continue;
            }
            let group = nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(id)));
            if group.is_err() || group.is_ok_and(|group| is_exempt(group.as_raw())) {
                continue;
            }
            let name = name_of(id);
            if process.enrolled_as.as_ref() != Some(&name) {
                // A zombie has no mappings at all.
                let mappings = fs::read(format!("/proc/{id}/maps")).unwrap_or_default();
                if !mappings.is_empty() && !String::from_utf8_lossy(&mappings).contains(LIBRARY_NAME) {
                    return Some((
                        id,
                        "did not load the clock (a statically linked program, or a cleared environment)".into(),
                    ));
                }
            }
            for thread in process.threads.values().filter(|thread| !has_deadline(thread.id)) {
                // The second look is for a thread that something outside the clock woke meanwhile.
                if let Some(wait) = timed_wait(&thread.system_call()).filter(|_| !has_deadline(thread.id)) {
                    return Some((id, format!("times a {wait} call by itself, as Go programs do")));
                }
            }
            process.enrolled_as = Some(name);
        }
        None
    }
}

pub(super) fn name_of(id: i32) -> String {
    fs::read_to_string(format!("/proc/{id}/comm"))
        .map_or(format!("process {id}"), |name| format!("`{}`", name.trim_end()))
}

/// The name of the call in a `/proc/…/syscall` line, if it has a time-out that the kernel keeps.
fn timed_wait(line: &str) -> Option<&'static str> {
    let mut fields = line.split_whitespace();
    let number: i64 = fields.next()?.parse().ok()?;
    let arguments: Vec<u64> =
        fields.filter_map(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok()).collect();
    let pointer = |index: usize| arguments.get(index).is_some_and(|address| *address != 0);
    let millis = |index: usize| arguments.get(index).is_some_and(|count| *count as i32 > 0);
    let (name, is_timed) = match number {
        libc::SYS_futex => ("futex", pointer(3)),
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => ("sleep", true),
        libc::SYS_epoll_pwait => ("epoll", millis(3)),
        libc::SYS_epoll_pwait2 => ("epoll", pointer(3)),
        libc::SYS_ppoll => ("poll", pointer(2)),
        libc::SYS_pselect6 => ("select", pointer(4)),
        libc::SYS_rt_sigtimedwait => ("sigtimedwait", pointer(2)),
        libc::SYS_semtimedop => ("semtimedop", pointer(3)),
        libc::SYS_io_uring_enter => ("io_uring", true),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => ("epoll", millis(3)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => ("poll", millis(2)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => ("select", pointer(4)),
        _ => return None,
    };
    is_timed.then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_a_system_call() {
        let sample = format!("{} 0x7f10 0x89 0x0 0x7f20 0x0 0xffffffff 0x7f30 0x7f40", libc::SYS_futex);
        assert_eq!([&sample, &sample.replace("0x7f20", "0x0"), "running"].map(timed_wait), [Some("futex"), None, None]);
        crate::testing::fuzz_text(&sample, |line| _ = timed_wait(line));
    }
}
