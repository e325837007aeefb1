//! Hosts: network namespaces on one bridge, or plain loopback in portable mode.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, bail, ensure};

use super::{Lab, namespaces};
use crate::tools::Tool;

/// The lab's own address on the bridge. The range is reserved for tests of networks (RFC 2544).
const GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// A delayed acknowledgement waits on a kernel timer, which the shared clock can't move.
const LOOPBACK: &str = "link set lo up\nroute replace local 127.0.0.0/8 dev lo table local quickack 1\nroute replace local 127.0.0.1 dev lo table local quickack 1\n";

/// The bridge, 32 devices and a few to spare.
const KNOWN_NEIGHBOURS: u32 = 40;

fn address_of(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(GATEWAY.to_bits() - 1 + number)
}

fn hardware_address(number: u32) -> String {
    format!("02:00:00:00:00:{number:02x}")
}

fn neighbour(number: u32, interface: &str) -> String {
    format!("neighbour add {} lladdr {} dev {interface}\n", address_of(number), hardware_address(number))
}

/// A machine on the lab's network.
#[derive(Clone)]
pub struct Host {
    address: Ipv4Addr,
    network: Option<Arc<File>>,
}

impl Lab {
    /// The address at which hosts reach the servers that run on the lab's own network.
    pub fn address(&self) -> IpAddr {
        if self.is_portable() { Ipv4Addr::LOCALHOST } else { GATEWAY }.into()
    }

    /// Brings up the lab's own network. Called once, before the cell's body.
    pub(super) async fn raise_network(&self) -> Result<()> {
        if self.is_portable() {
            return Ok(());
        }
        let bridge = format!(
            "link add name lan address {} type bridge mcast_snooping 0\naddress add {GATEWAY}/24 dev lan\nlink set lan up\n",
            hardware_address(1)
        );
        self.ip(&Host::default(), &format!("{LOOPBACK}{bridge}")).await
    }

    /// Adds a host with an address and a default route, without which Chromium finds no network.
    pub async fn host(&self) -> Result<Host> {
        if self.is_portable() {
            return Ok(Host::default());
        }
        let number = self.0.hosts.fetch_add(1, Ordering::Relaxed) + 2;
        ensure!(number < 255, "a lab has room for 253 hosts");
        let network = namespaces::new_network().context("can't make a host's network namespace")?;
        let handle = format!("/proc/{}/fd/{}", std::process::id(), network.as_raw_fd());
        let host = Host { address: address_of(number), network: Some(Arc::new(network)) };
        let (port, address) = (host.port(), host.address);
        let cable = format!(
            "link add name {port} master lan up type veth peer name eth0 address {} netns {handle}\n",
            hardware_address(number)
        );
        self.ip(&Host::default(), &(cable + &neighbour(number, "lan"))).await?;
        // A link-local address would arrive a second later, and look to Chromium like a new network.
        let inside = format!(
            "{LOOPBACK}link set eth0 addrgenmode none\naddress add {address}/24 dev eth0\nlink set eth0 up\nroute add default via {GATEWAY}\n"
        );
        // ARP would retry on a kernel timer after a host was cut off, long after the lab's clock had moved on.
        let others = (1..=number.max(KNOWN_NEIGHBOURS)).filter(|other| *other != number);
        self.ip(&host, &others.fold(inside, |script, other| script + &neighbour(other, "eth0"))).await?;
        // The kernel would otherwise tell the bridge of the new carrier up to a second later.
        self.ip(&Host::default(), &format!("link show dev {port}\nlink show dev lan\n")).await?;
        Ok(host)
    }

    /// Silently drops every packet between `host` and the rest of the lab, or stops doing so.
    pub(crate) async fn isolate(&self, host: &Host, isolated: bool) -> Result<()> {
        self.require_namespaces("cutting off a host")?;
        let (port, change) = (host.port(), if isolated { "nomaster" } else { "master lan" });
        let shown =
            self.ip_output(&Host::default(), &format!("link set {port} {change}\nlink show dev {port}\n")).await?;
        ensure!(shown.contains("bridge_slave state forwarding") != isolated, "`{change}` had no effect on {shown}");
        Ok(())
    }

    /// Keeps multicast, and so mDNS queries and answers, from reaching `host`.
    pub(crate) async fn block_multicast(&self, host: &Host) -> Result<()> {
        self.require_namespaces("blocking multicast")?;
        self.ip(&Host::default(), &format!("link set {} type bridge_slave mcast_flood off\n", host.port())).await
    }

    async fn ip(&self, host: &Host, script: &str) -> Result<()> {
        self.ip_output(host, script).await.map(drop)
    }

    async fn ip_output(&self, host: &Host, script: &str) -> Result<String> {
        let mut command = self.tool(Tool::Ip)?.command();
        command.args(["-details", "-oneline", "-batch", "-"]);
        let mut ip = self.process("ip", command).on(host).talking().quiet().clocked(false).privileged().start()?;
        ip.tell(script.trim_end()).await?;
        ip.close_stdin();
        let (mut lines, mut output) = (ip.lines(), String::new());
        while let Some(line) = lines.recv().await {
            output += &line;
        }
        ensure!(ip.exited().await.success(), "can't set up the lab's network{}", ip.last_words());
        Ok(output)
    }

    fn port_claim(&self, port: u16) -> io::Result<File> {
        File::create(self.0.briefing.scratch_root.join(format!("port-{port}")))
    }

    /// Portable labs share one loopback. This waits until no other of them uses any of `ports`.
    pub(crate) async fn await_ports(&self, ports: std::collections::BTreeSet<u16>) -> Result<()> {
        for port in ports.into_iter().filter(|_| self.is_portable()) {
            let claim = self.port_claim(port)?;
            let claim = tokio::task::spawn_blocking(move || claim.lock().map(|()| claim)).await??;
            self.0.port_claims.lock().expect("no holder panics").push(claim);
        }
        Ok(())
    }

    /// A TCP port that no other lab, and no outgoing connection, will take.
    pub fn free_port(&self) -> Result<u16> {
        // Below the ranges from which systems pick ports by themselves.
        for port in 20_000..30_000 {
            let claim = self.port_claim(port)?;
            if claim.try_lock().is_ok()
                && std::net::TcpStream::connect(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).is_err()
            {
                self.0.port_claims.lock().expect("no holder panics").push(claim);
                return Ok(port);
            }
        }
        bail!("no port from 20000 to 29999 is free")
    }
}

impl Host {
    /// The host's address on the lab's network.
    pub fn address(&self) -> IpAddr {
        self.address.into()
    }

    /// The name of the host's port on the bridge.
    fn port(&self) -> String {
        format!("host{}", self.address.octets()[3])
    }

    /// Moves the calling thread to this host. Async-signal-safe.
    pub(super) fn enter(&self) -> io::Result<()> {
        self.network.as_deref().map_or(Ok(()), namespaces::enter_network)
    }

    /// Runs `open` on this host. The sockets that it opens stay there, whichever thread uses them.
    pub(crate) fn run<T: Send>(&self, open: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        std::thread::scope(|scope| {
            scope.spawn(|| self.enter().and_then(|()| open())).join().expect("opening a socket does not panic")
        })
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
        Self { address: Ipv4Addr::LOCALHOST, network: None }
    }
}
