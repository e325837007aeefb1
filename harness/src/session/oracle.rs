//! What a session must show, as pure functions of what its members said.

use std::fmt::Debug;

use anyhow::Result;
use serde_json::{Value, json};

use super::contract::{Event, LABELS, Plan, greeting};
use super::transcript::{Transcript, pick};
use crate::journal::{Blame, Verdict, fail, require};

/// Compares as multisets, since members and channels interleave freely.
fn same<T: Debug + Ord>(who: &Transcript, what: &str, mut seen: Vec<T>, mut expected: Vec<T>) -> Result<()> {
    seen.sort();
    expected.sort();
    let broken = || Verdict::Fail.because(format!("{}'s {what}: expected {expected:?}, saw {seen:?}", who.name));
    // What a member got may be wrong through another's fault.
    let is_its_own = ["errors", "offers and answers", "sent messages", "relayed payloads sent"].contains(&what);
    let suspects = if is_its_own { &[(who.name.as_str(), "keeps-contract")][..] } else { &[] };
    if seen == expected { Ok(()) } else { Err(broken().blame(suspects)) }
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
    let current = who.under_last_plan();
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

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use rstest::rstest;

    use super::*;

    /// All that `a` says in a sound mesh with `b`.
    const MESH: &str = r#""connected"
        "authenticated"
        "protocol_info","negotiated_version":3
        "room_joined","room_id":"r","player_id":"a","lobby_state":"lobby"
        "game_starting","is_authority":false
        "session_plan","topology":"mesh","transport":"webrtc","fallback":"relay","peers":[{"player_id":"b","initiate":true}]
        "signal_sent","to":"b","kind":"offer"
        "signal_sent","to":"b","kind":"ice_candidate"
        "local_candidate","candidate":"candidate:1 1 udp 1 x.local 9 typ host"
        "selected_candidate_pair","remote_type":"prflx"
        "channel_open","peer":"b","label":"reliable"
        "channel_open","peer":"b","label":"unreliable"
        "p2p_pair_connected","peer":"b"
        "channel_message_sent","peer":"b","label":"reliable","text":"{\"from\":\"a\",\"channel\":\"reliable\",\"seq\":0}"
        "channel_message_sent","peer":"b","label":"unreliable","text":"{\"from\":\"a\",\"channel\":\"unreliable\",\"seq\":0}"
        "channel_message","peer":"b","label":"reliable","text":"{\"from\":\"b\",\"channel\":\"reliable\",\"seq\":0}"
        "channel_message","peer":"b","label":"unreliable","text":"{\"seq\":0, \"from\":\"b\",\"channel\":\"unreliable\"}"
        "transport_status_sent","transport":"webrtc","connected":true
        "peer_transport_status","peer":"b","transport":"webrtc","connected":true
        "peer_transport_status","peer":"gone","transport":"webrtc","connected":false
        "game_data_sent"
        "game_data_received","from":"b","payload":{"relay_msg":"from B"}
        "exiting","code":0"#;

    fn said(name: &str, lines: &str, code: i32) -> Transcript {
        let event = |line| serde_json::from_str(&format!("{{\"event\":{line}}}")).unwrap();
        let (events, exit) = (lines.lines().map(event).collect(), Some(ExitStatusExt::from_raw(code << 8)));
        Transcript { events, exit, ..Transcript::new(name.into(), &[]) }
    }

    fn judge_mesh(lines: &str) -> Result<()> {
        let (a, b) = (&said("A", lines, 0), &said("B", &MESH.replace(r#""a""#, r#""b""#), 0));
        handshake(a, 3, false)?;
        no_errors(a)?;
        plan(a, 1, &[b], None)?;
        roles(a)?;
        pairs(a, &[b])?;
        exchange(a, "a", &["b"])?;
        statuses(a, &[b])?;
        relay(a, &[b])?;
        obfuscated(a)?;
        assert_eq!(remote_types(a), ["prflx"]);
        exit(a, 0)
    }

    #[test]
    fn a_sound_mesh_passes() {
        judge_mesh(MESH).unwrap();
    }

    #[rstest]
    #[case::skips_authentication(r#""authenticated""#, r#""other""#, "handshake")]
    #[case::joins_late(r#""lobby""#, r#""finalized""#, "handshake")]
    #[case::reports_an_error(r#""game_data_sent""#, r#""error","message":"x""#, "errors")]
    #[case::gets_no_plan("session_plan", "other", "got 0 plans")]
    #[case::gets_another_topology("mesh", "host", "topology")]
    #[case::gets_a_host(r#""peers""#, r#""host":"b","peers""#, "names the host")]
    #[case::is_told_to_answer(r#""initiate":true"#, r#""initiate":false"#, "roles")]
    #[case::answers_as_well("ice_candidate", "answer", "offers and answers")]
    #[case::never_pairs("p2p_pair_connected", "other", "connected pairs")]
    #[case::opens_twice(r#""p2p_"#, "\"channel_open\",\"peer\":\"b\",\"label\":\"reliable\"\n\"p2p_", "open channels")]
    #[case::sends_nothing("channel_message_sent", "other", "sent messages")]
    #[case::gets_other_text(r#"\"seq\":0, "#, r#"\"seq\":1, "#, "received messages")]
    #[case::reports_nothing("transport_status_sent", "other", "own transport status")]
    #[case::falls_back(r#""game_data_sent""#, r#""fallback_engaged""#, "fallback")]
    #[case::hears_a_lie(r#""gone""#, r#""b""#, "peers' transport statuses")]
    #[case::relays_nothing("game_data_sent", "other", "payloads sent")]
    #[case::is_relayed_other_text("from B", "from C", "payloads received")]
    #[case::shows_its_address("x.local", "192.0.2.1", "only .local")]
    #[case::sends_no_candidate("local_candidate", "other", "only .local")]
    #[case::names_another_code(r#""code":0"#, r#""code":1"#, "last event")]
    fn a_member_that(#[case] old: &str, #[case] new: &str, #[case] reason: &str) {
        Verdict::Fail.expect(judge_mesh(&MESH.replace(old, new)), reason).unwrap();
    }

    #[test]
    fn a_second_plan_opens_the_channels_again() {
        let again =
            Vec::from_iter(MESH.lines().filter(|line| line.contains("session_plan") || line.contains("channel_open")));
        let b = said("B", &MESH.replace(r#""a""#, r#""b""#), 0);
        pairs(&said("A", &format!("{MESH}\n{}", again.join("\n")), 0), &[&b]).unwrap();
    }

    #[test]
    fn in_a_star_only_spokes_offer() {
        let (spoke, host) = (MESH.replace(r#""mesh""#, r#""host","host":"b""#), MESH.replace(r#""a""#, r#""b""#));
        let host = said("B", &host, 0);
        plan(&said("A", &spoke, 0), 1, &[&host], Some(&host)).unwrap();
        let shy = said("A", &spoke.replace(r#""initiate":true"#, r#""initiate":false"#), 0);
        Verdict::Fail.expect(plan(&shy, 1, &[&host], Some(&host)), "roles").unwrap();
    }

    #[rstest]
    #[case::a_plan_for_version_2(2, "", "got a plan")]
    #[case::a_signal(3, r#""signal_received","from":"b","kind":"offer""#, "but printed")]
    #[case::a_message(3, r#""channel_message","peer":"b","label":"x","text":"""#, "but printed")]
    #[case::a_fallback(3, r#""fallback_engaged""#, "but printed")]
    fn the_relay_floor_is_broken_by(#[case] version: u8, #[case] line: &str, #[case] reason: &str) {
        let floor = r#""session_plan","topology":"relay","transport":"relay","fallback":"relay","peers":[]"#;
        relay_floor(&said("A", floor, 0), 3).unwrap();
        Verdict::Fail.expect(relay_floor(&said("A", &format!("{floor}\n{line}"), 0), version), reason).unwrap();
    }

    #[rstest]
    #[case::another_error("by server", "somehow", 3, "once")]
    #[case::a_false_claim("connected", "authenticated", 3, "claims")]
    #[case::another_exit("", "", 1, "should exit with 3")]
    fn a_close_in_the_handshake_fails_with(
        #[case] old: &str,
        #[case] new: &str,
        #[case] code: i32,
        #[case] reason: &str,
    ) {
        let sound = "\"connected\"\n\"error\",\"message\":\"websocket closed by server\"\n\"exiting\",\"code\":3";
        closed_in_handshake(&said("A", sound, 3)).unwrap();
        Verdict::Fail.expect(closed_in_handshake(&said("A", &sound.replace(old, new), code)), reason).unwrap();
    }
}
