//! The types that the engine protocol has for audio and video.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a media section carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MediaKind {
    Audio,
    Video,
}

/// A video codec. H.264 is Constrained Baseline, in packetization mode 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum VideoCodec {
    Vp8,
    Vp9,
    H264,
    Av1,
}

/// What a source sends on one section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signal {
    /// For audio: a sine wave at half of full level.
    pub hertz: u32,
    /// For video: one mark for each frame, to show at 10 frames a second, again and again. A mark is five by five black
    /// or white blocks in the middle of the frame, with a bit for each block, row by row.
    pub marks: Vec<u32>,
}

impl VideoCodec {
    /// As a description has it.
    pub fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}
