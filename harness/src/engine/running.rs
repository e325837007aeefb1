//! An engine that runs in this process, and what the native ones share.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::media_protocol::VideoCodec;
use super::protocol::{EngineCommand, EngineEvent, IceServer, Pc};

/// A running stack.
pub(crate) struct RunningEngine {
    pub send: Box<dyn Fn(EngineCommand) + Send + Sync>,
    pub events: UnboundedReceiver<EngineEvent>,
}

/// What `create` says.
pub(super) struct ConnectionSettings {
    pub address: IpAddr,
    pub ice_servers: Vec<IceServer>,
    pub video_codec: Option<VideoCodec>,
}

/// Sends the events of one connection.
#[derive(Clone)]
pub(super) struct Reporter {
    pub pc: Pc,
    events: UnboundedSender<EngineEvent>,
}

impl Reporter {
    pub(super) fn report(&self, event: impl FnOnce(Pc) -> EngineEvent) {
        let _ = self.events.send(event(self.pc));
    }

    pub(super) fn error(&self, error: anyhow::Error) {
        self.report(|pc| EngineEvent::Error { pc, message: format!("{error:#}") });
    }
}

impl RunningEngine {
    /// `Create` starts `serve` with a queue of that connection's commands, and `Close` ends the queue.
    pub(super) fn with_a_task_for_each_connection<F>(
        serve: fn(Reporter, ConnectionSettings, UnboundedReceiver<EngineCommand>) -> F,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (events, received) = mpsc::unbounded_channel();
        let queues = Mutex::new(HashMap::<Pc, UnboundedSender<EngineCommand>>::new());
        let send = move |command: EngineCommand| {
            let (mut queues, pc) = (queues.lock().expect("no holder panics"), command.pc());
            match command {
                EngineCommand::Create { address, ice_servers, video_codec, .. } => {
                    let (queue, commands) = mpsc::unbounded_channel();
                    queues.insert(pc, queue);
                    tokio::spawn(serve(
                        Reporter { pc, events: events.clone() },
                        ConnectionSettings { address, ice_servers, video_codec },
                        commands,
                    ));
                }
                EngineCommand::Close { .. } => _ = queues.remove(&pc),
                command => _ = queues.get(&pc).map(|queue| queue.send(command)),
            }
        };
        Self { send: Box::new(send), events: received }
    }
}
