//! Which ports are free or in use, and connecting to one.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Result, bail};
use tokio::net::{TcpSocket, TcpStream};

use super::host::Host;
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

/// A socket in the kernel's table.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(crate) struct SocketRow {
    /// Where it can be reached from its own host.
    pub address: SocketAddr,
    /// 0 if it waits for whoever comes.
    pub remote_port: u16,
    /// For keep-alive, or for sending again.
    pub has_a_timer: bool,
    pub inode: u64,
}

impl Host {
    /// Connects to a port of its loopback. A server told to use `localhost` may be on either address.
    pub(crate) async fn dial(&self, port: u16) -> io::Result<TcpStream> {
        let stream = match self.run(TcpSocket::new_v4)?.connect((Ipv4Addr::LOCALHOST, port).into()).await {
            Ok(stream) => stream,
            Err(_) => self.run(TcpSocket::new_v6)?.connect((Ipv6Addr::LOCALHOST, port).into()).await?,
        };
        // A port that nobody listens on can be picked as the source too, and then answers itself.
        if stream.local_addr()?.port() == port {
            stream.set_zero_linger()?;
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        stream.set_nodelay(true).map(|()| stream)
    }

    /// The sockets that wait for whoever comes.
    pub(crate) fn open_ports(&self, protocol: &str) -> Vec<SocketRow> {
        self.sockets(protocol).into_iter().filter(|row| row.remote_port == 0).collect()
    }

    /// `protocol` is `tcp` or `udp`. Those of IPv4 come last. Only Linux tells.
    pub(super) fn sockets(&self, protocol: &str) -> Vec<SocketRow> {
        let ports = |(version, loopback): (&str, IpAddr)| {
            let table = self.run(|| std::fs::read_to_string(format!("/proc/thread-self/net/{protocol}{version}")));
            Vec::from_iter(table.unwrap_or_default().lines().filter_map(|row| parse_row(row, loopback)))
        };
        [("6", Ipv6Addr::LOCALHOST.into()), ("", Ipv4Addr::LOCALHOST.into())].into_iter().flat_map(ports).collect()
    }
}

fn parse_row(row: &str, loopback: IpAddr) -> Option<SocketRow> {
    let fields = Vec::from_iter(row.split_whitespace());
    let port = |index: usize| u16::from_str_radix(fields.get(index)?.rsplit_once(':')?.1, 16).ok();
    Some(SocketRow {
        address: SocketAddr::new(loopback, port(1)?),
        remote_port: port(2)?,
        has_a_timer: !fields.get(5)?.starts_with("00:"),
        inode: fields.get(9)?.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_a_row_of_sockets() {
        let (row, loopback) = ("0: 0100007F:1F90 00000000:0000 0A 0:0 00:0 0 1000 0 77 1", Ipv4Addr::LOCALHOST.into());
        assert_eq!(parse_row(row, loopback).map(|open| (open.address.port(), open.inode)), Some((8080, 77)));
        let connected = parse_row(&row.replace(":0000", ":0050").replace(" 00:0", " 02:1F4"), loopback).unwrap();
        assert_eq!((connected.remote_port, connected.has_a_timer), (80, true));
        crate::testing::fuzz_text(row, |text| _ = parse_row(text, loopback));
    }
}
