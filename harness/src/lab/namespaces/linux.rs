//! Private user, network, PID and mount namespaces, made without root.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use nix::libc;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::Signal;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, setsockopt, socket, sockopt};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork, getegid, geteuid};

use crate::lab::init::NO_NAMESPACES;
use crate::lab::keeper;

/// The exit code with which process 1 says that the owner is gone.
const ORPHANED: i32 = 98;

/// Runs `body` under a process 1 whose exit makes the kernel end every process in the lab.
pub fn run(scratch: &Path, body: Command) -> Result<Option<i32>> {
    let refused = |error: anyhow::Error| {
        eprintln!("{error:#}");
        NO_NAMESPACES
    };
    if let Err(error) = enter() {
        return Ok(Some(refused(error)));
    }
    // SAFETY: `unshare` just succeeded, which it only does in a process with a single thread.
    match unsafe { fork() }? {
        ForkResult::Child => {
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            let code = match furnish(scratch) {
                Ok(()) => keeper::supervise(body)?.unwrap_or(ORPHANED),
                Err(error) => refused(error),
            };
            std::process::exit(code)
        }
        ForkResult::Parent { child } => match waitpid(child, None)? {
            WaitStatus::Exited(_, ORPHANED) => {
                // Process 1 shared this mount namespace, and a mount point can't be removed.
                let _ = nix::mount::umount2(scratch, nix::mount::MntFlags::MNT_DETACH);
                Ok(None)
            }
            WaitStatus::Exited(_, code) => Ok(Some(code)),
            other => bail!("the lab's first process ended: {other:?}"),
        },
    }
}

fn enter() -> Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let kinds =
        CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWNS;
    unshare(kinds).context("the kernel refuses unprivileged namespaces")?;
    // Chromium refuses to run its sandbox as root, so root is somebody else inside.
    let inside = |id| if id == 0 { 1000 } else { id };
    let maps = [
        ("setgroups", "deny".into()),
        ("uid_map", format!("{} {user} 1", inside(user))),
        ("gid_map", format!("{} {group} 1", inside(group))),
    ];
    for (file, text) in maps {
        fs::write(format!("/proc/self/{file}"), text)
            .with_context(|| format!("the kernel refuses a new namespace's {file}"))?;
    }
    Ok(())
}

fn furnish(scratch: &Path) -> Result<()> {
    let plain = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    let attach = |kind: &str, at: &Path, flags| {
        mount(Some(kind), at, Some(kind), flags, None::<&str>).with_context(|| format!("can't mount {}", at.display()))
    };
    attach("proc", Path::new("/proc"), plain | MsFlags::MS_NOEXEC)?;
    // Profiles in memory vanish with the lab, and a container's small /dev/shm stops mattering.
    if !scratch.starts_with("/dev/shm") {
        attach("tmpfs", Path::new("/dev/shm"), plain)?;
    }
    attach("tmpfs", scratch, plain)?;
    // The machine's name server is out of reach, and a lookup would sit out glibc's own time-outs.
    // With no server listed, it is refused at once. A machine may also have no such file.
    let _ = mount(Some("/dev/null"), "/etc/resolv.conf", None::<&str>, MsFlags::MS_BIND, None::<&str>);
    keep_privileges().context("can't pass the lab's capabilities on")
}

/// Lets the cell, which is not root, keep its capabilities across `exec`.
fn keep_privileges() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const NET_BIND_SERVICE: u32 = 10;
    const NET_ADMIN: u32 = 12;
    const NET_RAW: u32 = 13;
    const SYS_PTRACE: u32 = 19;
    const SYS_ADMIN: u32 = 21;
    // An overlay acts with its mounter's rights, and needs this one for its own work folder.
    const DAC_OVERRIDE: u32 = 1;
    let wanted = [NET_BIND_SERVICE, NET_ADMIN, NET_RAW, SYS_PTRACE, SYS_ADMIN, DAC_OVERRIDE];
    let mask = wanted.iter().fold(0u32, |mask, capability| mask | 1 << capability);
    let header = [VERSION_3, 0];
    let effective_permitted_inheritable = [[mask; 3], [0; 3]];
    // SAFETY: both arrays have the layout that version 3 of `capset` reads.
    nix::Error::result(unsafe { libc::syscall(libc::SYS_capset, &header, &effective_permitted_inheritable) })?;
    for capability in wanted {
        nix::Error::result(ambient(libc::PR_CAP_AMBIENT_RAISE, capability))?;
    }
    Ok(())
}

/// Has the next `exec` start without the lab's capabilities. Async-signal-safe.
pub fn drop_privileges() {
    ambient(libc::PR_CAP_AMBIENT_CLEAR_ALL, 0);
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

/// Covers `folder` with a layer that takes all writes, and vanishes with the lab.
/// Writes to `evidence`, which may lie inside it, still reach the disk.
pub fn overlay(folder: &Path, layer: &Path, evidence: &Path) -> Result<()> {
    let (upper, work) = (layer.join("upper"), layer.join("work"));
    fs::create_dir_all(&upper)?;
    fs::create_dir_all(&work)?;
    // By descriptor, because the option string has no way to quote a comma in a path.
    let handles = [File::open(folder)?, File::open(upper)?, File::open(work)?, File::open(evidence)?];
    let [lower, upper, work, real_evidence] =
        handles.each_ref().map(|handle| format!("/proc/self/fd/{}", handle.as_raw_fd()));
    let options = format!("userxattr,lowerdir={lower},upperdir={upper},workdir={work}");
    mount(Some("overlay"), folder, Some("overlay"), MsFlags::empty(), Some(options.as_str()))?;
    Ok(mount(Some(real_evidence.as_str()), evidence, None::<&str>, MsFlags::MS_BIND, None::<&str>)?)
}

/// Adds a file to `folder`, which need not be writable, as this lab sees it. It keeps two folders in `spare`.
#[cfg(shared_clock)]
pub fn add_file(folder: &Path, name: &str, contents: &str, spare: &Path) -> Result<()> {
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let [original, copy] = ["original", "copy"].map(|name| spare.join(name));
    [&original, &copy].into_iter().try_for_each(fs::create_dir)?;
    let bind = |from: &Path, to: &Path| mount(Some(from), to, None::<&str>, MsFlags::MS_BIND, None::<&str>);
    bind(folder, &original)?;
    for entry in entries.iter().map(fs::DirEntry::file_name).filter(|entry| entry != name) {
        std::os::unix::fs::symlink(original.join(&entry), copy.join(&entry))?;
    }
    fs::write(copy.join(name), contents)?;
    Ok(bind(&copy, folder)?)
}
