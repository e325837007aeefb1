//! What a media stack must do for the reference peer.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use crate::signals::Pcm;

/// How long groups are kept and waited for: longer than any broadcast of the suite.
pub(super) const MAX_AGE: Duration = Duration::from_secs(120);

/// An Opus packet with its place in the broadcast.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Frame {
    pub timestamp_us: u64,
    #[serde(with = "hex")]
    pub packet: Vec<u8>,
}

/// What a stack reports by itself.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MediaEvent {
    Subscribed,
    Catalog(Value),
    Group {
        sequence: u64,
        frames: Vec<Frame>,
    },
    Goaway,
    /// The subscription failed before any audio came.
    Refused(String),
}

pub(super) trait Media {
    /// Leaves any earlier session, and returns the new one's version and transport.
    async fn connect(&mut self) -> Result<(String, String)>;
    async fn encode(&mut self, pcm: &Pcm) -> Result<Vec<Vec<u8>>>;
    /// Returns the audio and the number of errors.
    async fn decode(&mut self, packets: Vec<&[u8]>, channels: usize) -> Result<(Pcm, u32)>;
    async fn announce(&mut self, catalog: &Value) -> Result<()>;
    /// Adds frames to the group `sequence`, and ends the group if `last`.
    async fn write(&mut self, sequence: u64, frames: &[Frame], last: bool) -> Result<()>;
    /// Follows the broadcast through changes of publisher, from its first group or its newest.
    async fn subscribe(&mut self, from_start: bool) -> Result<()>;
}

pub(super) type MediaReporter = UnboundedSender<MediaEvent>;
