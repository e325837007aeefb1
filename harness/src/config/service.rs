//! The `[[service]]` tables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

/// A server: a command, or a folder of files.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Service {
    /// Its name in journals and steps.
    pub name: String,
    /// The program and its arguments. `{data}` stands for an empty folder of the run's own.
    #[serde(default)]
    pub command: Vec<String>,
    /// A folder for the built-in file server, in place of `command`.
    #[serde(rename = "static")]
    pub folder: Option<PathBuf>,
    /// It is ready once it accepts a connection on this port.
    pub port: u16,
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

fn yes() -> bool {
    true
}

impl Service {
    pub(super) fn check(&self, base: &Path) -> Result<()> {
        ensure!(!self.name.is_empty(), "give it a `name`");
        ensure!(self.port != 0, "`port` is 0; give the port that it listens on");
        ensure!(self.command.is_empty() != self.folder.is_none(), "give it either `command` or `static`");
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
