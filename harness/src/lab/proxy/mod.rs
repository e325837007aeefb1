//! The fault proxy: one [`Link`] carries all TCP traffic of one device, and breaks it on request.
//!
//! A link knows bytes and routes. It reads HTTP heads for the journal, to spare hot reloading, and to know
//! when a response is owed.

mod connection;
mod http;
mod socks;
mod tls;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};

use super::{Host, Lab, Random};
use crate::config::is_loopback;

/// A service that a link can reach.
#[derive(Clone, Debug, Default)]
pub(crate) struct Route {
    pub service: String,
    /// On the lab's own loopback.
    pub port: u16,
    /// Production names, in lower case, that lead here on any port.
    pub hosts: Vec<String>,
    /// No fault touches it.
    pub spared: bool,
    /// It is not on the shared clock.
    pub real_time: bool,
    /// It speaks TLS itself, so the link must not.
    pub tls: bool,
}

/// One direction of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    /// From the device to the service.
    Up,
    /// From the service to the device.
    Down,
}

/// What has been done to one connection. Nothing ever mends it.
#[derive(Clone, Copy, Default)]
struct Damage {
    silent: [bool; 2],
    /// Whether to reset the device's end, and the service's.
    reset: [bool; 2],
}

struct Open {
    route: Arc<Route>,
    damage: watch::Sender<Damage>,
    hot_reload: bool,
    /// It has stopped being HTTP, and so is the app's and not the browser's pool's.
    upgraded: bool,
}

#[derive(Default)]
struct State {
    open: BTreeMap<u64, Open>,
    opened: u64,
    offline: bool,
    last_exchange: String,
    unreachable: BTreeSet<String>,
}

/// The TCP traffic of one device. Each fault returns the number of connections that it hit.
#[derive(Clone)]
pub struct Link(Arc<Shared>);

struct Shared {
    lab: Lab,
    name: String,
    order: Random,
    routes: Vec<Arc<Route>>,
    state: Mutex<State>,
    traffic: Arc<Notify>,
    closed: Notify,
}

impl Link {
    /// `traffic` is notified whenever bytes cross.
    pub(crate) fn new(lab: &Lab, name: &str, seed: u64, routes: &[Route], traffic: Arc<Notify>) -> Self {
        let routes = routes.iter().cloned().map(Arc::new).collect();
        let (lab, order) = (lab.clone(), Random::new(seed, &format!("link {name}")));
        Self(Arc::new(Shared {
            lab,
            name: name.into(),
            order,
            routes,
            state: Mutex::default(),
            traffic,
            closed: Notify::new(),
        }))
    }

    /// Serves SOCKS5 on `host`'s loopback, and returns the address.
    pub(crate) fn serve_socks(&self, host: &Host) -> Result<SocketAddr> {
        self.serve(host.listen((Ipv4Addr::LOCALHOST, 0).into())?, None)
    }

    /// Carries each connection that `listener` accepts to the service on `port`.
    pub(crate) fn forward(&self, listener: TcpListener, port: u16) -> Result<SocketAddr> {
        self.serve(listener, Some(port))
    }

    fn serve(&self, listener: TcpListener, port: Option<u16>) -> Result<SocketAddr> {
        let (address, link) = (listener.local_addr()?, self.clone());
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((device, _)) => drop(tokio::spawn(connection::carry(link.clone(), device, port))),
                    Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        return link
                            .0
                            .lab
                            .alarm(crate::journal::Verdict::Error, format!("the fault proxy failed: {error}"));
                    }
                }
            }
        });
        Ok(address)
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

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("no holder panics")
    }

    fn note(&self, what: impl std::fmt::Display) {
        self.0.lab.note(&self.0.name, what);
    }
}

/// Finds the service that a page means by `host` and `port`.
fn resolve<'a>(routes: &'a [Arc<Route>], host: &str, port: u16) -> Option<&'a Arc<Route>> {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let named: Vec<_> = routes.iter().filter(|route| route.hosts.contains(&host)).collect();
    let by_name = named.iter().find(|route| route.port == port).or(named.first()).copied();
    by_name.or_else(|| routes.iter().find(|route| route.port == port && is_loopback(&host)))
}

/// Connects to a port of the lab's own loopback. A server told to use `localhost` may be on either address.
pub(crate) async fn dial(port: u16) -> std::io::Result<TcpStream> {
    let addresses: [SocketAddr; 2] = [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    let stream = TcpStream::connect(&addresses[..]).await?;
    // A port that nobody listens on can be picked as the source too, and then answers itself.
    if stream.local_addr()?.port() == port {
        stream.set_zero_linger()?;
        return Err(std::io::ErrorKind::ConnectionRefused.into());
    }
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_mapped_names_lead_anywhere() {
        let route = |service: &str, port, hosts: &[&str]| {
            Arc::new(Route {
                service: service.into(),
                port,
                hosts: hosts.iter().map(|host| host.to_string()).collect(),
                ..Route::default()
            })
        };
        let routes =
            [route("sync", 1234, &["example.com"]), route("api", 81, &["example.com"]), route("site", 8080, &[])];
        let service = |host, port| resolve(&routes, host, port).map(|route| route.service.as_str());
        assert_eq!(service("Example.com.", 443), Some("sync"));
        assert_eq!(service("example.com", 81), Some("api"));
        assert_eq!(service("::1", 8080), Some("site"));
        assert_eq!(service("localhost", 22), None);
        assert_eq!(service("example.org", 8080), None);
    }
}
