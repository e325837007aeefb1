//! Builds the workspace, and runs commands so that none outlives xtask.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{keeper, process_tree};

/// The copy of xtask in an archive is not run by cargo, and takes the current folder for the checkout.
pub fn workspace() -> PathBuf {
    let xtask = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or("xtask".into());
    std::path::absolute(xtask).expect("there is a current folder").with_file_name("")
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(workspace());
    cargo
}

/// Builds select the same packages, so that features, and with them the artefacts, are shared.
pub const PACKAGES: [&str; 3] = ["--workspace", "--exclude", "xtask"];

/// The chaos axis needs no WebRTC or QUIC stack, which are most of a build.
pub const CHAOS_PACKAGES: [&str; 3] = ["--package=crosswire", "--package=cells-chaos", "--no-default-features"];

/// The folder that holds the workspace's built programs.
pub struct Build(pub PathBuf);

impl Build {
    /// Builds the programs and the cells.
    pub fn debug(packages: &[&str]) -> Result<Self> {
        Self::make("debug", &[packages, &["--profile=test", "--bins", "--test=cells"]].concat())
    }

    pub fn release() -> Result<Self> {
        Self::make("release", &[&PACKAGES[..], &["--bins", "--release"]].concat())
    }

    fn make(profile: &str, flags: &[&str]) -> Result<Self> {
        let folder =
            std::env::current_exe()?.ancestors().nth(2).context("xtask is not in a build folder")?.join(profile);
        ensure!(run(cargo().arg("build").args(flags))? == 0, "the workspace does not build");
        Ok(Self(folder))
    }

    pub fn crosswire(&self) -> Command {
        Command::new(self.0.join("crosswire"))
    }

    /// The path of a tool, which is fetched if need be.
    pub fn tool(&self, name: &str) -> Result<PathBuf> {
        Ok(read(self.crosswire().args(["tool", name]))?.trim_end().into())
    }
}

/// Returns the exit code.
pub fn run(command: &mut Command) -> Result<i32> {
    wait(spawn(command, Stdio::inherit())?)
}

/// Returns the stdout of a command that must succeed.
pub fn read(command: &mut Command) -> Result<String> {
    let (code, output) = capture(command)?;
    ensure!(code == 0, "{command:?} exited with {code}\n{output}");
    Ok(output)
}

/// Returns the exit code and stdout.
pub fn capture(command: &mut Command) -> Result<(i32, String)> {
    let (mut child, mut output) = (spawn(command, Stdio::piped())?, String::new());
    child.stdout.take().expect("piped above").read_to_string(&mut output)?;
    Ok((wait(child)?, output))
}

/// Starts `command` under a keeper, whose stdin only this process holds.
fn spawn(command: &Command, stdout: Stdio) -> Result<Child> {
    let mut kept = Command::new(std::env::current_exe()?);
    kept.args(["keep", "--"]).arg(command.get_program()).args(command.get_args());
    kept.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // What `cargo run` told xtask would make build scripts see a change, and build again.
    let is_about_xtask = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_about_xtask(&name.to_string_lossy())) {
        kept.env_remove(name);
    }
    kept.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    // In a group of its own, so that Ctrl-C ends xtask and leaves the keeper to clean up.
    Ok(kept.process_group(0).stdin(Stdio::piped()).stdout(stdout).spawn()?)
}

fn wait(mut keeper: Child) -> Result<i32> {
    let _lifeline = keeper.stdin.take();
    Ok(keeper.wait()?.code().unwrap_or(3))
}

pub fn keep(words: &[OsString]) -> Result<i32> {
    let (program, arguments) = words.split_first().context("keep needs a command")?;
    let mut command = Command::new(program);
    command.args(arguments);
    let code = keeper::supervise(command).with_context(|| format!("can't run {}", program.display()))?;
    // After an ordinary end, whatever is left is for the audit to find and name.
    if code.is_none_or(|code| code > 128) {
        process_tree::end_all_below(std::process::id());
    }
    Ok(code.unwrap_or(3))
}
