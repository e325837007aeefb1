//! TCP keep-alive, by which a program's kernel gives up on a connection that has gone silent.
//!
//! The kernel can't do that in a lab: the proxy's socket answers its probes, and its timers keep real time.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use nix::libc;
use nix::sys::socket::{getsockopt, sockopt};

use super::host::Host;
use crate::sandbox::{borrow_file, descriptors_of_sockets, process_tree::ProcessTree};

/// For how long the program at the other end of `socket`, which is on `host`, bears silence. `None` is for ever.
pub(super) fn silence_limit(host: &Host, socket: &OwnedFd) -> Option<Duration> {
    let socket = std::net::TcpStream::from(socket.try_clone().ok()?);
    let ports = (socket.peer_addr().ok()?.port(), socket.local_addr().ok()?.port());
    let other_end = host.sockets("tcp").into_iter().find(|row| (row.address.port(), row.remote_port) == ports)?;
    // This spares most connections the search for their owner.
    let inode = other_end.has_a_timer.then_some(other_end.inode)?;
    let other_end = ProcessTree::list().live().find_map(|process| {
        let id = process.pid().as_u32();
        descriptors_of_sockets(id, &[inode]).find_map(|descriptor| borrow_file(id as i32, descriptor).ok())
    })?;
    getsockopt(&other_end, sockopt::KeepAlive).ok()?.then_some(())?;
    let idle = getsockopt(&other_end, sockopt::TcpKeepIdle).ok()?;
    let interval = getsockopt(&other_end, sockopt::TcpKeepInterval).ok()?;
    let probes = getsockopt(&other_end, sockopt::TcpKeepCount).ok()?;
    Some(Duration::from_secs((idle + interval * probes).into()))
}

/// Resets the connection at once, however many descriptors of `socket` are open.
pub(super) fn disconnect(socket: &OwnedFd) -> io::Result<()> {
    let nobody = libc::sockaddr { sa_family: libc::AF_UNSPEC as _, sa_data: [0; 14] };
    // SAFETY: the call only reads the address, whose length is given.
    let result = unsafe { libc::connect(socket.as_raw_fd(), &nobody, size_of_val(&nobody) as _) };
    Ok(nix::Error::result(result).map(drop)?)
}
