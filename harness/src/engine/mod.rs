//! One WebRTC interface, implemented by each stack.
//!
//! An engine does what [`Command`] says and reports [`Event`]s. It knows nothing of signaling, and
//! holds no logic of a test.

pub(crate) mod chromium;
mod firefox;
mod protocol;
pub(crate) mod serve;
mod str0m;
pub(crate) mod webrtc_rs;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

pub(crate) use self::protocol::*;
pub(crate) use self::serve::BuiltIn;

/// A running stack.
pub(crate) struct Engine {
    pub send: Box<dyn Fn(Command) + Send + Sync>,
    pub events: UnboundedReceiver<Event>,
}

/// Sends the events of one connection.
#[derive(Clone)]
struct Reporter {
    pc: Pc,
    events: UnboundedSender<Event>,
}

impl Reporter {
    fn report(&self, event: impl FnOnce(Pc) -> Event) {
        let _ = self.events.send(event(self.pc));
    }

    fn error(&self, error: anyhow::Error) {
        self.report(|pc| Event::Error { pc, message: format!("{error:#}") });
    }
}

impl Engine {
    /// `Create` starts `serve` with a queue of that connection's commands, and `Close` ends the queue.
    fn with_a_task_for_each_connection<F>(
        serve: fn(Reporter, IpAddr, Vec<IceServer>, UnboundedReceiver<Command>) -> F,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (events, received) = mpsc::unbounded_channel();
        let queues = Mutex::new(HashMap::<Pc, UnboundedSender<Command>>::new());
        let send = move |command: Command| {
            let (mut queues, pc) = (queues.lock().expect("no holder panics"), command.pc());
            match command {
                Command::Create { address, ice_servers, .. } => {
                    let (queue, commands) = mpsc::unbounded_channel();
                    queues.insert(pc, queue);
                    tokio::spawn(serve(Reporter { pc, events: events.clone() }, address, ice_servers, commands));
                }
                Command::Close { .. } => _ = queues.remove(&pc),
                command => _ = queues.get(&pc).map(|queue| queue.send(command)),
            }
        };
        Self { send: Box::new(send), events: received }
    }
}
