//! The `[chaos]` table.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text;

/// How steps are drawn.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Chaos {
    /// Changes to the default weights. 0 turns an action off.
    pub weights: BTreeMap<Action, u16>,
    /// The longest one-way delay that a device's link is given. "0s" turns delay off.
    #[serde(deserialize_with = "text::duration")]
    #[schemars(with = "String", extend("default" = "400ms"))]
    pub max_delay: Duration,
    /// The most by which a device's clock is wrong. "0s" turns that off.
    #[serde(deserialize_with = "text::duration")]
    #[schemars(with = "String", extend("default" = "3m"))]
    pub max_skew: Duration,
    /// The longest that devices sleep. "0s" turns off sleep, and waits of over 8 s.
    #[serde(deserialize_with = "text::duration")]
    #[schemars(with = "String", extend("default" = "2h"))]
    pub max_sleep: Duration,
}

impl Default for Chaos {
    fn default() -> Self {
        let [max_delay, max_skew, max_sleep] = [400, 180_000, 7_200_000].map(Duration::from_millis);
        Self { weights: BTreeMap::new(), max_delay, max_skew, max_sleep }
    }
}

/// A kind of chaos step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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
    Slow,
    Fast,
    Sleep,
    Wake,
    Roam,
    Refuse,
    Accept,
    NewTab,
    CloseTab,
    Checkpoint,
}
