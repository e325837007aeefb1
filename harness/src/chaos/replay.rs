//! `replay.json`: everything that decides a run, in a form that a person can read and edit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::conditions::{Check, Conditions, DeviceConditions};
use super::step::Step;
use super::targets::Targets;
use super::timed_step::TimedStep;
use crate::config::{parse_duration, read_text, suggestion};

const FORMAT_VERSION: u32 = 1;
const SIZE_LIMIT: u64 = 32 << 20;
pub(crate) const STEP_LIMIT: u32 = 100_000;

/// A run that can be repeated.
#[derive(Clone, Debug, PartialEq)]
pub struct Replay {
    /// Decides the pages' random numbers, and the order in which links take turns.
    pub seed: u64,
    /// The date that the shared clock starts from, in whole seconds.
    pub start: SystemTime,
    /// How long devices have to agree once all is calm.
    pub settle: Duration,
    /// What happens before the calm.
    pub steps: Vec<TimedStep>,
    /// Each device's delay and clock, and the checks.
    pub conditions: Conditions,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    seed: u64,
    start: String,
    settle: String,
    #[serde(default)]
    devices: BTreeMap<String, DeviceConditions>,
    #[serde(default)]
    checks: BTreeSet<Check>,
    steps: Vec<TimedStep>,
}

impl Replay {
    /// Reads a file. An error names the file, the place and the remedy.
    pub fn load(file: impl AsRef<Path>) -> Result<Self> {
        let file = file.as_ref();
        Self::parse(&read_text(file, SIZE_LIMIT)?).with_context(|| file.display().to_string())
    }

    fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_str(text).context("this is not a replay file")?;
        ensure!(
            version == FORMAT_VERSION,
            "`version` is {version}, and this Crosswire reads {FORMAT_VERSION}; upgrade Crosswire"
        );
        let File { seed, start, settle, steps, devices, checks, .. } = serde_json::from_str(text).map_err(|error| {
            anyhow!("{error}{}", suggestion(&error.to_string()).map(|hint| format!("; {hint}")).unwrap_or_default())
        })?;
        ensure!(steps.len() <= STEP_LIMIT as usize, "it has {} steps, and the limit is {STEP_LIMIT}", steps.len());
        let start = humantime::parse_rfc3339_weak(&start);
        let start = start.context("`start` should be in UTC, like \"2027-01-31T12:00:00Z\"")?;
        // The clock tells dates from uptimes by their size, and counts nanoseconds in 64 bits.
        let years = start.duration_since(SystemTime::UNIX_EPOCH)?.as_secs() / (365 * 86_400);
        ensure!((30..230).contains(&years), "`start` should lie between the years 2000 and 2199");
        Ok(Self {
            seed,
            start,
            settle: parse_duration(&settle).context("`settle`")?,
            steps,
            conditions: Conditions { devices, checks },
        })
    }

    /// Checks that each step is aimed at someone in `targets`.
    pub(crate) fn check(&self, targets: &Targets) -> Result<()> {
        for device in self.conditions.devices.keys() {
            let known = &targets.cast.devices;
            ensure!(
                known.contains(device),
                "`devices` names {device:?}, which the config lacks; choose from {known:?}"
            );
        }
        for (index, TimedStep { step, .. }) in self.steps.iter().enumerate() {
            let is_no_error = matches!(step, Step::Refuse { status, .. } if !(400..600).contains(status));
            ensure!(!is_no_error, "step {}: `status` should be from 400 to 599", index + 1);
            let known = targets.all(step.rule().aim);
            let choices = Vec::from_iter(known.iter().map(|target| target.join(" to ")));
            ensure!(
                known.contains(&step.target()),
                "step {} ({step}) names nobody in the config; choose from {choices:?}",
                index + 1
            );
        }
        Ok(())
    }

    /// The file's text, with one step on each line.
    pub(super) fn to_json(&self) -> String {
        let steps: Vec<_> = self
            .steps
            .iter()
            .map(|step| format!("\n    {}", serde_json::to_string(step).expect("steps are plain data")))
            .collect();
        let start = json!(humantime::format_rfc3339_seconds(self.start).to_string());
        let settle = json!(humantime::format_duration(self.settle).to_string());
        let Conditions { devices, checks } = &self.conditions;
        let conditions = match self.conditions == Conditions::default() {
            true => String::new(),
            false => format!("\n  \"devices\": {},\n  \"checks\": {},", json!(devices), json!(checks)),
        };
        format!(
            "{{\n  \"version\": {FORMAT_VERSION},\n  \"seed\": {},\n  \"start\": {start},\n  \"settle\": {settle},{conditions}\n  \"steps\": [{}\n  ]\n}}\n",
            self.seed,
            steps.join(",")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::super::schedule::{
        draw,
        tests::{cast, stack},
    };
    use super::*;

    fn replay(seed: u64, count: u32) -> Replay {
        let start = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
        Replay {
            seed,
            start,
            settle: Duration::from_millis(130_500),
            steps: draw(seed, count, &stack(), &Default::default()),
            conditions: Conditions::drawn(seed, &cast().cast.devices, &Default::default()),
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(64))]
        #[test]
        fn a_file_reads_back_as_it_was_written(seed: u64, count in 0..100u32) {
            assert_eq!(Replay::parse(&replay(seed, count).to_json()).unwrap(), replay(seed, count));
        }
    }

    #[test]
    fn an_editing_mistake_is_placed_and_named() {
        let text =
            replay(1, 0).to_json().replace("steps\": [", "steps\": [\n{\"do\": \"halfopen\", \"device\": \"A\"}");
        let message = Replay::parse(&text).unwrap_err().to_string();
        assert!(message.contains("line 9") && message.contains("did you mean `half-open`?"), "{message}");
        let stranger = Replay { steps: vec![Step::Cut { device: "C".into() }.into()], ..replay(1, 0) };
        assert!(stranger.check(&cast()).unwrap_err().to_string().contains("step 1"));
    }

    #[test]
    fn a_file_of_the_first_release_has_no_delay_and_no_further_checks() {
        let text = r#"{
  "version": 1,
  "seed": 7,
  "start": "2027-01-02T18:00:00Z",
  "settle": "2m 10s",
  "steps": [
    {"do":"one-way","device":"A","dropped":"down"},
    {"do":"act","device":"A","step":2},
    {"do":"wait","ms":1500}
  ]
}
"#;
        let read = Replay::parse(text).unwrap();
        assert_eq!((read.to_json().as_str(), read.conditions), (text, Conditions::default()));
    }

    #[test]
    fn fuzz_a_replay() {
        crate::testing::fuzz_text(&replay(7, 3).to_json(), |text| {
            if let Ok(read) = Replay::parse(text) {
                assert_eq!(Replay::parse(&read.to_json()).unwrap().steps, read.steps);
            }
        });
    }
}
