//! The one way into a lab: its cell lends some of its ports to the machine's loopback for a while.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::Result;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use super::handle::Lab;
use super::port_bridge::{self, socket_in};
use crate::net::Host;

const OWNER_SOCKET: &str = "owner.socket";

impl Lab {
    /// Each port has a name and a host. Returns when the owner, which waits in `folder`, gives them back.
    pub(crate) async fn lend_ports(&self, folder: &Path, ports: Vec<(String, Host, u16)>) -> Result<()> {
        let (folder, mut tasks, mut names) = (File::open(folder)?, JoinSet::new(), Vec::new());
        for ((name, host, port), number) in ports.into_iter().zip(0..) {
            let _ = std::fs::remove_file(socket_in(&folder, number));
            tasks.spawn(port_bridge::serve(&folder, number, host, port)?);
            names.push(name);
        }
        let mut owner = UnixStream::connect(socket_in(&folder, OWNER_SOCKET)).await?;
        owner.write_all(format!("{}\n", serde_json::json!(names)).as_bytes()).await?;
        Ok(owner.read_to_end(&mut Vec::new()).await.map(drop)?)
    }
}

/// The owner's end.
pub(crate) struct PortBorrower(File, UnixListener);

/// Dropping it gives the ports back.
pub(crate) struct BorrowedPorts {
    pub addresses: Vec<(String, SocketAddr)>,
    _cell: BufReader<UnixStream>,
    _tasks: JoinSet<()>,
}

impl PortBorrower {
    pub fn wait_in(folder: &Path) -> Result<Self> {
        let folder = File::open(folder)?;
        let listener = UnixListener::bind(socket_in(&folder, OWNER_SOCKET))?;
        Ok(Self(folder, listener))
    }

    pub async fn borrow(&self) -> Result<BorrowedPorts> {
        let (mut cell, mut line) = (BufReader::new(self.1.accept().await?.0), String::new());
        cell.read_line(&mut line).await?;
        let (mut addresses, mut tasks) = (Vec::new(), JoinSet::new());
        for (name, number) in serde_json::from_str::<Vec<String>>(&line)?.into_iter().zip(0..) {
            let listener = Host::default().listen((Ipv4Addr::LOCALHOST, 0).into())?;
            addresses.push((name, listener.local_addr()?));
            tasks.spawn(port_bridge::forward(listener, self.0.try_clone()?, number));
        }
        Ok(BorrowedPorts { addresses, _cell: cell, _tasks: tasks })
    }
}
