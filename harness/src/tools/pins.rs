//! `pins.toml`, which names the version of each tool.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::download::Pin;

#[derive(Deserialize)]
pub(super) struct Pins {
    pub chromium: Pin,
    pub node: Pin,
    pub crates: BTreeMap<String, String>,
    pub locked: BTreeMap<String, String>,
}

pub(super) static PINS: LazyLock<Pins> =
    LazyLock::new(|| toml::from_str(include_str!("pins.toml")).expect("pins.toml is valid"));

/// The version of a library that is built in.
pub(crate) fn locked_version(name: &str) -> &'static str {
    &PINS.locked[name]
}
