//! A link's state, and the faults that can be done to it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};

use super::meter::Meter;
use super::route::{Destination, Direction, Route};
use crate::clock::Pacing;
use crate::journal::Event;
use crate::net::host::Host;
use crate::net::impairment::Impairment;
use crate::net::network::LabNetwork;
use crate::net::udp::UdpLink;
use crate::random::Random;

/// The longest that a service on real time is taken to work on one answer. Some messages never get one.
const ANSWER_LIMIT: Duration = Duration::from_secs(30);

/// What has been done to one connection. Nothing ever mends it.
#[derive(Clone, Copy, Default)]
pub(super) struct Damage {
    pub silent: [bool; 2],
    /// Whether to reset the device's end, and the service's.
    pub reset: [bool; 2],
}

#[derive(Default)]
pub(super) struct Open {
    pub route: Arc<Route>,
    /// The copy of the service that it leads to.
    pub copy: String,
    pub damage: watch::Sender<Damage>,
    pub hot_reload: bool,
    /// It has stopped being HTTP, and so is the app's and not the browser's pool's.
    pub upgraded: bool,
    /// The WebSockets and event streams that it carries.
    pub streams: u64,
    /// In a recorded run, the step that first damaged it.
    pub damaged_by: Option<String>,
    /// A request on it has yet to be answered in full, or it is no HTTP.
    pub is_in_use: bool,
    /// It is silent, and the device has closed its end.
    pub is_abandoned: bool,
}

#[derive(Default)]
pub(super) struct State {
    pub open: BTreeMap<u64, Open>,
    pub opened: u64,
    pub offline: bool,
    /// Whether the device holds a connection that has gone silent.
    is_half_open: bool,
    pub last_exchange: String,
    /// Services and copies, once for each fault that keeps them out of reach.
    blocked: Vec<String>,
    /// By service.
    pub attempts: BTreeMap<String, u64>,
    last_copy: BTreeMap<String, String>,
    /// The instant of the last choice of a copy, and how many came before it then.
    dialled: (u64, u64),
    /// For a service's link, where that service runs.
    pub service_host: Option<Host>,
    udp: Vec<(Route, UdpLink)>,
    pub delay: Duration,
    pub loads_until: Duration,
    pub undelayed_until: Duration,
    /// By service, the status with which the link answers its requests.
    refusals: BTreeMap<String, u16>,
    pub meter: Meter,
    /// The [`Meter::peak`] at which the cell fails.
    pub storm_rate: Option<u64>,
}

impl State {
    fn reachable<'a>(&self, route: &'a Route) -> Vec<&'a Destination> {
        let is_blocked = |name: &String| !route.spared && self.blocked.contains(name);
        let is_reachable = |copy: &&Destination| {
            !is_blocked(&route.service) && !is_blocked(&copy.name) && !copy.is_stopped.load(Relaxed)
        };
        route.destinations.iter().filter(is_reachable).collect()
    }
}

/// The traffic of one device. Each fault returns the number of connections that it hit.
#[derive(Clone)]
pub struct Link(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub network: LabNetwork,
    pub name: String,
    pub order: Random,
    pub routes: Vec<Arc<Route>>,
    state: Mutex<State>,
    pub traffic: Arc<Notify>,
    pub closed: Notify,
}

impl Link {
    /// `traffic` is notified whenever bytes cross.
    pub(crate) fn new(network: &LabNetwork, name: &str, seed: u64, routes: &[Route], traffic: Arc<Notify>) -> Self {
        let routes = routes.iter().cloned().map(Arc::new).collect();
        let (network, order) = (network.clone(), Random::new(seed, &format!("link {name}")));
        Self(Arc::new(Shared {
            network,
            name: name.into(),
            order,
            routes,
            state: Mutex::default(),
            traffic,
            closed: Notify::new(),
        }))
    }

    /// For a service's link, whose many connections to one port take turns too.
    pub(crate) fn of_service(network: &LabNetwork, name: &str, host: &Host, seed: u64) -> Self {
        let link = Self::new(network, name, seed, &[], Arc::default());
        link.state().service_host = Some(host.clone());
        link
    }

    /// Makes the UDP socket at `server`, of `route`'s service, appear at `address` on `host`.
    pub(crate) fn relay_udp(
        &self,
        (host, address): (&Host, SocketAddr),
        route: &Route,
        server: SocketAddr,
    ) -> anyhow::Result<()> {
        let udp = UdpLink::new(&self.0.network, (host, address), (&route.destinations[0].host, server))?;
        self.change(|state| state.udp.push((route.clone(), udp)));
        Ok(())
    }

    /// Drops all bytes on the open connections, both ways and for good. No close gets through either.
    pub fn half_open(&self) -> usize {
        self.silence(None, [true; 2])
    }

    /// Like [`Link::half_open`], in one direction only.
    pub fn one_way(&self, dropped: Direction) -> usize {
        self.silence(None, [Direction::Up, Direction::Down].map(|direction| direction == dropped))
    }

    /// Resets both ends of the open connections, half-open ones included.
    pub async fn cut(&self) -> usize {
        self.reset(None).await
    }

    /// Refuses new connections, or stops doing so. Open ones are left as they are.
    pub(crate) fn refuse(&self, refuse: bool) {
        self.change(|state| state.offline = refuse);
    }

    /// Refuses new connections to a service or to one copy, or takes one such refusal back.
    pub(crate) fn block(&self, name: &str, blocked: bool) {
        self.change(|state| match state.blocked.iter().position(|known| known == name) {
            _ if blocked => state.blocked.push(name.into()),
            Some(place) => _ = state.blocked.remove(place),
            None => {}
        });
    }

    /// Answers new HTTP requests to `service` with `status`, as a load balancer would, or with `None` stops doing so.
    pub(crate) fn answer_for(&self, service: &str, status: Option<u16>) {
        let refusals = &mut self.state().refusals;
        refusals.remove(service);
        refusals.extend(status.map(|status| (service.into(), status)));
    }

    pub(super) fn refusal(&self, route: &Route) -> Option<u16> {
        self.state().refusals.get(&route.service).copied()
    }

    pub(crate) fn meter(&self) -> Meter {
        self.state().meter
    }

    /// Has the cell fail once the link keeps up so many bursts a second.
    pub(crate) fn fail_at(&self, storm_rate: u64) {
        self.state().storm_rate = Some(storm_rate);
    }

    /// The WebSockets and event streams that still work.
    pub(crate) fn live_streams(&self) -> u64 {
        let is_whole = |open: &&Open| !open.damage.borrow().silent.contains(&true);
        self.state().open.values().filter(is_whole).map(|open| open.streams).sum()
    }

    pub(super) fn count_stream(&self, number: u64) {
        let State { open, meter, .. } = &mut *self.state();
        if let Some(open) = open.get_mut(&number).filter(|open| !open.hot_reload && !open.route.spared) {
            open.streams += 1;
            meter.streams_opened += 1;
        }
    }

    /// The copies that a new connection could go to.
    pub(crate) fn reachable<'a>(&self, route: &'a Route) -> Vec<&'a Destination> {
        self.state().reachable(route)
    }

    /// How many connections to `service` have been asked for.
    pub(crate) fn attempts(&self, service: &str) -> u64 {
        let state = self.state();
        let udp = state.udp.iter().filter(|(route, _)| route.service == service).map(|(_, udp)| udp.counts().seen);
        state.attempts.get(service).into_iter().copied().chain(udp).sum()
    }

    /// `name` is a service or a copy. Without one, every connection is meant.
    pub(crate) fn silence(&self, name: Option<&str>, directions: [bool; 2]) -> usize {
        let count = self
            .damage(name, directions, |damage| damage.silent = [0, 1].map(|way| damage.silent[way] || directions[way]));
        self.note_silence();
        count
    }

    /// No step undoes this fault, so it lasts for as long as the device holds such a connection.
    pub(super) fn note_silence(&self) {
        let mut state = self.state();
        let is_half_open =
            state.open.values().any(|open| open.damage.borrow().silent.contains(&true) && !open.is_abandoned);
        if std::mem::replace(&mut state.is_half_open, is_half_open) != is_half_open {
            self.0.network.sandbox.journal().fault(&self.0.name, "half-open", is_half_open);
        }
    }

    /// UDP has no reset, so its flows go silent.
    pub(crate) async fn reset(&self, name: Option<&str>) -> usize {
        let count = self.damage(name, [true; 2], |damage| damage.reset = [true; 2]);
        self.resets_done().await;
        count
    }

    /// Resets the device's end of each dead HTTP connection. The browser would otherwise load its next
    /// page over a dead socket from its pool, which no app can prevent.
    pub(crate) fn drop_dead_sockets(&self) {
        for open in self.state().open.values().filter(|open| !open.upgraded) {
            open.damage.send_modify(|damage| damage.reset[0] |= damage.silent.contains(&true));
        }
    }

    /// Likewise for those that only wait in the pool. A browser drops them when its machine wakes or changes networks.
    pub(crate) fn drop_idle_sockets(&self) {
        for open in self.state().open.values().filter(|open| !open.is_in_use && open.streams == 0) {
            open.damage.send_modify(|damage| damage.reset[0] |= damage.silent.contains(&true));
        }
    }

    /// The last HTTP request that was answered, with its status.
    pub(crate) fn last_exchange(&self) -> String {
        self.state().last_exchange.clone()
    }

    fn damage(&self, name: Option<&str>, silent_udp: [bool; 2], change: impl Fn(&mut Damage)) -> usize {
        let State { open, udp, .. } = &mut *self.state();
        let is_hit =
            |route: &Route, copy: &str| !route.spared && name.is_none_or(|name| name == route.service || name == copy);
        let tcp = open.values_mut().filter(|open| !open.hot_reload && is_hit(&open.route, &open.copy));
        let udp = udp.iter().filter(|(route, _)| is_hit(route, &route.destinations[0].name));
        let hit = |open: &mut Open| {
            open.damaged_by.get_or_insert_with(|| self.0.network.recorder().present_step());
            open.damage.send_modify(&change);
        };
        tcp.map(hit).count() + udp.map(|(_, udp)| udp.silence(silent_udp)).sum::<usize>()
    }

    /// For a change to who can be reached, which UDP follows at once.
    pub(super) fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        for (route, udp) in &state.udp {
            let is_cut_off = state.offline && !route.spared || state.reachable(route).is_empty();
            udp.impair(
                0,
                Impairment {
                    loss: f64::from(is_cut_off),
                    ..Impairment::delayed_by(state.delay * u32::from(!route.spared))
                },
            );
        }
    }

    async fn resets_done(&self) {
        loop {
            let closed = self.0.closed.notified();
            if self.state().open.values().all(|open| open.damage.borrow().reset != [true; 2]) {
                return;
            }
            closed.await;
        }
    }

    /// Connects to a seeded choice among the copies that can be reached, and returns its name too.
    pub(super) async fn dial(&self, route: &Route) -> std::io::Result<(String, TcpStream)> {
        let mut copies = self.reachable(route);
        if copies.len() > 1 {
            let (mut state, now) = (self.state(), self.0.network.clock.now().as_nanos() as u64);
            state.dialled = (now, if state.dialled.0 == now { state.dialled.1 + 1 } else { 0 });
            let kept =
                copies.iter().position(|copy| route.sticky && state.last_copy.get(&route.service) == Some(&copy.name));
            let drawn = self.0.order.fork(now).fork(state.dialled.1).below(copies.len() as u64) as usize;
            copies.rotate_left(kept.unwrap_or(drawn));
        }
        for copy in copies {
            self.state().last_copy.insert(route.service.clone(), copy.name.clone());
            if let Ok(stream) = copy.host.dial(route.port).await {
                return Ok((copy.name.clone(), stream));
            }
        }
        Err(std::io::ErrorKind::ConnectionRefused.into())
    }

    /// Lab time must not race past a client's time-outs while a service on real time works on an answer.
    pub(super) fn pace_for(&self, route: &Route) -> Option<Pacing> {
        route.real_time.then(|| self.0.network.clock.pace(ANSWER_LIMIT))
    }

    pub(super) fn note_exchange(&self, number: u64, line: String) {
        self.note_unless_recorded(format!("#{number} {line}"));
        self.state().last_exchange = line;
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("no holder panics")
    }

    /// For what a recorded run shows as a message.
    pub(super) fn note_unless_recorded(&self, what: String) {
        if !self.0.network.recorder().is_on() {
            self.note(what);
        }
    }

    pub(super) fn note(&self, what: impl std::fmt::Display) {
        self.0.network.sandbox.journal().event(&self.0.name, Event::Connection { text: what.to_string() });
    }
}
