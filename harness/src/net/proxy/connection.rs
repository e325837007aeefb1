//! Accepts connections for a link, and sees each through to its end.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::link::Link;
use super::open_connection::OpenConnection;
use super::pump::WINDOW;
use super::route::{Direction, Route, resolve};
use super::socks::{self, Reply};
use super::{http2, tls};
use crate::config::is_loopback;
use crate::journal::Event;
use crate::net::host::Host;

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
    let (connection, mut service) = match OpenConnection::open(link, route).await {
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
    let carried = async {
        let mut first = [0];
        if !is_loopback(&host)
            && !connection.route.tls
            && device.peek(&mut first).await? == 1
            && first == [tls::HANDSHAKE]
        {
            let device = tls::accept(device, &host).await.context("TLS")?;
            if device.get_ref().1.alpn_protocol() != Some(tls::HTTP2) {
                relay(&connection, device, service).await;
                return Ok(());
            }
            // Each request gets a connection of its own to the service.
            let _ = service.shutdown().await;
            connection.exchange().sniffer = None;
            let (near, far) = tokio::io::duplex(WINDOW);
            tokio::join!(
                relay(&connection, device, near),
                http2::serve(far, link.clone(), connection.route.clone(), connection.number)
            );
        } else {
            relay(&connection, device, service).await;
        }
        Ok(())
    };
    let time_outs = async {
        connection.run_out_time_outs(&sockets).await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = connection.reset_on_order(&sockets) => Ok(()),
        outcome = carried => outcome,
        never = time_outs => never,
    }
}

async fn relay(connection: &OpenConnection, device: impl AsyncRead + AsyncWrite, service: impl AsyncRead + AsyncWrite) {
    let (from_device, to_device) = tokio::io::split(device);
    let (from_service, to_service) = tokio::io::split(service);
    tokio::join!(
        connection.pump(Direction::Up, from_device, to_service),
        connection.pump(Direction::Down, from_service, to_device)
    );
}
