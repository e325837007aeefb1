//! Descriptors for other processes, and for the files that they have open.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::PathBuf;

use nix::libc;

/// A descriptor that stands for any process, and becomes readable when that has ended.
pub(crate) fn process_handle(id: i32) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointers, and returns a descriptor that nothing else owns.
    unsafe { Ok(OwnedFd::from_raw_fd(nix::Error::result(libc::syscall(libc::SYS_pidfd_open, id, 0))? as i32)) }
}

/// A copy of one of `process`'s descriptors. It must be dropped soon, since it keeps the file open.
pub(crate) fn borrow_file(process: i32, descriptor: i32) -> io::Result<OwnedFd> {
    let handle = process_handle(process)?;
    // SAFETY: the call takes no pointers, and returns a descriptor that nothing else owns.
    unsafe {
        let copy = nix::Error::result(libc::syscall(libc::SYS_pidfd_getfd, handle.as_raw_fd(), descriptor, 0))?;
        Ok(OwnedFd::from_raw_fd(copy as i32))
    }
}

/// Those under which `process` holds a socket with one of these `inodes`.
pub(crate) fn descriptors_of_sockets(process: u32, inodes: &[u64]) -> impl Iterator<Item = i32> + use<> {
    let sockets = Vec::from_iter(inodes.iter().map(|inode| PathBuf::from(format!("socket:[{inode}]"))));
    let files = std::fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    let holding = files.filter(move |file| file.path().read_link().is_ok_and(|target| sockets.contains(&target)));
    holding.filter_map(|file| file.file_name().to_str()?.parse().ok())
}
