//! Private user, network, PID, IPC and mount namespaces, made without root.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use nix::libc;
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::Signal;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, setsockopt, socket, sockopt};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork, getegid, geteuid};

use super::layout::{Layout, REFUSED};
use crate::sandbox::own_command::own_command;
use crate::sandbox::{keeper, overlay_rename, root};

/// The exit code with which process 1 says that the owner is gone.
const ORPHANED: i32 = 98;
/// Who root is inside. Chromium's sandbox, PostgreSQL and others refuse user 0.
const STAND_IN_FOR_ROOT: u32 = 1000;

/// CHOWN, DAC_OVERRIDE and FOWNER, which root's programs keep, since they have them outside.
const FILE_CAPABILITIES: [u32; 3] = [0, 1, 3];
/// NET_ADMIN, NET_RAW, SYS_PTRACE and SYS_ADMIN, which only the harness keeps.
const HARNESS_CAPABILITIES: [u32; 4] = [12, 13, 19, 21];
/// Set for the processes of a sandbox that root has started.
const ROOT_VARIABLE: &std::ffi::CStr = c"CROSSWIRE_FOR_ROOT";

/// Runs `body` under a process 1 whose exit makes the kernel end every process in the sandbox.
pub fn run(layout: &Layout, mut body: Command) -> Result<Option<i32>> {
    let refused = |error: anyhow::Error| {
        eprintln!("{error:#}");
        REFUSED
    };
    let is_root = geteuid().is_root();
    if is_root {
        body.env(&*ROOT_VARIABLE.to_string_lossy(), "1");
    }
    if let Err(error) = enter() {
        return Ok(Some(refused(error)));
    }
    // SAFETY: `unshare` just succeeded, which it only does in a process with a single thread.
    match unsafe { fork() }? {
        ForkResult::Child => {
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            let prepared = unshare(CloneFlags::CLONE_NEWNS).context("the kernel refuses a mount namespace");
            let code = match prepared.and_then(|()| root::replace(layout)).and_then(|()| keep_privileges()) {
                Ok(()) => {
                    // PostgreSQL and others look their user up.
                    let home = std::env::var("HOME").unwrap_or("/".into());
                    let entry = format!("root:x:{STAND_IN_FOR_ROOT}:{STAND_IN_FOR_ROOT}::{home}:/bin/sh\n");
                    let _ = is_root.then(|| prepend_to_file(Path::new("/etc/passwd"), &entry, &layout.scratch));
                    overlay_rename::help_descendants();
                    keeper::supervise(body)?.unwrap_or(ORPHANED)
                }
                Err(error) => refused(error),
            };
            std::process::exit(code)
        }
        ForkResult::Parent { child } => match waitpid(child, None)? {
            WaitStatus::Exited(_, code) => Ok(Some(code).filter(|code| *code != ORPHANED)),
            other => bail!("the lab's first process ended: {other:?}"),
        },
    }
}

fn enter() -> Result<()> {
    let (own_id, (mut entered, tell_helper)) = (std::process::id(), io::pipe()?);
    let maps = [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())];
    let maps = maps.map(|(file, id)| (format!("/proc/{own_id}/{file}"), id_map(file, id)));
    // Only a process that stays outside may map more than one id.
    // SAFETY: no thread has started yet.
    let ForkResult::Parent { child: helper } = (unsafe { fork() })? else {
        drop(tell_helper);
        let _ = io::copy(&mut entered, &mut io::sink());
        let _ = fs::write(format!("/proc/{own_id}/setgroups"), "deny");
        let is_mapped = maps.iter().all(|(file, choices)| choices.iter().any(|map| fs::write(file, map).is_ok()));
        std::process::exit(i32::from(!is_mapped))
    };
    let unshared = unshare(
        CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC,
    );
    drop(tell_helper);
    let mapped = waitpid(helper, None)?;
    unshared.context("the kernel refuses unprivileged namespaces")?;
    ensure!(mapped == WaitStatus::Exited(helper, 0), "the kernel refuses to map a user into a new namespace");
    Ok(())
}

/// The maps to try for the user or group `id`, best first. Root sees every id, with its own and its stand-in's swapped.
fn id_map(file: &str, id: u32) -> Vec<String> {
    let mut choices = vec![format!("{} {id} 1", if id == 0 { STAND_IN_FOR_ROOT } else { id })];
    let own_map = fs::read_to_string(Path::new("/proc/self").join(file)).unwrap_or_default();
    let count: u32 = own_map.split_whitespace().nth(2).and_then(|count| count.parse().ok()).unwrap_or(0);
    let (other, next) = (STAND_IN_FOR_ROOT, STAND_IN_FOR_ROOT + 1);
    if id == 0 && count > next {
        choices.insert(0, format!("{other} 0 1\n0 {other} 1\n1 1 {}\n{next} {next} {}", other - 1, count - next));
    }
    choices
}

/// Whether this machine denies user namespaces to this user.
pub fn are_refused() -> bool {
    let restriction = fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    let Ok(mut probe) = own_command() else { return true };
    // SAFETY: `unshare` is a plain system call.
    unsafe { probe.pre_exec(|| Ok(unshare(CloneFlags::CLONE_NEWUSER)?)) };
    restriction.is_ok_and(|setting| setting.trim() == "1") || probe.arg("--version").output().is_err()
}

/// Lets the cell, which is not root, keep its capabilities across `exec`.
fn keep_privileges() -> Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let wanted = || FILE_CAPABILITIES.into_iter().chain(HARNESS_CAPABILITIES);
    let mask = wanted().fold(0u32, |mask, capability| mask | 1 << capability);
    let header = [VERSION_3, 0];
    let effective_permitted_inheritable = [[mask; 3], [0; 3]];
    // SAFETY: both arrays have the layout that version 3 of `capset` reads.
    let kept =
        nix::Error::result(unsafe { libc::syscall(libc::SYS_capset, &header, &effective_permitted_inheritable) });
    let raise = |capability| nix::Error::result(ambient(libc::PR_CAP_AMBIENT_RAISE, capability)).map(drop);
    kept.and_then(|_| wanted().try_for_each(raise)).context("can't pass the lab's capabilities on")
}

/// Has the next `exec` start with the rights that the user has outside. Async-signal-safe.
pub fn drop_privileges() {
    // SAFETY: the name is a C string, and nothing in this crate changes its own environment while threads run.
    if unsafe { libc::getenv(ROOT_VARIABLE.as_ptr()) }.is_null() {
        ambient(libc::PR_CAP_AMBIENT_CLEAR_ALL, 0);
    } else {
        HARNESS_CAPABILITIES.into_iter().for_each(|capability| _ = ambient(libc::PR_CAP_AMBIENT_LOWER, capability));
    }
}

fn ambient(operation: libc::c_int, capability: u32) -> libc::c_int {
    let [operation, capability, unused]: [libc::c_ulong; 3] = [operation as _, capability.into(), 0];
    // SAFETY: this prctl takes no pointers.
    unsafe { libc::prctl(libc::PR_CAP_AMBIENT, operation, capability, unused, unused) }
}

/// Makes an empty network namespace, which lives as long as the returned handle.
pub fn new_network() -> io::Result<File> {
    let make = || {
        unshare(CloneFlags::CLONE_NEWNET)?;
        File::open("/proc/thread-self/ns/net")
    };
    std::thread::spawn(make).join().expect("the thread does not panic")
}

/// Moves the calling thread into `network`. Async-signal-safe.
pub fn enter_network(network: &File) -> io::Result<()> {
    Ok(setns(network, CloneFlags::CLONE_NEWNET)?)
}

/// Opens a raw socket on an interface of the calling thread's network. Each frame that is read or written
/// comes after a `virtio_net_hdr`, which carries the checksum that the sender left for hardware to fill in.
pub fn open_interface(name: &str) -> io::Result<File> {
    const PACKET_VNET_HDR: libc::c_int = 15;
    let raw = socket(AddressFamily::Packet, SockType::Raw, SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC, None)?;
    setsockopt(&raw, sockopt::RcvBuf, &(4 << 20))?;
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_ALL as u16).to_be(),
        sll_ifindex: nix::net::if_::if_nametoindex(name)? as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    // SAFETY: each pointer is to a live value of the size that goes with it.
    unsafe {
        nix::Error::result(libc::setsockopt(
            raw.as_raw_fd(),
            libc::SOL_PACKET,
            PACKET_VNET_HDR,
            (&1 as *const i32).cast(),
            4,
        ))?;
        nix::Error::result(libc::bind(raw.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as u32))?;
    }
    Ok(raw.into())
}

/// Has this sandbox see `lines` at the start of `file`, which need not be writable. The changed file is kept in `spare`.
pub fn prepend_to_file(file: &Path, lines: &str, spare: &Path) -> Result<()> {
    let (mut changed, path) = tempfile::NamedTempFile::new_in(spare)?.keep()?;
    io::Write::write_all(&mut changed, &[lines.as_bytes(), &fs::read(file)?].concat())?;
    root::bind(&path, file)
}

/// Adds a file to `folder`, which need not be writable, as this lab sees it. It keeps two folders in `spare`.
pub fn add_file(folder: &Path, name: &str, contents: &str, spare: &Path) -> Result<()> {
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let [original, copy] = ["original", "copy"].map(|name| spare.join(name));
    [&original, &copy].into_iter().try_for_each(fs::create_dir)?;
    root::bind(folder, &original)?;
    for entry in entries.iter().map(fs::DirEntry::file_name).filter(|entry| entry != name) {
        std::os::unix::fs::symlink(original.join(&entry), copy.join(&entry))?;
    }
    fs::write(copy.join(name), contents)?;
    root::bind(&copy, folder)
}
