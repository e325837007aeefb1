//! Sessions in which nobody comes or goes after the start. The first client creates the room.

use anyhow::Result;

use super::oracle;
use super::room::{Client, Room, Topology};
use super::transcript::Transcript;
use crate::journal::require;
use crate::lab::Lab;

/// A room in which each client exchanges messages and relays a payload, with its own `flags` on top.
pub(super) async fn gather(
    lab: &Lab,
    topology: Topology,
    clients: &[Client],
    flags: impl Fn(usize) -> Vec<&'static str>,
) -> Result<Room> {
    let mut room = Room::open(lab, topology, clients.len())?;
    for (index, client) in clients.iter().enumerate() {
        add_busy(&mut room, client, &flags(index)).await?;
    }
    Ok(room)
}

pub(super) async fn add_busy(room: &mut Room, client: &Client, flags: &[&str]) -> Result<usize> {
    let payload = oracle::relay_payload(&super::room::name_of(room.members().len()));
    room.add(client, &[&["--exchange", "--relay-payload", &payload], flags].concat()).await
}

pub(super) async fn play(room: &mut Room) -> Result<Vec<Transcript>> {
    room.seat(0..room.members().len()).await?;
    room.until_success().await?;
    Ok(room.transcripts())
}

pub(super) fn others<'a>(all: &'a [Transcript], who: &Transcript) -> Vec<&'a Transcript> {
    all.iter().filter(|other| other.name != who.name).collect()
}

pub(super) fn connected(who: &Transcript, peers: &[&Transcript]) -> Result<()> {
    oracle::pairs(who, peers)?;
    oracle::exchange(who, who.id(), &peers.iter().map(|peer| peer.id()).collect::<Vec<_>>())
}

/// Every check of a WebRTC session. Crippled members are planned like the rest, but pair with nobody.
pub(super) fn check_session(all: &[Transcript], topology: Topology) -> Result<()> {
    let host = all.first().filter(|_| topology == Topology::Star);
    for who in all {
        let everyone_else = others(all, who);
        let mut planned = everyone_else.clone();
        planned.retain(|peer| host.is_none_or(|host| host.name == who.name || host.name == peer.name));
        let mut reachable = planned.clone();
        reachable.retain(|peer| !peer.has_flag("--cripple-ice") && !who.has_flag("--cripple-ice"));

        oracle::handshake(who, 3, false)?;
        oracle::no_errors(who)?;
        oracle::plan(who, 1, &planned, host)?;
        oracle::roles(who)?;
        connected(who, &reachable)?;
        oracle::statuses(who, &planned)?;
        oracle::relay(who, &everyone_else)?;
    }
    Ok(())
}

async fn whole_session(
    lab: &Lab,
    topology: Topology,
    clients: &[Client],
    flags: impl Fn(usize) -> Vec<&'static str>,
) -> Result<()> {
    let mut room = gather(lab, topology, clients, flags).await?;
    check_session(&play(&mut room).await?, topology)?;
    room.close().await
}

/// Everyone pairs with everyone and exchanges messages, while the relay keeps working.
pub async fn mesh(lab: &Lab, clients: &[Client]) -> Result<()> {
    whole_session(lab, Topology::Mesh, clients, |_| vec![]).await
}

/// The first client hosts; the others pair with it and not with each other.
pub async fn host_star(lab: &Lab, clients: &[Client]) -> Result<()> {
    whole_session(lab, Topology::Star, clients, |_| vec![]).await
}

/// The last client has no ICE candidates, and falls back to the relay. The others pair.
pub async fn crippled_ice(lab: &Lab, clients: &[Client]) -> Result<()> {
    // The reference clients see at once that the pair is hopeless. Others may sit out the window.
    let window = if clients.iter().any(|client| matches!(client, Client::Program(_))) { "6" } else { "60" };
    let flags = |index| {
        [&["--p2p-timeout-secs", window][..], if index + 1 == clients.len() { &["--cripple-ice"] } else { &[] }]
            .concat()
    };
    whole_session(lab, Topology::Mesh, clients, flags).await
}

/// The second client speaks version 2, which keeps the whole room on the relay.
pub async fn v2_floor(lab: &Lab, clients: &[Client]) -> Result<()> {
    let mut room =
        gather(lab, Topology::Mesh, clients, |index| if index == 1 { vec!["--protocol-version", "2"] } else { vec![] })
            .await?;
    let all = play(&mut room).await?;
    for (index, who) in all.iter().enumerate() {
        let version = if index == 1 { 2 } else { 3 };
        oracle::handshake(who, version, false)?;
        oracle::no_errors(who)?;
        oracle::relay_floor(who, version)?;
        oracle::relay(who, &others(&all, who))?;
    }
    room.close().await
}

/// Each browser offers only `.local` names.
///
/// If the names don't `resolve`, the others must learn each browser's address from its probes, as
/// peer-reflexive. If they do, even two browsers pair, which they could in no other way.
pub async fn mdns(lab: &Lab, clients: &[Client], resolve: bool) -> Result<()> {
    lab.require_namespaces("mDNS")?;
    let hides = |index: usize| clients[index] == Client::Browser;
    let mut room =
        gather(lab, Topology::Mesh, clients, |index| if hides(index) { vec!["--mdns-obfuscation"] } else { vec![] })
            .await?;
    for member in room.members().iter().filter(|_| !resolve) {
        lab.network().block_multicast(member.host()).await?;
    }
    check_session(&play(&mut room).await?, Topology::Mesh)?;

    let hidden = (0..clients.len()).filter(|index| hides(*index)).count();
    require!(hidden > usize::from(resolve), "too few browsers to prove anything about mDNS");
    for index in (0..clients.len()).filter(|index| !matches!(clients[*index], Client::Program(_))) {
        room.until(index, "each selected_candidate_pair", |said| oracle::remote_types(said).len() + 1 == clients.len())
            .await?;
        let who = &room.members()[index].said;
        if hides(index) {
            oracle::obfuscated(who)?;
        } else if !resolve {
            let reflexive = oracle::remote_types(who).into_iter().filter(|kind| *kind == "prflx").count();
            require!(
                reflexive >= hidden,
                "{} should know each browser as peer-reflexive: {:?}",
                who.name,
                oracle::remote_types(who)
            );
        }
    }
    room.close().await
}
