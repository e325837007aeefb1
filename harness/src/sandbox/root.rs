//! Gives a sandbox a root folder that looks like the machine's, and takes every write into a throw-away layer.
//!
//! Without root, an overlay can't cover a folder that has a mount point below it. Such a folder is rebuilt in memory,
//! entry by entry, down to the folders that can be covered.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::unistd::{AccessFlags, access};

use super::copy::copy_file;
use super::namespaces::layout::{LAYERS, Layout};

/// In a rebuilt folder outside the project, a larger file is read-only in place of being copied.
const COPY_LIMIT: u64 = 1 << 20;
const NOTHING: Option<&str> = None;

struct Builder<'a> {
    layout: &'a Layout,
    mount_points: Vec<PathBuf>,
    /// Folders that are likely to be written to.
    busy_folders: Vec<PathBuf>,
    new_root: PathBuf,
}

/// Moves this process, which must have a mount namespace of its own, to the new root.
pub(super) fn replace(layout: &Layout) -> Result<()> {
    let (scratch, working_folder) = (&layout.scratch, std::env::current_dir().unwrap_or("/".into()));
    let named = ["HOME", "XDG_RUNTIME_DIR"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let busy = named.chain(["/var/tmp".into(), "/run/lock".into(), working_folder.clone(), scratch.clone()]);
    let busy_folders = busy.chain(layout.project.clone()).filter_map(|folder| folder.canonicalize().ok()).collect();
    let builder = Builder { layout, mount_points: mount_points()?, busy_folders, new_root: scratch.join(".root") };

    mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NOTHING).context("can't change any mount")?;
    // Profiles in memory vanish with the sandbox.
    mount_new("tmpfs", scratch)?;
    mount_new("tmpfs", &builder.new_root)?;
    builder.rebuild(Path::new("/"))?;

    let inside = |path: &Path| anyhow::Ok(builder.inside(&path.canonicalize()?));
    // With one of its own, a container's small /dev/shm stops mattering.
    let shared_memory = Path::new("/dev/shm");
    mount_new("tmpfs", &builder.inside(shared_memory))?;
    if builder.busy_folders.iter().any(|folder| folder.starts_with(shared_memory)) {
        builder.overlay(shared_memory)?;
    }
    for folder in [scratch].into_iter().chain(&layout.real) {
        fs::create_dir_all(inside(folder)?)?;
        bind(folder, &inside(folder)?)?;
    }
    std::env::set_current_dir(&builder.new_root)?;
    nix::unistd::pivot_root(".", ".").context("can't change the root folder")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    std::env::set_current_dir(working_folder)?;
    // The machine's name server is out of reach, and a lookup would sit out glibc's own time-outs.
    // With no server listed, it is refused at once. A machine may also have no such file.
    let _ = bind(Path::new("/dev/null"), Path::new("/etc/resolv.conf"));
    Ok(())
}

impl Builder<'_> {
    fn inside(&self, path: &Path) -> PathBuf {
        self.new_root.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn rebuild(&self, folder: &Path) -> Result<()> {
        // What the user can't list outside stays out of sight, but for the way to a folder that is known.
        let listed = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let known = self
            .busy_folders
            .iter()
            .filter_map(|busy| Some(folder.join(busy.strip_prefix(folder).ok()?.iter().next()?)));
        for path in std::collections::BTreeSet::from_iter(listed.chain(known)) {
            self.add(&path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
        }
        Ok(())
    }

    fn add(&self, path: &Path) -> Result<()> {
        let (facts, inside) = (path.symlink_metadata()?, self.inside(path));
        if facts.is_symlink() {
            return Ok(symlink(fs::read_link(path)?, inside)?);
        }
        if facts.is_file() {
            let is_cheap =
                facts.len() <= COPY_LIMIT || self.layout.project.iter().any(|folder| path.starts_with(folder));
            if is_cheap && access(path, AccessFlags::W_OK).is_ok() && copy_file(path, &inside).is_ok() {
                return Ok(());
            }
            File::create(&inside)?;
            return bind_read_only(path, &inside);
        }
        // A socket or a device would lead out of the sandbox.
        if !facts.is_dir() {
            return Ok(());
        }
        fs::create_dir(&inside)?;
        fs::set_permissions(&inside, facts.permissions())?;
        if path == Path::new("/proc") {
            mount_new("proc", &inside)
        } else if ["/dev", "/sys"].iter().any(|kernels| path == Path::new(kernels)) {
            Ok(mount(Some(path), &inside, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING)?)
        } else if self.mount_points.iter().any(|point| point != path && point.starts_with(path)) {
            self.rebuild(path)
        } else {
            // Some file systems can't be overlaid, and some not even be read.
            let _ = self.overlay(path).or_else(|_| bind_read_only(path, &inside));
            Ok(())
        }
    }

    fn overlay(&self, folder: &Path) -> Result<()> {
        let place = |kind: &str| self.layout.scratch.join(kind).join(folder.strip_prefix("/").unwrap_or(folder));
        let (upper, work) = (place(LAYERS), place(".work"));
        [&upper, &work].into_iter().try_for_each(fs::create_dir_all)?;
        fs::set_permissions(&upper, folder.metadata()?.permissions())?;
        // An overlay can't copy up a folder whose owner has no id here, as root has none for any other user.
        let own_id = nix::unistd::geteuid().as_raw();
        for busy in &self.busy_folders {
            let foreign =
                busy.ancestors().find(|ancestor| ancestor.metadata().is_ok_and(|facts| facts.uid() != own_id));
            if let Some(below) = foreign.and_then(|foreign| foreign.strip_prefix(folder).ok()) {
                fs::create_dir_all(upper.join(below))?;
            }
        }
        // By descriptor, because the option string has no way to quote a comma in a path.
        let handles = [File::open(folder)?, File::open(upper)?, File::open(work)?];
        let [lower, upper, work] = handles.each_ref().map(|handle| format!("/proc/self/fd/{}", handle.as_raw_fd()));
        let options = format!("userxattr,volatile,lowerdir={lower},upperdir={upper},workdir={work}");
        Ok(mount(Some("overlay"), &self.inside(folder), Some("overlay"), MsFlags::empty(), Some(options.as_str()))?)
    }
}

fn mount_new(kind: &str, at: &Path) -> Result<()> {
    let no_programs = if kind == "proc" { MsFlags::MS_NOEXEC } else { MsFlags::empty() };
    fs::create_dir_all(at)?;
    mount(Some(kind), at, Some(kind), MsFlags::MS_NOSUID | MsFlags::MS_NODEV | no_programs, NOTHING)
        .with_context(|| format!("can't mount a new {kind}"))
}

pub(super) fn bind(from: &Path, to: &Path) -> Result<()> {
    mount(Some(from), to, NOTHING, MsFlags::MS_BIND, NOTHING).with_context(|| format!("can't mount {}", from.display()))
}

fn bind_read_only(from: &Path, to: &Path) -> Result<()> {
    // The kernel refuses to clear these, and `statvfs` gives them the values that `mount` takes.
    let lasting = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    let present = MsFlags::from_bits_truncate(nix::sys::statvfs::statvfs(from)?.flags().bits()) & lasting;
    bind(from, to)?;
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | present;
    Ok(mount(NOTHING, to, NOTHING, flags, NOTHING).or_else(|_| umount2(to, MntFlags::MNT_DETACH))?)
}

fn mount_points() -> Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let fields = table.split(|byte| *byte == b'\n').filter_map(|row| row.split(|byte| *byte == b' ').nth(4));
    Ok(fields.map(unescape).collect())
}

/// The kernel writes a space, a tab, a line feed and a backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte: u8, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    std::ffi::OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mount_point_may_have_any_name() {
        assert_eq!(super::unescape(br"/a\040b\134040"), std::path::Path::new(r"/a b\040"));
    }
}
