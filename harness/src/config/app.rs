//! The `[app]` table.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::text::{self, SIZE_LIMIT};

const SIDE_LIMIT: u16 = 8192;

/// The web app under test.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct App {
    /// What each device opens. `{device}` stands for its name, and `{run}` for a name that no other run has.
    pub url: String,
    /// The devices' names.
    #[serde(default = "two_devices")]
    pub devices: Vec<String>,
    /// The ES module with the hooks.
    #[serde(default = "hooks_js")]
    pub hooks: PathBuf,
    /// In place of `hooks`: a TypeScript or JavaScript module with hooks that run in Node and use Playwright.
    pub driver: Option<PathBuf>,
    /// How long devices have to agree once all is calm, such as "130s" or "2m".
    #[serde(default = "default_settle", deserialize_with = "text::duration")]
    #[schemars(with = "String", extend("default" = "130s"))]
    pub settle: Duration,
    /// What a freeze does to a page's WebSockets.
    #[serde(default)]
    pub frozen_sockets: FrozenSockets,
    /// The promise that the app works in this many tabs of one browser at once.
    #[serde(default = "one_tab")]
    pub tabs: u8,
    /// The promise that a device which joins at the end, with an empty profile, gets the same state. This is its name.
    pub newcomer: Option<String>,
    /// The size of each page, in CSS pixels.
    pub viewport: Option<Viewport>,
    /// The devices' language, such as "de-DE".
    pub locale: Option<String>,
    /// The devices' time zone, such as "Europe/Berlin".
    pub timezone: Option<String>,
    /// What the user has allowed, such as "notifications" or "clipboard-read".
    #[serde(default)]
    pub permissions: Vec<String>,
    /// The app is a call: each device gets a camera and a microphone, and must play every other's picture and sound.
    #[serde(default)]
    pub call: bool,
    /// The names of the STUN and TURN servers that pages use, such as "stun.example.com:19302". They lead to the lab's own.
    #[serde(default)]
    pub ice_hosts: Vec<String>,
}

/// The size of a page, in CSS pixels.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Viewport {
    pub width: u16,
    pub height: u16,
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

fn two_devices() -> Vec<String> {
    vec!["A".into(), "B".into()]
}

fn one_tab() -> u8 {
    1
}

fn hooks_js() -> PathBuf {
    "hooks.js".into()
}

fn default_settle() -> Duration {
    Duration::from_secs(130)
}

impl App {
    /// The file with the hooks, of either kind.
    pub(crate) fn hooks_file(&self) -> &Path {
        self.driver.as_ref().unwrap_or(&self.hooks)
    }

    /// Only a call needs none.
    pub(crate) fn has_no_hooks(&self, folder: &Path) -> bool {
        self.call && *self.hooks_file() == hooks_js() && !folder.join(&self.hooks).exists()
    }

    /// Each of `ice_hosts` as a name, with its port if it has one.
    pub(crate) fn ice_servers(&self) -> Result<Vec<(String, Option<u16>)>> {
        let parse = |text: &String| {
            let url = url::Url::parse(&format!("https://{text}")).ok().filter(|url| url.path() == "/");
            let name = url.as_ref().and_then(url::Url::domain).filter(|name| !name.contains([',', '*']));
            let hint = || {
                format!("[app] `ice_hosts`: {text:?} should be like \"stun.example.com\" or \"stun.example.com:19302\"")
            };
            Ok((name.with_context(hint)?.into(), url.as_ref().and_then(url::Url::port)))
        };
        self.ice_hosts.iter().map(parse).collect()
    }

    pub(super) fn check(&self, folder: &Path) -> Result<()> {
        ensure!(self.driver.is_none() || self.hooks == hooks_js(), "[app] has both `hooks` and `driver`; remove one");
        let sides = self.viewport.iter().flat_map(|viewport| [viewport.width, viewport.height]);
        ensure!(
            sides.into_iter().all(|side| (1..=SIDE_LIMIT).contains(&side)),
            "[app] `viewport`: give a `width` and a `height` from 1 to {SIDE_LIMIT}"
        );
        let is_a_tag = |tag: &String| {
            tag.split('-')
                .all(|part| (1..=8).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        };
        ensure!(self.locale.iter().all(is_a_tag), "[app] `locale` should be like \"de-DE\"");
        self.ice_servers()?;
        if self.has_no_hooks(folder) {
            return Ok(());
        }
        let key = if self.driver.is_some() { "[app] `driver`" } else { "[app] `hooks`" };
        text::read_text(&folder.join(self.hooks_file()), SIZE_LIMIT).context(key).map(drop)
    }

    pub(crate) fn url_for(&self, device: &str, run: &str) -> Result<url::Url> {
        const ESCAPED: &percent_encoding::AsciiSet =
            &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let url = url::Url::parse(
            &self
                .url
                .replace("{run}", run)
                .replace("{device}", &percent_encoding::utf8_percent_encode(device, ESCAPED).to_string()),
        )?;
        ensure!(["http", "https"].contains(&url.scheme()), "{:?} does not start with http:// or https://", self.url);
        Ok(url)
    }
}
