//! Turns the events of a recorded run into the rows of a sequence chart. Pure.

use serde::Serialize;

use crate::journal::{Event, Message, Record, Snapshot, excerpt};

/// Past it, rows are left out of the middle, but for steps and lost messages.
const ROW_LIMIT: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum RowKind {
    Step,
    Fault,
    Error,
    Log,
    Connection,
    Delivered,
    Held,
    Lost,
}

#[derive(Debug, Serialize)]
struct Row {
    time: f64,
    kind: RowKind,
    who: String,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    lane: Option<usize>,
    #[serde(flatten)]
    arrow: Option<Arrow>,
}

#[derive(Debug, Serialize)]
struct Arrow {
    to: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    to_lane: Option<usize>,
    label: String,
    fate: String,
}

#[derive(Debug, Serialize)]
pub(super) struct Sequence {
    lanes: Vec<String>,
    rows: Vec<Row>,
    left_out: usize,
}

impl Sequence {
    pub fn of(records: &[Record]) -> Self {
        let lanes = lanes_of(records);
        let lane = |name: &str| lanes.iter().position(|lane| lane == name);
        let row = |Record { time, who, event }: &Record| {
            let kind = match event {
                Event::Message(message) => return Some(message_row(message, *time, lane)),
                Event::Step { .. } | Event::Calm => RowKind::Step,
                Event::FaultBegins { .. } | Event::FaultEnds { .. } | Event::Skipped { .. } => RowKind::Fault,
                Event::Problem { .. } => RowKind::Error,
                Event::Connection { .. } => RowKind::Connection,
                Event::Snapshot(_) => return None,
                _ => RowKind::Log,
            };
            let (who, text) = (if who == "chaos" { "" } else { who }, excerpt(&event.to_string(), 1000));
            Some(Row {
                time: *time,
                kind,
                lane: lane(who.trim_end_matches("-link")),
                who: who.into(),
                text,
                arrow: None,
            })
        };
        let mut rows = Vec::from_iter(records.iter().filter_map(row));
        rows.sort_by(|first, second| first.time.total_cmp(&second.time));
        let (count, mut place) = (rows.len(), 0);
        rows.retain(|row| {
            place += 1;
            place <= ROW_LIMIT / 2
                || place + ROW_LIMIT / 2 > count
                || [RowKind::Step, RowKind::Lost].contains(&row.kind)
        });
        Self { left_out: count - rows.len(), lanes, rows }
    }
}

/// The first device, then the services, and then the other devices, so that most arrows are short.
fn lanes_of(records: &[Record]) -> Vec<String> {
    let messages = records.iter().filter_map(|record| record.event.message());
    let mut lanes = Vec::new();
    for name in messages.flat_map(|message| [&message.from, &message.to]).filter(|name| !name.is_empty()) {
        if !lanes.contains(name) {
            lanes.push(name.clone());
        }
    }
    lanes
}

fn message_row(message: &Message, arrived: f64, lane: impl Fn(&str) -> Option<usize>) -> Row {
    let Message { from, to, sent, kind, content, lost_to, held_by } = message.clone();
    let (row_kind, fate) = match (lost_to, held_by) {
        (Some(cause), _) => (RowKind::Lost, format!("lost: {cause}")),
        (None, Some(cause)) => (RowKind::Held, format!("held: {cause}")),
        (None, None) if arrived - sent >= 0.01 => {
            (RowKind::Delivered, format!("took {:.0} ms", (arrived - sent) * 1e3))
        }
        (None, None) => (RowKind::Delivered, String::new()),
    };
    let arrow = Some(Arrow { to_lane: lane(&to), to, label: kind, fate });
    Row { time: sent, kind: row_kind, lane: lane(&from), who: from, text: content, arrow }
}

/// The first snapshot from which the states never agree again.
pub(super) fn first_lasting_difference(snapshots: &[&Snapshot]) -> Option<usize> {
    let after_agreement =
        snapshots.iter().rposition(|snapshot| snapshot.agree == Some(true)).map_or(0, |last| last + 1);
    (after_agreement..snapshots.len()).find(|place| snapshots[*place].agree == Some(false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_that_heals_is_not_the_lasting_one() {
        let snapshot = |agree| Snapshot { moment: String::new(), tabs: Vec::new(), agree, difference: String::new() };
        let snapshots = [Some(false), Some(true), None, Some(false), None, Some(false)].map(snapshot);
        assert_eq!(first_lasting_difference(&snapshots.each_ref()), Some(3));
        assert_eq!(first_lasting_difference(&snapshots.each_ref()[..3]), None);
    }

    #[test]
    fn a_flood_keeps_the_lost_message_in_its_middle() {
        let record = |lost_to| Record {
            time: 0.0,
            who: "A".into(),
            event: Event::Message(Message { lost_to, ..Message::default() }),
        };
        let flood = vec![record(None); ROW_LIMIT];
        let sequence = Sequence::of(&[&flood[..], &[record(Some("a cut".into()))], &flood].concat());
        assert_eq!((sequence.left_out, sequence.rows[ROW_LIMIT / 2].kind), (ROW_LIMIT, RowKind::Lost));
    }
}
