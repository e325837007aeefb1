//! The `[[service]]` tables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

const REPLICA_LIMIT: u8 = 16;

/// A server or a worker: a command, a folder of files, or something that already runs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Service {
    /// Its name in journals and steps, and the name under which other services reach it.
    pub name: String,
    /// The program and its arguments. `{data}` stands for a folder of the run's own, `{replica}` for the number of
    /// the copy, and `{run}` for a name that no other run has.
    #[serde(default)]
    pub command: Vec<String>,
    /// A folder for the built-in file server, in place of `command`.
    #[serde(rename = "static")]
    pub folder: Option<PathBuf>,
    /// With true, in place of `command`: it already runs on this machine's loopback.
    #[serde(default)]
    pub external: bool,
    /// Commands that run in order before it first starts, with the earlier services up.
    #[serde(default)]
    pub prepare: Vec<Vec<String>>,
    /// The port that it listens on. A worker has none, which is 0 here.
    #[serde(default, deserialize_with = "port")]
    #[schemars(range(min = 1))]
    pub port: u16,
    /// More ports that pages may reach.
    #[serde(default)]
    pub ports: Vec<u16>,
    /// How to tell that it has started. Without this, its port must accept a connection.
    pub ready: Option<Ready>,
    /// How many copies of it run.
    #[serde(default = "one")]
    pub replicas: u8,
    /// With true, a client stays with one copy for as long as that is up.
    #[serde(default)]
    pub sticky: bool,
    /// The promise that it loses nothing which it has acknowledged when it is stopped, killed or cut off.
    #[serde(default)]
    pub durable: bool,
    /// Production names that pages should find here.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// Variables for the command. `{data}` works here too.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Where the command runs.
    #[serde(default)]
    pub cwd: PathBuf,
    /// With false, no fault touches it.
    #[serde(default = "yes")]
    pub faults: bool,
    /// With false, it stays on real time.
    #[serde(default = "yes")]
    pub clock: bool,
    /// With true, it speaks TLS itself, and `https` to its `hosts` is passed through.
    #[serde(default)]
    pub tls: bool,
}

/// How to tell that a service has started.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"write a path such as "/health", or a command such as ["pg_isready"]"#)]
pub enum Ready {
    /// This path must answer with a status from 200 to 299.
    Path(String),
    /// This command must exit with 0.
    Command(Vec<String>),
}

fn port<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
    let zero = || serde::de::Error::custom("`port` is 0; give the port that it listens on, or leave it out");
    Some(u16::deserialize(deserializer)?).filter(|port| *port != 0).ok_or_else(zero)
}

fn one() -> u8 {
    1
}

fn yes() -> bool {
    true
}

impl Service {
    pub(super) fn check(&self, base: &Path) -> Result<()> {
        ensure!(!self.name.is_empty(), "give it a `name`");
        let kinds = [self.is_a_program(), self.folder.is_some(), self.external];
        ensure!(
            kinds.iter().filter(|is_it| **is_it).count() == 1,
            "give it either `command` or `static`, or `external = true`"
        );
        ensure!(self.port != 0 || self.is_a_program() && self.hosts.is_empty(), "give the `port` that it listens on");
        ensure!(!self.ports.contains(&0), "`ports` has a 0; give the ports that it listens on");
        ensure!((1..=REPLICA_LIMIT).contains(&self.replicas), "`replicas` should be from 1 to {REPLICA_LIMIT}");
        ensure!(self.replicas == 1 || self.is_a_program(), "only a service with a `command` can have `replicas`");
        ensure!(
            !self.prepare.iter().any(Vec::is_empty),
            "`prepare` has an empty command; give the program and its arguments"
        );
        match &self.ready {
            Some(Ready::Command(words)) => {
                ensure!(!words.is_empty(), "`ready` is empty; give the program and its arguments")
            }
            Some(Ready::Path(path)) => {
                let is_path = path.starts_with('/') && path.parse::<hyper::Uri>().is_ok();
                ensure!(is_path, r#"`ready` should be a path such as "/health", or a command such as ["pg_isready"]"#);
                ensure!(
                    self.port != 0 && !self.tls,
                    "a path in `ready` needs a `port` with plain HTTP; give a command instead"
                );
            }
            None => {}
        }
        for (key, folder) in [("static", self.folder.as_ref()), ("cwd", Some(&self.cwd))] {
            let folder = folder.map_or(base.to_owned(), |folder| base.join(folder));
            ensure!(
                folder.is_dir(),
                "`{key}`: there is no folder {}; paths start from the config's folder",
                folder.display()
            );
        }
        for host in &self.hosts {
            let is_name = url::Host::parse(host).is_ok() && !host.contains([',', ';', '*']);
            ensure!(
                is_name,
                "`hosts`: {host:?} should be a bare name such as \"sync.example.com\", with no scheme, port or wildcard"
            );
        }
        Ok(())
    }

    pub(crate) fn is_a_program(&self) -> bool {
        !self.command.is_empty()
    }

    pub(crate) fn declared_ports(&self) -> impl Iterator<Item = u16> {
        [self.port].into_iter().chain(self.ports.iter().copied()).filter(|port| *port != 0)
    }

    /// The name of each of its copies: its own, or else such as `api.1` and `api.2`.
    pub(crate) fn replica_names(&self) -> Vec<String> {
        let name = |number| if self.replicas == 1 { self.name.clone() } else { format!("{}.{number}", self.name) };
        (1..=self.replicas).map(name).collect()
    }

    /// Its `hosts`, as a browser spells them.
    pub(crate) fn names(&self) -> impl Iterator<Item = String> {
        self.hosts.iter().filter_map(|host| Some(url::Host::parse(host).ok()?.to_string()))
    }
}

/// Whether a browser takes `host` for its own machine.
pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || host.ends_with(".localhost") || address.is_ok_and(|address| address.is_loopback())
}
