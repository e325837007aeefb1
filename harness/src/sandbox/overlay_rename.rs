//! Lets programs rename the user's folders, which an overlay that was mounted without root refuses with `EXDEV`.
//!
//! Process 1 hears of every `rename`. It first moves such a folder, file by file, into the throw-away layer, where
//! the call then succeeds.

use std::ffi::OsString;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::libc::{self, seccomp_notif, seccomp_notif_resp};

use super::seccomp::Filter;

/// Each call, with the places among its arguments of the folder that the old path starts from, and of that path.
const CALLS: &[(libc::c_long, Option<usize>, usize)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, None, 0),
    // `renameat`, which the libc crate does not name on AArch64.
    (if cfg!(target_arch = "x86_64") { 264 } else { 38 }, Some(0), 1),
    (libc::SYS_renameat2, Some(0), 1),
];

/// Helps what the calling thread starts from now on. Where the kernel refuses, they get its own error.
pub(super) fn help_descendants() {
    let (hand_over, handed) = std::sync::mpsc::channel();
    // Before the filter, so that this thread's own calls go straight through.
    std::thread::spawn(move || handed.recv().map(serve));
    let filter = Filter::new(CALLS.iter().map(|(call, ..)| (*call, Vec::new(), libc::SECCOMP_RET_USER_NOTIF)));
    let install = |flags| filter.install(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | flags);
    // With the flag, which came in Linux 5.19, no signal interrupts a call that is being helped.
    if let Ok(listener) = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0)) {
        // SAFETY: the kernel has just opened this descriptor for us.
        let _ = hand_over.send(unsafe { OwnedFd::from_raw_fd(listener as i32) });
    }
}

fn serve(listener: OwnedFd) {
    loop {
        // SAFETY: all zeroes is a valid `seccomp_notif`, and what the kernel asks for.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request writes one `seccomp_notif`. It fails if the caller has died meanwhile.
        if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } != 0 {
            continue;
        }
        if let Some(folder) = old_path(&call).filter(|path| path.symlink_metadata().is_ok_and(|facts| facts.is_dir())) {
            let _ = move_into_layer(&folder);
        }
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let answer = seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
        // SAFETY: the request reads one `seccomp_notif_resp`.
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}

fn old_path(call: &seccomp_notif) -> Option<PathBuf> {
    let (_, start, path) = CALLS.iter().find(|(number, ..)| *number == libc::c_long::from(call.data.nr))?;
    let (caller, mut bytes) = (PathBuf::from(format!("/proc/{}", call.pid)), vec![0; libc::PATH_MAX as usize]);
    fs::File::open(caller.join("mem")).ok()?.read_at(&mut bytes, call.data.args[*path]).ok()?;
    bytes.truncate(bytes.iter().position(|byte| *byte == 0)?);
    let start = match start.map_or(libc::AT_FDCWD, |index| call.data.args[index] as i32) {
        libc::AT_FDCWD => caller.join("cwd"),
        descriptor => caller.join(format!("fd/{descriptor}")),
    };
    Some(start.join(OsString::from_vec(bytes)).components().collect())
}

/// Leaves `folder` where it is, and as it is, but wholly in the layer.
fn move_into_layer(folder: &Path) -> io::Result<()> {
    // Only trying tells whether a folder needs this. A rename onto a full folder changes nothing, and the overlay's
    // own refusal comes before that one.
    let spare = tempfile::tempdir_in(folder.parent().unwrap_or(folder))?;
    let moved = spare.path().join("moved");
    fs::write(spare.path().join("filler"), "")?;
    if !fs::rename(folder, spare.path()).is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices) {
        return Ok(());
    }
    let outcome = move_tree(folder, &moved);
    // After an error, this puts back what was moved.
    move_tree(&moved, folder).and(outcome)
}

fn move_tree(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(_) if from.symlink_metadata()?.is_dir() => {
            fs::create_dir_all(to)?;
            for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
                move_tree(&entry.path(), &to.join(entry.file_name()))?;
            }
            fs::set_permissions(to, from.metadata()?.permissions())?;
            fs::remove_dir(from)
        }
        outcome => outcome,
    }
}
