//! Hosts: network namespaces on one bridge, or plain loopback in portable mode.

use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};

use super::host::Host;
use super::recorder::Recorder;
use super::wire::Wire;
use crate::clock::Clock;
use crate::sandbox::{ProcessSpec, Sandbox, namespaces};
use crate::tools::Tool;

/// The lab's own address on the bridge. The range is reserved for tests of networks (RFC 2544).
const GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// A delayed acknowledgement waits on a kernel timer, which the shared clock can't move.
const LOOPBACK: &str = "link set lo up\nroute replace local 127.0.0.0/8 dev lo table local quickack 1\nroute replace local 127.0.0.1 dev lo table local quickack 1\n";

/// The bridge, 32 devices and a few to spare.
const KNOWN_NEIGHBOURS: u32 = 40;

/// A host that changes networks gets the address of its number plus this.
const ROAMING: u32 = 126;

/// A number on the bridge that no host gets.
const NOBODY: u32 = 254;

/// How a new host is connected.
#[derive(Default)]
pub(crate) struct Attachment {
    /// A host on the bridge that becomes its gateway, and has the only way to it.
    pub router: Option<Host>,
    /// It gets an IPv6 address in place of an IPv4 one.
    pub ipv6: bool,
    /// Its cable is a [`Wire`].
    pub wired: bool,
}

#[derive(Clone, Copy)]
struct Subnet {
    ipv6: bool,
    /// 0 for the bridge's.
    private: u32,
}

impl Subnet {
    fn address(self, number: u32) -> IpAddr {
        match self.ipv6 {
            true => Ipv6Addr::new(0xfd00, 0, 0, self.private as u16, 0, 0, 0, number as u16).into(),
            false => Ipv4Addr::from_bits(GATEWAY.to_bits() - 1 + (self.private << 8) + number).into(),
        }
    }

    fn neighbour(self, number: u32, interface: &str) -> String {
        format!("neighbour add {} lladdr {} dev {interface}\n", self.address(number), hardware_address(number))
    }
}

fn hardware_address(number: u32) -> String {
    format!("02:00:00:00:00:{number:02x}")
}

/// Adds hosts to a lab, and changes how they are connected. Clones share it.
#[derive(Clone)]
pub(crate) struct LabNetwork {
    pub(super) sandbox: Sandbox,
    pub(super) clock: Clock,
    hosts: Arc<AtomicU32>,
    recorder: Arc<Recorder>,
    pub(super) port_claims: Arc<Mutex<Vec<File>>>,
}

impl LabNetwork {
    pub fn new(sandbox: &Sandbox, clock: &Clock) -> Self {
        let (hosts, recorder, port_claims) = Default::default();
        Self { sandbox: sandbox.clone(), clock: clock.clone(), hosts, recorder, port_claims }
    }

    pub fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    /// The address at which hosts reach the servers that run on the lab's own network.
    pub fn address(&self) -> IpAddr {
        if self.sandbox.is_portable() { Ipv4Addr::LOCALHOST } else { GATEWAY }.into()
    }

    /// Brings up the lab's own network. Called once, before the cell's body.
    pub async fn bring_up(&self) -> Result<()> {
        if self.sandbox.is_portable() {
            return Ok(());
        }
        // Each host gets a small table of sockets, as listing its ports walks the whole table. Linux 6.1 added this.
        let _ = std::fs::write("/proc/sys/net/ipv4/tcp_child_ehash_entries", "1024");
        let bridge = format!(
            "link add name lan address {} type bridge mcast_snooping 0\naddress add {GATEWAY}/24 dev lan\nlink set lan up\n",
            hardware_address(1)
        );
        // As on the Internet, a packet to a private address vanishes. An error would make coturn drop the relay.
        let lan = Subnet { ipv6: false, private: 0 };
        let void = format!("{}route add 198.18.0.0/16 via {}\n", lan.neighbour(NOBODY, "lan"), lan.address(NOBODY));
        self.ip(&Host::default(), &format!("{LOOPBACK}{bridge}{void}")).await
    }

    /// Adds a host with an address and a default route, without which Chromium finds no network.
    pub async fn add_host(&self) -> Result<Host> {
        Ok(self.attach(Attachment::default()).await?.0)
    }

    pub async fn attach(&self, Attachment { router, ipv6, wired }: Attachment) -> Result<(Host, Option<Wire>)> {
        if self.sandbox.is_portable() {
            return Ok((Host::default(), None));
        }
        let number = self.hosts.fetch_add(1, Ordering::Relaxed) + 2;
        ensure!(number <= ROAMING, "a lab has room for {} hosts", ROAMING - 1);
        let network = namespaces::new_network().context("can't make a host's network namespace")?;
        let handle = format!("/proc/{}/fd/{}", std::process::id(), network.as_raw_fd());
        let subnet = Subnet { ipv6, private: if router.is_some() { number } else { 0 } };
        let host = Host { number, address: subnet.address(number), network: Some(Arc::new(network)) };
        let (port, hardware, gateway) = (host.port(), hardware_address(number), subnet.address(1));
        let uplink = router.clone().unwrap_or_default();

        let mut outside = match wired {
            // Nothing but the wire joins `near` to `far`. It must get packets one by one, not in a sender's batches.
            true => format!(
                "link add name near{number} type veth peer name eth0 gso_max_segs 1 netns {handle}\n\
                 link add name far{number} type veth peer name {port} gso_max_segs 1\n\
                 link set near{number} addrgenmode none\nlink set far{number} addrgenmode none\nlink set near{number} up\nlink set far{number} up\n"
            ),
            false => format!("link add name {port} type veth peer name eth0 netns {handle}\n"),
        };
        outside += &match &router {
            None => format!("link set {port} master lan up\n{}", subnet.neighbour(number, "lan")),
            Some(router) => {
                router.run(|| std::fs::write("/proc/sys/net/ipv4/ip_forward", "1"))?;
                let own = format!(
                    "link set {port} address {} up\naddress add {gateway}/24 dev {port}\n",
                    hardware_address(1)
                );
                own + &subnet.neighbour(number, &port)
            }
        };
        self.ip(&uplink, &outside).await?;

        // A link-local address would arrive a second later, and look to Chromium like a new network.
        let address = if ipv6 { format!("{}/64 nodad", host.address) } else { format!("{}/24", host.address) };
        let mut inside =
            format!("{LOOPBACK}link set eth0 address {hardware} addrgenmode none\naddress add {address} dev eth0\n");
        inside += &format!("link set eth0 up\nroute add default via {gateway} quickack 1\n");
        // ARP would retry on a kernel timer after a host was cut off, long after the lab's clock had moved on.
        inside.extend(
            (1..=number.max(KNOWN_NEIGHBOURS))
                .filter(|other| *other != number)
                .map(|other| subnet.neighbour(other, "eth0")),
        );
        self.ip(&host, &(inside + "link show dev eth0\n")).await?;
        // The kernel would otherwise take up to a second to act on the new carrier.
        let ends = ["near", "far"].map(|end| format!("{end}{number}"));
        let shown: String = [&port]
            .into_iter()
            .chain(ends.iter().filter(|_| wired))
            .map(|end| format!("link show dev {end}\n"))
            .collect();
        self.ip(&uplink, &(shown + "link show\n")).await?;
        let open = |end: &String| uplink.run(|| namespaces::open_interface(end)).context("can't open a raw socket");
        Ok((host, if wired { Some(Wire::new(&self.clock, [open(&ends[0])?, open(&ends[1])?])?) } else { None }))
    }

    /// Gives `host` a table with these nftables chains.
    pub async fn firewall(&self, host: &Host, chains: &str) -> Result<()> {
        self.configure(Tool::Nft, &["-f", "-"], host, &format!("table ip lab {{\n{chains}\n}}")).await.map(drop)
    }

    /// The packets that the rules with a `counter` have acted on.
    pub async fn firewall_count(&self, host: &Host) -> Result<u64> {
        let rules = self.configure(Tool::Nft, &["-f", "-"], host, "list ruleset").await?;
        Ok(rules.split("counter packets ").skip(1).filter_map(|rest| rest.split(' ').next()?.parse::<u64>().ok()).sum())
    }

    /// Silently drops every packet between `host` and the rest of the lab, or stops doing so.
    pub async fn isolate(&self, host: &Host, isolated: bool) -> Result<()> {
        self.sandbox.require_namespaces("cutting off a host")?;
        let (port, change) = (host.port(), if isolated { "nomaster" } else { "master lan" });
        let shown =
            self.ip_output(&Host::default(), &format!("link set {port} {change}\nlink show dev {port}\n")).await?;
        ensure!(shown.contains("bridge_slave state forwarding") != isolated, "`{change}` had no effect on {shown}");
        Ok(())
    }

    /// Moves `host` to its second address, or back, and returns the new one. `others` are those that may talk to it.
    pub async fn roam(&self, host: &Host, is_away: bool, others: &[Host]) -> Result<IpAddr> {
        let lan = Subnet { ipv6: false, private: 0 };
        let second = lan.address(host.number + ROAMING);
        let (old, new) = if is_away { (host.address, second) } else { (second, host.address) };
        let neighbour = format!("neighbour replace {second} lladdr {} dev eth0\n", hardware_address(host.number));
        for other in others.iter().filter(|other| is_away && other.number != host.number) {
            self.ip(other, &neighbour).await?;
        }
        // It is never without an address, which Chromium would take for being offline.
        host.run(|| std::fs::write("/proc/sys/net/ipv4/conf/eth0/promote_secondaries", "1"))?;
        self.ip(host, &format!("address add {new}/24 dev eth0\naddress delete {old}/24 dev eth0\n")).await?;
        Ok(new)
    }

    /// Keeps multicast, and so mDNS queries and answers, from reaching `host`.
    pub async fn block_multicast(&self, host: &Host) -> Result<()> {
        self.sandbox.require_namespaces("blocking multicast")?;
        self.ip(&Host::default(), &format!("link set {} type bridge_slave mcast_flood off\n", host.port())).await
    }

    async fn ip(&self, host: &Host, script: &str) -> Result<()> {
        self.ip_output(host, script).await.map(drop)
    }

    async fn ip_output(&self, host: &Host, script: &str) -> Result<String> {
        self.configure(Tool::Ip, &["-details", "-oneline", "-batch", "-"], host, script).await
    }

    /// Feeds `script` to a helper that has the lab's privileges, and returns what it printed.
    async fn configure(&self, tool: Tool, flags: &[&str], host: &Host, script: &str) -> Result<String> {
        let mut command = self.sandbox.tool(tool)?.command();
        command.args(flags);
        let spec = ProcessSpec { talks: true, quiet: true, privileged: true, ..ProcessSpec::new(tool.name(), command) };
        let mut helper = ProcessSpec { network: host.network.clone(), ..spec }.start(&self.sandbox)?;
        helper.tell(script.trim_end()).await?;
        helper.close_stdin();
        let (mut lines, mut output) = (helper.lines(), String::new());
        while let Some(line) = lines.recv().await {
            output += &line;
        }
        ensure!(helper.exited().await.success(), "can't set up the lab's network{}", helper.last_words());
        Ok(output)
    }
}
