//! What a session must show, as pure functions of what its members said.

use std::fmt::Debug;

use anyhow::Result;
use serde_json::{Value, json};

use super::contract::{Event, LABELS, Plan, greeting};
use super::transcript::{Transcript, pick};
use crate::journal::{fail, require};

/// Compares as multisets, since members and channels interleave freely.
fn same<T: Debug + Ord>(who: &Transcript, what: &str, mut seen: Vec<T>, mut expected: Vec<T>) -> Result<()> {
    seen.sort();
    expected.sort();
    require!(seen == expected, "{}'s {what}: expected {expected:?}, saw {seen:?}", who.name);
    Ok(())
}

fn ids<'a>(members: &[&'a Transcript]) -> Vec<&'a str> {
    members.iter().map(|member| member.id()).collect()
}

/// The handshake came in the contract's order, at `version`.
pub(super) fn handshake(who: &Transcript, version: u8, late: bool) -> Result<()> {
    let steps = who.all(|event| match event {
        Event::Connected => Some("connected".to_owned()),
        Event::Authenticated => Some("authenticated".into()),
        Event::ProtocolInfo { negotiated_version } => Some(format!("version {negotiated_version}")),
        Event::RoomJoined { lobby_state, .. } => {
            Some(if lobby_state == "finalized" { "joined late" } else { "joined" }.into())
        }
        Event::GameStarting { .. } => Some("started".into()),
        _ => None,
    });
    let expected = format!(
        "connected, authenticated, version {version}, {}",
        if late { "joined late" } else { "joined, started" }
    );
    require!(
        steps.join(", ") == expected,
        "{}'s handshake: expected [{expected}], saw [{}]",
        who.name,
        steps.join(", ")
    );
    Ok(())
}

/// Only for a room that nobody leaves: a signal to a member that has just left is an error too.
pub(super) fn no_errors(who: &Transcript) -> Result<()> {
    same(who, "errors", who.all(pick!(Event::Error { message } => message)), Vec::new())
}

/// `who` got `count` plans, and the last pairs it with `peers`: in a star around `host`, or a mesh.
pub(super) fn plan(who: &Transcript, count: usize, peers: &[&Transcript], host: Option<&Transcript>) -> Result<()> {
    let plan = last_plan(who, count, if host.is_some() { "host" } else { "mesh" }, "webrtc")?;
    require!(plan.host.as_deref() == host.map(Transcript::id), "{}'s plan names the host {:?}", who.name, plan.host);
    let offers_to = |peer: &str| host.map_or(who.id() < peer, |host| host.id() == peer);
    let planned = plan.peers.iter().map(|peer| (peer.player_id.as_str(), peer.initiate)).collect();
    same(who, "planned peers and roles", planned, ids(peers).into_iter().map(|peer| (peer, offers_to(peer))).collect())
}

fn last_plan<'a>(who: &'a Transcript, count: usize, topology: &str, transport: &str) -> Result<&'a Plan> {
    let plans = who.plans();
    let (true, Some(plan)) = (plans.len() == count, plans.last()) else {
        fail!("{} got {} plans instead of {count}", who.name, plans.len())
    };
    let seen = (plan.topology.as_str(), plan.transport.as_str(), plan.fallback.as_str(), plan.ice_servers_count);
    let expected = (topology, transport, "relay", 0);
    require!(
        seen == expected,
        "{}'s plan (topology, transport, fallback, ICE servers): expected {expected:?}, saw {seen:?}",
        who.name
    );
    Ok(plan)
}

/// Under its last plan, `who` offered where it was told to, and answered elsewhere.
pub(super) fn roles(who: &Transcript) -> Result<()> {
    let Some(plan) = who.plans().pop() else { fail!("{} got no plan", who.name) };
    let current = who.since_last(|event| matches!(event, Event::SessionPlan(_)));
    let sent = current.all(
        pick!(Event::SignalSent { to, kind } if kind == "offer" || kind == "answer" => (to.as_str(), kind.as_str())),
    );
    let expected =
        plan.peers.iter().map(|peer| (peer.player_id.as_str(), if peer.initiate { "offer" } else { "answer" }));
    same(who, "offers and answers", sent, expected.collect())
}

/// `who` paired with exactly `peers`, over both channels.
pub(super) fn pairs(who: &Transcript, peers: &[&Transcript]) -> Result<()> {
    same(who, "connected pairs", who.all(pick!(Event::P2pPairConnected { peer } => peer.as_str())), ids(peers))?;
    let mut opened = who.all(pick!(Event::ChannelOpen { peer, label } => (peer.as_str(), label.as_str())));
    // A pair that was rebuilt opens its channels again.
    if who.plans().len() > 1 {
        opened.sort();
        opened.dedup();
    }
    same(
        who,
        "open channels",
        opened,
        ids(peers).into_iter().flat_map(|peer| LABELS.map(|label| (peer, label))).collect(),
    )
}

/// `who`, whose id is `id`, sent and got exactly one greeting on each channel of each of `peers`.
pub(super) fn exchange(who: &Transcript, id: &str, peers: &[&str]) -> Result<()> {
    let canonical = |text: &str| serde_json::from_str::<Value>(text).map_or(text.to_owned(), |value| value.to_string());
    let expected = |sender: Option<&str>| {
        let each = peers
            .iter()
            .flat_map(|peer| LABELS.map(|label| (*peer, label, greeting(sender.unwrap_or(peer), label).to_string())));
        each.collect()
    };
    let sent = who.all(
        pick!(Event::ChannelMessageSent { peer, label, text } => (peer.as_str(), label.as_str(), canonical(text))),
    );
    same(who, "sent messages", sent, expected(Some(id)))?;
    let got =
        who.all(pick!(Event::ChannelMessage { peer, label, text } => (peer.as_str(), label.as_str(), canonical(text))));
    same(who, "received messages", got, expected(None))
}

/// `who` reported once, fell back only if crippled, and heard the truth from each of `peers`.
pub(super) fn statuses(who: &Transcript, peers: &[&Transcript]) -> Result<()> {
    let is_up = |member: &Transcript| !member.has_flag("--cripple-ice");
    same(
        who,
        "own transport status",
        who.all(pick!(Event::TransportStatusSent { connected, .. } => *connected)),
        vec![is_up(who)],
    )?;
    let fallbacks = who.all(pick!(Event::FallbackEngaged => ())).len();
    require!(fallbacks == usize::from(!is_up(who)), "{}'s fallback was engaged {fallbacks} times", who.name);
    let wanted = ids(peers);
    let heard = who.all(pick!(Event::PeerTransportStatus { peer, connected, .. } if wanted.contains(&peer.as_str()) => (peer.as_str(), *connected)));
    same(who, "peers' transport statuses", heard, peers.iter().map(|peer| (peer.id(), is_up(peer))).collect())
}

/// What a member is told to send through the relay.
pub(super) fn relay_payload(name: &str) -> String {
    format!("from {name}")
}

/// `who` relayed its payload once, and got exactly those of `senders`.
pub(super) fn relay(who: &Transcript, senders: &[&Transcript]) -> Result<()> {
    same(who, "relayed payloads sent", who.all(pick!(Event::GameDataSent => ())), vec![()])?;
    let got = who.all(pick!(Event::GameDataReceived { from, payload } => (from.as_str(), payload.to_string())));
    let expected =
        senders.iter().map(|sender| (sender.id(), json!({ "relay_msg": relay_payload(&sender.name) }).to_string()));
    same(who, "relayed payloads received", got, expected.collect())
}

/// The room stayed on the relay: a relay plan for version 3, none for 2, and no sign of WebRTC.
pub(super) fn relay_floor(who: &Transcript, version: u8) -> Result<()> {
    match version {
        2 => require!(who.plans().is_empty(), "{} speaks version 2, but got a plan", who.name),
        _ => require!(last_plan(who, 1, "relay", "relay")?.peers.is_empty(), "{}'s relay plan lists peers", who.name),
    }
    let is_webrtc = |event: &&Event| {
        use Event::*;
        matches!(event, SignalSent { .. } | SignalReceived { .. } | ChannelOpen { .. } | P2pPairConnected { .. })
            || matches!(event, ChannelMessage { .. } | ChannelMessageSent { .. })
            || matches!(event, TransportStatusSent { .. } | PeerTransportStatus { .. } | FallbackEngaged)
    };
    match who.events.iter().find(is_webrtc) {
        Some(event) => fail!("{} is on the relay floor, but printed {}", who.name, json!(event)),
        None => Ok(()),
    }
}

/// `who` sent candidates, and each hid its address behind a `.local` name.
pub(super) fn obfuscated(who: &Transcript) -> Result<()> {
    let candidates = who.all(pick!(Event::LocalCandidate { candidate } => candidate));
    let is_hidden = |line: &&String| line.split_whitespace().nth(4).is_some_and(|address| address.ends_with(".local"));
    require!(
        !candidates.is_empty() && candidates.iter().all(is_hidden),
        "{} should have sent only .local candidates: {candidates:?}",
        who.name
    );
    Ok(())
}

/// The types of the remote candidates in `who`'s selected pairs.
pub(super) fn remote_types(who: &Transcript) -> Vec<&str> {
    who.all(pick!(Event::SelectedCandidatePair { remote_type, .. } => remote_type.as_str()))
}

/// `who` exited with `code`, and its last event said so.
pub(super) fn exit(who: &Transcript, code: i32) -> Result<()> {
    let status = who.exit.map_or("no exit".into(), |status| status.to_string());
    require!(
        who.exit.and_then(|status| status.code()) == Some(code),
        "{} should exit with {code}, but had {status}; {}",
        who.name,
        who.recent()
    );
    require!(
        who.events.last() == Some(&Event::Exiting { code }),
        "{}'s last event should be `exiting` with {code}; {}",
        who.name,
        who.recent()
    );
    Ok(())
}

/// `who` met a close in mid-handshake with one error that names it, and exit 3.
pub(super) fn closed_in_handshake(who: &Transcript) -> Result<()> {
    let errors = who.all(pick!(Event::Error { message } => message));
    require!(
        matches!(errors[..], [only] if only.contains("websocket closed by server")),
        "{} should report the close once: {errors:?}",
        who.name
    );
    require!(!who.has(|event| *event == Event::Authenticated), "{} claims to be authenticated", who.name);
    exit(who, 3)
}
