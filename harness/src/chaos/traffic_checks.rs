//! Tells a storm of traffic, or a pile-up of connections, from an app's usual ways. Pure.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::conditions::Check;

/// How many times the usual rate a storm has.
const FACTOR: f64 = 10.0;
/// For each tab and second. No lower rate is a storm.
const BURST_FLOOR: f64 = 5.0;
const OPENING_FLOOR: f64 = 0.2;
/// Bursts a second that end a run at any step: never fewer than the first, and always the second, which on links of
/// 1 ms is an exchange that never pauses.
const PEAK_LIMITS: (u64, u64) = (250, 800);

/// One device's traffic and connections at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub bursts: u64,
    /// The most bursts a second that it has ever kept up.
    pub peak: u64,
    /// WebSockets, event streams and peer connections, since the start.
    pub opened: u64,
    /// The WebSockets and event streams that are open and work.
    pub streams: u64,
    /// The peer connections that are connected.
    pub peers: u64,
}

/// One device's traffic and connections over the last stretch of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub device: String,
    pub tabs: usize,
    pub peak: u64,
    /// For each tab and second.
    pub bursts: f64,
    pub openings: f64,
    /// The fewest and the most.
    pub streams: (u64, u64),
    pub peers: (u64, u64),
}

impl Usage {
    /// `readings` span `window`.
    pub fn over(device: &str, tabs: usize, readings: &[Reading], window: Duration) -> Self {
        let [first, last] = [readings.first(), readings.last()].map(|reading| reading.copied().unwrap_or_default());
        let rate = |count: u64| count as f64 / window.as_secs_f64().max(1.0) / tabs as f64;
        let range = |count: fn(&Reading) -> u64| {
            let counts = readings.iter().map(count);
            (counts.clone().min().unwrap_or(0), counts.max().unwrap_or(0))
        };
        Self {
            device: device.into(),
            tabs,
            peak: last.peak,
            bursts: rate(last.bursts - first.bursts),
            openings: rate(last.opened - first.opened),
            streams: range(|reading| reading.streams),
            peers: range(|reading| reading.peers),
        }
    }

    /// What is wrong with it, if the app usually behaves as in `usual`. With nothing there, only floors count.
    fn excess(&self, usual: &[Self], check: Check) -> Option<String> {
        let device = &self.device;
        let most = |measure: fn(&Self) -> f64| usual.iter().map(measure).fold(0.0, f64::max);
        let alike = || usual.iter().filter(|other| other.tabs == self.tabs);
        let storm = |what: &str, floor: f64, measure: fn(&Self) -> f64| {
            let (rate, usual) = (measure(self), most(measure));
            let reason = format!("a storm: {device} keeps up {rate:.1} {what} a second, and {usual:.1} with no faults");
            (rate >= floor.max(usual * FACTOR)).then_some(reason)
        };
        let pile_up = |what: &str, count: u64, usual: Option<u64>, allowed: u64| {
            let reason = format!("a pile-up: {device} holds {count} {what}, and {} with no faults", usual.unwrap_or(0));
            (count > allowed).then_some(reason)
        };
        let (streams, peers) = (alike().map(|other| other.streams.1).max(), alike().map(|other| other.peers.1).max());
        match check {
            Check::Storm if self.peak >= storm_rate(usual) => {
                Some(format!("a storm: {device} exchanges messages without end, at {} a second or more", self.peak))
            }
            Check::Storm => storm("messages", BURST_FLOOR, |usage| usage.bursts)
                .or_else(|| storm("new connections", OPENING_FLOOR, |usage| usage.openings)),
            // Two peers that call each other at once may rightly end with two connections.
            _ => pile_up("WebSockets and event streams", self.streams.0, streams, streams.unwrap_or(0).max(1))
                .or_else(|| pile_up("peer connections", self.peers.0, peers, 2 * peers.unwrap_or(0).max(1))),
        }
    }
}

/// The kind of failure and its reason, if any device fails one of the `checks`.
pub(super) fn first_excess(
    usage: &[Usage],
    usual: &[Usage],
    checks: &BTreeSet<Check>,
) -> Option<(&'static str, String)> {
    let made =
        [(Check::Storm, "storm"), (Check::PileUp, "pile-up")].into_iter().filter(|(check, _)| checks.contains(check));
    made.filter_map(|(check, kind)| Some((kind, usage.iter().find_map(|usage| usage.excess(usual, check))?))).next()
}

/// The bursts a second that end a run at any step.
pub(super) fn storm_rate(usual: &[Usage]) -> u64 {
    (usual.iter().map(|usage| usage.peak).max().unwrap_or(0) * FACTOR as u64).clamp(PEAK_LIMITS.0, PEAK_LIMITS.1)
}

/// The same for a control run.
pub(super) const CONTROL_STORM_RATE: u64 = PEAK_LIMITS.1;

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(tabs: usize, bursts: u64, streams: [u64; 2]) -> Usage {
        let readings = [(0, streams[0]), (bursts, streams[1])];
        let readings = readings.map(|(bursts, streams)| Reading { bursts, streams, ..Reading::default() });
        Usage::over("A", tabs, &readings, Duration::from_secs(10))
    }

    #[test]
    fn a_storm_is_above_the_floor_and_ten_times_the_usual() {
        let is_storm =
            |bursts, usual| usage(1, bursts, [1, 1]).excess(&[usage(1, usual, [1, 1])], Check::Storm).is_some();
        assert_eq!(
            [is_storm(49, 0), is_storm(50, 0), is_storm(1999, 200), is_storm(2000, 200)],
            [false, true, false, true]
        );
    }

    #[test]
    fn a_pile_up_lasts_and_is_not_explained_by_tabs() {
        let usual = [usage(1, 0, [1, 1]), usage(2, 0, [2, 2])];
        let is_pile_up = |tabs, streams| usage(tabs, 0, streams).excess(&usual, Check::PileUp).is_some();
        assert_eq!([is_pile_up(1, [2, 2]), is_pile_up(1, [2, 1]), is_pile_up(2, [2, 2])], [true, false, false]);
    }
}
