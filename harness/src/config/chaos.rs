//! The `[chaos]` table.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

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
    Stop,
    Kill,
    Start,
    Pause,
    Unpause,
    Sever,
    Mend,
}
