//! One WebRTC interface, implemented by each stack.
//!
//! An engine does what [`EngineCommand`] says and reports [`EngineEvent`]s. It knows nothing of signaling, and
//! holds no logic of a test.

pub(crate) mod chromium;
mod firefox;
mod protocol;
mod running;
pub(crate) mod serve;
mod str0m;
pub(crate) mod webrtc_rs;

pub(crate) use self::protocol::*;
pub(crate) use self::running::RunningEngine;
pub(crate) use self::serve::BuiltIn;
