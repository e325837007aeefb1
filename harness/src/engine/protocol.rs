//! The one interface to a WebRTC stack: commands in, events out.
//!
//! These types are also the engine protocol's JSON lines, and the source of its schema.

use std::collections::BTreeSet;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::media_protocol::{MediaKind, Signal, VideoCodec};

pub const PROTOCOL_VERSION: u32 = 1;

/// Numbers a peer connection. Crosswire chooses it, and never uses one twice.
pub type Pc = u32;

/// A line of Crosswire's engine protocol: a command on an engine's stdin, or an event on its stdout.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub enum Line {
    Command(EngineCommand),
    Event(EngineEvent),
}

/// An order to an engine. Orders for one connection are carried out in sequence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "op", rename_all = "snake_case")]
#[schemars(rename = "Command")]
pub enum EngineCommand {
    /// Make a peer connection.
    Create {
        pc: Pc,
        /// The local address to gather on, for stacks that must be told.
        address: IpAddr,
        /// The only STUN and TURN servers to use; none if empty.
        ice_servers: Vec<IceServer>,
        /// Only for a connection with media: the one video codec to negotiate. Audio is Opus.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        video_codec: Option<VideoCodec>,
    },
    /// Make a data channel. Report `open` when it opens.
    Channel {
        pc: Pc,
        label: String,
        #[serde(flatten)]
        settings: Settings,
        /// The stream id of a channel that both ends make; null for one announced in band.
        negotiated: Option<u16>,
        /// If not null, a text to send in the very callback that tells of the opening.
        first_message: Option<String>,
    },
    /// Make an offer, set it as the local description, and report it as `description`.
    Offer { pc: Pc, ice_restart: bool },
    /// Set the remote description. After an offer, also answer and report that as `description`.
    Accept { pc: Pc, kind: SdpKind, sdp: String },
    /// Take back the local offer. Only with the capability `rollback`.
    Rollback { pc: Pc },
    /// Add a remote candidate. Null, or an empty `candidate` string, is the end of candidates.
    Candidate { pc: Pc, candidate: Option<Candidate> },
    /// Send one message. If the stack has buffered over 1 MiB, first wait until it drains.
    Send {
        pc: Pc,
        label: String,
        #[serde(flatten)]
        payload: Payload,
    },
    /// Close one channel.
    CloseChannel { pc: Pc, label: String },
    /// Report the selected candidate pair as `path`, or an `error` if there is none yet. Only with the capability `path`.
    Path { pc: Pc },
    /// Add a media section that sends and receives, for the next offer. Sections are numbered from 0, in the order in
    /// which either end adds them. Only with the capability `media`.
    AddSection {
        pc: Pc,
        kind: MediaKind,
        /// Send the layers `low` and `high`. Only with the capability `media-source`.
        simulcast: bool,
    },
    /// From now on, send on each section what arrives on the same section of the connection `from`, which may be `pc`
    /// itself. Pass requests for key frames the other way. Only with the capability `media`.
    Relay {
        pc: Pc,
        from: Pc,
        /// For each section that arrives as simulcast, the layer to send. Only with the capability `simulcast`.
        layers: Vec<String>,
    },
    /// Send a signal on a section, or with null nothing, and report what arrives there as `frame` or `sound`. It may come
    /// before the section does. Only with the capability `media-source`.
    Play { pc: Pc, section: usize, signal: Option<Signal> },
    /// Say in the next description whether a section receives. Only with the capability `media-source`.
    Receive { pc: Pc, section: usize, wanted: bool },
    /// Close the connection, and say no more about it.
    Close { pc: Pc },
}

/// What an engine reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
#[schemars(rename = "Event")]
pub enum EngineEvent {
    /// The first line that an engine prints.
    Hello {
        /// 1.
        protocol: u32,
        /// The stack's own version.
        version: String,
        capabilities: BTreeSet<Capability>,
    },
    /// The local description that was set.
    Description { pc: Pc, kind: SdpKind, sdp: String },
    /// A local candidate; null when gathering is complete.
    Candidate { pc: Pc, candidate: Option<Candidate> },
    /// The ICE state changed, to one of `RTCIceConnectionState`'s names.
    Ice { pc: Pc, state: String },
    /// The connection's state changed, to one of `RTCPeerConnectionState`'s names.
    State { pc: Pc, state: String },
    /// A channel can send, whichever end made it. Leave its settings out if the stack can't tell them.
    Open {
        pc: Pc,
        label: String,
        #[serde(flatten)]
        settings: Option<Settings>,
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
    /// A video frame was decoded. `mark` is the mark that was read from it, as in a `Signal`.
    Frame { pc: Pc, section: usize, mark: u32, width: u32 },
    /// Sound was played: one channel of little-endian 16-bit samples at 48 kHz.
    Sound { pc: Pc, section: usize, base64: String },
    /// The stack refused a command.
    Error { pc: Pc, message: String },
}

/// What not every stack can do. A cell that needs what an engine lacks is `unsupported`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    /// Gathers through a STUN server.
    Stun,
    /// Relays through a TURN server over UDP.
    Turn,
    /// Relays through a TURN server over TCP.
    TurnTcp,
    /// Works on a host that has only IPv6.
    Ipv6,
    /// Makes and answers an offer with `ice_restart`.
    IceRestart,
    /// Obeys `rollback`.
    Rollback,
    /// Honours `max_retransmits` and `max_packet_life_time`.
    PartialReliability,
    /// Honours `negotiated`.
    Negotiated,
    /// Obeys `path`.
    Path,
    /// Obeys `add_section` and `relay`, for Opus and VP8.
    Media,
    /// Obeys `play` and `receive`.
    MediaSource,
    /// Receives simulcast.
    Simulcast,
    /// Also relays VP9.
    Vp9,
    /// Also relays H.264.
    H264,
    /// Also relays AV1.
    Av1,
}

/// Which half of a negotiation a description is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SdpKind {
    Offer,
    Answer,
}

/// An `RTCIceCandidateInit`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IceServer {
    pub urls: Vec<String>,
    #[serde(default)]
    pub username: String,
    #[serde(default)]
    pub credential: String,
}

/// A channel's ordering and reliability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    pub ordered: bool,
    pub max_retransmits: Option<u16>,
    /// In milliseconds.
    pub max_packet_life_time: Option<u16>,
}

/// The content of a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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

impl Payload {
    pub fn new(binary: bool, bytes: &[u8]) -> Self {
        if binary {
            Self::Base64(BASE64_STANDARD.encode(bytes))
        } else {
            Self::Text(String::from_utf8_lossy(bytes).into())
        }
    }

    pub fn into_bytes(self) -> anyhow::Result<Vec<u8>> {
        Ok(match self {
            Self::Text(text) => text.into(),
            Self::Base64(text) => BASE64_STANDARD.decode(text)?,
        })
    }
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

impl EngineCommand {
    pub fn pc(&self) -> Pc {
        use EngineCommand::*;
        let (Create { pc, .. }
        | Channel { pc, .. }
        | Offer { pc, .. }
        | Accept { pc, .. }
        | Candidate { pc, .. }
        | Send { pc, .. }
        | Rollback { pc }
        | CloseChannel { pc, .. }
        | Path { pc }
        | AddSection { pc, .. }
        | Relay { pc, .. }
        | Play { pc, .. }
        | Receive { pc, .. }
        | Close { pc }) = self;
        *pc
    }
}

impl EngineEvent {
    pub fn pc(&self) -> Option<Pc> {
        use EngineEvent::*;
        match self {
            Description { pc, .. } | Candidate { pc, .. } | Ice { pc, .. } | State { pc, .. } | Open { pc, .. } => {
                Some(*pc)
            }
            Message { pc, .. } | Closed { pc, .. } | Path { pc, .. } | Error { pc, .. } => Some(*pc),
            Frame { pc, .. } | Sound { pc, .. } => Some(*pc),
            Hello { .. } => None,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_a_description() {
        crate::testing::fuzz_text("v=0\r\na=candidate:1 1 udp 1 192.0.2.1 9 typ host\r\na=mid:0\r\n", |sdp| {
            assert_eq!(filter_candidates(sdp, |_| true), sdp);
            assert!(!filter_candidates(sdp, |_| false).contains("\na=candidate:"));
        });
    }
}
