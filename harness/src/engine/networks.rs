//! The networks between an offerer and an answerer, and the path that each must force.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::protocol::{Capability, IceServer};
use crate::journal::{GridPlace, Verdict, require};
use crate::lab::{Lab, Process};
use crate::net::{Attachment, Host, Impairment, Wire};
use crate::stack::{TURN_PORT, start_turn};

/// What lies between the two peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Network {
    /// One switch.
    Lan,
    /// 2 % loss, and 10 to 12 ms each way.
    Lossy,
    /// One switch, and no IPv4.
    Ipv6,
    /// Each peer is behind a NAT that keeps ports. There is a STUN server.
    ConeNat,
    /// Each peer is behind a NAT that picks ports at random. There is a TURN server.
    SymmetricNat,
    /// The offerer's firewall drops all UDP. There is a TURN server on TCP.
    UdpBlocked,
}

impl std::fmt::Display for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Network {
    /// The place in a report of a cell on this network.
    pub(crate) fn grid_place(self, [offerer, answerer]: [&str; 2]) -> GridPlace {
        GridPlace {
            title: format!("{self}: offerers down, answerers across"),
            row: offerer.into(),
            column: answerer.into(),
        }
    }

    /// What the offerer and the answerer must be able to do.
    pub(crate) fn needs(self) -> [&'static [Capability]; 2] {
        use Capability::*;
        match self {
            Self::Lan | Self::Lossy => [&[], &[]],
            Self::Ipv6 => [&[Ipv6], &[Ipv6]],
            Self::ConeNat => [&[Stun], &[Stun]],
            Self::SymmetricNat => [&[Stun, Turn], &[Stun, Turn]],
            Self::UdpBlocked => [&[TurnTcp], &[]],
        }
    }

    pub(crate) fn impairment(self) -> Impairment {
        let bad =
            Impairment { loss: 0.02, delay: Duration::from_millis(10), jitter: Duration::from_millis(2), reorder: 0.0 };
        if self == Self::Lossy { bad } else { Impairment::default() }
    }

    /// Checks the candidate types of a selected pair. A relayed address that was learnt from a check shows as `prflx`.
    pub(crate) fn check_path(self, side: usize, local: &str, remote: &str) -> Result<()> {
        let is_right = match self {
            Self::Lan | Self::Lossy | Self::Ipv6 => [local, remote].iter().all(|kind| ["host", "prflx"].contains(kind)),
            Self::ConeNat => ["srflx", "prflx"].contains(&remote) && local != "relay",
            Self::SymmetricNat => remote != "host",
            Self::UdpBlocked => side == 1 || ["relay", "prflx"].contains(&local),
        };
        require!(is_right, "on {self}, the selected pair can't be {local} to {remote}");
        Ok(())
    }
}

/// A network that has been built.
pub(crate) struct BuiltNetwork {
    pub network: Network,
    /// The offerer's, then the answerer's.
    pub hosts: [Host; 2],
    /// The answerer's cable; none in portable mode.
    pub wire: Option<Wire>,
    pub ice_servers: [Vec<IceServer>; 2],
    /// The host whose firewall counts the network's impairment.
    firewall: Option<Host>,
    _turn: Option<Process>,
}

impl BuiltNetwork {
    pub async fn build(lab: &Lab, network: Network) -> Result<Self> {
        if network != Network::Lan {
            lab.require_namespaces(&format!("the {network} network"))?;
        }
        let url =
            |scheme: &str, transport: &str| format!("{scheme}:{}:{TURN_PORT}{transport}", lab.network().address());
        let stun = IceServer { urls: vec![url("stun", "")], ..IceServer::default() };
        let turn = |transport| IceServer {
            urls: vec![url("turn", transport)],
            username: "user".into(),
            credential: "secret".into(),
        };
        let ice_servers = match network {
            Network::ConeNat => [vec![stun.clone()], vec![stun]],
            Network::SymmetricNat => [(); 2].map(|()| vec![stun.clone(), turn("?transport=udp")]),
            Network::UdpBlocked => [vec![turn("?transport=tcp")], Vec::new()],
            _ => Default::default(),
        };
        let login = ["--lt-cred-mech", "--user=user:secret"].map(String::from);
        let turn = if ice_servers[0].is_empty() { None } else { Some(start_turn(lab, &login).await?) };

        let mut routers = [None, None];
        for router in routers.iter_mut().filter(|_| matches!(network, Network::ConeNat | Network::SymmetricNat)) {
            let ports = if network == Network::SymmetricNat { "fully-random" } else { "" };
            // Without the input filter, a peer's early packet would take the port that hole punching needs.
            let rules = format!(
                "chain out {{ type nat hook postrouting priority 100; oifname eth0 counter masquerade {ports}; }}
                 chain in {{ type filter hook input priority 0; iifname eth0 ct state new drop; }}"
            );
            lab.network().firewall(router.insert(lab.network().add_host().await?), &rules).await?;
        }
        let attach = |side: usize| Attachment {
            router: routers[side].clone(),
            ipv6: network == Network::Ipv6,
            wired: side == 1,
        };
        let ((offerer, _), (answerer, wire)) =
            tokio::try_join!(lab.network().attach(attach(0)), lab.network().attach(attach(1)))?;
        let mut firewall = routers[0].clone();
        if network == Network::UdpBlocked {
            let rules = "chain in { type filter hook input priority 0; iifname eth0 meta l4proto udp counter drop; }
                         chain out { type filter hook output priority 0; oifname eth0 meta l4proto udp counter drop; }";
            lab.network().firewall(firewall.insert(offerer.clone()), rules).await?;
        }
        Ok(Self { network, hosts: [offerer, answerer], wire, ice_servers, firewall, _turn: turn })
    }

    /// For the next cell. Returns what [`BuiltNetwork::prove_impairment`] takes.
    pub async fn start_afresh(&self, lab: &Lab) -> Result<Option<u64>> {
        self.wire.iter().for_each(|wire| wire.reset(1, self.network.impairment()));
        self.firewall_count(lab).await
    }

    /// How many packets the NAT has translated, or the firewall dropped; `None` if there is neither.
    async fn firewall_count(&self, lab: &Lab) -> Result<Option<u64>> {
        let Some(host) = &self.firewall else { return Ok(None) };
        lab.network().firewall_count(host).await.map(Some)
    }

    /// Checks that the network did to a cell what it is meant to. `before` is the firewall's count at its start.
    pub async fn prove_impairment(&self, lab: &Lab, before: Option<u64>) -> Result<()> {
        let (counts, after) =
            (self.wire.as_ref().map(Wire::counts).unwrap_or_default(), self.firewall_count(lab).await?);
        let hit = before.zip(after).map(|(before, after)| after - before);
        if let Some(hit) = hit {
            lab.effect("network", format!("the NAT or firewall acted on {hit} packets"));
        } else if self.network == Network::Lossy {
            lab.effect(
                "network",
                format!("of {} frames, {} were dropped and {} delayed", counts.seen, counts.dropped, counts.delayed),
            );
        }
        let did_bite = hit != Some(0) && (self.network != Network::Lossy || counts.dropped > 0 && counts.delayed > 0);
        ensure!(
            did_bite,
            Verdict::Inconclusive.because(format!("the {} network had no effect on this cell", self.network))
        );
        Ok(())
    }
}
