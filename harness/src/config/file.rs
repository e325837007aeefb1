//! The file as a whole: reading it, and checking its tables against each other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::app::App;
use super::chaos::Chaos;
use super::known::KnownFailure;
use super::service::{Service, is_loopback};
use super::text::{SIZE_LIMIT, read_text, suggestion};

const FORMAT_VERSION: u32 = 1;
const DEVICE_LIMIT: usize = 32;
const TAB_LIMIT: u8 = 8;
const COPY_LIMIT: usize = 64;

/// A whole `crosswire.toml`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The version of this format: 1.
    pub version: u32,
    /// The servers that the app needs, started in this order.
    #[serde(default, rename = "service")]
    pub services: Vec<Service>,
    /// The app that `crosswire chaos` breaks.
    pub app: Option<App>,
    /// How `crosswire chaos` draws its steps.
    #[serde(default)]
    pub chaos: Chaos,
    /// WebRTC stacks for `crosswire matrix`, each a program that speaks the engine protocol.
    #[serde(default, rename = "engine")]
    pub engines: Vec<Member>,
    /// Clients for the session suite, each a program that keeps the peer contract.
    #[serde(default, rename = "client")]
    pub clients: Vec<Member>,
    /// Publishers and listeners for the audio suite, each a program that keeps the audio contract.
    #[serde(default, rename = "audio-peer")]
    pub audio_peers: Vec<Member>,
    /// Failures of the matrix that are expected.
    #[serde(default, rename = "known-failure")]
    pub known_failures: Vec<KnownFailure>,
    /// The file that this came from. Paths in it are relative to its folder.
    #[serde(skip)]
    pub file: PathBuf,
}

/// A program of one's own that takes part in the matrix.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Member {
    /// Its name in `--engines` and in results.
    pub name: String,
    /// The program and its arguments. It runs in the config's folder.
    pub command: Vec<String>,
}

impl Config {
    /// Reads and checks a file. An error names the file, the place and the remedy.
    pub fn load(file: impl AsRef<Path>) -> Result<Self> {
        let file = file.as_ref();
        let config = Self::parse(&read_text(file, SIZE_LIMIT)?).with_context(|| file.display().to_string())?;
        let folder = std::path::absolute(file)?.with_file_name("").canonicalize()?;
        let config = Self { file: folder.join(file.file_name().unwrap_or_default()), ..config };
        config.check().with_context(|| file.display().to_string())?;
        Ok(config)
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        // First, since a later format would otherwise show as a heap of unknown keys.
        let version = text.parse::<toml::Table>().ok().and_then(|table| table.get("version")?.as_integer());
        if let Some(version) = version.filter(|version| *version != i64::from(FORMAT_VERSION)) {
            bail!(
                "`version` is {version}, and this Crosswire reads {FORMAT_VERSION}; correct it, or upgrade Crosswire"
            );
        }
        toml::from_str(text).map_err(|error| {
            let place = error.span().and_then(|span| text.get(span)).unwrap_or_default();
            let hint = match error.message() {
                _ if place.contains('\u{a0}') => "that has a no-break space; type a plain space in its place".into(),
                "missing field `version`" => format!("start the file with `version = {FORMAT_VERSION}`"),
                message if message.starts_with("invalid type: string") && message.ends_with("a sequence") => {
                    r#"write a list, such as ["npm", "run", "dev"]"#.into()
                }
                message => suggestion(message).unwrap_or_default(),
            };
            anyhow::anyhow!("{}", format!("{error}{hint}").trim_end())
        })
    }

    /// The folder that relative paths start from.
    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new("."))
    }

    /// The config's folder, and those in which its services run.
    pub(crate) fn working_folders(&self) -> Vec<PathBuf> {
        let folders = self.services.iter().map(|service| self.folder().join(&service.cwd));
        folders.chain([self.folder().to_owned()]).filter_map(|folder| folder.canonicalize().ok()).collect()
    }

    /// The `[app]` table, which only chaos needs.
    pub fn app(&self) -> Result<&App> {
        self.app.as_ref().with_context(|| format!("{} has no [app] table; add one with a `url`", self.file.display()))
    }

    pub(super) fn check(&self) -> Result<()> {
        let copies: usize = self.services.iter().map(|service| usize::from(service.replicas)).sum();
        ensure!(copies <= COPY_LIMIT, "the services have {copies} copies in all, and the limit is {COPY_LIMIT}");
        let (mut names, mut ports) = (BTreeSet::new(), BTreeSet::new());
        for service in &self.services {
            let place = || format!("[[service]] {:?}", service.name);
            ensure!(names.insert(service.name.to_lowercase()), "{}: two services have this name; rename one", place());
            service.check(self.folder()).with_context(place)?;
            for port in service.declared_ports() {
                ensure!(ports.insert(port), "{}: two services have port {port}; change one", place());
            }
            for replica in service.replica_names().iter().filter(|_| service.replicas > 1) {
                ensure!(
                    names.insert(replica.to_lowercase()),
                    "{}: {replica:?} is another service's name; rename one",
                    place()
                );
            }
        }
        for (table, members) in
            [("engine", &self.engines), ("client", &self.clients), ("audio-peer", &self.audio_peers)]
        {
            for Member { name, command } in members {
                let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
                ensure!(is_plain, "[[{table}]] {name:?}: a `name` may have only letters, digits, `-`, `_` and `.`");
                ensure!(
                    !command.is_empty(),
                    "[[{table}]] {name:?}: `command` is empty; give the program and its arguments"
                );
            }
        }
        for known in &self.known_failures {
            ensure!(
                !known.symptom.trim().is_empty() || known.promise.is_some(),
                "[[known-failure]] of {:?}: give a `promise` or a `symptom`, or it would excuse any failure",
                known.engine
            );
        }
        let Some(app) = &self.app else { return Ok(()) };
        let count = app.devices.len();
        ensure!((2..=DEVICE_LIMIT).contains(&count), "[app] `devices` lists {count}; list from 2 to {DEVICE_LIMIT}");
        ensure!((1..=TAB_LIMIT).contains(&app.tabs), "[app] `tabs` should be from 1 to {TAB_LIMIT}");
        ensure!(self.chaos.max_delay.as_secs() < 10, "[chaos] `max_delay` should be under 10 s");
        for device in app.devices.iter().chain(&app.newcomer) {
            ensure!(
                (1..=64).contains(&device.chars().count()),
                "[app] `devices`: give {device:?} from 1 to 64 characters"
            );
            ensure!(
                names.insert(device.to_lowercase()),
                "[app] `devices`: {device:?} is another device's or a service's name; rename it"
            );
            let url = app.url_for(device, "run").context("[app] `url` should be like \"http://localhost:8080/\"")?;
            let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
            let is_served = |service: &Service| {
                service.names().any(|name| name == host)
                    || (service.declared_ports().any(|own| own == port) && is_loopback(host))
            };
            ensure!(
                self.services.iter().any(is_served),
                "[app] `url` leads to {host}:{port}, where no [[service]] is; add one with that `port`, or with that name in `hosts`"
            );
        }
        app.check(self.folder())
    }
}
