//! `crosswire.toml`: reading it, and saying what is wrong with it.

mod known;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::known::KnownFailure;
pub(crate) use self::text::{parse_duration, read_text, suggestion};

const FORMAT_VERSION: u32 = 1;
pub(crate) const SIZE_LIMIT: u64 = 1 << 20;
const DEVICE_LIMIT: usize = 32;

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

/// The web app under test.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct App {
    /// What each device opens. `{device}` stands for its name.
    pub url: String,
    /// The devices' names.
    #[serde(default = "two_devices")]
    pub devices: Vec<String>,
    /// The ES module with the hooks.
    #[serde(default = "hooks_js")]
    pub hooks: PathBuf,
    /// How long devices have to agree once all is calm, such as "130s" or "2m".
    #[serde(default = "default_settle", deserialize_with = "text::duration")]
    #[schemars(with = "String", extend("default" = "130s"))]
    pub settle: Duration,
    /// What a freeze does to a page's WebSockets.
    #[serde(default)]
    pub frozen_sockets: FrozenSockets,
}

/// What a freeze does to a page's WebSockets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FrozenSockets {
    /// They close, as in Chromium by default.
    #[default]
    Drop,
    /// They stay open, and their messages arrive in a burst on resume.
    Keep,
}

/// How steps are drawn.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Chaos {
    /// Changes to the default weights. 0 turns an action off.
    #[serde(default)]
    pub weights: BTreeMap<Action, u16>,
}

/// A kind of chaos step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "`chaos::Step` describes each")]
pub enum Action {
    Act,
    Wait,
    Hide,
    Show,
    Pagehide,
    Freeze,
    Resume,
    Offline,
    Online,
    Down,
    Up,
    HalfOpen,
    OneWay,
    Cut,
    Close,
    Crash,
    Open,
    Reload,
    Restart,
}

fn yes() -> bool {
    true
}

fn two_devices() -> Vec<String> {
    vec!["A".into(), "B".into()]
}

fn hooks_js() -> PathBuf {
    "hooks.js".into()
}

fn default_settle() -> Duration {
    Duration::from_secs(130)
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

    fn parse(text: &str) -> Result<Self> {
        // First, since a later format would otherwise show as a heap of unknown keys.
        let version = text.parse::<toml::Table>().ok().and_then(|table| table.get("version")?.as_integer());
        if let Some(version) = version.filter(|version| *version != i64::from(FORMAT_VERSION)) {
            bail!(
                "`version` is {version}, and this Crosswire reads {FORMAT_VERSION}; correct it, or upgrade Crosswire"
            );
        }
        toml::from_str(text).map_err(|error| {
            let hint = match error.message() {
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

    /// The `[app]` table, which only chaos needs.
    pub fn app(&self) -> Result<&App> {
        self.app.as_ref().with_context(|| format!("{} has no [app] table; add one with a `url`", self.file.display()))
    }

    fn check(&self) -> Result<()> {
        let (mut names, mut ports) = (BTreeSet::new(), BTreeSet::new());
        for service in &self.services {
            let place = || format!("[[service]] {:?}", service.name);
            ensure!(names.insert(service.name.to_lowercase()), "{}: two services have this name; rename one", place());
            ensure!(ports.insert(service.port), "{}: two services have port {}; change one", place(), service.port);
            service.check(self.folder()).with_context(place)?;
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
                !known.symptom.trim().is_empty(),
                "[[known-failure]] of {:?}: give a `symptom`, or it would excuse any failure",
                known.engine
            );
        }
        let Some(app) = &self.app else { return Ok(()) };
        let count = app.devices.len();
        ensure!((2..=DEVICE_LIMIT).contains(&count), "[app] `devices` lists {count}; list from 2 to {DEVICE_LIMIT}");
        for device in &app.devices {
            ensure!(
                (1..=64).contains(&device.chars().count()),
                "[app] `devices`: give {device:?} from 1 to 64 characters"
            );
            ensure!(
                names.insert(device.to_lowercase()),
                "[app] `devices`: {device:?} is another device's or a service's name; rename it"
            );
            let url = app.url_for(device).context("[app] `url` should be like \"http://localhost:8080/\"")?;
            let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
            let is_served = |service: &Service| {
                service.names().any(|name| name == host) || (service.port == port && is_loopback(host))
            };
            ensure!(
                self.services.iter().any(is_served),
                "[app] `url` leads to {host}:{port}, where no [[service]] is; add one with that `port`, or with that name in `hosts`"
            );
        }
        read_text(&self.folder().join(&app.hooks), SIZE_LIMIT).context("[app] `hooks`").map(drop)
    }
}

impl Service {
    fn check(&self, base: &Path) -> Result<()> {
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

impl App {
    pub(crate) fn url_for(&self, device: &str) -> Result<url::Url> {
        const ESCAPED: &percent_encoding::AsciiSet =
            &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let url = url::Url::parse(
            &self.url.replace("{device}", &percent_encoding::utf8_percent_encode(device, ESCAPED).to_string()),
        )?;
        ensure!(["http", "https"].contains(&url.scheme()), "{:?} does not start with http:// or https://", self.url);
        Ok(url)
    }
}

/// Whether a browser takes `host` for its own machine.
pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || host.ends_with(".localhost") || address.is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests;
