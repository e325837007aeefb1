//! The cell's half of the shared clock: starts the tracer, hands it processes, and keeps the cell's own timers.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{PipeReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use nix::libc;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::{Notify, oneshot};

use super::messages::{Notice, OFF_CLOCK_VARIABLE, ON_CLOCK_VARIABLE, Timers};
use super::shared_memory::{self, SharedPage};
use super::ticks::{TICK, tick_at};
use super::tracer;
use crate::sandbox::{Sandbox, cores, namespaces, own_command};

pub struct SharedClock {
    page: &'static SharedPage,
    tracer: i32,
    /// The tracer answers each new process here, with whether it has taken it on.
    answers: Arc<PipeReader>,
    state: Mutex<ClockState>,
    port_opened: Notify,
    escape: OnceLock<String>,
}

#[derive(Default)]
struct ClockState {
    /// By tick, then rank, then serial number. Timers of one tick and rank fire together.
    timers: BTreeMap<(u64, u64, u64), oneshot::Sender<()>>,
    serial: u64,
    /// The lab time up to which each reason to keep to real time holds.
    pacing: Vec<Duration>,
    exits: HashMap<i32, ExitStatus>,
}

impl SharedClock {
    pub fn start(sandbox: &Sandbox, date: SystemTime, core: Option<usize>) -> Result<Arc<Self>> {
        // Abseil, in Chromium and Node, needs the CPU's frequency when one of its locks is first contended. If it is
        // not here, it times sleeps to find it, and the page stands still for two seconds. Any figure will do.
        let cpu = Path::new("/sys/devices/system/cpu/cpu0");
        if let Err(error) = namespaces::add_file(cpu, "tsc_freq_khz", "3000000\n", &sandbox.folder("cpu")?) {
            sandbox.journal().note("clock", format!("can't publish the CPU's frequency: {error:#}"));
        }
        std::fs::write(shared_memory::FILE, tracer::reading_code())?;
        let file = File::options().read(true).write(true).open(shared_memory::FILE)?;
        file.set_len(shared_memory::FILE_SIZE as u64)?;
        let page = shared_memory::map(&file)?;
        page.epoch.store(date.duration_since(SystemTime::UNIX_EPOCH)?.as_nanos() as u64, SeqCst);

        let ((notices, their_notices), (answers, their_answers)) = (UnixStream::pair()?, std::io::pipe()?);
        core.into_iter().for_each(cores::keep_to);
        cores::never_interrupt_the_waker();
        let mut command = own_command()?;
        command.arg("tracer").stdin(OwnedFd::from(their_notices)).stdout(their_answers);
        let signals = tracer::awaited_signals();
        // SAFETY: changing the signal mask is async-signal-safe. A request then waits until the tracer is up.
        unsafe { command.pre_exec(move || Ok(signals.thread_block()?)) };
        let tracer = command.spawn().context("can't start the tracer")?.id() as i32;
        let (state, port_opened, escape) = Default::default();
        let clock = Arc::new(Self { page, tracer, answers: answers.into(), state, port_opened, escape });
        clock.tolerate_work(Duration::from_secs(60));
        notices.set_nonblocking(true)?;
        tokio::spawn(clock.clone().follow(tokio::net::UnixStream::from_std(notices)?, sandbox.clone()));
        Ok(clock)
    }

    async fn follow(self: Arc<Self>, notices: tokio::net::UnixStream, sandbox: Sandbox) {
        let mut lines = BufReader::new(notices).lines();
        while let Ok(Some(Ok(notice))) =
            lines.next_line().await.map(|line| line.map(|line| serde_json::from_str(&line)))
        {
            match notice {
                Notice::Fire => self.fire_first_timers(),
                Notice::Exited(process, status) => _ = self.state().exits.insert(process, ExitStatus::from_raw(status)),
                Notice::Listens => self.port_opened.notify_one(),
                Notice::Escaped(reason) => sandbox.raise_alarm(anyhow!("{}", self.escape.get_or_init(|| reason))),
                Notice::Stalled(reason) => sandbox.raise_alarm(anyhow!("the clock stalled: {reason}")),
            }
        }
        sandbox.raise_alarm(anyhow!("the clock's tracer has ended; harness.txt may say why"));
    }

    fn state(&self) -> MutexGuard<'_, ClockState> {
        self.state.lock().expect("no holder panics")
    }

    fn change_timers<T>(&self, change: impl FnOnce(&mut ClockState) -> T) -> T {
        let mut state = self.state();
        let outcome = change(&mut state);
        self.page.first_timer.store(state.timers.keys().next().map_or(0, |(tick, ..)| tick + 1), SeqCst);
        outcome
    }

    fn fire_first_timers(&self) {
        let now = tick_at(self.page.now.load(SeqCst));
        self.change_timers(|state| {
            if let Some(&(tick, rank, _)) = state.timers.keys().next().filter(|(tick, ..)| *tick <= now) {
                state
                    .timers
                    .extract_if(..=(tick, rank, u64::MAX), |_, _| true)
                    .for_each(|(_, timer)| _ = timer.send(()));
            }
        });
        self.page.is_firing.store(false, SeqCst);
    }

    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.page.now.load(SeqCst))
    }

    pub async fn timer(&self, delay: Duration, rank: u64) {
        struct Pending<'a>(&'a SharedClock, (u64, u64, u64));
        impl Drop for Pending<'_> {
            fn drop(&mut self) {
                self.0.change_timers(|state| state.timers.remove(&self.1));
            }
        }

        let (fire, fired) = oneshot::channel();
        let _pending = self.change_timers(|state| {
            state.serial += 1;
            let key = (tick_at((self.now() + delay).as_nanos() as u64), rank, state.serial);
            state.timers.insert(key, fire);
            Pending(self, key)
        });
        let _ = fired.await;
    }

    pub async fn until_a_port_opens(&self) {
        self.port_opened.notified().await;
    }

    pub fn note_activity(&self) {
        self.page.active_at.store(tick_at(self.page.now.load(SeqCst)), SeqCst);
    }

    /// Adds a reason to keep to real time, or takes it back.
    pub fn pace_until(&self, end: Duration, is_wanted: bool) {
        let pacing = &mut self.state().pacing;
        match pacing.iter().position(|known| *known == end) {
            Some(place) if !is_wanted => _ = pacing.swap_remove(place),
            _ => pacing.push(end),
        }
        self.page.paced_until.store(pacing.iter().max().map_or(0, |end| end.as_nanos() as u64), SeqCst);
    }

    pub fn use_even_grid(&self, ticks: u64) {
        self.page.even_grid.store(ticks, SeqCst);
    }

    /// Zero without one.
    pub fn even_grid(&self) -> Duration {
        Duration::from_nanos(self.page.even_grid.load(SeqCst) * TICK)
    }

    pub fn hold(&self, is_held: bool) {
        self.page.is_held.store(is_held, SeqCst);
    }

    pub fn tolerate_work(&self, work: Duration) {
        self.page.tolerated_work.store(work.as_nanos() as u64, SeqCst);
    }

    /// Has `command`'s process ask to be traced, and then filter its own calls, just before it runs its program.
    pub fn enrol(&self, command: &mut Command, timers: Timers) {
        if [Timers::Real, Timers::Exact].contains(&timers) {
            cores::give_all_to(command);
        }
        if timers == Timers::Real {
            command.env(OFF_CLOCK_VARIABLE, "1");
            return;
        }
        let (tracer, answers, filter, request) =
            (self.tracer, self.answers.clone(), tracer::filter(timers), libc::SIGRTMIN());
        let join = move || {
            // SAFETY: `kill` takes no pointers.
            nix::Error::result(unsafe { libc::kill(tracer, request) })?;
            let mut is_traced = [0];
            (&*answers).read_exact(&mut is_traced)?;
            if timers == Timers::ExactInPages {
                tracer::put_off_real_timeouts()?;
            }
            // If it is not, the tracer says so, and the cell starts again on real time.
            if is_traced == [1] { filter.install(0).map(drop) } else { Ok(()) }
        };
        // SAFETY: `join` makes plain system calls, and neither allocates nor locks.
        unsafe { command.env(ON_CLOCK_VARIABLE, "1").pre_exec(join) };
    }

    pub fn exit_of(&self, process: i32) -> Option<ExitStatus> {
        self.state().exits.get(&process).copied()
    }

    /// What was found not to follow the clock.
    pub fn escape(&self) -> Option<String> {
        self.escape.get().cloned()
    }
}
