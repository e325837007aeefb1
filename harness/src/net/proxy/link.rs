//! A link's state, and the faults that can be done to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};

use super::route::{Direction, Route};
use crate::clock::Pacing;
use crate::journal::Event;
use crate::net::network::LabNetwork;
use crate::net::ports::dial;
use crate::random::Random;

/// The longest that a service on real time is taken to work on one answer. Some messages never get one.
const ANSWER_LIMIT: std::time::Duration = std::time::Duration::from_secs(30);

/// What has been done to one connection. Nothing ever mends it.
#[derive(Clone, Copy, Default)]
pub(super) struct Damage {
    pub silent: [bool; 2],
    /// Whether to reset the device's end, and the service's.
    pub reset: [bool; 2],
}

pub(super) struct Open {
    pub route: Arc<Route>,
    pub damage: watch::Sender<Damage>,
    pub hot_reload: bool,
    /// It has stopped being HTTP, and so is the app's and not the browser's pool's.
    pub upgraded: bool,
}

#[derive(Default)]
pub(super) struct State {
    pub open: BTreeMap<u64, Open>,
    pub opened: u64,
    pub offline: bool,
    pub last_exchange: String,
    pub unreachable: BTreeSet<String>,
}

/// The TCP traffic of one device. Each fault returns the number of connections that it hit.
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

    /// Drops all bytes on the open connections, both ways and for good. No close gets through either.
    pub fn half_open(&self) -> usize {
        self.damage(None, |damage| damage.silent = [true; 2])
    }

    /// Like [`Link::half_open`], in one direction only.
    pub fn one_way(&self, dropped: Direction) -> usize {
        self.damage(None, |damage| damage.silent[dropped as usize] = true)
    }

    /// Resets both ends of the open connections, half-open ones included.
    pub async fn cut(&self) -> usize {
        let count = self.damage(None, |damage| damage.reset = [true; 2]);
        self.resets_done().await;
        count
    }

    /// Refuses new connections, or stops doing so. Open ones are left as they are.
    pub(crate) fn refuse(&self, refuse: bool) {
        self.state().offline = refuse;
    }

    /// Refuses new connections to `service` and resets the open ones, or lets it be reached again.
    pub(crate) async fn block(&self, service: &str, blocked: bool) -> usize {
        if !blocked {
            self.state().unreachable.remove(service);
            return 0;
        }
        self.state().unreachable.insert(service.into());
        let count = self.damage(Some(service), |damage| damage.reset = [true; 2]);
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

    /// The last HTTP request that was answered, with its status.
    pub(crate) fn last_exchange(&self) -> String {
        self.state().last_exchange.clone()
    }

    fn damage(&self, service: Option<&str>, change: impl Fn(&mut Damage)) -> usize {
        let state = self.state();
        let hit = state.open.values().filter(|open| {
            !open.route.spared && !open.hot_reload && service.is_none_or(|service| open.route.service == service)
        });
        hit.map(|open| open.damage.send_modify(&change)).count()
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

    pub(super) async fn dial(&self, route: &Route) -> std::io::Result<TcpStream> {
        let service = dial(route.port).await?;
        service.set_nodelay(true).map(|()| service)
    }

    /// Lab time must not race past a client's time-outs while a service on real time works on an answer.
    pub(super) fn pace_for(&self, route: &Route) -> Option<Pacing> {
        route.real_time.then(|| self.0.network.clock.pace(ANSWER_LIMIT))
    }

    pub(super) fn note_exchange(&self, number: u64, line: String) {
        self.note(format!("#{number} {line}"));
        self.state().last_exchange = line;
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("no holder panics")
    }

    pub(super) fn note(&self, what: impl std::fmt::Display) {
        self.0.network.sandbox.journal().event(&self.0.name, Event::Connection { text: what.to_string() });
    }
}
