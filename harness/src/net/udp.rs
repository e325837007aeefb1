//! A UDP link in user space, with seeded loss, delay, jitter and reordering.
//!
//! Kernels without `netem` can't delay packets, and none drops the same ones twice.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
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

/// A client that has been silent for longer no longer counts as connected.
const FLOW_LIFE: Duration = Duration::from_secs(30);

/// Relays datagrams between any number of clients and one server, until it is dropped.
pub struct UdpLink {
    address: SocketAddr,
    relay: Arc<Relay>,
    _task: AbortOnDropHandle<()>,
}

struct Relay {
    clock: Clock,
    front: Arc<UdpSocket>,
    impairer: Mutex<Impairer>,
    flows: Mutex<HashMap<SocketAddr, Flow>>,
}

/// The datagrams of one client.
#[derive(Clone)]
struct Flow {
    to_server: Arc<UdpSocket>,
    last_sent: Duration,
    /// For each direction: towards the server, and back.
    silent: [bool; 2],
}

impl UdpLink {
    /// Makes a server appear at an address on another host. Each is a host with an address there.
    pub fn new(
        network: &LabNetwork,
        (host, address): (&Host, SocketAddr),
        server: (&Host, SocketAddr),
    ) -> Result<Self> {
        let front =
            host.run(|| std::net::UdpSocket::bind(address)).with_context(|| format!("can't relay UDP {address}"))?;
        let (address, impairer) = (front.local_addr()?, Mutex::new(Impairer::new(0, Impairment::default())));
        let relay = Arc::new(Relay {
            clock: network.clock.clone(),
            front: with_large_buffer(front)?,
            impairer,
            flows: Mutex::default(),
        });
        let (running, sandbox) = (relay.clone().run(server.0.clone(), server.1), network.sandbox.clone());
        let task = tokio::spawn(async move {
            if let Err(error) = running.await {
                sandbox.raise_alarm(error.context("a UDP link failed"));
            }
        });
        Ok(Self { address, relay, _task: AbortOnDropHandle::new(task) })
    }

    /// Where clients should send.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Applies to datagrams that enter from now on. `seed` decides which of them it hits.
    pub fn impair(&self, seed: u64, impairment: Impairment) {
        let mut impairer = locked(&self.relay.impairer);
        impairer.counts = std::mem::replace(&mut *impairer, Impairer::new(seed, impairment)).counts;
    }

    /// Drops for good what the present clients send, or are sent. Returns how many there are.
    pub fn silence(&self, directions: [bool; 2]) -> usize {
        let (mut flows, now) = (locked(&self.relay.flows), self.relay.clock.now());
        let live = flows.values_mut().filter(|flow| now < flow.last_sent + FLOW_LIFE);
        live.map(|flow| flow.silent = [0, 1].map(|way| flow.silent[way] || directions[way])).count()
    }

    /// The proof that the impairment happened.
    pub fn counts(&self) -> PacketCounts {
        locked(&self.relay.impairer).counts
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

/// With as large a buffer as the system allows, so that the link loses only what it counts.
fn with_large_buffer(socket: std::net::UdpSocket) -> Result<Arc<UdpSocket>> {
    let _ = setsockopt(&socket, sockopt::RcvBuf, &(4 << 20));
    socket.set_nonblocking(true)?;
    Ok(Arc::new(UdpSocket::from_std(socket)?))
}

impl Relay {
    async fn run(self: Arc<Self>, host: Host, server: SocketAddr) -> Result<()> {
        let (mut returns, mut buffer) = (JoinSet::new(), vec![0; 1 << 16]);
        loop {
            let (length, client) = self.front.recv_from(&mut buffer).await?;
            let flow = match locked(&self.flows).entry(client) {
                Entry::Occupied(mut known) => {
                    known.get_mut().last_sent = self.clock.now();
                    known.get().clone()
                }
                Entry::Vacant(new) => {
                    let socket = host.run(|| std::net::UdpSocket::bind((server.ip(), 0)))?;
                    socket.connect(server)?;
                    let to_server = with_large_buffer(socket)?;
                    returns.spawn(self.clone().carry_back(to_server.clone(), client));
                    new.insert(Flow { to_server, last_sent: self.clock.now(), silent: [false; 2] }).clone()
                }
            };
            if !flow.silent[0] {
                self.pass(0, &buffer[..length], &flow.to_server, None).await;
            }
        }
    }

    async fn carry_back(self: Arc<Self>, from_server: Arc<UdpSocket>, client: SocketAddr) {
        let mut buffer = vec![0; 1 << 16];
        loop {
            // An error says that the server was away.
            let Ok(length) = from_server.recv(&mut buffer).await else { continue };
            if !locked(&self.flows)[&client].silent[1] {
                self.pass(1, &buffer[..length], &self.front, Some(client)).await;
            }
        }
    }

    async fn pass(&self, direction: usize, datagram: &[u8], from: &Arc<UdpSocket>, to: Option<SocketAddr>) {
        let Some(hold) = locked(&self.impairer).delay_of(direction, self.clock.now()) else { return };
        let (clock, from, datagram) = (self.clock.clone(), from.clone(), datagram.to_vec());
        let send = async move {
            if !hold.is_zero() {
                clock.sleep(hold).await;
            }
            match to {
                Some(to) => from.send_to(&datagram, to).await,
                None => from.send(&datagram).await,
            }
        };
        if hold.is_zero() { _ = send.await } else { _ = tokio::spawn(send) }
    }
}
