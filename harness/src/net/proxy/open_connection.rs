//! One open connection through a link, and what is known of the exchange on it.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard};

use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};

use super::decode::Decoder;
use super::http::{RequestKey, Seen, Sniffer};
use super::link::{Damage, Link, Open};
use super::route::{Direction, Route};
use super::socks::Reply;
use crate::clock::Pacing;

pub(super) struct OpenConnection {
    pub link: Link,
    pub number: u64,
    pub route: Arc<Route>,
    pub copy: String,
    pub damage: watch::Receiver<Damage>,
    /// Told when the link answers a request itself.
    pub refused: Notify,
    exchange: Mutex<Exchange>,
}

#[derive(Default)]
pub(super) struct Exchange {
    /// HTTP/2 has none.
    pub sniffer: Option<Sniffer>,
    /// Of the last request.
    pub key: RequestKey,
    /// The status with which the link answers.
    pub refusal: u16,
    /// Used only in a recorded run.
    pub decoder: Decoder,
    pacing: Option<Pacing>,
    /// The answer to the last request has reached the client.
    pub is_answered: bool,
}

impl OpenConnection {
    pub async fn open(link: &Link, route: Option<Arc<Route>>) -> Result<(Self, TcpStream), (Reply, &'static str)> {
        let route = route.ok_or((Reply::NotAllowed, "no service has this name and port"))?;
        link.take_turn(&route, Direction::Up, link.end_of_handshake(&route), RequestKey::default(), 0).await;
        *link.state().attempts.entry(route.service.clone()).or_default() += 1;
        let refusal = || match () {
            () if !route.spared && link.state().offline => Err((Reply::NetworkUnreachable, "the device is offline")),
            () if link.reachable(&route).is_empty() => Err((Reply::Refused, "the service is down")),
            () => Ok(()),
        };
        refusal()?;
        let (copy, service) = link.dial(&route).await.map_err(|_| (Reply::Refused, "the service does not listen"))?;
        // A fault may have begun meanwhile.
        refusal()?;
        let ((damage, watched), mut state) = (watch::channel(Damage::default()), link.state());
        state.opened += 1;
        let (number, sniffer) = (state.opened, Some(Sniffer::default()));
        state.open.insert(number, Open { route: route.clone(), copy: copy.clone(), damage, ..Open::default() });
        let (refused, exchange) = (Notify::new(), Mutex::new(Exchange { sniffer, ..Exchange::default() }));
        Ok((Self { link: link.clone(), number, route, copy, damage: watched, refused, exchange }, service))
    }

    /// Returns when both ends are to be reset. The sockets are reset as they are dropped.
    pub async fn reset_on_order(&self, [device, service]: &[OwnedFd; 2]) {
        let mut damage = self.damage.clone();
        if damage.wait_for(|damage| damage.reset[0]).await.is_ok_and(|damage| !damage.reset[1]) {
            let _ =
                nix::sys::socket::shutdown(std::os::fd::AsRawFd::as_raw_fd(device), nix::sys::socket::Shutdown::Both);
        }
        let _ = damage.wait_for(|damage| damage.reset[1]).await;
        for socket in [device, service] {
            let _ = setsockopt(socket, sockopt::Linger, &nix::libc::linger { l_onoff: 1, l_linger: 0 });
        }
    }

    pub fn exchange(&self) -> MutexGuard<'_, Exchange> {
        self.exchange.lock().expect("no holder panics")
    }

    pub fn observe(&self, direction: Direction, bytes: &[u8], dropped: bool) -> Option<Seen> {
        let Exchange { sniffer: Some(sniffer), pacing, key, is_answered, .. } = &mut *self.exchange() else {
            return None;
        };
        let seen = sniffer.feed(direction, bytes);
        if let Some(seen) = &seen {
            *is_answered = matches!(seen, Seen::Exchange(_)) && !dropped;
        }
        match &seen {
            Some(Seen::Request { hot_reload: true }) if !dropped => {
                self.link.note(format!("#{} is a hot-reload socket, and is spared from faults", self.number));
                self.link.state().open.entry(self.number).and_modify(|open| open.hot_reload = true);
            }
            Some(Seen::Request { .. }) => *key = RequestKey::of(bytes).unwrap_or_default(),
            Some(Seen::Exchange(line)) => {
                self.link.state().open.entry(self.number).and_modify(|open| open.upgraded = sniffer.done);
                self.link.note_exchange(self.number, line.clone());
                if sniffer.is_streaming() && !dropped {
                    self.link.count_stream(self.number);
                }
            }
            None => {}
        }
        self.link.state().open.entry(self.number).and_modify(|open| {
            open.is_in_use = sniffer.done || sniffer.is_answer_owed();
            open.streams *= u64::from(sniffer.is_streaming());
        });
        let is_spared = self.link.state().open.get(&self.number).is_some_and(|open| open.hot_reload);
        *pacing = self
            .link
            .pace_for(&self.route)
            .filter(|_| !dropped && !is_spared && !bytes.is_empty() && sniffer.is_answer_owed());
        seen
    }
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        let ending = if self.damage.borrow().reset[1] { "reset" } else { "closed" };
        let exchange = self.exchange();
        let unanswered = exchange
            .sniffer
            .as_ref()
            .and_then(Sniffer::unanswered)
            .map(|request| format!(", with no answer to {request}"))
            .unwrap_or_default();
        self.link.note(format!("#{} {ending}{unanswered}", self.number));
        self.link.state().open.remove(&self.number);
        self.link.note_silence();
        self.link.0.closed.notify_waiters();
    }
}
