//! Carries TCP connections into a lab or out of it, through sockets in a folder that both sides see.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use anyhow::Result;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::task::JoinSet;

use crate::net::Host;

/// By descriptor, since the path of a socket may have only about a hundred bytes.
pub(super) fn socket_in(folder: &File, name: impl std::fmt::Display) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into()
}

/// The side that has the server: leads the socket of this `number` to `port` on `host`.
pub(super) fn serve(folder: &File, number: u16, host: Host, port: u16) -> Result<impl Future<Output = ()> + use<>> {
    let listener = UnixListener::bind(socket_in(folder, number))?;
    Ok(async move {
        let mut connections = JoinSet::new();
        while let Ok((mut client, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            let host = host.clone();
            connections.spawn(async move { copy_bidirectional(&mut client, &mut host.dial(port).await?).await });
        }
    })
}

/// The side that has the clients: leads `listener` to the socket of this `number`.
pub(super) async fn forward(listener: TcpListener, folder: File, number: u16) {
    while let Ok((mut client, _)) = listener.accept().await {
        let (socket, _) = (socket_in(&folder, number), client.set_nodelay(true));
        tokio::spawn(async move { copy_bidirectional(&mut client, &mut UnixStream::connect(socket).await?).await });
    }
}
