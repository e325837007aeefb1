//! Notices a server that crashes under a supervisor, such as `node --watch`, which itself lives on.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nix::libc::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::replica::Replica;
use crate::sandbox::{Descendants, descriptors_of_sockets, process_handle};

impl Replica {
    /// Resolves, with how it ended, when a server below `supervisor` has crashed. `log` is for the wait for a new one.
    pub async fn until_a_crash(&self, supervisor: u32, log: impl Fn() -> String) -> Result<String> {
        loop {
            let mut ends = FuturesUnordered::from_iter(self.servers_below(supervisor).into_iter().map(until_gone));
            if ends.is_empty() {
                return std::future::pending().await;
            }
            let mut status = None;
            while let Some(ended) = ends.next().await {
                status = self.lab.clock().exit_of(ended).await;
                if let Some(status) = status.filter(|status| !is_orderly(status)) {
                    return Ok(format!("ended with {status}"));
                }
            }
            // Without a status, only a port that stays open tells that a worker was replaced.
            if status.is_none() && self.destination.host.dial(self.service.port).await.is_err() {
                return Ok("ended".into());
            }
            self.lab.note(self.name(), "its supervisor has replaced its server");
            self.until_ready(&log).await?;
        }
    }

    /// Those that hold the socket on which the service listens, and workers of the same name.
    fn servers_below(&self, supervisor: u32) -> Vec<i32> {
        let listening = self.destination.host.open_ports("tcp").into_iter();
        let own = listening.filter(|open| self.service.declared_ports().any(|port| port == open.address.port()));
        let sockets = Vec::from_iter(own.map(|open| open.inode));
        let family = Descendants::family_of(supervisor).each(|process| {
            let listens = descriptors_of_sockets(process.pid().as_u32(), &sockets).next().is_some();
            (process.pid().as_u32(), process.parent().map(sysinfo::Pid::as_u32), process.name().to_owned(), listens)
        });
        let is_a_worker = |parent, name: &_| {
            family.iter().any(|(id, _, own, listens)| *listens && Some(*id) == parent && own == name)
        };
        let servers = family
            .iter()
            .filter(|(id, parent, name, listens)| *id != supervisor && (*listens || is_a_worker(*parent, name)));
        servers.map(|(id, ..)| *id as i32).collect()
    }
}

async fn until_gone(process: i32) -> i32 {
    // SAFETY: an `OwnedFd` keeps its descriptor open for as long as it lives.
    let register = |handle| unsafe { AsyncFd::register_with_interest(handle, Interest::READABLE) };
    if let Ok(Ok(handle)) = process_handle(process).map(register) {
        let _ = handle.readable().await;
    }
    process
}

/// As when a supervisor restarts its server because a file has changed.
fn is_orderly(status: &ExitStatus) -> bool {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    status.success() || signal.is_some_and(|signal| [SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2].contains(&signal))
}
