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

use super::{Host, Lab, Random};

/// What a link does to each datagram, in each direction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Impairment {
    /// The share that is dropped, from 0 to 1.
    pub loss: f64,
    /// Added to every datagram.
    pub delay: Duration,
    /// Up to this much more is added at random, without changing the order.
    pub jitter: Duration,
    /// The share that is held back for 5 ms more, so that later datagrams overtake it.
    pub reorder: f64,
}

/// What a link has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UdpCounts {
    /// Datagrams that entered the link.
    pub seen: u64,
    /// Those that it dropped.
    pub dropped: u64,
    /// Those that it delayed.
    pub delayed: u64,
    /// Those that it held back behind later ones.
    pub reordered: u64,
}

/// Decides each datagram's fate. Pure.
pub(super) struct Dice {
    pub impairment: Impairment,
    pub counts: UdpCounts,
    /// For each direction: its own stream, and when its last datagram in order leaves.
    directions: [(Random, Duration); 2],
}

impl Dice {
    pub fn new(seed: u64, impairment: Impairment) -> Self {
        let directions = ["out", "back"].map(|name| (Random::new(seed, name), Duration::ZERO));
        Self { impairment, counts: UdpCounts::default(), directions }
    }

    /// How long to hold a datagram that arrives `now`; `None` drops it.
    pub fn roll(&mut self, direction: usize, now: Duration) -> Option<Duration> {
        let Impairment { loss, delay, jitter, reorder } = self.impairment;
        let (random, last_departure) = &mut self.directions[direction];
        self.counts.seen += 1;
        if random.chance(loss) {
            self.counts.dropped += 1;
            return None;
        }
        let jitter = Duration::from_micros(random.below(jitter.as_micros() as u64 + 1));
        *last_departure = (now + delay + jitter).max(*last_departure);
        let mut hold = *last_departure - now;
        if random.chance(reorder) {
            self.counts.reordered += 1;
            hold += Duration::from_millis(5);
        }
        self.counts.delayed += u64::from(!hold.is_zero());
        Some(hold)
    }
}

/// Relays datagrams between any number of clients and one server, until it is dropped.
pub struct UdpLink {
    address: SocketAddr,
    dice: Arc<Mutex<Dice>>,
    _relay: AbortOnDropHandle<()>,
}

impl UdpLink {
    /// Makes `server` appear at `address` on `host`.
    pub fn new(lab: &Lab, host: &Host, address: SocketAddr, server: SocketAddr) -> Result<Self> {
        let front =
            host.run(|| std::net::UdpSocket::bind(address)).with_context(|| format!("can't relay UDP {address}"))?;
        let dice = Dice::new(0, Impairment::default());
        let (address, dice) = (front.local_addr()?, Arc::new(Mutex::new(dice)));
        let (front, lab, shared) = (roomy(front)?, lab.clone(), dice.clone());
        let relay = tokio::spawn(async move {
            if let Err(error) = relay(&lab, front, server, shared).await {
                lab.alarm(crate::journal::Verdict::Error, format!("a UDP link failed: {error:#}"));
            }
        });
        Ok(Self { address, dice, _relay: AbortOnDropHandle::new(relay) })
    }

    /// Where clients should send.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Applies to datagrams that enter from now on. `seed` decides which of them it hits.
    pub fn impair(&self, seed: u64, impairment: Impairment) {
        let mut dice = self.dice.lock().expect("no holder panics");
        *dice = Dice { counts: dice.counts, ..Dice::new(seed, impairment) };
    }

    /// The proof that the impairment happened.
    pub fn counts(&self) -> UdpCounts {
        self.dice.lock().expect("no holder panics").counts
    }
}

/// The UDP ports that are bound on the lab's own network.
pub(crate) fn bound_ports() -> Vec<SocketAddr> {
    let mut bound = std::collections::BTreeMap::new();
    // IPv4 last, so that it wins where a port is bound in both.
    for (table, loopback) in
        [("udp6", Ipv6Addr::LOCALHOST.into()), ("udp", std::net::IpAddr::from(Ipv4Addr::LOCALHOST))]
    {
        let rows = std::fs::read_to_string(format!("/proc/self/net/{table}")).unwrap_or_default();
        let ports = rows
            .lines()
            .filter_map(|row| u16::from_str_radix(row.split_whitespace().nth(1)?.rsplit_once(':')?.1, 16).ok());
        bound.extend(ports.map(|port| (port, SocketAddr::new(loopback, port))));
    }
    bound.into_values().collect()
}

/// With as large a buffer as the system allows, so that the link loses only what it counts.
fn roomy(socket: std::net::UdpSocket) -> Result<Arc<UdpSocket>> {
    let _ = setsockopt(&socket, sockopt::RcvBuf, &(4 << 20));
    socket.set_nonblocking(true)?;
    Ok(Arc::new(UdpSocket::from_std(socket)?))
}

async fn relay(lab: &Lab, front: Arc<UdpSocket>, server: SocketAddr, dice: Arc<Mutex<Dice>>) -> Result<()> {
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
                let back = roomy(std::net::UdpSocket::bind((loopback, 0))?)?;
                let (lab, dice, front, listener) = (lab.clone(), dice.clone(), front.clone(), back.clone());
                returns.spawn(async move {
                    let mut buffer = vec![0; 1 << 16];
                    while let Ok(length) = listener.recv(&mut buffer).await {
                        pass(&lab, &dice, 1, &buffer[..length], &front, client).await;
                    }
                });
                new.insert(back)
            }
        };
        pass(lab, &dice, 0, &buffer[..length], back, server).await;
    }
}

async fn pass(lab: &Lab, dice: &Mutex<Dice>, direction: usize, datagram: &[u8], from: &Arc<UdpSocket>, to: SocketAddr) {
    let hold = dice.lock().expect("no holder panics").roll(direction, lab.clock().now());
    match hold {
        None => {}
        Some(Duration::ZERO) => drop(from.send_to(datagram, to).await),
        Some(hold) => {
            let (lab, from, datagram) = (lab.clone(), from.clone(), datagram.to_vec());
            tokio::spawn(async move {
                lab.clock().sleep(hold).await;
                from.send_to(&datagram, to).await
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn departures(seed: u64, impairment: Impairment) -> (Vec<Option<Duration>>, UdpCounts) {
        let mut dice = Dice::new(seed, impairment);
        let arrivals = (0..2000).map(Duration::from_millis);
        (arrivals.map(|now| Some(now + dice.roll(0, now)?)).collect(), dice.counts)
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(32))]
        #[test]
        fn loss_is_seeded_counted_and_near_its_rate(seed: u64, loss in 0.0..1.0) {
            let impairment = Impairment { loss, ..Impairment::default() };
            let (times, counts) = departures(seed, impairment);
            assert_eq!(times, departures(seed, impairment).0);
            assert_eq!(times.iter().filter(|time| time.is_none()).count() as u64, counts.dropped);
            assert!((counts.dropped as f64 / 2000.0 - loss).abs() < 0.06);
        }

        #[test]
        fn only_reordering_changes_the_order(seed: u64, jitter in 0..50u64) {
            let jittery = Impairment { jitter: Duration::from_millis(jitter), ..Impairment::default() };
            assert!(departures(seed, jittery).0.is_sorted());
            assert!(!departures(seed, Impairment { reorder: 0.1, ..jittery }).0.is_sorted());
        }
    }
}
