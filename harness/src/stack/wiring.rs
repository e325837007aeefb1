//! Makes each service's ports appear on the loopback of every other host, through that host's link.
//!
//! A port appears only while something listens behind it, so that a client is refused just when it would be in the field.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use tokio_util::task::AbortOnDropHandle;

use super::replica::Replica;
use crate::lab::{Lab, Link};
use crate::net::{Host, Route};

const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// From here up, Linux picks ports for clients. Such a UDP socket is no server, unless the config says so.
const FIRST_CLIENT_PORT: u16 = 32_768;

/// Clones share it.
#[derive(Clone)]
pub(super) struct Wiring(Arc<Mutex<Vec<WiredHost>>>);

struct WiredHost {
    /// None for the lab's own network, where a test's code may want to reach the services.
    replica: Option<Replica>,
    host: Host,
    link: Link,
    /// The other services' ports that appear here.
    tcp: BTreeMap<u16, Vec<AbortOnDropHandle<()>>>,
    udp: BTreeSet<u16>,
}

impl Wiring {
    /// Keeps up with the ports that services open, until the returned task is dropped.
    pub fn start(lab: &Lab, replicas: &[Replica], seed: u64) -> (Self, AbortOnDropHandle<()>) {
        let wired = |replica: Option<&Replica>, host: &Host, link: Link| WiredHost {
            replica: replica.cloned(),
            host: host.clone(),
            link,
            tcp: BTreeMap::new(),
            udp: BTreeSet::new(),
        };
        let own = wired(None, &Host::default(), Link::of_service(lab.network(), "lab-link", &Host::default(), seed));
        let others =
            replicas.iter().map(|replica| wired(Some(replica), &replica.destination.host, replica.link.clone()));
        let wiring = Self(Arc::new(Mutex::new(others.chain([own]).filter(|_| !lab.is_portable()).collect())));
        let (kept, lab, all_are_traced) =
            (wiring.clone(), lab.clone(), replicas.iter().all(|replica| replica.service.clock));
        let task = tokio::spawn(async move {
            while !lab.is_portable() {
                lab.clock().until_a_port_may_be_new(all_are_traced).await;
                kept.update().await;
            }
        });
        (wiring, AbortOnDropHandle::new(task))
    }

    /// The services' UDP sockets, each with a route to its service.
    pub fn udp_servers(&self) -> Vec<(Route, SocketAddr)> {
        let hosts = self.0.lock().expect("no holder panics");
        let servers = hosts.iter().flat_map(|host| host.servers("udp")).filter(|(replica, _)| replica.number == 1);
        let by_port = servers.map(|(replica, address)| {
            (address.port(), (Route { port: address.port(), ..replica.route.clone() }, address))
        });
        BTreeMap::from_iter(by_port).into_values().collect()
    }

    /// Call it when who listens, or who may reach whom, has changed.
    pub async fn update(&self) {
        let closing = self.open_and_close();
        closing.iter().for_each(AbortOnDropHandle::abort);
        futures_util::future::join_all(closing).await;
    }

    /// Returns the listeners that are no longer wanted.
    fn open_and_close(&self) -> Vec<AbortOnDropHandle<()>> {
        let udp_servers = self.udp_servers();
        let mut hosts = self.0.lock().expect("no holder panics");
        let tcp_servers = hosts.iter().flat_map(|host| host.servers("tcp"));
        let routes = BTreeMap::from_iter(
            tcp_servers
                .map(|(replica, address)| (address.port(), Route { port: address.port(), ..replica.route.clone() })),
        );
        let declared = BTreeSet::from_iter(
            hosts.iter().flat_map(|host| &host.replica).flat_map(|replica| replica.service.declared_ports()),
        );
        let mut closing = Vec::new();
        for WiredHost { replica, host, link, tcp, udp } in hosts.iter_mut() {
            let is_others = |route: &Route| {
                replica.as_ref().is_none_or(|own| {
                    own.service.name != route.service && !own.service.declared_ports().any(|port| port == route.port)
                })
            };
            let wanted =
                |port: &u16| routes.get(port).filter(|route| is_others(route) && !link.reachable(route).is_empty());
            closing.extend(tcp.extract_if(.., |port, _| wanted(port).is_none()).flat_map(|(_, listeners)| listeners));
            for route in Vec::from_iter(routes.keys().filter(|port| !tcp.contains_key(port)).filter_map(wanted)) {
                // A service may have this port itself, and then keeps it.
                let listeners =
                    LOOPBACKS.into_iter().map_while(|loopback| host.listen((loopback, route.port).into()).ok());
                let listeners =
                    Vec::from_iter(listeners.map(|listener| AbortOnDropHandle::new(link.forward(listener, route))));
                if !listeners.is_empty() {
                    tcp.insert(route.port, listeners);
                }
            }
            for (route, server) in
                udp_servers.iter().filter(|(route, _)| route.port < FIRST_CLIENT_PORT || declared.contains(&route.port))
            {
                let relay = |loopback| link.relay_udp((host, (loopback, route.port).into()), route, *server).ok();
                if is_others(route) && !udp.contains(&route.port) && LOOPBACKS.into_iter().map_while(relay).count() > 0
                {
                    udp.insert(route.port);
                }
            }
        }
        closing
    }
}

impl WiredHost {
    /// The sockets that its own service has opened.
    fn servers(&self, protocol: &str) -> Vec<(&Replica, SocketAddr)> {
        let Some(replica) = &self.replica else { return Vec::new() };
        let is_relayed = |port| if protocol == "tcp" { self.tcp.contains_key(&port) } else { self.udp.contains(&port) };
        let own = self.host.open_ports(protocol).into_iter().filter(|open| !is_relayed(open.address.port()));
        own.map(|open| (replica, open.address)).collect()
    }
}
