//! The tools that cells use, and the user's own builds of them.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::pins::PINS;
use super::program::Program;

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
    /// What lets Node run a driver that is written in TypeScript.
    Tsx,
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
    /// The PostgreSQL server, with `initdb`, `pg_isready` and `psql` beside it.
    Postgres,
    /// The Redis server, with `redis-cli` beside it.
    Redis,
    /// The Go compiler.
    Go,
    /// Java, with `javac` beside it.
    Java,
    /// Erlang.
    Erlang,
    /// The Janus WebRTC server.
    Janus,
}

impl Tool {
    /// The name under which results record the tool's version.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Chromium => "chromium",
            Self::SignalFish => "signal-fish-server",
            Self::MoqRelay => "moq-relay",
            Self::MoqLibrary => "@moq/net",
            Self::Tsx => "tsx",
            Self::Nextest => "cargo-nextest",
            Self::Node => "node",
            Self::Ip => "ip",
            Self::Nft => "nft",
            Self::Coturn => "coturn",
            Self::Firefox => "firefox",
            Self::Postgres => "postgres",
            Self::Redis => "redis-server",
            Self::Go => "go",
            Self::Java => "java",
            Self::Erlang => "erl",
            Self::Janus => "janus",
        }
    }

    /// The tool that has a program of this name beside it.
    pub(crate) fn that_provides(program: &std::ffi::OsStr) -> Option<Self> {
        match program.to_str()? {
            "node" | "npm" | "npx" => Some(Self::Node),
            "postgres" | "initdb" | "pg_isready" | "psql" | "createdb" => Some(Self::Postgres),
            "redis-server" | "redis-cli" => Some(Self::Redis),
            "go" => Some(Self::Go),
            "java" | "javac" => Some(Self::Java),
            "erl" => Some(Self::Erlang),
            "janus" => Some(Self::Janus),
            _ => None,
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
}

/// The error of a lab that needs a tool, which only its owner can fetch.
#[derive(Debug)]
pub(crate) struct MissingTool(pub Tool);

impl std::fmt::Display for MissingTool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is not installed", self.0.name())
    }
}

impl std::error::Error for MissingTool {}
