//! The `[app]` table.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::text;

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
