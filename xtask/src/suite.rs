//! `cargo xtask interop`, `test` and `archive`: nextest, then the audit and the results.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::flags::{Archive, Axis, Interop, Test};
use crate::shell::{self, Build, CHAOS_PACKAGES, PACKAGES};

const OUT: &str = "crosswire-out";
const ARCHIVE_FILE: &str = "cells.tar.zst";

impl Interop {
    pub fn run(self) -> Result<i32> {
        let axes =
            if self.axis.is_empty() { Axis::ALL.into() } else { Vec::from_iter(self.axis.iter().map(|axis| axis.0)) };
        let packages: Vec<_> = axes.iter().map(|axis| format!("package(=cells-{axis})")).collect();
        let filter = format!("({}) & ({})", packages.join(" | "), self.filter.as_deref().unwrap_or("all()"));
        let mut arguments = vec![format!("--filterset={filter}")];
        arguments.extend(self.stress_count.map(|count| format!("--stress-count={count}")));
        arguments.extend(self.profile.map(|profile| format!("--profile={profile}")));
        let build = match self.archive {
            Some(folder) => {
                let (folder, file) = (std::path::absolute(&folder)?, std::path::absolute(folder.join(ARCHIVE_FILE))?);
                ensure!(file.is_file(), "there is no {}; `cargo xtask archive` makes it", file.display());
                // CI systems pass files between jobs without their modes.
                std::fs::set_permissions(folder.join("crosswire"), PermissionsExt::from_mode(0o755))?;
                arguments.extend([format!("--archive-file={}", file.display()), "--workspace-remap=.".into()]);
                Build(folder)
            }
            None => {
                let packages = if axes == ["chaos"] { CHAOS_PACKAGES } else { PACKAGES };
                arguments.extend(packages.iter().chain(&["--test=cells"]).map(|word| word.to_string()));
                Build::debug(&packages)?
            }
        };
        run_tests(&build, &arguments, self.partition.as_deref(), &self.out.unwrap_or(OUT.into()))
    }
}

impl Archive {
    /// nextest's archive, with the two programs that a shard needs beside it.
    pub fn run(self) -> Result<i32> {
        let (build, folder) =
            (Build::debug(&PACKAGES)?, std::path::absolute(self.out.unwrap_or("crosswire-archive".into()))?);
        std::fs::create_dir_all(&folder)?;
        std::fs::copy(build.0.join("crosswire"), folder.join("crosswire"))?;
        std::fs::copy(std::env::current_exe()?, folder.join("xtask"))?;
        let mut nextest = nextest(&build, "archive")?;
        shell::run(nextest.args(PACKAGES).args(["--test=cells", "--archive-file"]).arg(folder.join(ARCHIVE_FILE)))
    }
}

fn nextest(build: &Build, verb: &str) -> Result<Command> {
    let mut nextest = Command::new(build.tool("nextest")?);
    nextest.args(["nextest", verb]).current_dir(shell::workspace());
    Ok(nextest)
}

impl Test {
    pub fn run(self) -> Result<i32> {
        let build = Build::debug(&PACKAGES)?;
        let examples = shell::run(shell::cargo().args(["test", "--doc", "--quiet"]).args(PACKAGES))?;
        let tests = run_tests(&build, &PACKAGES.map(String::from), None, Path::new(OUT))?;
        Ok(if tests == 0 { examples.min(1) } else { tests })
    }
}

fn run_tests(build: &Build, arguments: &[String], partition: Option<&str>, out: &Path) -> Result<i32> {
    let (nextest, partition) = (nextest(build, "run")?, partition.map(|slice| format!("--partition={slice}")));
    // Paced audio and real-time cells mostly wait, which would leave cores idle.
    let threads = (std::thread::available_parallelism()?.get() * 3).div_ceil(2).to_string();
    let (mut command, progress) = (build.crosswire(), Progress::listen()?);
    command
        .arg("run-tests")
        .arg(std::path::absolute(out)?)
        .args(partition.iter().filter(|flag| flag.contains("slice:")));
    command.arg("--").arg(nextest.get_program()).args(nextest.get_args()).args(arguments).args(&partition);
    let typed = Vec::from_iter(
        std::env::args().skip(1).map(|word| if word.contains([' ', '(']) { format!("'{word}'") } else { word }),
    );
    command.env("CROSSWIRE_COMMAND", format!("cargo xtask {}", typed.join(" ")));
    command.env("NEXTEST_TEST_THREADS", std::env::var("NEXTEST_TEST_THREADS").unwrap_or(threads));
    shell::run(
        command.env("CROSSWIRE_PROGRESS", &progress.0).env("NEXTEST_RETRIES", "0").current_dir(shell::workspace()),
    )
}

/// Prints what cells say while they fetch tools. nextest would show that only after they end.
struct Progress(PathBuf);

impl Progress {
    fn listen() -> Result<Self> {
        // Not TMPDIR, which may be longer than a socket's path can be.
        const PREFIX: &str = "/tmp/crosswire-progress-";
        // A run that was killed has left its own.
        for old in std::fs::read_dir("/tmp")?.flatten().map(|entry| entry.path()) {
            if old.to_string_lossy().starts_with(PREFIX) && UnixDatagram::unbound()?.connect(&old).is_err() {
                let _ = std::fs::remove_file(old);
            }
        }
        let path = PathBuf::from(format!("{PREFIX}{}", std::process::id()));
        let socket = UnixDatagram::bind(&path)?;
        std::thread::spawn(move || {
            let mut line = vec![0; 1 << 16];
            while let Ok(length) = socket.recv(&mut line) {
                eprintln!("{}", String::from_utf8_lossy(&line[..length]));
            }
        });
        Ok(Self(path))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
