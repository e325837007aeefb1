//! The audio suite: Opus over Media over QUIC, through the real relay, with every frame counted.
//!
//! [`run`] takes a case by name, and a [`Peer`] for each end.

mod broadcast;
mod cases;
mod contract;
mod oracle;
pub(crate) mod peer;
pub(crate) mod relay;
mod scenarios;
mod spectrogram;

pub use self::broadcast::Peer;
pub use self::cases::{CASES, run};
pub(crate) use self::cases::{has_publisher, run_as};
pub(crate) use self::contract::AudioFlags;
