//! The tracer's loop. Each time that the lab is idle it does one thing: wakes what is due, or has the cell fire its
//! next timer, or moves time on.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::libc;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::time::TimeSpec;

use super::due;
use super::idle::IdleWatch;
use super::stops::Stops;
use super::tracee::{Tracee, wait};
use crate::clock::messages::{Notice, OFF_CLOCK_VARIABLE, Timers};
use crate::clock::shared_memory::{self, SharedPage};
use crate::clock::ticks::{TICK, tick_at};

/// The real time for which lab time may stand still, whatever the cause.
const STANDSTILL_LIMIT: Duration = Duration::from_secs(180);
/// The real time for which the clock waits for a program on real time that does not come to rest.
const RESTLESS_LIMIT: Duration = Duration::from_secs(1);
/// The ticks that may pass on single looks. One wrong look must not be enough to run out a long deadline.
const UNCONFIRMED_LIMIT: u64 = 2000;
/// Between two looks at a busy lab.
const SHORTEST_PAUSE: Duration = Duration::from_micros(30);

struct Stepper {
    page: &'static SharedPage,
    stops: Stops,
    watch: IdleWatch,
    to_cell: UnixStream,
    /// What the cell has had no room for yet. Waiting for it could deadlock, as it waits for the tracer to start a process.
    unsent: Vec<u8>,
    moved_at: Instant,
    /// The tick at which the lab was last found idle twice over.
    confirmed_at: Option<u64>,
    /// The tick at which it was last found idle.
    idle_at: u64,
}

/// A stop of a tracee, and the request of a new process to become one.
pub fn awaited_signals() -> SigSet {
    let mut signals = *SigSet::from(Signal::SIGCHLD).as_ref();
    // SAFETY: the set is initialised, and stays so.
    unsafe {
        libc::sigaddset(&mut signals, libc::SIGRTMIN());
        SigSet::from_sigset_t_unchecked(signals)
    }
}

/// `crosswire tracer`. Notices go to stdin, which is a socket, and answers to new processes go to stdout.
pub fn run() -> Result<i32> {
    let page = shared_memory::map(&File::options().read(true).write(true).open(shared_memory::FILE)?)?;
    let to_cell = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    to_cell.set_nonblocking(true)?;
    nix::sys::prctl::set_timerslack(1000)?;
    let (stops, watch) = match Stops::new(page).and_then(|stops| Ok((stops, IdleWatch::new()?))) {
        Ok(parts) => parts,
        Err(error) => {
            writeln!(
                &to_cell,
                "{}",
                serde_json::json!(Notice::Escaped(format!("this machine can't keep a shared clock: {error:#}")))
            )?;
            return Ok(0);
        }
    };
    let mut stepper = Stepper {
        page,
        stops,
        watch,
        to_cell,
        unsent: Vec::new(),
        moved_at: Instant::now(),
        confirmed_at: None,
        idle_at: 0,
    };
    loop {
        stepper.await_idle()?;
        // What has just been woken has yet to run.
        if stepper.step()? {
            stepper.handle_stops_for(SHORTEST_PAUSE)?;
        }
    }
}

impl Stepper {
    /// Handles every stop that is waiting. Returns whether there was one.
    fn handle_stops(&mut self) -> bool {
        let mut any = false;
        while let Some((thread, status)) = wait(-1, libc::WNOHANG) {
            self.stops.handle(thread, status);
            let known = self.stops.threads.get(&thread);
            self.watch.note_woken(known.map_or(0, |known| known.process));
            if let Some(known) = known.filter(|known| !known.is_waiting()) {
                self.watch.suspect(thread.0, known.process);
            }
            any = true;
            self.send_notices();
        }
        any
    }

    fn send_notices(&mut self) {
        for notice in self.stops.notices.drain(..) {
            let _ = writeln!(self.unsent, "{}", serde_json::json!(notice));
        }
        if let Some(Ok(sent)) = (!self.unsent.is_empty()).then(|| self.to_cell.write(&self.unsent)) {
            self.unsent.drain(..sent);
        }
    }

    /// Waits for at most `time`, or until a thread has stopped. Handles that, or takes on a new process that asks.
    fn pause(&mut self, time: Duration) -> Result<()> {
        self.send_notices();
        // SAFETY: the call fills in `sender`, for which all zeroes is valid, and reads the other two.
        let (signal, sender) = unsafe {
            let mut sender: libc::siginfo_t = std::mem::zeroed();
            (
                libc::sigtimedwait(awaited_signals().as_ref(), &mut sender, TimeSpec::from(time).as_ref()),
                sender.si_pid(),
            )
        };
        if signal == libc::SIGCHLD {
            self.handle_stops();
        } else if signal == libc::SIGRTMIN() {
            let refusal = self.stops.enrol(sender).err();
            nix::unistd::write(std::io::stdout(), &[refusal.is_none().into()])?;
            let reason = |error| {
                format!("this machine forbids tracing ({error}), which the shared clock needs; see docs/clock.md")
            };
            self.stops.notices.extend(refusal.map(|error| Notice::Escaped(reason(error))));
        }
        Ok(())
    }

    fn await_idle(&mut self) -> Result<()> {
        let (mut began, mut work_before) = (Instant::now(), None);
        loop {
            // A thread that has stopped looks idle, so stops are asked for after the look too.
            if self.is_idle()? && !self.has_news() {
                let now = tick_at(self.page.time());
                if self.stops.lone_wake.take().is_some() && self.confirmed_at == Some(self.idle_at) {
                    self.confirmed_at = Some(now);
                }
                self.idle_at = now;
                return self.watch.note_timeouts(self.page.time());
            }
            let waited = began.elapsed();
            if waited > RESTLESS_LIMIT && self.give_up_on_the_suspect(waited, &mut work_before) {
                (began, work_before) = (Instant::now(), None);
            }
            // A look costs far more than a stop, and most stops are not the last of their instant.
            self.handle_stops_for((waited / 8).clamp(SHORTEST_PAUSE, Duration::from_millis(2)))?;
        }
    }

    fn is_idle(&mut self) -> Result<bool> {
        let lone =
            self.stops.lone_wake.and_then(|wake| Some((wake.thread.0, self.stops.threads.get(&wake.thread)?.process)));
        if let Some(is_idle) = lone.and_then(|(thread, process)| self.watch.is_idle_but_for(thread, process)) {
            return Ok(is_idle);
        }
        self.stops.lone_wake = None;
        self.watch.is_idle()
    }

    fn handle_stops_for(&mut self, time: Duration) -> Result<()> {
        let (end, mut left) = (Instant::now() + time, Some(time));
        while let Some(time) = left {
            self.pause(time)?;
            left = end.checked_duration_since(Instant::now());
        }
        Ok(())
    }

    /// Whether a stop, a request or a notice has yet to have its effect.
    fn has_news(&mut self) -> bool {
        // SAFETY: `sigpending` fills in the set, which `sigismember` then reads.
        let is_asked = unsafe {
            let mut pending = std::mem::zeroed();
            libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, libc::SIGRTMIN()) == 1
        };
        self.handle_stops() || is_asked || !self.stops.notices.is_empty()
    }

    /// For a lab that has been busy for `waited`. Returns whether it has done something about that.
    fn give_up_on_the_suspect(&mut self, waited: Duration, work_before: &mut Option<Duration>) -> bool {
        let (thread, process) = self.watch.last_suspect();
        let (thread, process) = (Tracee(thread), Tracee(process));
        if process.describe("environ").contains(OFF_CLOCK_VARIABLE) {
            self.watch.ignore(process.0);
            return true;
        }
        let work = self.watch.cpu_time();
        let work = work.saturating_sub(*work_before.get_or_insert(work));
        if work.as_nanos() as u64 <= self.page.tolerated_work.load(SeqCst) && waited <= STANDSTILL_LIMIT {
            return false;
        }
        let fact = format!("thread {} of {} has been busy for {} s", thread.name(), process.name(), waited.as_secs());
        let is_a_service =
            self.stops.threads.values().any(|known| known.process == process.0 && known.timers == Timers::Exact);
        self.stops.notices.push(match is_a_service {
            true => Notice::Escaped(format!("{fact}. If that service never rests, give it `clock = false`")),
            false => Notice::Stalled(format!("{fact}. If it is meant to be, use --real-time")),
        });
        true
    }

    /// Returns whether it has woken anything.
    fn step(&mut self) -> Result<bool> {
        if self.page.is_held.load(SeqCst) {
            self.moved_at = Instant::now();
            self.wake_what_is_due();
            return self.pause(Duration::from_millis(10)).map(|()| false);
        }
        if self.moved_at.elapsed() > STANDSTILL_LIMIT {
            self.moved_at = Instant::now();
            self.stops.notices.push(Notice::Stalled("the cell waits with no deadline. Use --real-time".into()));
        }
        if self.stops.socket_timeouts.are_in_use {
            let traced = self.watch.blocked().filter(|(thread, _)| thread.is_traced());
            self.stops.socket_timeouts.look(traced, self.page.time());
        }
        if self.wake_what_is_due() {
            return Ok(true);
        }
        // Time moves only while the cell waits for it.
        let own = self.page.first_timer.load(SeqCst).checked_sub(1).filter(|_| !self.page.is_firing.load(SeqCst));
        let Some(own) = own else { return self.pause(Duration::from_micros(200)).map(|()| false) };
        let (now, mut target) =
            (tick_at(self.page.time()), due::ticks(self.page, &self.stops, &self.watch).fold(own, u64::min));
        if self.page.time() < self.page.paced_until.load(SeqCst) {
            let elapsed = self.moved_at.elapsed().as_nanos() as u64;
            if elapsed < TICK {
                return self.pause(Duration::from_nanos(TICK - elapsed)).map(|()| false);
            }
            // A look takes a tick or two itself. More than that is the machine's load, which must not count.
            target = target.min(now + (elapsed / TICK).min(3));
        } else if self.confirmed_at.is_none_or(|at| at != now && target > at + UNCONFIRMED_LIMIT) {
            self.confirmed_at = Some(now);
            self.watch.distrust();
            return Ok(false);
        }
        self.stops.move_time_to(target);
        self.moved_at = Instant::now();
        Ok(self.wake_what_is_due())
    }

    /// Returns whether anything was due. The programs go before the cell.
    fn wake_what_is_due(&mut self) -> bool {
        if due::wake_programs(self.page, &mut self.stops, &mut self.watch) {
            self.send_notices();
            return true;
        }
        let is_due = (1..=tick_at(self.page.time()) + 1).contains(&self.page.first_timer.load(SeqCst));
        let tells_the_cell = is_due && !self.page.is_firing.swap(true, SeqCst);
        self.stops.notices.extend(tells_the_cell.then_some(Notice::Fire));
        self.send_notices();
        tells_the_cell
    }
}
