//! What one member said, and the questions that oracles ask of it.

use std::process::ExitStatus;

use super::contract::{Event, Plan};

/// A member's events so far.
#[derive(Clone, Debug)]
pub struct Transcript {
    /// The member's name in the journal.
    pub name: String,
    /// In the order printed.
    pub events: Vec<Event>,
    /// How it ended, once it has.
    pub exit: Option<ExitStatus>,
    pub(super) flags: Vec<String>,
}

impl Transcript {
    pub(super) fn new(name: String, flags: &[&str]) -> Self {
        Self { name, events: Vec::new(), exit: None, flags: flags.iter().map(|flag| flag.to_string()).collect() }
    }

    /// Whether any event satisfies `wanted`.
    pub(super) fn has(&self, wanted: impl Fn(&Event) -> bool) -> bool {
        self.events.iter().any(wanted)
    }

    /// What `pick` makes of each event, where that is something.
    pub(super) fn all<'a, T>(&'a self, pick: impl Fn(&'a Event) -> Option<T>) -> Vec<T> {
        self.events.iter().filter_map(pick).collect()
    }

    /// The id that the server last gave it; empty before it has joined.
    pub(super) fn id(&self) -> &str {
        self.all(pick!(Event::RoomJoined { player_id, .. } => player_id.as_str())).pop().unwrap_or_default()
    }

    /// The plans that it got, in order.
    pub(super) fn plans(&self) -> Vec<&Plan> {
        self.all(pick!(Event::SessionPlan(plan) => plan))
    }

    pub(super) fn room_code(&self) -> Option<&str> {
        self.events.iter().find_map(pick!(Event::RoomCreated { room_code } => room_code.as_str()))
    }

    pub(super) fn has_flag(&self, flag: &str) -> bool {
        self.flags.iter().any(|given| given == flag)
    }

    /// The same member, with only what it said after the last event that satisfies `mark`.
    pub(super) fn since_last(&self, mark: impl Fn(&Event) -> bool) -> Self {
        let start = self.events.iter().rposition(mark).map_or(self.events.len(), |index| index + 1);
        Self {
            events: self.events[start..].to_vec(),
            name: self.name.clone(),
            exit: self.exit,
            flags: self.flags.clone(),
        }
    }

    pub(super) fn under_last_plan(&self) -> Self {
        self.since_last(|event| matches!(event, Event::SessionPlan(_)))
    }

    /// Its last events, for a message.
    pub(super) fn recent(&self) -> String {
        crate::lab::recent(&self.name, &self.events)
    }
}

/// A function that gives the expression for events that match the pattern.
macro_rules! pick {
    ($pattern:pat $(if $guard:expr)? => $value:expr) => {
        |event| match event { $pattern $(if $guard)? => Some($value), _ => None }
    };
}
pub(super) use pick;
