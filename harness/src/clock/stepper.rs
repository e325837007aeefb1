//! The thread that moves the shared clock. Each time that the lab is idle it does one thing: wakes
//! the threads that are due, or fires the controller's next timer, or moves time on.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::grid::{TICK, firing_tick, tick_at};
use super::page::{KERNEL_TIMERS, Page, Slot};
use super::shared::SharedClock;
use super::threads::{Threads, name_of};
use crate::sandbox::Sandbox;

/// The real time for which lab time may stand still, whatever the cause.
const STANDSTILL_LIMIT: Duration = Duration::from_secs(180);

/// The ticks that may pass on single looks. One wrong look must not be enough to run out a long deadline.
const UNCONFIRMED_LIMIT: u64 = 2000;

struct Stepper<'a> {
    clock: &'a SharedClock,
    page: &'a Page,
    lab: &'a Sandbox,
    threads: Threads,
    moved_at: Instant,
    /// The tick at which the lab was last found idle twice over.
    confirmed_at: Option<u64>,
}

pub(super) fn run(clock: &SharedClock, lab: &Sandbox) {
    let step_for_ever = || -> Result<()> {
        let mut stepper = Stepper {
            clock,
            page: clock.page(),
            lab,
            threads: Threads::new()?,
            moved_at: Instant::now(),
            confirmed_at: None,
        };
        loop {
            stepper.await_idle()?;
            stepper.step()?;
        }
    };
    if let Err(error) = step_for_ever() {
        lab.raise_alarm(error);
    }
}

impl Stepper<'_> {
    fn await_idle(&mut self) -> Result<()> {
        let (began, mut work_before) = (Instant::now(), None);
        while !self.threads.are_idle()? {
            if self.page.spinning.swap(0, SeqCst) != 0 {
                self.lab.journal().detail("clock", "a process keeps reading the time; moving it on by 1 ms");
                self.move_to(self.tick() + 1);
            }
            let waited = began.elapsed();
            if waited > Duration::from_secs(1) {
                // A process that is busy for good must not hide one that is off the clock.
                self.vet(false)?;
                let work = self.threads.cpu_time().saturating_sub(*work_before.get_or_insert(self.threads.cpu_time()));
                if work > self.clock.agenda().tolerated_work || waited > STANDSTILL_LIMIT {
                    let culprit = self.threads.last_busy();
                    bail!(
                        "the clock stalled: {culprit} has been busy for {} s. If it is meant to be, use --real-time",
                        waited.as_secs()
                    );
                }
            }
            std::thread::sleep((waited / 8).clamp(Duration::from_micros(30), Duration::from_millis(2)));
        }
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        if self.moved_at.elapsed() > STANDSTILL_LIMIT {
            bail!(
                "the clock stalled: the cell waits with no deadline, or a thread ignores its wake-up. Use --real-time"
            );
        }
        self.vet(true)?;
        if self.wake_due_threads() || self.fire_due_timers() {
            return Ok(());
        }
        let (own, stirred, paced) = {
            let agenda = self.clock.agenda();
            (agenda.timers.keys().next().map(|key| key.0), agenda.stirred, agenda.pacers > 0)
        };
        let Some(own) = own else {
            std::thread::sleep(Duration::from_micros(200));
            return Ok(());
        };
        let now = self.page.now.load(SeqCst);
        let deadlines = self.threads.all().map(|thread| self.slot(thread.id).deadline.load(SeqCst));
        let theirs =
            deadlines.filter(|deadline| *deadline > now).min().map(|deadline| firing_tick(stirred, tick_at(deadline)));
        let mut target = own.min(theirs.unwrap_or(own));
        if !paced && self.confirmed_at.is_none_or(|at| at != self.tick() && target > at + UNCONFIRMED_LIMIT) {
            self.confirmed_at = Some(self.tick());
            self.threads.distrust_listing();
            return Ok(());
        }
        if paced {
            std::thread::sleep(Duration::from_nanos(TICK));
            if !self.threads.are_idle()? {
                return Ok(());
            }
            // A look takes a tick or two itself. More than that is the machine's load, which must not count.
            target = self.tick()
                + (self.moved_at.elapsed().as_nanos() as u64 / TICK)
                    .clamp(1, 3)
                    .min(target.saturating_sub(self.tick()).max(1));
        }
        self.move_to(target);
        let _ = self.wake_due_threads() || self.fire_due_timers();
        Ok(())
    }

    fn tick(&self) -> u64 {
        tick_at(self.page.now.load(SeqCst))
    }

    fn move_to(&mut self, tick: u64) {
        self.page.now.fetch_max(tick * TICK, SeqCst);
        self.moved_at = Instant::now();
    }

    fn slot(&self, thread: i32) -> &Slot {
        &self.page.slots[thread as usize]
    }

    /// A thread that is still due at the next rest is signalled again, so no wake-up can be lost.
    fn wake_due_threads(&self) -> bool {
        let now = self.page.now.load(SeqCst);
        let is_due = |slot: &Slot| (1..=now).contains(&slot.deadline.load(SeqCst));
        // All are chosen before any runs, or one might wake another that is then signalled in vain.
        let due: Vec<_> = self.threads.all().filter(|thread| !thread.stopped && is_due(self.slot(thread.id))).collect();
        due.iter().for_each(|thread| self.slot(thread.id).timeout[0].store(0, SeqCst));
        due.iter().for_each(|thread| thread.wake());
        !due.is_empty()
    }

    fn fire_due_timers(&self) -> bool {
        let mut agenda = self.clock.agenda();
        let Some(&(tick, rank, _)) = agenda.timers.keys().next().filter(|key| key.0 <= self.tick()) else {
            return false;
        };
        let due: Vec<_> = agenda.timers.extract_if(..=(tick, rank, u64::MAX), |_, _| true).collect();
        drop(agenda);
        for (_, timer) in due {
            let _ = timer.send(());
        }
        true
    }

    /// Fails if some process has a sense of time of its own.
    fn vet(&mut self, idle: bool) -> Result<()> {
        let stray = match self.page.stray[0].load(SeqCst) {
            0 => None,
            process => {
                let kind = KERNEL_TIMERS[self.page.stray[1].load(SeqCst) as usize % KERNEL_TIMERS.len()];
                Some((process as i32, format!("uses {kind}, which the kernel times")))
            }
        };
        let is_exempt = |group| self.clock.agenda().groups.get(&group).is_some_and(|(_, clocked)| !clocked);
        let has_deadline = |thread| self.page.slots[thread as usize].deadline.load(SeqCst) != 0;
        match stray.or_else(|| idle.then(|| self.threads.find_defector(is_exempt, has_deadline))?) {
            Some((process, offence)) => {
                let group = nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(process))).map_or(0, i32::from);
                let member = self.clock.agenda().groups.get(&group).map(|(name, _)| format!(" of {name}"));
                let reason = format!("{}{} {offence}", name_of(process), member.unwrap_or_default());
                bail!("{}", self.clock.defector.get_or_init(|| reason))
            }
            None => Ok(()),
        }
    }
}
