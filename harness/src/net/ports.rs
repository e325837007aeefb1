//! Which ports are free or in use, and connecting to one.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Result, bail};
use tokio::net::TcpStream;

use super::network::LabNetwork;

impl LabNetwork {
    fn port_claim(&self, port: u16) -> io::Result<File> {
        File::create(self.sandbox.scratch().with_file_name(format!("port-{port}")))
    }

    /// Portable labs share one loopback. This waits until no other of them uses any of `ports`.
    pub(crate) async fn await_ports(&self, ports: std::collections::BTreeSet<u16>) -> Result<()> {
        for port in ports.into_iter().filter(|_| self.sandbox.is_portable()) {
            let claim = self.port_claim(port)?;
            let claim = tokio::task::spawn_blocking(move || claim.lock().map(|()| claim)).await??;
            self.port_claims.lock().expect("no holder panics").push(claim);
        }
        Ok(())
    }

    /// A TCP port that no other lab, and no outgoing connection, will take.
    pub(crate) fn free_port(&self) -> Result<u16> {
        // Below the ranges from which systems pick ports by themselves.
        for port in 20_000..30_000 {
            let claim = self.port_claim(port)?;
            if claim.try_lock().is_ok()
                && std::net::TcpStream::connect(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).is_err()
            {
                self.port_claims.lock().expect("no holder panics").push(claim);
                return Ok(port);
            }
        }
        bail!("no port from 20000 to 29999 is free")
    }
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

/// The UDP ports that are bound on the lab's own network.
pub(crate) fn bound_udp_ports() -> Vec<SocketAddr> {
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
