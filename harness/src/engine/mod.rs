//! One WebRTC interface, implemented by each stack.
//!
//! An engine does what [`Command`] says and reports [`Event`]s. It knows nothing of signaling, and
//! holds no logic of a test.

pub(crate) mod chromium;
mod protocol;
pub(crate) mod webrtc_rs;

use tokio::sync::mpsc;

pub(crate) use self::protocol::*;

/// A running stack.
pub(crate) struct Engine {
    pub send: Box<dyn Fn(Command) + Send + Sync>,
    pub events: mpsc::UnboundedReceiver<Event>,
}
