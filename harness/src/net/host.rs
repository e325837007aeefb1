//! A machine on a lab's network.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use crate::sandbox::namespaces;

/// A network namespace with an address.
#[derive(Clone)]
pub(crate) struct Host {
    pub(super) number: u32,
    pub(super) address: IpAddr,
    pub network: Option<Arc<File>>,
}

impl Host {
    /// The host's address on the lab's network.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// The name of the host's port on the bridge.
    pub(super) fn port(&self) -> String {
        format!("host{}", self.number)
    }

    /// Runs `open` on this host. The sockets that it opens stay there, whichever thread uses them.
    pub(crate) fn run<T>(&self, open: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let Some(network) = &self.network else { return open() };
        let own = File::open("/proc/thread-self/ns/net")?;
        namespaces::enter_network(network)?;
        let opened = open();
        namespaces::enter_network(&own).and(opened)
    }

    /// Listens on this host's `address`.
    pub(crate) fn listen(&self, address: SocketAddr) -> io::Result<tokio::net::TcpListener> {
        let listener = self.run(|| std::net::TcpListener::bind(address))?;
        listener.set_nonblocking(true)?;
        tokio::net::TcpListener::from_std(listener)
    }
}

/// The network on which the calling process runs.
impl Default for Host {
    fn default() -> Self {
        Self { number: 1, address: Ipv4Addr::LOCALHOST.into(), network: None }
    }
}
