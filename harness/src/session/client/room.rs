//! The signaling half of a client: from the handshake to a seat in a room, and back after a loss.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use serde_json::{Value, json};

use super::messages::{Input, Outbox, Output};
use super::pairs::Pairs;
use super::wire::{self, Incoming, Seat};
use crate::session::contract::{Event, Exit, PeerFlags, Stack};

const REPLY_LIMIT: Duration = Duration::from_secs(20);
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PONG_LIMIT: Duration = Duration::from_secs(11);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Each time in a stage is when that stage ends by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Unstarted,
    Handshake { awaiting: &'static str, until: Duration },
    Seated { ping_at: Duration, answer_by: Option<Duration> },
    Resting { until: Duration },
    Done,
}

/// What the client knows of its room.
#[derive(Default)]
struct RoomView {
    present: BTreeSet<String>,
    seen: BTreeSet<String>,
    ready: BTreeSet<String>,
    in_lobby: bool,
    said_ready: bool,
    said_start: bool,
    started: bool,
    joined_late: bool,
    plan_owed: bool,
    on_relay: bool,
    relayed: bool,
    relays_from: BTreeSet<String>,
}

pub(crate) struct SignalingClient {
    flags: PeerFlags,
    now: Duration,
    stage: Stage,
    version: u8,
    seat: Option<Seat>,
    room: RoomView,
    pairs: Pairs,
    succeeded: bool,
    released: bool,
    out: Outbox,
}

impl SignalingClient {
    /// `address` is the one to gather candidates on. If it is loopback, no others are signalled.
    pub fn new(flags: PeerFlags, address: IpAddr) -> Self {
        let pairs = Pairs::new(flags.clone(), address);
        let (now, room, out) = Default::default();
        Self {
            flags,
            now,
            stage: Stage::Unstarted,
            version: 2,
            seat: None,
            room,
            pairs,
            succeeded: false,
            released: false,
            out,
        }
    }

    /// `now` counts from the start of the process.
    pub fn handle(&mut self, now: Duration, input: Input) -> Vec<Output> {
        self.now = now;
        match input {
            _ if self.stage == Stage::Done => {}
            Input::Start(code) => {
                self.flags.join_code = code.or(self.flags.join_code.take());
                self.connect();
            }
            Input::Opened => self.authenticate(),
            Input::Frame(frame) => self.on_frame(&frame),
            Input::Closed(reason) => self.on_lost(reason),
            Input::Engine(event) => self.pairs.on_engine(event, &mut self.out),
            Input::Probe(text) if self.room.on_relay => self.out.send("GameData", json!({ "data": text })),
            Input::Probe(text) => self.pairs.probe(&text, &mut self.out),
            Input::Release => self.released = true,
            // Only here, so that input which was queued while the process was stopped comes first.
            Input::Tick => self.on_tick(),
        }
        if matches!(self.stage, Stage::Seated { .. }) {
            self.advance();
        }
        std::mem::take(&mut self.out.0)
    }

    pub fn deadline(&self) -> Duration {
        let stage = match self.stage {
            Stage::Handshake { until, .. } | Stage::Resting { until } => Some(until),
            Stage::Seated { ping_at, answer_by } => Some(answer_by.unwrap_or(ping_at)),
            Stage::Unstarted | Stage::Done => None,
        };
        let pairs = self.pairs.deadline().filter(|_| matches!(self.stage, Stage::Seated { .. }));
        [stage, pairs, self.soft_deadline()].into_iter().flatten().fold(self.watchdog(), Duration::min)
    }

    fn soft_deadline(&self) -> Option<Duration> {
        (!self.succeeded).then(|| Duration::from_secs(self.flags.run_for_secs.into()))
    }

    fn watchdog(&self) -> Duration {
        Duration::from_secs(self.flags.max_runtime_secs.into())
    }

    fn on_tick(&mut self) {
        let now = self.now;
        match self.stage {
            _ if now >= self.watchdog() => self.give_up(Exit::Local, "the watchdog ended the run".into()),
            _ if self.soft_deadline().is_some_and(|deadline| now >= deadline) => {
                self.give_up(Exit::Unmet, format!("out of time, still without: {}", self.unmet().join("; ")));
            }
            Stage::Handshake { awaiting, until } if now >= until => {
                self.on_lost(format!("timed out waiting for {awaiting}"))
            }
            Stage::Resting { until } if now >= until => self.connect(),
            Stage::Seated { answer_by: Some(limit), .. } if now >= limit => {
                self.on_lost("the server did not answer a ping".into())
            }
            Stage::Seated { ping_at, answer_by: None } if now >= ping_at => {
                self.out.send("Ping", Value::Null);
                self.stage = Stage::Seated { ping_at: now + PING_INTERVAL, answer_by: Some(now + PONG_LIMIT) };
            }
            _ => {}
        }
    }

    fn expect(&mut self, awaiting: &'static str) {
        self.stage = Stage::Handshake { awaiting, until: self.now + REPLY_LIMIT };
    }

    fn connect(&mut self) {
        self.out.0.push(Output::Connect);
        self.expect("the socket to open");
    }

    fn authenticate(&mut self) {
        let (flags, name) = (&self.flags, self.flags.default_name());
        let mut data = json!({
            "app_id": flags.app_id.clone().unwrap_or(format!("{name}-app")),
            "platform": flags.platform.as_deref().unwrap_or(name),
        });
        if flags.protocol_version >= 3 {
            data["protocol_version"] = json!(flags.protocol_version);
            data["supported_transports"] = json!(flags.supported_transports);
            data["supported_topologies"] = json!(flags.supported_topologies);
        }
        self.out.emit(Event::Connected);
        self.out.send("Authenticate", data);
        self.expect("the answer to Authenticate");
    }

    fn ask_for_seat(&mut self) {
        let flags = &self.flags;
        if let Some(Seat { player_id, room_id, reconnection_token: Some(token), .. }) = &self.seat {
            self.out.send("Reconnect", json!({ "player_id": player_id, "room_id": room_id, "auth_token": token }));
            return self.expect("the answer to Reconnect");
        }
        let default_player = if flags.stack == Stack::Native { "RefNative" } else { "RefBrowser" };
        let mut data = json!({
            "game_name": flags.game_name.as_deref().unwrap_or(flags.default_name()),
            "player_name": flags.player_name.as_deref().unwrap_or(default_player),
            "max_players": flags.peers,
            "supports_authority": false,
        });
        // A member that returns may be the first to, and then makes the room again.
        if let Some(code) = self.seat.as_ref().map(|seat| &seat.room_code).or(flags.join_code.as_ref()) {
            (data["room_code"], data["join_only"]) = (json!(code), json!(self.seat.is_none()));
        }
        self.out.send("JoinRoom", data);
        self.expect("the answer to JoinRoom");
    }

    fn on_lost(&mut self, reason: String) {
        if !self.flags.reconnect || self.seat.is_none() {
            return self.give_up(Exit::Disconnected, reason);
        }
        let was_seated = matches!(self.stage, Stage::Seated { .. });
        if was_seated {
            self.out.emit(Event::ReconnectStarted);
        }
        self.pairs.reset(&mut self.out);
        self.out.0.push(Output::Disconnect);
        self.stage = Stage::Resting { until: self.now + if was_seated { Duration::ZERO } else { RETRY_DELAY } };
    }

    fn on_frame(&mut self, frame: &str) {
        if let Stage::Seated { answer_by, .. } = &mut self.stage {
            *answer_by = None;
        }
        match wire::parse(frame) {
            Ok(Some(message)) => self.on_message(message),
            Ok(None) => {}
            Err(error) => self
                .give_up(Exit::Refused, format!("malformed frame ({error}): {}", crate::journal::excerpt(frame, 200))),
        }
    }

    fn on_message(&mut self, message: Incoming) {
        let (room, out) = (&mut self.room, &mut self.out);
        let own_id = self.seat.as_ref().map_or("", |seat| &seat.player_id);
        match message {
            Incoming::Authenticated(_) => out.emit(Event::Authenticated),
            Incoming::ProtocolInfo { protocol_version } => {
                self.version = protocol_version.unwrap_or(2);
                out.emit(Event::ProtocolInfo { negotiated_version: self.version });
                self.ask_for_seat();
            }
            Incoming::RoomJoined(seat) => {
                if self.flags.create_room && self.seat.is_none() {
                    out.emit(Event::RoomCreated { room_code: seat.room_code.clone() });
                }
                let (room_id, player_id) = (seat.room_id.clone(), seat.player_id.clone());
                out.emit(Event::RoomJoined { room_id, player_id, lobby_state: seat.lobby_state.clone() });
                room.joined_late = seat.lobby_state == "finalized";
                self.sit(seat);
            }
            Incoming::Reconnected(seat) => {
                out.emit(Event::Reconnected { player_id: seat.player_id.clone() });
                self.sit(seat);
            }
            Incoming::ReconnectionFailed(refusal) => {
                // Any other refusal is final for this token, and leaves joining as a newcomer.
                if let Some(seat) = self.seat.as_mut().filter(|_| refusal["error_code"] != "PLAYER_ALREADY_CONNECTED") {
                    seat.reconnection_token = None;
                }
                self.on_lost(refusal.to_string());
            }
            Incoming::RoomJoinFailed(refusal) if self.seat.is_some() => self.on_lost(refusal.to_string()),
            Incoming::RoomJoinFailed(refusal) => {
                self.give_up(Exit::Refused, format!("the server refused the join: {refusal}"))
            }
            Incoming::AuthenticationError(refusal) => {
                self.give_up(Exit::Refused, format!("the server refused authentication: {refusal}"))
            }
            Incoming::PlayerJoined { player: wire::Player { id: player_id } }
            | Incoming::PlayerReconnected { player_id } => {
                room.plan_owed |= room.started;
                self.meet(player_id);
            }
            Incoming::PlayerLeft { player_id } => {
                room.present.remove(&player_id);
                room.ready.remove(&player_id);
                room.said_start = false;
                self.pairs.remove(&player_id, out);
                out.emit(Event::PlayerLeft { player_id });
            }
            Incoming::LobbyStateChanged { lobby_state, ready_players } => {
                (room.in_lobby, room.ready) = (lobby_state == "lobby", ready_players.into_iter().collect());
            }
            Incoming::GameStarting { peer_connections } => {
                let is_authority =
                    peer_connections.iter().any(|peer| peer["player_id"] == own_id && peer["is_authority"] == true);
                (room.started, room.plan_owed) = (true, true);
                out.emit(Event::GameStarting { is_authority });
            }
            Incoming::SessionPlan(mut planned) => {
                (room.plan_owed, planned.plan.ice_servers_count) = (false, planned.ice_servers.len());
                room.on_relay = planned.plan.transport == "relay";
                out.emit(Event::SessionPlan(planned.plan.clone()));
                if !self.flags.leave_on_game_start {
                    self.pairs.on_plan(own_id, planned, self.now, out);
                }
            }
            Incoming::Signal { from, generation, signal } => self.pairs.on_signal(from, &generation, signal, out),
            Incoming::PeerTransportStatus { peer_id, transport, connected } => {
                self.pairs.on_peer_status(&peer_id, connected);
                out.emit(Event::PeerTransportStatus { peer: peer_id, transport, connected });
            }
            Incoming::GameData { from_player, data } => {
                room.relays_from.insert(from_player.clone());
                out.emit(Event::GameDataReceived { from: from_player, payload: data });
            }
            Incoming::Error(error) => out.error(format!("the server said: {error}")),
        }
    }

    fn sit(&mut self, seat: Seat) {
        let room = &mut self.room;
        (room.in_lobby, room.started) = (seat.lobby_state == "lobby", seat.lobby_state == "finalized");
        room.ready = seat.ready_players.iter().cloned().collect();
        (room.said_ready, room.said_start, room.plan_owed) =
            (room.ready.contains(&seat.player_id), false, room.started);
        room.present = BTreeSet::from([seat.player_id.clone()]);
        room.seen.insert(seat.player_id.clone());
        for player in seat.current_players.iter().filter(|player| player.id != seat.player_id) {
            self.meet(player.id.clone());
        }
        self.seat = Some(seat);
        self.stage = Stage::Seated { ping_at: self.now + PING_INTERVAL, answer_by: None };
    }

    fn meet(&mut self, player_id: String) {
        self.room.present.insert(player_id.clone());
        self.room.seen.insert(player_id.clone());
        self.out.emit(Event::PeerJoined { player_id });
    }

    /// Does whatever the room's state now calls for.
    fn advance(&mut self) {
        let (room, flags, out) = (&mut self.room, &self.flags, &mut self.out);
        if room.in_lobby && !room.started && room.present.len() >= flags.peers.into() {
            // `PlayerReady` toggles, so it must be sent just once.
            if !std::mem::replace(&mut room.said_ready, true) {
                out.send("PlayerReady", Value::Null);
            }
            // The server's `all_ready` goes stale when someone joins or leaves.
            if flags.create_room
                && room.present.is_subset(&room.ready)
                && !std::mem::replace(&mut room.said_start, true)
            {
                out.send("StartGame", Value::Null);
            }
        }
        // The server relays to everyone who is seated, so there is nothing to wait for.
        if let Some(payload) = flags.relay_payload.as_ref().filter(|_| room.started && !room.relayed) {
            room.relayed = true;
            out.send("GameData", json!({ "data": { "relay_msg": payload } }));
            out.emit(Event::GameDataSent);
        }
        self.pairs.report(self.now, out);
        // Reconnecting makes the server plan a new generation, in which every pair is rebuilt.
        if flags.reconnect && self.pairs.needs_repair(self.now) {
            return self.on_lost("a pair failed".into());
        }

        if !self.succeeded && self.unmet().is_empty() {
            self.succeeded = true;
            self.out.emit(Event::SuccessCriteriaMet);
        }
        if self.succeeded && (self.released || self.flags.leave_on_game_start) {
            self.exit(Exit::Success);
        }
    }

    fn unmet(&self) -> Vec<String> {
        let (room, flags) = (&self.room, &self.flags);
        let total = flags.expect_total_peers.unwrap_or(flags.peers).into();
        let relays = if flags.relay_payload.is_some() && !room.joined_late { usize::from(flags.peers) - 1 } else { 0 };
        let criteria = [
            (room.started, "the start of the game".to_owned()),
            (!room.plan_owed || self.version < 3, "a session plan".to_owned()),
            (room.seen.len() >= total, format!("{total} members (saw {})", room.seen.len())),
            (room.relays_from.len() >= relays, format!("{relays} relayed payloads (got {})", room.relays_from.len())),
        ];
        criteria
            .into_iter()
            .filter(|(met, _)| !met)
            .map(|(_, what)| what)
            .chain(self.pairs.unmet(room.joined_late))
            .collect()
    }

    fn give_up(&mut self, exit: Exit, message: String) {
        self.out.error(message);
        self.exit(exit);
    }

    fn exit(&mut self, exit: Exit) {
        self.out.0.push(Output::Exit(exit));
        self.stage = Stage::Done;
    }
}

#[cfg(test)]
mod tests;
