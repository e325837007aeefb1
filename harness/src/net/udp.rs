//! A UDP link in user space, with seeded loss, delay, jitter and reordering.
//!
//! Kernels without `netem` can't delay packets, and none drops the same ones twice.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::UdpSocket;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::host::Host;
use super::impairment::{Impairer, Impairment, PacketCounts};
use super::network::LabNetwork;
use crate::clock::Clock;

/// Relays datagrams between any number of clients and one server, until it is dropped.
pub struct UdpLink {
    address: SocketAddr,
    impairer: Arc<Mutex<Impairer>>,
    _relay: AbortOnDropHandle<()>,
}

impl UdpLink {
    /// Makes `server` appear at `address` on `host`.
    pub fn new(network: &LabNetwork, host: &Host, address: SocketAddr, server: SocketAddr) -> Result<Self> {
        let front =
            host.run(|| std::net::UdpSocket::bind(address)).with_context(|| format!("can't relay UDP {address}"))?;
        let impairer = Impairer::new(0, Impairment::default());
        let (address, impairer) = (front.local_addr()?, Arc::new(Mutex::new(impairer)));
        let (front, network, shared) = (with_large_buffer(front)?, network.clone(), impairer.clone());
        let relay = tokio::spawn(async move {
            if let Err(error) = relay(&network.clock, front, server, shared).await {
                network.sandbox.raise_alarm(error.context("a UDP link failed"));
            }
        });
        Ok(Self { address, impairer, _relay: AbortOnDropHandle::new(relay) })
    }

    /// Where clients should send.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Applies to datagrams that enter from now on. `seed` decides which of them it hits.
    pub fn impair(&self, seed: u64, impairment: Impairment) {
        let mut impairer = self.impairer.lock().expect("no holder panics");
        impairer.counts = std::mem::replace(&mut *impairer, Impairer::new(seed, impairment)).counts;
    }

    /// The proof that the impairment happened.
    pub fn counts(&self) -> PacketCounts {
        self.impairer.lock().expect("no holder panics").counts
    }
}

/// With as large a buffer as the system allows, so that the link loses only what it counts.
fn with_large_buffer(socket: std::net::UdpSocket) -> Result<Arc<UdpSocket>> {
    let _ = setsockopt(&socket, sockopt::RcvBuf, &(4 << 20));
    socket.set_nonblocking(true)?;
    Ok(Arc::new(UdpSocket::from_std(socket)?))
}

async fn relay(clock: &Clock, front: Arc<UdpSocket>, server: SocketAddr, impairer: Arc<Mutex<Impairer>>) -> Result<()> {
    let mut backs = HashMap::new();
    let mut returns = JoinSet::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        let (length, client) = front.recv_from(&mut buffer).await?;
        let back = match backs.entry(client) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let loopback: std::net::IpAddr =
                    if server.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
                let back = with_large_buffer(std::net::UdpSocket::bind((loopback, 0))?)?;
                let (clock, impairer, front, listener) = (clock.clone(), impairer.clone(), front.clone(), back.clone());
                returns.spawn(async move {
                    let mut buffer = vec![0; 1 << 16];
                    while let Ok(length) = listener.recv(&mut buffer).await {
                        pass(&clock, &impairer, 1, &buffer[..length], &front, client).await;
                    }
                });
                new.insert(back)
            }
        };
        pass(clock, &impairer, 0, &buffer[..length], back, server).await;
    }
}

async fn pass(
    clock: &Clock,
    impairer: &Mutex<Impairer>,
    direction: usize,
    datagram: &[u8],
    from: &Arc<UdpSocket>,
    to: SocketAddr,
) {
    let hold = impairer.lock().expect("no holder panics").delay_of(direction, clock.now());
    match hold {
        None => {}
        Some(Duration::ZERO) => drop(from.send_to(datagram, to).await),
        Some(hold) => {
            let (clock, from, datagram) = (clock.clone(), from.clone(), datagram.to_vec());
            tokio::spawn(async move {
                clock.sleep(hold).await;
                from.send_to(&datagram, to).await
            });
        }
    }
}
