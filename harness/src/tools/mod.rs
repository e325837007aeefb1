//! The pinned tool cache: where each third-party program comes from.
//!
//! [`Tool::find`] only reads, so it works inside a lab. [`Tool::provide`] may use the network.

mod apt;
mod download;
mod entry;
mod npm;
mod progress;
mod sources;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use entry::Entry;
pub use npm::npm_install;

/// A third-party program that cells use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    /// Chromium's headless shell.
    Chromium,
    /// The Signal Fish signaling server.
    SignalFish,
    /// The Media over QUIC relay. It is built in, unless the user names their own.
    #[value(skip)]
    MoqRelay,
    /// `@moq/net`, bundled for a page.
    MoqLibrary,
    /// The test runner.
    Nextest,
    /// Node.js, with npm beside it.
    Node,
    /// iproute2, which wires a lab's hosts together.
    Ip,
    /// nftables, for a lab's NATs and firewalls.
    Nft,
    /// The STUN and TURN server.
    Coturn,
    /// Firefox.
    Firefox,
}

/// A program that is ready to run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    /// The executable.
    pub path: PathBuf,
    /// The version that it reports.
    pub version: String,
    /// Where it came from, if it is not the pinned build.
    pub origin: Option<String>,
    /// Folders of shared libraries that the machine lacks.
    libraries: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Pins {
    chromium: download::Pin,
    node: download::Pin,
    crates: BTreeMap<String, String>,
    locked: BTreeMap<String, String>,
}

static PINS: LazyLock<Pins> = LazyLock::new(|| toml::from_str(include_str!("pins.toml")).expect("pins.toml is valid"));

impl Tool {
    /// The name under which results record the tool's version.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Chromium => "chromium",
            Self::SignalFish => "signal-fish-server",
            Self::MoqRelay => "moq-relay",
            Self::MoqLibrary => "@moq/net",
            Self::Nextest => "cargo-nextest",
            Self::Node => "node",
            Self::Ip => "ip",
            Self::Nft => "nft",
            Self::Coturn => "coturn",
            Self::Firefox => "firefox",
        }
    }

    /// The version that Crosswire is tested with, if it matters.
    pub(crate) fn pinned_version(self) -> Option<&'static str> {
        match self {
            Self::Chromium => Some(&PINS.chromium.version),
            Self::Node => Some(&PINS.node.version),
            _ => PINS.crates.get(self.name()).or(PINS.locked.get(self.name())).map(String::as_str),
        }
    }

    /// The variable that names the user's own build.
    pub(crate) fn variable(self) -> Option<&'static str> {
        match self {
            Self::Chromium => Some("CROSSWIRE_CHROMIUM"),
            Self::SignalFish => Some("CROSSWIRE_SIGNAL_FISH"),
            Self::Firefox => Some("CROSSWIRE_FIREFOX"),
            Self::MoqRelay => Some("CROSSWIRE_MOQ_RELAY"),
            _ => None,
        }
    }

    /// What to do if the tool does not work.
    pub(crate) fn remedy(self) -> String {
        let name = self.name();
        match self.variable() {
            Some(variable) => {
                format!("Name a build of {name} that works in {variable}, or unset that to use the pinned one")
            }
            None => format!("Put a build of {name} that works on PATH"),
        }
    }

    /// The build that the user has named in the tool's variable.
    pub(crate) fn own_build(self) -> Result<Option<Program>> {
        let named = self.variable().and_then(|variable| Some((variable, std::env::var_os(variable)?)));
        let Some((variable, named)) = named.filter(|(_, value)| !value.is_empty()) else { return Ok(None) };
        let remedy = || format!("{variable} names {named:?}, which does not run. {}", self.remedy());
        let path = std::path::absolute(which::which(&named).with_context(remedy)?)?;
        Ok(Some(Program { path, version: "own build".into(), origin: Some(variable.into()), libraries: Vec::new() }))
    }

    /// The user's own build, the machine's where any will do, or an intact copy in the cache.
    pub(crate) fn find(self) -> Result<Option<Program>> {
        let entry = self.entry()?;
        Ok(self.own_build()?.or_else(|| sources::on_this_machine(self)).or_else(|| entry.read()))
    }

    /// The program, fetched into the cache first if need be. Needs no root.
    pub(crate) fn provide(self) -> Result<Program> {
        match self.find()? {
            Some(program) => Ok(program),
            None => self.entry()?.fill(|folder| sources::install(self, folder)),
        }
    }

    fn entry(self) -> Result<Entry> {
        let version = self.pinned_version().unwrap_or("system");
        Ok(Entry::new(&cache_root()?, &format!("{}-{version}", self.name().trim_start_matches('@').replace('/', "-"))))
    }
}

impl Program {
    /// A command that runs the program with the libraries that it needs.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        if !self.libraries.is_empty() {
            prepend_paths(&mut command, "LD_LIBRARY_PATH", &self.libraries);
        }
        command
    }

    /// Checks that `path` runs, by asking for its version.
    fn probe(path: PathBuf, libraries: Vec<PathBuf>) -> Result<Self> {
        let mut program = Self { path, libraries, ..Self::default() };
        let flag = if program.path.ends_with("ip") { "-V" } else { "--version" };
        let output = run(program.command().arg(flag))?;
        let mut words = output.split(|c: char| !c.is_ascii_digit() && c != '.');
        program.version = words.find(|word| word.len() > 2 && word.contains('.')).unwrap_or("unknown").into();
        Ok(program)
    }
}

/// The version of a library that is built in.
pub(crate) fn locked_version(name: &str) -> &'static str {
    &PINS.locked[name]
}

/// Puts `folders` at the front of the search path that `command` gets in `variable`.
pub(crate) fn prepend_paths(command: &mut Command, variable: &str, folders: &[PathBuf]) {
    let given = command.get_envs().find(|(name, _)| *name == variable).map(|(_, value)| value.map(Into::into));
    let inherited = given.unwrap_or_else(|| std::env::var_os(variable)).unwrap_or_default();
    let inherited = std::env::split_paths(&inherited).filter(|folder| !folder.as_os_str().is_empty());
    command.env(variable, std::env::join_paths(folders.iter().cloned().chain(inherited)).unwrap_or_default());
}

pub(crate) fn cache_root() -> Result<PathBuf> {
    match std::env::var_os("CROSSWIRE_CACHE").filter(|value| !value.is_empty()) {
        Some(root) => Ok(std::path::absolute(Path::new(&root))?),
        None => Ok(dirs::cache_dir().context("there is no home folder; set CROSSWIRE_CACHE")?.join("crosswire")),
    }
}

/// Runs a short set-up command and returns its stdout.
fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("can't run {name}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = stderr.lines().collect();
    let tail = lines[lines.len().saturating_sub(12)..].join("\n");
    ensure!(output.status.success(), "{name} ended with {}: {tail}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
