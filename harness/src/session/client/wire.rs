//! The Signal Fish messages that a client acts on.

use anyhow::Result;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::IceServer;
use crate::session::contract::Plan;

#[derive(Debug, Deserialize)]
#[serde(tag = "type", content = "data")]
pub(super) enum Incoming {
    Authenticated(IgnoredAny),
    ProtocolInfo { protocol_version: Option<u8> },
    AuthenticationError(Value),
    RoomJoined(Seat),
    Reconnected(Seat),
    RoomJoinFailed(Value),
    ReconnectionFailed(Value),
    PlayerJoined { player: Player },
    PlayerReconnected { player_id: String },
    PlayerLeft { player_id: String },
    LobbyStateChanged { lobby_state: String, ready_players: Vec<String> },
    GameStarting { peer_connections: Vec<Value> },
    SessionPlan(SessionPlan),
    Signal { from: String, generation: String, signal: Value },
    PeerTransportStatus { peer_id: String, transport: String, connected: bool },
    GameData { from_player: String, data: Value },
    Error(Value),
}

#[derive(Debug, Deserialize)]
pub(super) struct Seat {
    pub room_id: String,
    pub room_code: String,
    pub player_id: String,
    pub current_players: Vec<Player>,
    pub lobby_state: String,
    #[serde(default)]
    pub ready_players: Vec<String>,
    pub reconnection_token: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Player {
    pub id: String,
}

#[derive(Debug, Deserialize)]
pub(super) struct SessionPlan {
    #[serde(flatten)]
    pub plan: Plan,
    #[serde(default)]
    pub ice_servers: Vec<IceServer>,
}

/// The payload of a `Signal`. A candidate is JSON inside a string, or a bare candidate line.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Signal {
    Offer(String),
    Answer(String),
    IceCandidate(String),
}

impl Signal {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Offer(_) => "offer",
            Self::Answer(_) => "answer",
            Self::IceCandidate(_) => "ice_candidate",
        }
    }
}

/// `None` for a type of message that a client may ignore.
pub(super) fn parse(frame: &str) -> Result<Option<Incoming>> {
    let message: Value = serde_json::from_str(frame)?;
    let unknown = format!("unknown variant `{}`", message["type"].as_str().unwrap_or_default());
    match Incoming::deserialize(&message) {
        Err(error) if error.to_string().starts_with(&unknown) => Ok(None),
        parsed => Ok(Some(parsed?)),
    }
}

/// The server refuses an empty `data` on a message that has no fields.
pub(super) fn frame(kind: &str, data: Value) -> String {
    if data.is_null() { json!({ "type": kind }) } else { json!({ "type": kind, "data": data }) }.to_string()
}
