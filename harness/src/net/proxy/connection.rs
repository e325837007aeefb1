//! One connection through a link, from its request to its end.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use futures_util::FutureExt;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::http::{Seen, Sniffer};
use super::link::{Damage, Link, Open};
use super::route::{Direction, Route, resolve};
use super::socks::{self, Reply};
use super::{http2, tls};
use crate::clock::Pacing;
use crate::config::is_loopback;
use crate::journal::Event;
use crate::net::host::Host;

/// The most that crosses in one turn.
const BURST: usize = 1 << 20;

struct Connection {
    link: Link,
    number: u64,
    route: Arc<Route>,
    copy: String,
    damage: watch::Receiver<Damage>,
    /// HTTP/2 has no sniffer.
    http: Mutex<(Option<Sniffer>, Option<Pacing>)>,
}

impl Link {
    /// Serves SOCKS5 on `host`'s loopback, and returns the address.
    pub(crate) fn serve_socks(&self, host: &Host) -> Result<SocketAddr> {
        let listener = host.listen((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = listener.local_addr()?;
        self.serve(listener, None);
        Ok(address)
    }

    /// Carries each connection that `listener` accepts along `route`. Aborting the task closes only the listener.
    pub(crate) fn forward(&self, listener: TcpListener, route: &Route) -> JoinHandle<()> {
        self.serve(listener, Some(Arc::new(route.clone())))
    }

    fn serve(&self, listener: TcpListener, route: Option<Arc<Route>>) -> JoinHandle<()> {
        let link = self.clone();
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((device, _)) => drop(tokio::spawn(carry(link.clone(), device, route.clone()))),
                    Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        return link.0.network.sandbox.raise_alarm(anyhow::anyhow!("the fault proxy failed: {error}"));
                    }
                }
            }
        })
    }
}

/// Without a `route`, the device names its destination through SOCKS.
async fn carry(link: Link, device: TcpStream, route: Option<Arc<Route>>) {
    if let Err(error) = try_carry(&link, device, route).await {
        link.note(format!("connection failed: {error:#}"));
    }
}

async fn try_carry(link: &Link, mut device: TcpStream, route: Option<Arc<Route>>) -> Result<()> {
    device.set_nodelay(true)?;
    let uses_socks = route.is_none();
    let (host, port) = match &route {
        Some(route) => ("localhost".into(), route.port),
        None => socks::read_request(&mut device).await?,
    };
    let route = route.or_else(|| resolve(&link.0.routes, &host, port).cloned());
    let (connection, mut service) = match Connection::open(link, route).await {
        Ok(opened) => opened,
        Err((reply, reason)) => {
            link.0
                .network
                .sandbox
                .journal()
                .event(&link.0.name, Event::Problem { text: format!("refused {host}:{port}: {reason}") });
            if matches!(reply, Reply::NotAllowed) {
                link.0.network.sandbox.journal().hint(format!("a page was refused {host}:{port}: {reason}"));
            }
            return Ok(if uses_socks { socks::reply(&mut device, reply).await } else { device.set_zero_linger() }?);
        }
    };
    link.note(format!("#{} opened to {} ({host}:{port})", connection.number, connection.copy));
    if uses_socks {
        socks::reply(&mut device, Reply::Connected).await?;
    }

    let sockets = [device.as_fd().try_clone_to_owned()?, service.as_fd().try_clone_to_owned()?];
    let relay = async {
        let mut first = [0];
        if !is_loopback(&host)
            && !connection.route.tls
            && device.peek(&mut first).await? == 1
            && first == [tls::HANDSHAKE]
        {
            let device = tls::accept(device, &host).await.context("TLS")?;
            if device.get_ref().1.alpn_protocol() != Some(tls::HTTP2) {
                connection.relay(device, service).await;
                return Ok(());
            }
            // Each request gets a connection of its own to the service.
            let _ = service.shutdown().await;
            connection.http.lock().expect("no holder panics").0 = None;
            let (near, far) = tokio::io::duplex(BURST);
            tokio::join!(
                connection.relay(device, near),
                http2::serve(far, link.clone(), connection.route.clone(), connection.number)
            );
        } else {
            connection.relay(device, service).await;
        }
        Ok(())
    };
    tokio::select! {
        biased;
        () = connection.reset_on_order(&sockets) => Ok(()),
        outcome = relay => outcome,
    }
}

impl Connection {
    async fn open(link: &Link, route: Option<Arc<Route>>) -> Result<(Self, TcpStream), (Reply, &'static str)> {
        let route = route.ok_or((Reply::NotAllowed, "no service has this name and port"))?;
        take_turn(link, &route, Direction::Up, 0).await;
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
        let (number, http) = (state.opened, Mutex::new((Some(Sniffer::default()), None)));
        state.open.insert(
            number,
            Open { route: route.clone(), copy: copy.clone(), damage, hot_reload: false, upgraded: false },
        );
        Ok((Self { link: link.clone(), number, route, copy, damage: watched, http }, service))
    }

    /// Returns when both ends are to be reset. The sockets are reset as they are dropped.
    async fn reset_on_order(&self, [device, service]: &[OwnedFd; 2]) {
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

    async fn relay(&self, device: impl AsyncRead + AsyncWrite, service: impl AsyncRead + AsyncWrite) {
        let (from_device, to_device) = tokio::io::split(device);
        let (from_service, to_service) = tokio::io::split(service);
        tokio::join!(
            self.pump(Direction::Up, from_device, to_service),
            self.pump(Direction::Down, from_service, to_device)
        );
    }

    async fn pump(&self, direction: Direction, mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
        let is_silent = || self.damage.borrow().silent[direction as usize];
        let mut bytes = Vec::with_capacity(16 << 10);
        loop {
            bytes.clear();
            let mut ended = !matches!(from.read_buf(&mut bytes).await, Ok(1..));
            if !is_silent() {
                take_turn(&self.link, &self.route, direction, self.number).await;
            }
            // All that was sent by now crosses as one, however the sender's writes were timed.
            while !ended && bytes.len() < BURST {
                let Some(read) = from.read_buf(&mut bytes).now_or_never() else { break };
                ended = !matches!(read, Ok(1..));
            }

            self.observe(direction, &bytes, is_silent());
            let way = if direction == Direction::Up { "to" } else { "from" };
            if is_silent() {
                let close = if ended { " and a close" } else { "" };
                self.link.note(format!(
                    "#{} dropped {} bytes{close} {way} {}",
                    self.number,
                    bytes.len(),
                    self.route.service
                ));
            } else {
                let Self { link, number, route, .. } = self;
                link.0
                    .network
                    .sandbox
                    .journal()
                    .detail(&link.0.name, format!("#{number} carried {} bytes {way} {}", bytes.len(), route.service));
                link.0.traffic.notify_waiters();
                ended |= to.write_all(&bytes).await.is_err() || to.flush().await.is_err();
                if ended {
                    let _ = to.shutdown().await;
                }
            }
            if ended {
                return;
            }
        }
    }

    fn observe(&self, direction: Direction, bytes: &[u8], dropped: bool) {
        let (Some(sniffer), pacing) = &mut *self.http.lock().expect("no holder panics") else { return };
        match sniffer.feed(direction, bytes) {
            Some(Seen::Request { hot_reload: true }) if !dropped => {
                self.link.note(format!("#{} is a hot-reload socket, and is spared from faults", self.number));
                self.link.state().open.entry(self.number).and_modify(|open| open.hot_reload = true);
            }
            Some(Seen::Exchange(line)) => {
                self.link.state().open.entry(self.number).and_modify(|open| open.upgraded = sniffer.done);
                self.link.note_exchange(self.number, line);
            }
            _ => {}
        }
        let is_spared = self.link.state().open.get(&self.number).is_some_and(|open| open.hot_reload);
        *pacing = self
            .link
            .pace_for(&self.route)
            .filter(|_| !dropped && !is_spared && !bytes.is_empty() && sniffer.is_answer_owed());
    }
}

/// The order depends on the seed, the time and the link. A browser numbers its connections by chance, so those of
/// one port share a turn.
async fn take_turn(link: &Link, route: &Route, direction: Direction, number: u64) {
    let clock = &link.0.network.clock;
    let key = u64::from(route.port) << 1 | direction as u64;
    let place = if link.state().orders_connections { number << 1 & 0xffff } else { 0 };
    clock.turn(link.0.order.fork(key).fork(clock.now().as_nanos() as u64).next() & !0xffff | place).await;
}

impl Drop for Connection {
    fn drop(&mut self) {
        let ending = if self.damage.borrow().reset[1] { "reset" } else { "closed" };
        let http = self.http.lock().expect("no holder panics");
        let unanswered = http
            .0
            .as_ref()
            .and_then(Sniffer::unanswered)
            .map(|request| format!(", with no answer to {request}"))
            .unwrap_or_default();
        self.link.note(format!("#{} {ending}{unanswered}", self.number));
        self.link.state().open.remove(&self.number);
        self.link.0.closed.notify_waiters();
    }
}
