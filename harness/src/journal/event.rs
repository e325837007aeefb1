//! What a journal records. `journal.txt` and the report's timeline are views of these events.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::recorded::{Message, Snapshot};
use super::text::one_line;

/// Holds one [`Record`] on each line.
pub(crate) const EVENTS_FILE: &str = "events.jsonl";

/// An event, with when it happened and to whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Lab time, in seconds.
    pub time: f64,
    pub who: String,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub(crate) enum Event {
    /// A remark, or a line that a program printed.
    Note {
        text: String,
    },
    /// A chaos step begins.
    Step {
        number: usize,
        text: String,
    },
    /// A chaos step made no sense at its place, or found nothing to break.
    Skipped {
        step: String,
        why: String,
    },
    /// A user's action ended.
    Acted {
        result: String,
    },
    /// A member was given an order.
    Order {
        text: String,
    },
    /// What a fault was seen to do.
    Effect {
        text: String,
    },
    FaultBegins {
        fault: String,
    },
    FaultEnds {
        fault: String,
    },
    /// A connection opened, carried an exchange, changed its state or closed.
    Connection {
        text: String,
    },
    /// A page or a member reported an error, or a connection was refused.
    Problem {
        text: String,
    },
    /// Every fault is about to be undone.
    Calm,
    StatesAgree,
    StatesDiffer {
        difference: String,
    },
    /// Picture or sound has begun or ceased to flow. Its `who` names the sender and the receiver.
    Media {
        medium: String,
        flows: bool,
    },
    /// The rest are only in a recorded run.
    Message(Message),
    Snapshot(Snapshot),
    /// A tab has sent or received something on a data channel.
    OnChannel {
        is_sent: bool,
        label: String,
        content: String,
    },
    /// The value of a cookie or of `Authorization`, which must not reach a report.
    Secret {
        value: String,
    },
}

impl Event {
    pub fn message(&self) -> Option<&Message> {
        if let Self::Message(message) = self { Some(message) } else { None }
    }

    /// For a line that a member printed under one of the contracts, all of which name an `event`.
    pub fn of_member(text: String) -> Self {
        #[derive(Deserialize)]
        struct Named {
            event: String,
        }
        const OF_CONNECTIONS: [&str; 6] = ["connected", "state", "open", "closed", "p2p_", "channel_open"];
        match serde_json::from_str(&text).map(|Named { event }| event) {
            Ok(name) if name == "error" => Self::Problem { text },
            Ok(name) if OF_CONNECTIONS.iter().any(|start| name.starts_with(start)) => Self::Connection { text },
            _ => Self::Note { text },
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Note { text } | Self::Connection { text } | Self::Problem { text } => f.write_str(text),
            Self::Step { number, text } => write!(f, "step {number}: {text}"),
            Self::Skipped { step, why } => write!(f, "skipped, as {why}: {step}"),
            Self::Acted { result } => write!(f, "effect: act() returned {result}"),
            Self::Order { text } => write!(f, "< {text}"),
            Self::Effect { text } => write!(f, "effect: {text}"),
            Self::FaultBegins { fault } => write!(f, "begins: {fault}"),
            Self::FaultEnds { fault } => write!(f, "ends: {fault}"),
            Self::Calm => f.write_str("calm"),
            Self::StatesAgree => f.write_str("states agree"),
            Self::StatesDiffer { difference } => write!(f, "states differ: {difference}"),
            Self::Media { medium, flows } => write!(f, "{medium} {}", if *flows { "flows" } else { "has stopped" }),
            Self::Message(message) => write!(f, "{message}"),
            Self::Snapshot(snapshot) => write!(f, "snapshot {}", snapshot.moment),
            Self::OnChannel { label, .. } => write!(f, "a message on the channel {label:?}"),
            Self::Secret { .. } => f.write_str("a secret"),
        }
    }
}

/// A line of `journal.txt`.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:9.3} {:<6}\t{}", self.time, one_line(&self.who), one_line(&self.event.to_string()))
    }
}
