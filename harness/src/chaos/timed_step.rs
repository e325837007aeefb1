//! A step together with when it happens, as replay files and stories have it. Pure.

use std::borrow::Borrow;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::step::Step;
use super::step_rule::Aim;
use super::targets::{split_tab, tab_name};

/// A step, and when it happens.
#[derive(Clone, Debug, PartialEq)]
pub struct TimedStep {
    /// A further tab is named such as `A tab 2` here, and has a field of its own in a file.
    pub step: Step,
    /// Without this, 200 ms pass before it.
    pub after: Option<StepTiming>,
}

/// What passes between a step and the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepTiming {
    /// First, so many bursts cross the link of the step's device, or of any device if it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crossings: Option<u32>,
    /// Then this much time passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ms: Option<u32>,
}

pub(super) fn limit_waits(steps: &mut [TimedStep], limit_ms: u32) {
    for timed in steps {
        if let Step::Wait { ms } = &mut timed.step {
            *ms = limit_ms.min(*ms);
        }
    }
}

impl From<Step> for TimedStep {
    fn from(step: Step) -> Self {
        Self { step, after: None }
    }
}

impl Borrow<Step> for TimedStep {
    fn borrow(&self) -> &Step {
        &self.step
    }
}

impl fmt::Display for TimedStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(StepTiming { crossings, ms }) = self.after else { return self.step.fmt(f) };
        let link = self.step.device().map_or("a device", |device| split_tab(device).0);
        let when = match (ms.unwrap_or(0), crossings.unwrap_or(0)) {
            (0, 0) => "in the same instant".into(),
            (ms, 0) => format!("{ms} ms later"),
            (0, count) => format!("once {count} more message(s) have crossed {link}'s link"),
            (ms, count) => format!("{ms} ms after {count} more message(s) have crossed {link}'s link"),
        };
        write!(f, "{}, {when}", self.step)
    }
}

impl Serialize for TimedStep {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Written {
            #[serde(flatten)]
            step: Step,
            #[serde(skip_serializing_if = "Option::is_none")]
            tab: Option<u8>,
            #[serde(skip_serializing_if = "Option::is_none")]
            after: Option<StepTiming>,
        }
        let mut written = Written { step: self.step.clone(), tab: None, after: self.after };
        let names_a_tab = matches!(self.step.rule().aim, Aim::Tab | Aim::FurtherTab);
        if let Some((name, (device, tab @ 2..))) =
            written.step.first_target_mut().zip(self.step.device().filter(|_| names_a_tab).map(split_tab))
        {
            (*name, written.tab) = (device.into(), Some(tab));
        }
        written.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for TimedStep {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(StepReader)
    }
}

/// An error that arises inside a visitor is placed on the step's own line.
struct StepReader;

impl<'de> Visitor<'de> for StepReader {
    type Value = TimedStep;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a step, such as {"do":"cut","device":"A"}"#)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<TimedStep, A::Error> {
        read_step(Map::deserialize(MapAccessDeserializer::new(fields))?).map_err(Error::custom)
    }
}

fn read_step(mut fields: Map<String, Value>) -> serde_json::Result<TimedStep> {
    let [after, tab] = ["after", "tab"].map(|name| fields.remove(name).unwrap_or_default());
    let (after, tab) = (serde_json::from_value(after)?, serde_json::from_value::<Option<u8>>(tab)?);
    let mut step: Step = serde_json::from_value(fields.into())?;
    let tab = match step.rule().aim {
        Aim::Tab => tab.unwrap_or(1),
        Aim::FurtherTab => tab.unwrap_or(2),
        _ if tab > Some(1) && matches!(step, Step::Close { .. } | Step::Open { .. } | Step::Crash { .. }) => {
            return Err(Error::custom("this step is for a first tab; use `close-tab` or `new-tab`"));
        }
        // What happens to the network happens to every tab.
        _ => 1,
    };
    step.first_target_mut().into_iter().for_each(|name| *name = tab_name(name, tab));
    Ok(TimedStep { step, after })
}
