//! The peer contract: the flags, events and exit codes that any member of a session cell keeps.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The two channels of every pair.
pub(super) const LABELS: [&str; 2] = ["reliable", "unreliable"];

/// Why a client exits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    Success = 0,
    Unmet = 1,
    Refused = 2,
    Disconnected = 3,
    Local = 4,
}

/// Which reference client to be.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Stack {
    /// webrtc and tokio-tungstenite.
    Native,
    /// Chromium's own RTCPeerConnection and WebSocket.
    Browser,
}

#[derive(Clone, Debug, clap::Parser)]
#[command(group = clap::ArgGroup::new("room").required(true))]
pub(crate) struct PeerFlags {
    pub stack: Stack,
    /// The server's WebSocket URL, path included.
    #[arg(long, value_name = "URL")]
    pub server_url: url::Url,
    /// Create a room, and start its game when all are ready.
    #[arg(long, group = "room")]
    pub create_room: bool,
    /// Join the room with this code.
    #[arg(long, group = "room", value_name = "CODE")]
    pub join_code: Option<String>,
    /// Members to wait for, this one included; also the size of the room.
    #[arg(long, default_value_t = 2, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    pub peers: u8,
    /// Distinct members to have seen before success [default: --peers].
    #[arg(long, value_name = "N")]
    pub expect_total_peers: Option<u8>,
    /// Exit once the game has started, without pairing.
    #[arg(long)]
    pub leave_on_game_start: bool,
    /// [default: reference-native or reference-browser]
    #[arg(long)]
    pub game_name: Option<String>,
    /// [default: RefNative or RefBrowser]
    #[arg(long)]
    pub player_name: Option<String>,
    /// [default: reference-native-app or reference-browser-app]
    #[arg(long)]
    pub app_id: Option<String>,
    /// [default: reference-native or reference-browser]
    #[arg(long)]
    pub platform: Option<String>,
    /// Send one message on each channel of each pair, and expect one.
    #[arg(long)]
    pub exchange: bool,
    /// Send this through the server's relay, and expect one from every other member.
    #[arg(long, value_name = "TEXT")]
    pub relay_payload: Option<String>,
    /// Send and apply no ICE candidates.
    #[arg(long)]
    pub cripple_ice: bool,
    /// How long pairs have to connect.
    #[arg(long, default_value_t = 15, value_name = "SECONDS")]
    pub p2p_timeout_secs: u32,
    /// Exit 1 if the criteria are unmet this long after the start.
    #[arg(long, default_value_t = 30, value_name = "SECONDS")]
    pub run_for_secs: u32,
    /// Exit 4 this long after the start, whatever is happening.
    #[arg(long, default_value_t = 60, value_name = "SECONDS")]
    pub max_runtime_secs: u32,
    /// 2 or 3.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(2..=3))]
    pub protocol_version: u8,
    /// What to offer the server.
    #[arg(long, default_value = "relay,host,mesh", value_delimiter = ',')]
    pub supported_topologies: Vec<String>,
    /// What to offer the server.
    #[arg(long, default_value = "relay,webrtc", value_delimiter = ',')]
    pub supported_transports: Vec<String>,
    /// Browser only: offer `.local` names in place of addresses.
    #[arg(long)]
    pub mdns_obfuscation: bool,
    /// On success, stay until this file exists.
    #[arg(long, value_name = "PATH")]
    pub success_release_file: Option<PathBuf>,
    /// Return to the room after losing the socket or a pair, and exchange again on rebuilt pairs.
    #[arg(long)]
    pub reconnect: bool,
    /// Take orders from stdin: `connect [CODE]`, `probe TEXT`, `freeze`, `resume` and `release`.
    #[arg(long)]
    pub remote_control: bool,
}

impl PeerFlags {
    /// `reference-native` or `reference-browser`.
    pub(super) fn default_name(&self) -> &'static str {
        match self.stack {
            Stack::Native => "reference-native",
            Stack::Browser => "reference-browser",
        }
    }
}

/// One line of a client's stdout. `docs/peer-contract.md` describes each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the contract's page describes them")]
#[non_exhaustive]
pub enum Event {
    Connected,
    Authenticated,
    ProtocolInfo {
        negotiated_version: u8,
    },
    RoomCreated {
        room_code: String,
    },
    RoomJoined {
        room_id: String,
        player_id: String,
        lobby_state: String,
    },
    PeerJoined {
        player_id: String,
    },
    PlayerLeft {
        player_id: String,
    },
    GameStarting {
        is_authority: bool,
    },
    SessionPlan(Plan),
    SignalSent {
        to: String,
        kind: String,
    },
    SignalReceived {
        from: String,
        kind: String,
    },
    PcState {
        peer: String,
        state: String,
    },
    ChannelOpen {
        peer: String,
        label: String,
    },
    ChannelMessageSent {
        peer: String,
        label: String,
        text: String,
    },
    ChannelMessage {
        peer: String,
        label: String,
        text: String,
    },
    P2pPairConnected {
        peer: String,
    },
    TransportStatusSent {
        transport: String,
        connected: bool,
    },
    PeerTransportStatus {
        peer: String,
        transport: String,
        connected: bool,
    },
    FallbackEngaged,
    GameDataSent,
    GameDataReceived {
        from: String,
        payload: Value,
    },
    SuccessCriteriaMet,
    Error {
        message: String,
    },
    Exiting {
        code: i32,
    },

    ChannelClosed,
    P2pPairReconnected {
        peer: String,
    },
    ReconnectStarted,
    Reconnected {
        #[serde(default)]
        player_id: String,
    },
    LocalCandidate {
        #[serde(default)]
        candidate: String,
    },
    SelectedCandidatePair {
        #[serde(default)]
        local_type: String,
        #[serde(default)]
        remote_type: String,
    },
    PageLifecycle {
        state: String,
    },
    #[serde(other)]
    Other,
}

/// The fields of `session_plan`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the contract's page describes them")]
pub struct Plan {
    pub topology: String,
    pub transport: String,
    pub host: Option<String>,
    pub peers: Vec<PlannedPeer>,
    #[serde(default)]
    pub ice_servers_count: usize,
    pub fallback: String,
    #[serde(default)]
    pub generation: String,
}

/// A peer that a plan tells a member to pair with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedPeer {
    /// The peer's id.
    pub player_id: String,
    /// Whether this member makes the offer.
    pub initiate: bool,
}

/// What `--exchange` sends on a channel.
pub(super) fn greeting(from: &str, label: &str) -> Value {
    serde_json::json!({ "from": from, "channel": label, "seq": 0 })
}
