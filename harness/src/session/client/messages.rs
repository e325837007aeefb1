//! What goes into the client, and what comes out of it.

use serde_json::Value;

use super::wire;
use crate::engine;
use crate::session::contract::{Event, Exit};

#[derive(Debug)]
pub(crate) enum Input {
    /// Begin. A code replaces the one in the flags.
    Start(Option<String>),
    Opened,
    Frame(String),
    Closed(String),
    Engine(engine::EngineEvent),
    Probe(String),
    /// Exit as soon as the criteria are met.
    Release,
    Tick,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Output {
    Connect,
    /// Drop the socket, and report nothing more of it.
    Disconnect,
    Frame(String),
    Engine(engine::EngineCommand),
    Emit(Event),
    Exit(Exit),
}

#[derive(Default)]
pub(super) struct Outbox(pub Vec<Output>);

impl Outbox {
    pub fn send(&mut self, kind: &str, data: Value) {
        self.0.push(Output::Frame(wire::frame(kind, data)));
    }

    pub fn command(&mut self, command: engine::EngineCommand) {
        self.0.push(Output::Engine(command));
    }

    pub fn emit(&mut self, event: Event) {
        self.0.push(Output::Emit(event));
    }

    pub fn error(&mut self, message: String) {
        self.emit(Event::Error { message });
    }
}
