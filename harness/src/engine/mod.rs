//! One WebRTC interface, implemented by each stack, and the networks and signaling that put two of them together.
//!
//! An engine does what [`EngineCommand`] says and reports [`EngineEvent`]s. It holds no logic of a test.

pub(crate) mod chromium;
mod firefox;
mod media_protocol;
mod networks;
mod pool;
mod protocol;
mod relays;
mod running;
pub(crate) mod serve;
mod shared_setup;
mod signaling;
mod str0m;
mod str0m_media;
pub(crate) mod webrtc_rs;
mod webrtc_rs_media;

pub(crate) use self::media_protocol::*;
pub(crate) use self::networks::BuiltNetwork;
pub use self::networks::Network;
pub use self::pool::Engine;
pub(crate) use self::pool::{EnginePool, PooledEngine, ROLES};
pub(crate) use self::protocol::*;
pub(crate) use self::running::RunningEngine;
pub(crate) use self::serve::BuiltIn;
pub(crate) use self::shared_setup::SharedSetup;
pub(crate) use self::signaling::{CandidateStyle, Signaling, attribute};
