//! Everything that decides a run, before it has begun.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::conditions::Conditions;
use super::replay::Replay;
use super::step::{Sockets, Step};
use super::timed_step::TimedStep;
use crate::config::Chaos;
use crate::random::Random;

/// What happens before the calm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Scenario {
    /// This many steps, drawn from the weights.
    Random(u32),
    /// The first device leaves in this way, or in a seeded one, while the others play on.
    Away(Option<Leave>),
    /// Exactly these steps. One that makes no sense at its place is skipped.
    Steps(Vec<Step>),
    /// Likewise, and each says when it happens.
    TimedSteps(Vec<TimedStep>),
}

/// Everything that decides a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Decides the steps, the pages' random numbers and the order of traffic.
    pub seed: u64,
    /// What happens before the calm.
    pub scenario: Scenario,
    /// The date that the shared clock starts from.
    pub start: SystemTime,
    /// How long devices have to agree; the config's `settle` if `None`.
    pub settle: Option<Duration>,
    /// Each device's delay and clock, and the checks. With `None`, a random run draws them and any other has none.
    pub conditions: Option<Conditions>,
}

impl Plan {
    /// Starts now, with the config's `settle`.
    pub fn new(seed: u64, scenario: Scenario) -> Self {
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Self {
            seed,
            scenario,
            start: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds),
            settle: None,
            conditions: None,
        }
    }

    pub(super) fn conditions_for(&self, devices: &[String], chaos: &Chaos) -> Conditions {
        let drawn = matches!(self.scenario, Scenario::Random(_)).then(|| Conditions::drawn(self.seed, devices, chaos));
        self.conditions.clone().or(drawn).unwrap_or_default()
    }
}

impl From<Replay> for Plan {
    fn from(Replay { seed, start, settle, steps, conditions }: Replay) -> Self {
        Self { seed, scenario: Scenario::TimedSteps(steps), start, settle: Some(settle), conditions: Some(conditions) }
    }
}

/// How the first device leaves.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Leave {
    /// Its window is minimised.
    Hide,
    /// It is hidden, and then frozen.
    Freeze,
    /// Its tab is closed.
    Close,
    /// It loses its network.
    Offline,
    /// Its sockets go silent.
    HalfOpen,
    /// It is hidden and gets `pagehide`.
    Pagehide,
}

impl Leave {
    pub(crate) fn seeded(seed: u64) -> Self {
        let all = <Self as clap::ValueEnum>::value_variants();
        all[Random::new(seed, "leave").below(all.len() as u64) as usize]
    }

    pub(super) fn steps(self, device: String, seed: u64) -> Vec<Step> {
        let sockets = if Random::new(seed, "sockets").chance(0.5) { Sockets::Cut } else { Sockets::HalfOpen };
        match self {
            Self::Hide => vec![Step::Hide { device }],
            Self::Freeze => vec![Step::Hide { device: device.clone() }, Step::Freeze { device }],
            Self::Close => vec![Step::Close { device }],
            Self::Offline => vec![Step::Offline { device, sockets }],
            Self::HalfOpen => vec![Step::HalfOpen { device }],
            Self::Pagehide => vec![Step::Pagehide { device }],
        }
    }
}
