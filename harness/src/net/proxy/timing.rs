//! When what is sent on a link arrives, and in which order within one instant.

use std::time::Duration;

use super::http::RequestKey;
use super::link::Link;
use super::route::{Direction, Route};
use crate::journal::Verdict;

/// With no delay at all, two ends that answer each other would stop time for good.
const LEAST_DELAY: Duration = Duration::from_millis(1);
/// After this many bursts, and each doubling of them, a link loses its delay for a moment. Two ends that answer each
/// other without end then show as a storm, where they would otherwise make the run crawl.
const FIRST_PROBE: u64 = 1024;
const PROBE_TIME: Duration = Duration::from_secs(4);

impl Link {
    /// Sets the time that a crossing takes, one way. Up to a quarter more is added at random, in order.
    pub(crate) fn set_delay(&self, delay: Duration) {
        self.change(|state| state.delay = delay);
    }

    pub(crate) fn delay(&self) -> Duration {
        self.state().delay
    }

    /// Until this lab time, only WebSockets are delayed. A dev server sends a page as hundreds of files, which
    /// would take minutes, and no app recovers from a fault that hits them.
    pub(crate) fn load_page_until(&self, end: Duration) {
        self.state().loads_until = end;
    }

    /// `number` is the connection's, or 0 for one that has yet to open.
    fn delay_on(&self, route: &Route, number: u64) -> Duration {
        let (state, now) = (self.state(), self.0.network.clock.now());
        let (is_hot_reload, is_upgraded) =
            state.open.get(&number).map_or((false, false), |open| (open.hot_reload, open.upgraded));
        if route.spared
            || is_hot_reload
            || now < state.loads_until && !is_upgraded
            || state.delay <= LEAST_DELAY
            || now < state.undelayed_until
        {
            return LEAST_DELAY;
        }
        let jitter = self.0.order.fork(now.as_nanos() as u64).below(state.delay.as_millis() as u64 / 4 + 1);
        state.delay + Duration::from_millis(jitter)
    }

    /// The lab time at which what is sent now arrives.
    pub(super) fn arrival(&self, route: &Route, number: u64) -> Duration {
        self.0.network.clock.now() + self.delay_on(route, number)
    }

    /// Opening a connection takes a round trip.
    pub(super) fn end_of_handshake(&self, route: &Route) -> Duration {
        self.0.network.clock.now() + self.delay_on(route, 0) * 2 - LEAST_DELAY
    }

    /// The order follows from the seed, the time, the link and the request. It must not follow from the connection's
    /// number, which a browser gives out by chance, unless there is no request to go by.
    pub(super) async fn take_turn(&self, route: &Route, way: Direction, due: Duration, key: RequestKey, number: u64) {
        let place = if self.state().service_host.is_some() { number } else { key.content };
        let order = self.0.order.fork(u64::from(route.port) << 1 | way as u64).fork(due.as_nanos() as u64);
        self.0.network.clock.turn(due, order.fork(key.shape).next() & !0xffff | place << 1 & 0xffff).await;
    }

    pub(super) fn count_burst(&self, route: &Route, number: u64) {
        self.0.traffic.notify_waiters();
        let (mut state, now) = (self.state(), self.0.network.clock.now());
        if route.spared || state.open.get(&number).is_some_and(|open| open.hot_reload) {
            return;
        }
        state.meter.count_burst(now.as_secs());
        if state.storm_rate.is_some() && state.meter.bursts >= FIRST_PROBE && state.meter.bursts.is_power_of_two() {
            state.undelayed_until = now + PROBE_TIME;
        }
        let peak = state.meter.peak;
        if state.storm_rate.take_if(|rate| peak >= *rate).is_some() {
            let reason = format!("a storm: {} and {} exchange messages without end", self.0.name, route.service);
            self.0.network.sandbox.raise_alarm(Verdict::Fail.because(reason));
        }
    }
}
