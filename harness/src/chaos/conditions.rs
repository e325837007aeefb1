//! What holds for a whole run: each device's delay and clock, and which checks are made. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::config::Chaos;
use crate::random::Random;

/// What holds for a whole run. The default is links of 1 ms, right clocks and no further checks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// By the device's name.
    pub devices: BTreeMap<String, DeviceConditions>,
    /// The checks besides agreement and the `check` hook.
    pub checks: BTreeSet<Check>,
}

/// One device's network and clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeviceConditions {
    /// The time that its link takes, one way.
    pub delay_ms: u16,
    /// How far its clock is ahead.
    pub skew_ms: i32,
}

/// A check that a run may make. `docs/chaos.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Check {
    /// The `invariant` hook holds at every step.
    Invariant,
    /// Traffic does not stay far above its usual rate.
    Storm,
    /// No device ends with more connections than usual.
    PileUp,
    /// One more act of each device reaches the others.
    Alive,
    /// A device that joins at the end gets the same state.
    Newcomer,
}

impl Conditions {
    pub(super) fn drawn(seed: u64, devices: &[String], chaos: &Chaos) -> Self {
        let draw = |name: &String| {
            let mut random = Random::new(seed, &format!("conditions {name}"));
            // The longer of two, since it takes some delay for messages to cross.
            let mut delay = || random.on_log_scale(1, chaos.max_delay.as_millis() as u64) as u16;
            let (delay_ms, limit) = (delay().max(delay()), chaos.max_skew.as_millis() as u64);
            let skew_ms = random.below(limit + 1) as i32 * random.pick(&[-1, 0, 1]);
            (name.clone(), DeviceConditions { delay_ms, skew_ms })
        };
        let checks = [Check::Invariant, Check::Storm, Check::PileUp, Check::Alive, Check::Newcomer].into();
        Self { devices: devices.iter().map(draw).collect(), checks }
    }

    pub(super) fn of(&self, device: &str) -> DeviceConditions {
        self.devices.get(device).copied().unwrap_or_default()
    }

    /// A line for a story, for each delay and each wrong clock.
    pub(super) fn lines(&self) -> Vec<String> {
        let of_device = |(name, DeviceConditions { delay_ms, skew_ms }): (&String, &DeviceConditions)| {
            let (skew, way) = (f64::from(*skew_ms).abs() / 1000.0, if *skew_ms > 0 { "ahead" } else { "behind" });
            let delay = (*delay_ms > 1).then(|| format!("{name}'s link takes {delay_ms} ms each way"));
            delay.into_iter().chain((*skew_ms != 0).then(|| format!("{name}'s clock is {skew} s {way}")))
        };
        self.devices.iter().flat_map(of_device).collect()
    }
}
