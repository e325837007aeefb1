//! The audio contract: the flags, orders and events of any publisher or listener.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(super) use crate::signals::{FRAME_SAMPLES, SAMPLE_RATE};
pub(super) const FRAME_MICROS: u64 = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum AudioStack {
    /// The moq crates and libopus.
    Native,
    /// WebTransport, @moq/net and WebCodecs in Chromium.
    Browser,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Role {
    Publish,
    Listen,
}

#[derive(Clone, Debug, clap::Parser)]
pub(crate) struct AudioFlags {
    pub stack: AudioStack,
    pub role: Role,
    /// The relay, as an https URL.
    #[arg(long)]
    pub url: url::Url,
    /// The SHA-256 of the relay's certificate, in hex.
    #[arg(long, value_name = "HEX")]
    pub fingerprint: String,
    /// The broadcast's path.
    #[arg(long, value_name = "NAME")]
    pub broadcast: String,
    /// The audio track's name.
    #[arg(long, default_value = "audio", value_name = "NAME")]
    pub track: String,
    /// Offer only this version, such as moq-lite-04.
    #[arg(long, value_name = "NAME")]
    pub moq_version: Option<moq_net::Version>,
    /// A 16-bit WAV file: what to publish, or where to write what was heard.
    #[arg(long, value_name = "FILE")]
    pub wav: PathBuf,
    /// Frames in each group.
    #[arg(long, default_value_t = 5, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1000))]
    pub group_frames: u64,
    /// Publish at this many times real time.
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub speed: u32,
}

/// One line of stdout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum AudioEvent {
    Connected {
        version: String,
        transport: String,
    },
    /// A publisher's track has a subscriber, or a listener has asked for the track.
    Subscribed,
    /// Frames that were written, or that came, in one group.
    Frames {
        timestamps_us: Vec<u64>,
    },
    /// A listener's WAV file is written. It holds the frames in the order of their timestamps.
    Decoded {
        errors: u32,
        codec_data_frames: u32,
    },
    Goaway,
    Error {
        stage: String,
        message: String,
    },
    #[serde(other)]
    Other,
}
