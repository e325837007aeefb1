//! What the tracer does at each stop of a thread, and what it then knows of who waits until when.

use std::collections::{HashMap, HashSet};
use std::io;

use anyhow::Result;
use nix::libc;

use super::calls::{self, Call, KINDS_OF_TIMERS};
use super::file_times::FileTimes;
use super::kernel_timers::KernelTimers;
use super::lone_wake::LoneWake;
use super::machine::Registers;
use super::socket_timeouts::SocketTimeouts;
use super::time::{DATE_CLOCKS, SPIN_READS, Unit, is_among};
use super::tracee::{CALL_STOP, Tracee};
use super::vdso::Vdso;
use super::waits::TimedWait;
use crate::clock::messages::{Notice, Timers};
use crate::clock::shared_memory::{SECOND, SharedPage};
use crate::clock::ticks::{Precision, TICK, tick_at};

/// What is known of a thread that has made one of the calls in the table.
pub struct KnownThread {
    pub process: i32,
    pub timers: Timers,
    pub precision: Precision,
    pub in_call: Option<CallInProgress>,
    /// The wait that the kernel will make again, unless a signal's handler runs first.
    interrupted: Option<TimedWait>,
    /// A lab time, and how often it has read that through a call.
    reads: (u64, u32),
}

impl KnownThread {
    pub fn is_waiting(&self) -> bool {
        matches!(self.in_call, Some(CallInProgress::Wait(_)))
    }
}

#[derive(Clone, Copy)]
pub enum CallInProgress {
    Wait(TimedWait),
    Open,
    Listen,
    /// With where the answer goes.
    Stat {
        answer: u64,
        is_statx: bool,
    },
}

pub struct Stops {
    page: &'static SharedPage,
    table: Vec<Call>,
    vdso: Vdso,
    file_times: FileTimes,
    /// The processes that the cell itself has started.
    enrolled: HashSet<i32>,
    pub threads: HashMap<Tracee, KnownThread>,
    pub kernel_timers: KernelTimers,
    pub socket_timeouts: SocketTimeouts,
    /// Threads that have been interrupted because their socket's time is up.
    pub timing_out: HashSet<Tracee>,
    pub lone_wake: Option<LoneWake>,
    /// For the cell.
    pub notices: Vec<Notice>,
}

impl Stops {
    pub fn new(page: &'static SharedPage) -> Result<Self> {
        let (enrolled, threads, kernel_timers, socket_timeouts, timing_out, notices) = Default::default();
        let (table, vdso, file_times) =
            (calls::table().into_iter().map(|row| row.2).collect(), Vdso::of_this_machine()?, FileTimes::new()?);
        Ok(Self {
            page,
            table,
            vdso,
            file_times,
            enrolled,
            threads,
            kernel_timers,
            socket_timeouts,
            timing_out,
            lone_wake: None,
            notices,
        })
    }

    pub fn enrol(&mut self, process: i32) -> io::Result<()> {
        self.enrolled.insert(process);
        Tracee(process).seize()
    }

    pub fn move_time_to(&mut self, tick: u64) {
        self.file_times.end_moment(self.date());
        self.page.now.fetch_max(tick * TICK, std::sync::atomic::Ordering::SeqCst);
    }

    fn date(&self) -> u64 {
        self.page.origin(true) + self.page.time()
    }

    pub fn handle(&mut self, thread: Tracee, status: i32) {
        let lone_wake = self.lone_wake.take().filter(|wake| wake.thread == thread);
        if !libc::WIFSTOPPED(status) {
            let ended =
                self.threads.remove(&thread).filter(|ended| ended.process == thread.0 && ended.timers == Timers::Exact);
            self.notices.extend(ended.map(|ended| Notice::Exited(ended.process, status)));
            self.enrolled.remove(&thread.0);
            return self.kernel_timers.forget(thread.0);
        }
        // One that is no longer stopped has been killed, which explains any error.
        let outcome = self.on_stop(thread, status >> 16, libc::WSTOPSIG(status), lone_wake);
        if let Some(error) = outcome.err().filter(|_| thread.event_message().is_ok()) {
            self.notices.push(Notice::Escaped(format!("{} can't be put on the shared clock: {error}", thread.name())));
        }
    }

    fn on_stop(&mut self, thread: Tracee, event: i32, signal: i32, lone_wake: Option<LoneWake>) -> io::Result<()> {
        match (event, signal) {
            (0, CALL_STOP) => {
                self.on_call_end(thread)?;
                self.lone_wake = lone_wake.and_then(|wake| wake.past(&thread.registers().ok()?));
                if self.lone_wake.is_some() {
                    return thread.resume_for_one_call();
                }
            }
            (libc::PTRACE_EVENT_SECCOMP, _) => {
                self.on_call(thread)?;
                // Otherwise it has been let go, and will not stop at its next call.
                self.lone_wake = lone_wake.filter(|_| self.threads.get(&thread).is_some_and(KnownThread::is_waiting));
                return Ok(());
            }
            (libc::PTRACE_EVENT_EXEC, _) => {
                // The thread that called `exec` has taken its process's id.
                self.threads.remove(&Tracee(thread.event_message()? as i32));
                self.threads.remove(&thread);
                self.vdso.patch(thread)?;
            }
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) if self.timing_out.remove(&thread) => {
                let mut registers = thread.registers()?;
                if registers.result() == -i64::from(libc::EINTR) {
                    registers.set_result(-i64::from(libc::EAGAIN));
                    thread.set_registers(registers)?;
                }
            }
            (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => return thread.stay_stopped(),
            (0, signal) => {
                let caught =
                    || thread.status("SigCgt").and_then(|mask| u64::from_str_radix(&mask, 16).ok()).unwrap_or(0);
                if let Some(known) = self.threads.get_mut(&thread) {
                    known.interrupted.take_if(|_| caught() >> (signal - 1) & 1 == 1);
                }
                return thread.resume(signal);
            }
            _ => {}
        }
        thread.resume(0)
    }

    fn on_call(&mut self, thread: Tracee) -> io::Result<()> {
        let (message, registers) = (thread.event_message()? as usize, thread.registers()?);
        // A program may have a filter of its own that asks for a tracer.
        let (Some(&call), Some(&timers)) = (self.table.get(message >> 2), KINDS_OF_TIMERS.get(message & 3)) else {
            return thread.resume(0);
        };
        let known = self.threads.entry(thread).or_insert_with(|| {
            let process = thread.status("Tgid").and_then(|id| id.parse().ok()).unwrap_or(thread.0);
            let runs_a_page = || {
                if process == thread.0 { !self.enrolled.contains(&process) } else { thread.name().contains("Worker") }
            };
            let precision = match timers {
                Timers::Exact => Precision::Exact,
                Timers::ExactInPages if runs_a_page() => Precision::Exact,
                Timers::ExactInPages => Precision::outside_pages(&thread.name()),
                _ => Precision::Housekeeping,
            };
            KnownThread { process, timers, precision, in_call: None, interrupted: None, reads: (0, 0) }
        });
        let arguments = registers.arguments();
        known.in_call = match call {
            Call::Wait(timeout, error) => {
                return begin_wait(thread, registers, known, (timeout, error, false), self.page);
            }
            Call::Select(timeout) => return begin_wait(thread, registers, known, (timeout, 0, true), self.page),
            Call::ReadClock | Call::ReadDate | Call::ReadSeconds | Call::Spin => {
                return self.read_time(thread, registers, call);
            }
            Call::Timer => {
                match self.kernel_timers.call(thread, known.process, &registers, known.precision, self.page)? {
                    Some(result) => return thread.answer(registers, result),
                    None => None,
                }
            }
            Call::SetSocketTimeout => {
                self.socket_timeouts.are_in_use = true;
                None
            }
            Call::ChangeFile | Call::OpenToWrite => {
                self.file_times.before_change();
                matches!(call, Call::OpenToWrite).then_some(CallInProgress::Open)
            }
            Call::SetFileTimes => {
                self.file_times.before_setting(thread, arguments[2]);
                None
            }
            Call::Stat(index) => {
                Some(CallInProgress::Stat { answer: arguments[index], is_statx: registers.number() == libc::SYS_statx })
            }
            Call::Listen => Some(CallInProgress::Listen),
            Call::Refused => None,
        };
        if known.in_call.is_some() { thread.resume_for_one_call() } else { thread.resume(0) }
    }

    fn on_call_end(&mut self, thread: Tracee) -> io::Result<()> {
        let (date, Some(known)) = (self.date(), self.threads.get_mut(&thread)) else { return Ok(()) };
        match known.in_call.take() {
            Some(CallInProgress::Wait(wait)) => known.interrupted = wait.end(thread, self.page.time())?.then_some(wait),
            Some(CallInProgress::Open) => self.file_times.watch(thread, thread.registers()?.result()),
            Some(CallInProgress::Stat { answer, is_statx }) if thread.registers()?.result() == 0 => {
                self.file_times.translate(thread, answer, is_statx, date);
            }
            Some(CallInProgress::Listen) => self.notices.push(Notice::Listens),
            _ => {}
        }
        Ok(())
    }

    fn read_time(&mut self, thread: Tracee, registers: Registers, call: Call) -> io::Result<()> {
        // A read through a call takes about as long as this many through the vDSO.
        const CALL_COST: u32 = 50;
        let ([first, second, ..], now) = (registers.arguments(), self.page.time());
        let reads = &mut self.threads.get_mut(&thread).expect("the caller has added it").reads;
        *reads = (now, if reads.0 == now { reads.1 + CALL_COST } else { 0 });
        // A process that waits by reading the time over and over would never let the lab come to rest.
        if matches!(call, Call::Spin) || reads.1 >= SPIN_READS {
            self.move_time_to(tick_at(now) + 1);
        }
        let seconds = (self.date() / SECOND) as i64;
        match call {
            Call::ReadClock => thread
                .write(second, &Unit::Nanos.encode(self.page.origin(is_among(DATE_CLOCKS, first)) + self.page.time())),
            Call::ReadDate => {
                thread.write(first, &Unit::Micros.encode(self.date()));
                thread.write(second, &[0i32; 2]);
            }
            Call::ReadSeconds => thread.write(first, &[seconds]),
            _ => {}
        }
        thread.answer(registers, if matches!(call, Call::ReadSeconds) { seconds } else { 0 })
    }
}

fn begin_wait(
    thread: Tracee,
    registers: Registers,
    known: &mut KnownThread,
    kind: (calls::Timeout, i32, bool),
    page: &SharedPage,
) -> io::Result<()> {
    let interrupted = known.interrupted.take();
    let Some(new) = TimedWait::of(thread, &registers, kind, page) else { return thread.resume(0) };
    let wait = interrupted.filter(|old| old.is_same_call(&new)).unwrap_or(new);
    known.in_call = Some(CallInProgress::Wait(wait));
    wait.begin(thread, registers)?;
    if wait.deadline <= page.time() { thread.interrupt() } else { Ok(()) }
}
