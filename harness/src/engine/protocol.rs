//! The one interface to a WebRTC stack: commands in, events out.
//!
//! These types are also the engine protocol's JSON lines, and the source of its schema.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// Numbers a peer connection. Crosswire chooses it, and never uses one twice.
pub type Pc = u32;

/// An order to an engine. Orders for one connection are carried out in sequence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Command {
    /// Make a peer connection.
    Create {
        pc: Pc,
        /// The local address to gather on, for stacks that must be told.
        address: IpAddr,
        /// The only STUN and TURN servers to use; none if empty.
        ice_servers: Vec<IceServer>,
    },
    /// Make a data channel. Report `open` when it opens.
    Channel {
        pc: Pc,
        label: String,
        #[serde(flatten)]
        settings: Settings,
        /// The stream id of a channel that both ends make; null for one announced in band.
        negotiated: Option<u16>,
    },
    /// Make an offer, set it as the local description, and report it as `description`.
    Offer { pc: Pc, ice_restart: bool },
    /// Set the remote description. After an offer, also answer and report that as `description`.
    Accept { pc: Pc, kind: SdpKind, sdp: String },
    /// Add a remote candidate. Null, or an empty `candidate` string, is the end of candidates.
    Candidate { pc: Pc, candidate: Option<Candidate> },
    /// Send one message.
    Send {
        pc: Pc,
        label: String,
        #[serde(flatten)]
        payload: Payload,
    },
    /// Report the selected candidate pair as `path`.
    Path { pc: Pc },
    /// Close the connection, and say no more about it.
    Close { pc: Pc },
}

/// What an engine reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The local description that was set.
    Description { pc: Pc, kind: SdpKind, sdp: String },
    /// A local candidate; null when gathering is complete.
    Candidate { pc: Pc, candidate: Option<Candidate> },
    /// The connection's state changed, to one of `RTCPeerConnectionState`'s names.
    State { pc: Pc, state: String },
    /// A channel can send, whichever end made it.
    Open {
        pc: Pc,
        label: String,
        #[serde(flatten)]
        settings: Settings,
    },
    /// A message came.
    Message {
        pc: Pc,
        label: String,
        #[serde(flatten)]
        payload: Payload,
    },
    /// A channel closed, whichever end closed it.
    Closed { pc: Pc, label: String },
    /// The types of the selected pair's candidates: `host`, `srflx`, `prflx` or `relay`.
    Path { pc: Pc, local: String, remote: String },
    /// The stack refused a command.
    Error { pc: Pc, message: String },
}

/// Which half of a negotiation a description is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SdpKind {
    Offer,
    Answer,
}

/// An `RTCIceCandidateInit`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    /// Starts with `candidate:`.
    pub candidate: String,
    pub sdp_mid: Option<String>,
    #[serde(rename = "sdpMLineIndex")]
    pub sdp_m_line_index: Option<u16>,
    pub username_fragment: Option<String>,
}

/// An `RTCIceServer`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IceServer {
    pub urls: Vec<String>,
    #[serde(default)]
    pub username: String,
    #[serde(default)]
    pub credential: String,
}

/// A channel's ordering and reliability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub ordered: bool,
    pub max_retransmits: Option<u16>,
    /// In milliseconds.
    pub max_packet_life_time: Option<u16>,
}

/// The content of a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    Text(String),
    /// A binary message.
    Base64(String),
}

impl Settings {
    pub const RELIABLE: Self = Self { ordered: true, max_retransmits: None, max_packet_life_time: None };
    pub const UNRELIABLE: Self = Self { ordered: false, max_retransmits: Some(0), ..Self::RELIABLE };
}

impl Candidate {
    /// The address or mDNS name.
    pub fn address(&self) -> &str {
        self.candidate.split_whitespace().nth(4).unwrap_or_default()
    }

    pub fn is_loopback(&self) -> bool {
        self.address().parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }
}

impl Command {
    pub fn pc(&self) -> Pc {
        use Command::*;
        let (Create { pc, .. }
        | Channel { pc, .. }
        | Offer { pc, .. }
        | Accept { pc, .. }
        | Candidate { pc, .. }
        | Send { pc, .. }
        | Path { pc }
        | Close { pc }) = self;
        *pc
    }
}

impl Event {
    pub fn pc(&self) -> Pc {
        use Event::*;
        let (Description { pc, .. }
        | Candidate { pc, .. }
        | State { pc, .. }
        | Open { pc, .. }
        | Message { pc, .. }
        | Closed { pc, .. }
        | Path { pc, .. }
        | Error { pc, .. }) = self;
        *pc
    }
}

/// `sdp` without the candidates that `keep` rejects.
pub fn filter_candidates(sdp: &str, keep: impl Fn(&Candidate) -> bool) -> String {
    let is_kept = |line: &&str| match line.strip_prefix("a=").filter(|value| value.starts_with("candidate:")) {
        Some(value) => keep(&Candidate { candidate: value.trim_end().into(), ..Candidate::default() }),
        None => true,
    };
    sdp.split_inclusive('\n').filter(is_kept).collect()
}
