//! The one way out of a lab: to chosen ports of the machine's loopback, through the lab's owner.

use std::fs::File;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::io::copy_bidirectional;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use super::handle::Lab;
use crate::net::Host;
use crate::sandbox::Scratch;

/// The error of a lab that needs ports which its owner has not opened.
#[derive(Debug)]
pub(super) struct MissingPorts(pub Vec<u16>);

impl std::fmt::Display for MissingPorts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the machine's ports {:?} are out of reach", self.0)
    }
}

impl std::error::Error for MissingPorts {}

/// The owner's end: a folder with a socket for each port.
pub(super) struct PortRelay {
    folder: Scratch,
    _tasks: JoinSet<()>,
}

/// By descriptor, since the path of a socket may have only about a hundred bytes.
fn socket_in(folder: &File, port: u16) -> PathBuf {
    format!("/proc/self/fd/{}/{port}", folder.as_raw_fd()).into()
}

impl PortRelay {
    pub async fn open(cell: &str, ports: &[u16]) -> Result<Self> {
        let (folder, mut tasks) = (Scratch::new(cell)?, JoinSet::new());
        for &port in ports {
            let absent =
                || format!("nothing listens on port {port} of this machine; start the `external` service first");
            Host::default().dial(port).await.with_context(absent)?;
            let listener = UnixListener::bind(socket_in(&File::open(folder.path())?, port))?;
            tasks.spawn(async move {
                let mut connections = JoinSet::new();
                while let Ok((mut inside, _)) = listener.accept().await {
                    while connections.try_join_next().is_some() {}
                    connections.spawn(async move {
                        copy_bidirectional(&mut inside, &mut Host::default().dial(port).await?).await
                    });
                }
            });
        }
        Ok(Self { folder, _tasks: tasks })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Lab {
    /// If need be, has the cell start again on real time, with a way to these ports of the machine's loopback.
    pub(crate) fn require_machine_ports(&self, ports: Vec<u16>) -> Result<()> {
        let is_met = ports.is_empty() || self.is_portable() || self.briefing().machine_ports.is_some();
        if is_met { Ok(()) } else { Err(MissingPorts(ports).into()) }
    }

    /// Makes one of those ports appear on `host`'s loopback.
    pub(crate) fn bring_in_machine_port(&self, host: &Host, port: u16) -> Result<()> {
        let Some(folder) = &self.briefing().machine_ports else { return Ok(()) };
        let (folder, listener) = (File::open(folder)?, host.listen((Ipv4Addr::LOCALHOST, port).into())?);
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (socket, _) = (socket_in(&folder, port), client.set_nodelay(true));
                tokio::spawn(
                    async move { copy_bidirectional(&mut client, &mut UnixStream::connect(socket).await?).await },
                );
            }
        });
        Ok(())
    }
}
