//! Tells when every thread of the lab is at rest, the cell's own and those on real time included.
//!
//! Loopback and veth deliver within the sender's system call, and wake the receiver there, or else
//! leave the packet in a CPU's backlog. So when that is empty and no thread is runnable, no message
//! is on its way either.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::{ClockId, clock_gettime};

use super::thread_state::{ThreadState, WatchedThread};
use super::tracee::Tracee;
use crate::clock::ticks::Precision;

/// How many of the threads that were last busy are asked first. Work mostly passes back and forth between a few.
const SUSPECTS: usize = 5;

pub struct IdleWatch {
    /// Its last field is the newest id in the lab, which tells when to list again.
    load: File,
    /// The kernel's queues of packets, one line for each CPU.
    backlogs: File,
    listed_up_to: Vec<u8>,
    /// Sorted by id, as are their threads. Walking them is most of what the tracer does, so they are no maps.
    processes: Vec<WatchedProcess>,
    /// The threads that are the likeliest to be busy, each with its process, the latest first.
    suspects: VecDeque<(i32, i32)>,
    buffer: Vec<u8>,
}

#[derive(Default)]
struct WatchedProcess {
    id: i32,
    threads: Vec<WatchedThread>,
    cpu_time: Duration,
    /// Its CPU time just before all its threads were last seen at rest.
    rested_at: Option<Duration>,
    /// Its CPU time when the time-outs of its threads were last read.
    timeouts_read_at: Duration,
    is_ignored: bool,
}

impl WatchedProcess {
    fn place_of(&self, thread: i32) -> Result<usize, usize> {
        self.threads.binary_search_by_key(&thread, |thread| thread.id.0)
    }
}

fn place_of(processes: &[WatchedProcess], id: i32) -> Result<usize, usize> {
    processes.binary_search_by_key(&id, |process| process.id)
}

fn find(processes: &mut [WatchedProcess], id: i32) -> Option<&mut WatchedProcess> {
    place_of(processes, id).ok().map(|place| &mut processes[place])
}

/// A thread may end before its files are opened. Those of a zombie belong to the machine's root.
fn unless_gone<T>(opened: std::io::Result<T>) -> Result<Option<T>> {
    match opened {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH | libc::EACCES)) => Ok(None),
        other => other.map(Some).context("the clock can't watch a thread"),
    }
}

fn find_or_add(processes: &mut Vec<WatchedProcess>, id: i32) -> &mut WatchedProcess {
    match place_of(processes, id) {
        Ok(place) => &mut processes[place],
        Err(place) => processes.insert_mut(place, WatchedProcess { id, ..WatchedProcess::default() }),
    }
}

impl IdleWatch {
    pub fn new() -> Result<Self> {
        // Two descriptors for each thread of up to 32 browsers.
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
        let (load, backlogs) = (File::open("/proc/loadavg")?, File::open("/proc/net/softnet_stat")?);
        let (listed_up_to, processes, suspects) = Default::default();
        // Room for the lines of 8,000 CPUs.
        Ok(Self { load, backlogs, listed_up_to, processes, suspects, buffer: vec![0; 1 << 21] })
    }

    pub fn suspect(&mut self, thread: i32, process: i32) {
        self.suspects.retain(|known| known.0 != thread);
        self.suspects.push_front((thread, process));
        self.suspects.truncate(SUSPECTS);
    }

    /// The thread that was last seen busy, and its process.
    pub fn last_suspect(&self) -> (i32, i32) {
        self.suspects.front().copied().unwrap_or_default()
    }

    /// Whether there was an instant, during the call, at which every thread was asleep or stopped.
    ///
    /// States are read one after another, so a thread can be woken behind the reader's back. But
    /// its waker then used CPU time, or is seen running.
    pub fn is_idle(&mut self) -> Result<bool> {
        let busy = self.suspects.iter().find(|(thread, process)| {
            let process = find(&mut self.processes, *process).filter(|process| !process.is_ignored);
            let thread =
                process.and_then(|process| process.place_of(*thread).ok().map(|place| &mut process.threads[place]));
            thread.is_some_and(|thread| thread.look() == ThreadState::Busy)
        });
        if let Some(&(thread, process)) = busy {
            self.suspect(thread, process);
            return Ok(false);
        }
        self.read_cpu_times();
        // Most looks fail, and these do so before the many quiet threads are read.
        if self.packets_are_queued()? || !self.are_at_rest(true) || self.read_cpu_times() || !self.are_at_rest(false) {
            return Ok(false);
        }
        self.processes.retain(|process| !process.threads.is_empty());
        // An id is handed out a moment before its thread shows in /proc, so a listing only counts
        // as complete if nothing ran while it was made. A thread that is new to it may have.
        let newest = self.newest_id()?;
        if newest == self.listed_up_to {
            return Ok(!self.read_cpu_times());
        }
        let found_any = self.list()?;
        if !self.read_cpu_times() && !found_any {
            self.listed_up_to = newest;
        }
        // Look again even if it found none: a new thread may have woken another, and ended, unseen.
        Ok(false)
    }

    /// For an idle lab in which `thread` was woken, and has woken no other: whether it is at rest again. `None` if
    /// another process has run all the same, as something on real time can make it.
    pub fn is_idle_but_for(&mut self, thread: i32, process: i32) -> Option<bool> {
        let own = find(&mut self.processes, process)?;
        let place = own.place_of(thread).ok()?;
        if own.threads[place].look() == ThreadState::Busy {
            self.suspect(thread, process);
            return Some(false);
        }
        let before = Vec::from_iter(self.processes.iter().map(|process| process.cpu_time));
        self.read_cpu_times();
        self.processes
            .iter()
            .zip(before)
            .all(|(other, before)| other.id == process || other.cpu_time == before)
            .then_some(true)
    }

    /// Looks at the threads that are `lively`, and then with `false` at the rest. Forgets those that have ended.
    fn are_at_rest(&mut self, lively: bool) -> bool {
        for process in self.processes.iter_mut().filter(|process| !process.is_ignored) {
            let (id, has_run) = (process.id, process.rested_at != Some(process.cpu_time));
            for thread in &mut process.threads {
                if thread.is_lively != lively {
                    continue;
                }
                // A signal goes to the main thread, and locks that processes share are held by programs with one thread.
                let waits_for_its_process = matches!(thread.last_state, ThreadState::OnALock | ThreadState::Stopped);
                let stays_asleep = !has_run && waits_for_its_process && thread.id.0 != id;
                if !stays_asleep && thread.look() == ThreadState::Busy {
                    let thread = thread.id.0;
                    process.rested_at = None;
                    self.suspect(thread, id);
                    return false;
                }
            }
            if !lively {
                process.threads.retain(|thread| thread.last_state != ThreadState::Gone);
                process.rested_at = Some(process.cpu_time);
            }
        }
        true
    }

    /// Has the next look list and read every thread again, which takes a second look.
    pub fn distrust(&mut self) {
        self.listed_up_to.clear();
        self.note_woken(0);
    }

    /// Has the next look read every thread of `process`, or with 0 of all.
    pub fn note_woken(&mut self, process: i32) {
        if process == 0 {
            self.processes.iter_mut().for_each(|process| process.rested_at = None);
        } else if let Some(process) = find(&mut self.processes, process) {
            process.rested_at = None;
        }
    }

    /// From now on time does not wait for `process`.
    pub fn ignore(&mut self, process: i32) {
        find_or_add(&mut self.processes, process).is_ignored = true;
    }

    /// For an idle lab at the time `now`: reads the time-outs that no stop has told of.
    pub fn note_timeouts(&mut self, now: u64) -> Result<()> {
        for process in &mut self.processes {
            if std::mem::replace(&mut process.timeouts_read_at, process.cpu_time) != process.cpu_time {
                for thread in &mut process.threads {
                    unless_gone(thread.note_timeout(now))?;
                }
            }
        }
        Ok(())
    }

    /// Each thread that has such a time-out, with its process, its deadline and how late that may be.
    pub fn timeouts(&self) -> impl Iterator<Item = (Tracee, i32, u64, Precision)> {
        self.threads().filter_map(|(thread, process)| {
            let timeout = thread.timeout()?;
            Some((thread.id, process, timeout.deadline()?, timeout.precision))
        })
    }

    pub fn forget_timeout(&mut self, thread: Tracee, process: i32) {
        if let Some(process) = find(&mut self.processes, process)
            && let Ok(place) = process.place_of(thread.0)
        {
            process.threads[place].forget_timeout();
        }
    }

    fn threads(&self) -> impl Iterator<Item = (&WatchedThread, i32)> {
        self.processes.iter().flat_map(|process| process.threads.iter().map(|thread| (thread, process.id)))
    }

    /// Each thread that was last seen asleep in some other call than a wait for events, with its process.
    pub fn blocked(&self) -> impl Iterator<Item = (Tracee, i32)> {
        self.threads()
            .filter(|(thread, _)| thread.last_state == ThreadState::Blocked)
            .map(|(thread, process)| (thread.id, process))
    }

    /// Whether the kernel has put off delivering a packet, as it does when a CPU is overworked.
    fn packets_are_queued(&mut self) -> Result<bool> {
        const BACKLOG_LENGTH: usize = 11;
        // One read gives at most a page.
        let mut length = 0;
        while let read @ 1.. = self.backlogs.read_at(&mut self.buffer[length..], length as u64)? {
            length += read;
        }
        let cpus = str::from_utf8(&self.buffer[..length])?;
        Ok(cpus.lines().filter_map(|cpu| cpu.split(' ').nth(BACKLOG_LENGTH)).any(|length| length != "00000000"))
    }

    fn newest_id(&self) -> Result<Vec<u8>> {
        let mut buffer = [0; 128];
        let length = self.load.read_at(&mut buffer, 0)?;
        Ok(buffer[..length].rsplit(|byte| *byte == b' ').next().unwrap_or_default().to_vec())
    }

    /// Returns whether it found a new thread.
    fn list(&mut self) -> Result<bool> {
        let ids = |folder: &str| {
            let entries = fs::read_dir(folder).into_iter().flatten();
            entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<i32>().ok())
        };
        let mut found_any = false;
        let own_id = std::process::id() as i32;
        for id in ids("/proc").filter(|id| *id != own_id) {
            let process = find_or_add(&mut self.processes, id);
            for thread in ids(&format!("/proc/{id}/task")) {
                let Err(place) = process.place_of(thread) else { continue };
                let Some(watched) = unless_gone(WatchedThread::new(id, thread))? else { continue };
                process.threads.insert(place, watched);
                (found_any, process.rested_at) = (found_any || !process.is_ignored, None);
            }
        }
        Ok(found_any)
    }

    /// Returns whether any has changed.
    fn read_cpu_times(&mut self) -> bool {
        let mut changed = false;
        for process in self.processes.iter_mut().filter(|process| !process.is_ignored) {
            // The kernel's encoding of CPU clocks, as in `clock_getcpuclockid`.
            let time = clock_gettime(ClockId::from_raw(!process.id << 3 | 2)).map_or(Duration::ZERO, Duration::from);
            changed |= std::mem::replace(&mut process.cpu_time, time) != time;
        }
        changed
    }

    /// The CPU time that the live processes have used.
    pub fn cpu_time(&mut self) -> Duration {
        self.read_cpu_times();
        self.processes.iter().map(|process| process.cpu_time).sum()
    }
}
