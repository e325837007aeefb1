//! Decides whether devices agree, and says how they differ. Pure.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::journal::excerpt;

/// The largest state whose whole text is compared line by line, for `states.diff`.
const DIFF_LIMIT: usize = 1 << 20;

/// A state as JSON with sorted keys and no spaces, so that equal states have equal text.
/// As a tree, a large state would take a hundred times the memory.
#[derive(Clone, Debug)]
pub struct StateText(Rc<RawValue>);

impl StateText {
    pub(super) fn of(mut state: Value) -> Self {
        state.sort_all_objects();
        Self::from_canonical(state.to_string()).expect("a value prints as JSON")
    }

    pub(super) fn from_canonical(text: String) -> serde_json::Result<Self> {
        Ok(Self(RawValue::from_string(text)?.into()))
    }

    pub(super) fn get(&self) -> &str {
        self.0.get()
    }
}

impl PartialEq for StateText {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl serde::Serialize for StateText {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (*self.0).serialize(serializer)
    }
}

/// Each device's state, in the cast's order; `None` for a device that is not ready to give one.
pub type States = Vec<Option<StateText>>;

/// The state that all devices share, if there is one.
pub(super) fn agreed(states: &[Option<StateText>]) -> Option<&StateText> {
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
    pub fn look(&mut self, at: Duration, states: &[Option<StateText>]) -> bool {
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
pub(super) fn first_difference(devices: &[String], states: &[Option<StateText>]) -> String {
    if let Some((device, _)) = devices.iter().zip(states).find(|(_, state)| state.is_none()) {
        return format!("{device} is not ready");
    }
    let mut known = devices.iter().zip(states.iter().flatten());
    let Some((first, ours)) = known.next() else { return String::new() };
    let Some((other, theirs)) = known.find(|(_, state)| *state != ours) else { return String::new() };
    let (path, ours, theirs) = descend("state".into(), Some(ours.get()), Some(theirs.get()));
    let show = |value: Option<&str>| value.map_or("nothing".into(), |value| excerpt(value, 120));
    format!("at {path}, {first} has {} and {other} has {}", show(ours), show(theirs))
}

fn descend<'a>(
    path: String,
    ours: Option<&'a str>,
    theirs: Option<&'a str>,
) -> (String, Option<&'a str>, Option<&'a str>) {
    let items = |text: Option<&'a str>| serde_json::from_str::<Vec<&RawValue>>(text?).ok();
    // A value that JSON can't carry stands as an object with this key, and is shown whole.
    let fields = |text: Option<&'a str>| {
        serde_json::from_str::<BTreeMap<String, &RawValue>>(text?).ok().filter(|fields| !fields.contains_key("$js"))
    };
    let text = |value: Option<&&'a RawValue>| value.map(|value| value.get());
    let inner = if let (Some(a), Some(b)) = (items(ours), items(theirs)) {
        let at = (0..a.len().max(b.len())).find(|at| text(a.get(*at)) != text(b.get(*at)));
        at.map(|at| (format!("[{at}]"), text(a.get(at)), text(b.get(at))))
    } else if let (Some(a), Some(b)) = (fields(ours), fields(theirs)) {
        let key = a.keys().chain(b.keys()).find(|key| text(a.get(*key)) != text(b.get(*key)));
        key.map(|key| (format!(".{key}"), text(a.get(key)), text(b.get(key))))
    } else {
        None
    };
    match inner {
        Some((step, ours, theirs)) => descend(path + &step, ours, theirs),
        None => (path, ours, theirs),
    }
}

/// A unified diff of each device's state against the first's.
pub(super) fn diff(devices: &[String], states: &[Option<StateText>]) -> String {
    if states.iter().flatten().any(|state| state.get().len() > DIFF_LIMIT) {
        return format!(
            "The states are too large to show; see states.json. They first differ {}\n",
            first_difference(devices, states)
        );
    }
    let spread = |state: &StateText| {
        serde_json::from_str(state.get()).map_or(state.get().into(), |state: Value| format!("{state:#}"))
    };
    // Without its comma, the last item of a list does not differ from the same item in a longer one.
    let lines =
        |state: &Option<StateText>| state.as_ref().map_or("(not ready)".into(), spread).replace(",\n", "\n") + "\n";
    let texts = Vec::from_iter(states.iter().map(lines));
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

    fn state(value: Value) -> Option<StateText> {
        Some(StateText::of(value))
    }

    #[test]
    fn agreement_dates_from_its_last_beginning() {
        let (same, apart) =
            ([state(json!({ "a": 1, "b": 2 })), state(json!({ "b": 2, "a": 1 }))], [state(json!(1)), state(json!(2))]);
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
        assert_eq!(agreed(&[state(json!(1)), state(json!(1)), None]), None);
    }

    #[test]
    fn a_difference_is_placed() {
        let devices = ["A", "B", "C"].map(String::from);
        let states = [json!({ "n": [1, 2] }), json!({ "n": [1, 2] }), json!({ "n": [1] })].map(state);
        assert_eq!(first_difference(&devices, &states), "at state.n[1], A has 2 and C has nothing");
        assert!(diff(&devices, &states).starts_with("--- A\n+++ C\n"));
    }
}
