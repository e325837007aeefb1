//! The signaling client that both reference peers share. It does no I/O and reads no clock.
//!
//! Give it each [`Input`] with the time, carry out the [`Output`]s in order, and give it
//! [`Input::Tick`] at its [`SignalingClient::deadline`].

mod messages;
mod pairs;
mod room;
mod wire;

pub(super) use self::messages::{Input, Output};
pub(super) use self::room::SignalingClient;
