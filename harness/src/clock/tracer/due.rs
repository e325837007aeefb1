//! When the programs' waits and timers end, and ending those whose time has come.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;

use super::idle::IdleWatch;
use super::lone_wake::LoneWake;
use super::stops::{CallInProgress, Stops};
use super::tracee::Tracee;
use crate::clock::messages::Notice;
use crate::clock::shared_memory::SharedPage;
use crate::clock::ticks::{Precision, tick_at};

fn firing_tick(page: &SharedPage, deadline: u64, precision: Precision) -> u64 {
    match page.even_grid.load(SeqCst) {
        grid @ 1.. if precision != Precision::Exact => tick_at(deadline).next_multiple_of(grid),
        _ => precision.firing_tick(page.active_at.load(SeqCst), tick_at(deadline)),
    }
}

/// Each thread in a timed wait, with its process and the tick at which that ends.
fn waiting(page: &SharedPage, stops: &Stops, watch: &IdleWatch) -> impl Iterator<Item = (Tracee, i32, u64)> {
    let stopped = stops.threads.iter().filter_map(|(thread, known)| match &known.in_call {
        Some(CallInProgress::Wait(wait)) => Some((*thread, known.process, wait.deadline, known.precision)),
        _ => None,
    });
    let all = stopped.chain(watch.timeouts());
    all.map(|(thread, process, deadline, precision)| (thread, process, firing_tick(page, deadline, precision)))
}

/// The tick of each wait and timer.
pub fn ticks(page: &SharedPage, stops: &Stops, watch: &IdleWatch) -> impl Iterator<Item = u64> {
    let timers = stops.kernel_timers.all().map(|timer| firing_tick(page, timer.deadline, timer.precision));
    let sockets = stops.socket_timeouts.deadlines().map(|(_, deadline)| tick_at(deadline));
    waiting(page, stops, watch).map(|(.., tick)| tick).chain(timers).chain(sockets)
}

/// Returns whether anything was due.
pub fn wake_programs(page: &SharedPage, stops: &mut Stops, watch: &mut IdleWatch) -> bool {
    let now = tick_at(page.time());
    let due = waiting(page, stops, watch).filter(|(.., tick)| *tick <= now);
    let mut due = Vec::from_iter(due.map(|(thread, process, _)| (thread, process)));
    let sockets = Vec::from_iter(stops.socket_timeouts.deadlines().filter(|(_, deadline)| tick_at(*deadline) <= now));
    stops.timing_out.extend(sockets.iter().map(|(thread, _)| *thread));
    due.extend(sockets.iter().map(|(thread, _)| (*thread, 0)));
    due.sort();
    for (thread, process) in &due {
        let _ = thread.interrupt();
        watch.forget_timeout(*thread, *process);
        watch.note_woken(*process);
    }

    let Stops { kernel_timers, threads, notices, .. } = stops;
    let processes = || Vec::from_iter(BTreeSet::from_iter(threads.values().map(|known| known.process)));
    let fired =
        kernel_timers.fire(page.time(), |timer| firing_tick(page, timer.deadline, timer.precision) <= now, processes);
    let fired = fired.unwrap_or_else(|error| {
        notices.push(Notice::Escaped(format!(
            "a program uses a timerfd, which this kernel can't put on the shared clock: {error}"
        )));
        true
    });
    if fired {
        // A signal may go to any thread.
        watch.note_woken(0);
    }
    if let ([(thread, _)], [], false) = (&due[..], &sockets[..], fired) {
        stops.lone_wake = Some(LoneWake::of(*thread));
    }
    !due.is_empty() || fired
}
