//! For a recorded run: journals each message that a link carries or loses.

use std::time::Duration;

use super::open_connection::OpenConnection;
use super::route::Direction;
use crate::journal::{Event, Message};

impl OpenConnection {
    pub fn record(&self, direction: Direction, bytes: &[u8], sent: Duration, lost_to: Option<String>) {
        if !self.link.0.network.recorder().is_on() {
            return;
        }
        let (journal, client) = (self.link.0.network.sandbox.journal(), self.link.0.name.trim_end_matches("-link"));
        let decoder = &mut self.exchange().decoder;
        let [from, to] = if direction == Direction::Up { [client, &self.copy] } else { [&self.copy, client] };
        for decoded in decoder.feed(direction, bytes) {
            // Hundreds of scripts and styles would bury the app's own messages.
            if lost_to.is_some() || !decoded.is_a_page_file {
                let (from, to, kind, lost_to) = (from.into(), to.into(), decoded.kind.into(), lost_to.clone());
                let message = Message {
                    from,
                    to,
                    sent: sent.as_secs_f64(),
                    kind,
                    content: decoded.content,
                    lost_to,
                    held_by: None,
                };
                journal.event(client, Event::Message(message));
            }
        }
        decoder.new_secrets().for_each(|value| journal.event(client, Event::Secret { value }));
    }
}
