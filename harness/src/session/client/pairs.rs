//! The WebRTC half of a client: the pairs that the current plan calls for.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use serde_json::{Value, json};

use super::messages::Outbox;
use super::wire::{SessionPlan, Signal};
use crate::engine::{self, Candidate, EngineCommand, Payload, Pc, SdpKind, Settings, filter_candidates};
use crate::session::contract::{Event, LABELS, PeerFlags, greeting};

const REPAIR_DELAY: Duration = Duration::from_secs(2);

pub(super) struct Pairs {
    flags: PeerFlags,
    address: IpAddr,
    own_id: String,
    generation: String,
    by_peer: BTreeMap<String, PeerPair>,
    made: Pc,
    /// When pairs that are still not up count as failed.
    window_ends: Option<Duration>,
    repair_at: Option<Duration>,
    reported: Option<bool>,
    ever_connected: BTreeSet<String>,
    /// By peer and label.
    greeted_by: BTreeSet<(String, String)>,
    heard_from: BTreeSet<String>,
}

#[derive(Default)]
struct PeerPair {
    pc: Pc,
    /// Remote candidates, until the remote description is set.
    held: Option<Vec<Candidate>>,
    open: BTreeSet<String>,
    /// Something has shown that it won't connect, so the window need not run out.
    hopeless: bool,
    broken: bool,
}

impl PeerPair {
    fn is_up(&self) -> bool {
        self.open.len() == LABELS.len() && !self.broken
    }
}

impl Pairs {
    pub fn new(flags: PeerFlags, address: IpAddr) -> Self {
        let (own_id, generation, by_peer, ever_connected, greeted_by, heard_from) = Default::default();
        Self {
            flags,
            address,
            own_id,
            generation,
            by_peer,
            made: 0,
            window_ends: None,
            repair_at: None,
            reported: None,
            ever_connected,
            greeted_by,
            heard_from,
        }
    }

    /// A plan replaces the last one whole, and a new generation rebuilds even healthy pairs.
    pub fn on_plan(
        &mut self,
        own_id: &str,
        SessionPlan { plan, ice_servers }: SessionPlan,
        now: Duration,
        out: &mut Outbox,
    ) {
        let wanted = if plan.transport == "webrtc" { &plan.peers[..] } else { &[] };
        let is_kept = |peer: &String| {
            plan.generation == self.generation && wanted.iter().any(|planned| planned.player_id == *peer)
        };
        let dropped: Vec<_> = self.by_peer.keys().filter(|peer| !is_kept(peer)).cloned().collect();
        dropped.iter().for_each(|peer| self.remove(peer, out));
        (self.own_id, self.generation) = (own_id.into(), plan.generation.clone());

        for planned in wanted {
            if self.by_peer.contains_key(&planned.player_id) {
                continue;
            }
            self.made += 1;
            let pc = self.made;
            self.by_peer
                .insert(planned.player_id.clone(), PeerPair { pc, held: Some(Vec::new()), ..PeerPair::default() });
            self.window_ends = Some(now + Duration::from_secs(self.flags.p2p_timeout_secs.into()));
            out.command(EngineCommand::Create {
                pc,
                address: self.address,
                ice_servers: ice_servers.clone(),
                video_codec: None,
            });
            if planned.initiate {
                for label in LABELS {
                    out.command(EngineCommand::Channel {
                        pc,
                        label: label.into(),
                        settings: settings_of(label),
                        negotiated: None,
                        first_message: None,
                    });
                }
                out.command(EngineCommand::Offer { pc, ice_restart: false });
            }
        }
    }

    pub fn remove(&mut self, peer: &str, out: &mut Outbox) {
        if let Some(pair) = self.by_peer.remove(peer) {
            out.command(EngineCommand::Close { pc: pair.pc });
        }
    }

    /// The server forgets a member's status when it reconnects, and sends a new plan.
    pub fn reset(&mut self, out: &mut Outbox) {
        std::mem::take(&mut self.by_peer)
            .into_values()
            .for_each(|pair| out.command(EngineCommand::Close { pc: pair.pc }));
        (self.reported, self.window_ends, self.repair_at) = (None, None, None);
    }

    pub fn on_signal(&mut self, from: String, generation: &str, signal: Value, out: &mut Outbox) {
        if generation != self.generation {
            return;
        }
        let signal = serde_json::from_value::<Signal>(signal).ok();
        out.emit(Event::SignalReceived {
            from: from.clone(),
            kind: signal.as_ref().map_or("other", Signal::kind).into(),
        });
        let crippled = self.flags.cripple_ice;
        let (Some(signal), Some(pair)) = (signal, self.by_peer.get_mut(&from)) else { return };
        let pc = pair.pc;
        let (kind, sdp) = match signal {
            Signal::Offer(sdp) => (SdpKind::Offer, sdp),
            Signal::Answer(sdp) => (SdpKind::Answer, sdp),
            Signal::IceCandidate(_) if crippled => return,
            Signal::IceCandidate(text) => {
                let bare = || Candidate { candidate: text.clone(), sdp_m_line_index: Some(0), ..Candidate::default() };
                let mut candidate: Candidate = serde_json::from_str(&text).unwrap_or_else(|_| bare());
                candidate.sdp_mid.take_if(|mid| mid.is_empty());
                return match &mut pair.held {
                    Some(held) => held.push(candidate),
                    None => out.command(EngineCommand::Candidate { pc, candidate: Some(candidate) }),
                };
            }
        };
        out.command(EngineCommand::Accept { pc, kind, sdp: filter_candidates(&sdp, |_| !crippled) });
        for candidate in pair.held.take().unwrap_or_default() {
            out.command(EngineCommand::Candidate { pc, candidate: Some(candidate) });
        }
        pair.hopeless |= crippled && kind == SdpKind::Answer;
    }

    /// A peer that says it has no pair at all has none with us.
    pub fn on_peer_status(&mut self, peer: &str, connected: bool) {
        self.heard_from.insert(peer.into());
        if let Some(pair) = self.by_peer.get_mut(peer) {
            pair.hopeless |= !connected;
        }
    }

    pub fn on_engine(&mut self, event: engine::EngineEvent, out: &mut Outbox) {
        // What a replaced connection still reports matches no pair.
        let Some((peer, pair)) = self.by_peer.iter_mut().find(|(_, pair)| Some(pair.pc) == event.pc()) else { return };
        let peer = peer.clone();
        let may_signal =
            |candidate: &Candidate| !self.flags.cripple_ice && (candidate.is_loopback() || !self.address.is_loopback());
        let signal = |signal: Signal, out: &mut Outbox| {
            out.send("Signal", json!({ "to": peer, "generation": self.generation, "signal": signal }));
            out.emit(Event::SignalSent { to: peer.clone(), kind: signal.kind().into() });
        };
        match event {
            engine::EngineEvent::Description { kind, sdp, .. } => {
                let sdp = filter_candidates(&sdp, may_signal);
                signal(if kind == SdpKind::Offer { Signal::Offer(sdp) } else { Signal::Answer(sdp) }, out);
                pair.hopeless |= self.flags.cripple_ice && kind == SdpKind::Answer;
            }
            engine::EngineEvent::Candidate { candidate: Some(candidate), .. } if may_signal(&candidate) => {
                out.emit(Event::LocalCandidate { candidate: candidate.candidate.clone() });
                signal(Signal::IceCandidate(json!(candidate).to_string()), out);
            }
            engine::EngineEvent::State { state, .. } => {
                pair.broken |= state == "failed";
                out.emit(Event::PcState { peer: peer.clone(), state });
            }
            engine::EngineEvent::Open { label, settings, .. }
                if LABELS.contains(&label.as_str())
                    && settings == Some(settings_of(&label))
                    && pair.open.insert(label.clone()) =>
            {
                out.emit(Event::ChannelOpen { peer: peer.clone(), label });
                if pair.is_up() {
                    out.command(EngineCommand::Path { pc: pair.pc });
                    self.on_pair_up(peer, out);
                }
            }
            engine::EngineEvent::Open { label, settings, .. } => {
                out.error(format!("{peer} opened channel {label:?} with {settings:?}"))
            }
            engine::EngineEvent::Message { label, payload: Payload::Text(text), .. } => {
                self.greeted_by.insert((peer.clone(), label.clone()));
                out.emit(Event::ChannelMessage { peer, label, text });
            }
            engine::EngineEvent::Closed { .. } => {
                pair.broken = true;
                out.emit(Event::ChannelClosed);
            }
            engine::EngineEvent::Path { local, remote, .. } => {
                out.emit(Event::SelectedCandidatePair { local_type: local, remote_type: remote })
            }
            engine::EngineEvent::Error { message, .. } => out.error(format!("pair with {peer}: {message}")),
            _ => {}
        }
    }

    fn on_pair_up(&mut self, peer: String, out: &mut Outbox) {
        let first = self.ever_connected.insert(peer.clone());
        out.emit(if first {
            Event::P2pPairConnected { peer: peer.clone() }
        } else {
            Event::P2pPairReconnected { peer: peer.clone() }
        });
        if self.flags.exchange && (first || self.flags.reconnect) {
            LABELS.iter().for_each(|label| self.send(&peer, label, greeting(&self.own_id, label).to_string(), out));
        }
    }

    /// Sends `text` to every peer whose pair is up.
    pub fn probe(&self, text: &str, out: &mut Outbox) {
        self.by_peer
            .iter()
            .filter(|(_, pair)| pair.is_up())
            .for_each(|(peer, _)| self.send(peer, LABELS[0], text.into(), out));
    }

    fn send(&self, peer: &str, label: &str, text: String, out: &mut Outbox) {
        out.command(EngineCommand::Send {
            pc: self.by_peer[peer].pc,
            label: label.into(),
            payload: Payload::Text(text.clone()),
        });
        out.emit(Event::ChannelMessageSent { peer: peer.into(), label: label.into(), text });
    }

    /// Tells the room once every pair is up or past hope, and again if that outcome changes.
    pub fn report(&mut self, now: Duration, out: &mut Outbox) {
        if self.window_ends.take_if(|end| now >= *end).is_some() {
            self.by_peer.values_mut().for_each(|pair| pair.broken |= !pair.is_up() && self.flags.reconnect);
            self.by_peer.values_mut().for_each(|pair| pair.hopeless = true);
        }
        let connected = self.by_peer.values().any(PeerPair::is_up);
        // When a pair that was up breaks, its peer has most likely gone, and the server will say so.
        let awaits_news = self.reported.is_some() && self.is_any_broken();
        if self.by_peer.is_empty()
            || !self.is_settled()
            || awaits_news
            || self.reported.replace(connected) == Some(connected)
        {
            return;
        }
        out.send("TransportStatus", json!({ "transport": "webrtc", "connected": connected }));
        out.emit(Event::TransportStatusSent { transport: "webrtc".into(), connected });
        if !connected {
            out.emit(Event::FallbackEngaged);
        }
    }

    fn is_settled(&self) -> bool {
        self.by_peer.values().all(|pair| pair.is_up() || pair.hopeless)
    }

    /// Whether a pair has stayed broken for longer than a peer's departure or a new plan would explain.
    pub fn needs_repair(&mut self, now: Duration) -> bool {
        self.repair_at = self.is_any_broken().then(|| self.repair_at.unwrap_or(now + REPAIR_DELAY));
        self.repair_at.is_some_and(|time| now >= time)
    }

    fn is_any_broken(&self) -> bool {
        self.by_peer.values().any(|pair| pair.broken)
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.window_ends.into_iter().chain(self.repair_at).min()
    }

    /// The success criteria that are not met yet.
    pub fn unmet(&self, joined_late: bool) -> Vec<String> {
        let mut unmet = Vec::new();
        if !self.by_peer.is_empty() && (self.reported.is_none() || !self.is_settled()) {
            unmet.push("an outcome for each pair".into());
        }
        let silent = self.by_peer.keys().filter(|peer| !joined_late && !self.heard_from.contains(*peer));
        unmet.extend(silent.map(|peer| format!("the transport status of {peer}")));
        for peer in self.ever_connected.iter().filter(|_| self.flags.exchange) {
            let missing = LABELS.iter().filter(|label| !self.greeted_by.contains(&(peer.clone(), label.to_string())));
            unmet.extend(missing.map(|label| format!("a message from {peer} on {label}")));
        }
        unmet
    }
}

fn settings_of(label: &str) -> Settings {
    if label == LABELS[0] { Settings::RELIABLE } else { Settings::UNRELIABLE }
}
