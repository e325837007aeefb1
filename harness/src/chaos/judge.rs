//! Decides whether devices agree, and says how they differ. Pure.

use std::time::Duration;

use serde_json::Value;

use crate::journal::excerpt;

/// Each device's state, in the cast's order; `None` for a device that is not ready to give one.
pub type States = Vec<Option<Value>>;

/// The state that all devices share, if there is one.
pub(super) fn agreed(states: &[Option<Value>]) -> Option<&Value> {
    let first = states.first()?.as_ref()?;
    states.iter().all(|state| state.as_ref() == Some(first)).then_some(first)
}

/// Follows the states through the window after the calm.
#[derive(Default)]
pub(super) struct Agreement {
    /// When the present agreement began, counted from the calm.
    pub since: Option<Duration>,
}

impl Agreement {
    /// Returns whether agreement began or ended with this look.
    pub fn look(&mut self, at: Duration, states: &[Option<Value>]) -> bool {
        let before = self.since;
        self.since = agreed(states).map(|_| before.unwrap_or(at));
        self.since != before
    }

    /// How long to go without looking. The verdict rests on the last look alone, so the others
    /// only date the agreement, and can thin out.
    pub fn pause(&self, at: Duration) -> Duration {
        let share = if self.since.is_some() { at } else { at / 8 };
        share.clamp(Duration::from_millis(250), Duration::from_secs(if self.since.is_some() { 15 } else { 5 }))
    }
}

/// Names the first place where two of the `devices` differ.
pub(super) fn first_difference(devices: &[String], states: &[Option<Value>]) -> String {
    if let Some((device, _)) = devices.iter().zip(states).find(|(_, state)| state.is_none()) {
        return format!("{device} is not ready");
    }
    let mut known = devices.iter().zip(states.iter().flatten());
    let Some((first, ours)) = known.next() else { return String::new() };
    let Some((other, theirs)) = known.find(|(_, state)| *state != ours) else { return String::new() };
    let (path, ours, theirs) = descend("state".into(), Some(ours), Some(theirs));
    let show = |value: Option<&Value>| value.map_or("nothing".into(), |value| excerpt(&value.to_string(), 120));
    format!("at {path}, {first} has {} and {other} has {}", show(ours), show(theirs))
}

fn descend<'a>(
    path: String,
    ours: Option<&'a Value>,
    theirs: Option<&'a Value>,
) -> (String, Option<&'a Value>, Option<&'a Value>) {
    let differs = |(_, ours, theirs): &(String, Option<&Value>, Option<&Value>)| ours != theirs;
    let inner = match (ours, theirs) {
        (Some(Value::Array(a)), Some(Value::Array(b))) => {
            (0..a.len().max(b.len())).map(|at| (format!("[{at}]"), a.get(at), b.get(at))).find(differs)
        }
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            a.keys().chain(b.keys()).map(|key| (format!(".{key}"), a.get(key), b.get(key))).find(differs)
        }
        _ => None,
    };
    match inner {
        Some((step, ours, theirs)) => descend(path + &step, ours, theirs),
        None => (path, ours, theirs),
    }
}

/// A unified diff of each device's state against the first's.
pub(super) fn diff(devices: &[String], states: &[Option<Value>]) -> String {
    let texts: Vec<_> = states
        .iter()
        .map(|state| state.as_ref().map_or("(not ready)\n".into(), |state| format!("{state:#}\n")))
        .collect();
    let against_first = |(device, text): (&String, &String)| {
        let lines = similar::TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&texts[0], text);
        lines.unified_diff().header(&devices[0], device).to_string()
    };
    devices.iter().zip(&texts).skip(1).map(against_first).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn agreement_dates_from_its_last_beginning() {
        let (same, apart) =
            ([Some(json!({ "a": 1, "b": 2 })), Some(json!({ "b": 2, "a": 1 }))], [Some(json!(1)), Some(json!(2))]);
        let mut agreement = Agreement::default();
        let mut since = |second, states: &[_]| {
            (agreement.look(Duration::from_secs(second), states), agreement.since.map(|at| at.as_secs()))
        };
        assert_eq!(since(1, &same), (true, Some(1)));
        assert_eq!(since(2, &apart), (true, None));
        assert_eq!(since(3, &same), (true, Some(3)));
        assert_eq!(since(4, &same), (false, Some(3)));
    }

    #[test]
    fn looks_thin_out_and_more_so_once_all_agree() {
        let pauses = |since| [0, 8, 100].map(|at| Agreement { since }.pause(Duration::from_secs(at)).as_millis());
        assert_eq!([pauses(None), pauses(Some(Duration::ZERO))], [[250, 1000, 5000], [250, 8000, 15_000]]);
    }

    #[test]
    fn devices_without_a_state_never_agree() {
        assert_eq!(agreed(&[None, None]), None);
        assert_eq!(agreed(&[Some(json!(1)), Some(json!(1)), None]), None);
    }

    #[test]
    fn a_difference_is_placed() {
        let devices = ["A", "B", "C"].map(String::from);
        let states = [json!({ "n": [1, 2] }), json!({ "n": [1, 2] }), json!({ "n": [1] })].map(Some);
        assert_eq!(first_difference(&devices, &states), "at state.n[1], A has 2 and C has nothing");
        assert!(diff(&devices, &states).starts_with("--- A\n+++ C\n"));
    }
}
