//! Stands in for the time-outs of a connection that the kernel or the browser would run out too late for a run.

use std::os::fd::OwnedFd;
use std::time::Duration;

use super::link::Open;
use super::open_connection::OpenConnection;

/// Chromium gives the opening of a WebSocket four minutes, and most apps leave that to it. This is within `settle`,
/// and longer than apps' own time-outs.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(60);

impl OpenConnection {
    /// Returns when neither time-out has anything left to do.
    pub async fn run_out_time_outs(&self, _sockets: &[OwnedFd; 2]) {
        let keep_alive = async {
            #[cfg(target_os = "linux")]
            self.run_out_keep_alive(_sockets).await;
        };
        tokio::join!(keep_alive, self.run_out_handshake());
    }

    /// Ends a device's side if the connection has gone silent while it opened a WebSocket, as the browser would later.
    async fn run_out_handshake(&self) {
        let is_a_device = self.link.state().service_host.is_none();
        if !is_a_device || self.damage.clone().wait_for(|damage| damage.silent.contains(&true)).await.is_err() {
            return;
        }
        self.link.0.network.clock.deadline(HANDSHAKE_LIMIT).await;
        let exchange = self.exchange();
        if !exchange.is_answered && exchange.sniffer.as_ref().is_some_and(|sniffer| sniffer.wants_a_socket) {
            self.link.note(format!("#{} has timed out, as its WebSocket never opened", self.number));
            let end = |open: &mut Open| open.damage.send_modify(|damage| damage.reset[0] = true);
            self.link.state().open.entry(self.number).and_modify(end);
        }
    }

    /// Ends each service's side when its TCP keep-alive would, once nothing reaches it any more. The other is not told.
    #[cfg(target_os = "linux")]
    async fn run_out_keep_alive(&self, [client, server]: &[OwnedFd; 2]) {
        use super::route::Direction;
        use crate::net::keep_alive::{disconnect, silence_limit};

        /// No setting gives a shorter limit, and many connections don't last that long.
        const SHORTEST: Duration = Duration::from_secs(2);
        let (network, client_host) = (&self.link.0.network, self.link.state().service_host.clone());
        let server_host = self.route.destinations.iter().find(|copy| copy.name == self.copy).map(|copy| &copy.host);
        let run_out = async |side, host: Option<&_>, socket, towards: Direction| {
            let host = host.filter(|_| !network.sandbox.is_portable())?;
            self.damage.clone().wait_for(|damage| damage.silent[towards as usize]).await.ok()?;
            network.clock.deadline(SHORTEST).await;
            let limit = silence_limit(host, socket)?;
            network.clock.deadline(limit.saturating_sub(SHORTEST)).await;
            disconnect(socket).ok()?;
            self.link.note(format!("#{} was given up by the {side}'s TCP keep-alive, after {limit:?}", self.number));
            Some(())
        };
        tokio::join!(
            run_out("client", client_host.as_ref(), client, Direction::Down),
            run_out("server", server_host, server, Direction::Up)
        );
    }
}
