//! The one way out of a lab: to chosen ports of the machine's loopback, through the lab's owner.

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result};
use tokio::task::JoinSet;

use super::handle::Lab;
use super::port_bridge;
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

impl PortRelay {
    pub async fn open(cell: &str, ports: &[u16]) -> Result<Self> {
        let (folder, mut tasks) = (Scratch::new(cell)?, JoinSet::new());
        for &port in ports {
            let absent =
                || format!("nothing listens on port {port} of this machine; start the `external` service first");
            Host::default().dial(port).await.with_context(absent)?;
            tasks.spawn(port_bridge::serve(&File::open(folder.path())?, port, Host::default(), port)?);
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
        tokio::spawn(port_bridge::forward(host.listen((Ipv4Addr::LOCALHOST, port).into())?, File::open(folder)?, port));
        Ok(())
    }
}
