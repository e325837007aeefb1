//! The distribution's packages, unpacked into the cache without root.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::program::run;
use super::progress;

/// Unpacks into `root` what `wanted` needs and the machine lacks. Returns the library folders.
///
/// `wanted` is in the syntax of a `Depends` field. apt checks each package against its signed index.
pub(super) fn unpack(wanted: &str, root: &Path) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(root)?;
    let state = tempfile::tempdir_in(root)?;
    let archives = state.path().join("archives");
    fs::create_dir_all(archives.join("partial"))?;
    fs::create_dir_all(state.path().join("lists/partial"))?;
    // The machine's hooks act on its own folders; a file given with `-c` is read after them.
    let config = state.path().join("apt.conf");
    fs::write(&config, "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n")?;
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.args(["-qq", "-o", "Debug::NoLocking=1", "-o", "Acquire::Languages=none", "-c"]).arg(&config);
        apt.arg(format!("-oDir::State::Lists={}", state.path().join("lists").display()));
        apt.arg(format!("-oDir::Cache={}", state.path().display()));
        apt.arg(format!("-oDir::Cache::Archives={}", archives.display()));
        apt
    };

    progress::say("reading the distribution's package lists");
    // One broken source fails the update, but the others may still have what is wanted.
    let updated = run(apt().arg("update"));
    progress::say(&format!("downloading packages for {}", crate::journal::excerpt(wanted, 60)));
    run(apt().args(["satisfy", "--yes", "--download-only", "--no-install-recommends", wanted]))
        .or_else(|error| updated.and(Err(error)))?;

    let packages = fs::read_dir(&archives)?.flatten().map(|file| file.path());
    let packages: Vec<_> = packages.filter(|path| path.extension().is_some_and(|ending| ending == "deb")).collect();
    progress::say(&format!("unpacking {} packages", packages.len()));
    for package in packages {
        run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(root))?;
    }
    for unused in ["usr/share/doc", "usr/share/man", "usr/share/locale"] {
        let _ = fs::remove_dir_all(root.join(unused));
    }
    point_links_inside(root)?;

    let triple = format!("{}-linux-gnu", std::env::consts::ARCH);
    let folders = [format!("lib/{triple}"), format!("usr/lib/{triple}"), format!("usr/lib/{triple}/pulseaudio")];
    Ok(folders.iter().map(|folder| root.join(folder)).filter(|folder| folder.is_dir()).collect())
}

/// A package's links, such as those of Java to its settings in `/etc`, expect it to be unpacked at `/`.
fn point_links_inside(root: &Path) -> Result<()> {
    for link in walkdir::WalkDir::new(root).into_iter().flatten().filter(walkdir::DirEntry::path_is_symlink) {
        let target = link.path().read_link()?;
        if let Some(inside) = target.strip_prefix("/").ok().filter(|inside| root.join(inside).exists()) {
            fs::remove_file(link.path())?;
            std::os::unix::fs::symlink(Path::new(&"../".repeat(link.depth() - 1)).join(inside), link.path())?;
        }
    }
    Ok(())
}
