//! Turns a journal's events into the lanes, spans and marks that the report draws. Pure.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::journal::{Event, Record, excerpt};

/// More than a screen can tell apart. Past it, the least telling kinds of mark are left out.
const MARK_LIMIT: usize = 1500;

/// From the most telling to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum MarkKind {
    Calm,
    Differ,
    Agree,
    Action,
    Effect,
    Error,
    Connection,
    Other,
}

/// Times are in seconds, and a lane is an index into `lanes`.
#[derive(Debug, Default, PartialEq, Serialize)]
pub(super) struct Timeline {
    end: f64,
    lanes: Vec<String>,
    /// Lane, from, to, fault.
    spans: Vec<(usize, f64, f64, String)>,
    /// Lane, time, kind, text.
    marks: Vec<(usize, f64, MarkKind, String)>,
    left_out: usize,
}

fn kind_of(event: &Event) -> MarkKind {
    match event {
        Event::Calm => MarkKind::Calm,
        Event::StatesDiffer { .. } => MarkKind::Differ,
        Event::StatesAgree => MarkKind::Agree,
        Event::Step { .. } | Event::Acted { .. } | Event::Order { .. } => MarkKind::Action,
        Event::Effect { .. } | Event::Skipped { .. } => MarkKind::Effect,
        Event::Problem { .. } => MarkKind::Error,
        Event::Connection { .. } => MarkKind::Connection,
        Event::Message(message) if message.lost_to.is_some() => MarkKind::Error,
        _ => MarkKind::Other,
    }
}

impl Timeline {
    pub fn of(records: &[Record]) -> Self {
        let (mut timeline, mut lanes, mut open) = (Self::default(), BTreeMap::new(), BTreeMap::new());
        let mut start = None;
        for Record { time, who, event } in records {
            // Cells that share a lab begin at whatever time it shows.
            let time = ((time - *start.get_or_insert(*time)).max(0.0) * 1e3).round() / 1e3;
            let lane = *lanes.entry(who).or_insert_with(|| {
                timeline.lanes.push(who.into());
                timeline.lanes.len() - 1
            });
            timeline.end = timeline.end.max(time);
            match event {
                Event::FaultBegins { fault } | Event::Media { medium: fault, flows: true } => {
                    _ = open.insert((lane, fault), time)
                }
                Event::FaultEnds { fault } | Event::Media { medium: fault, flows: false } => {
                    timeline
                        .spans
                        .extend(open.remove(&(lane, fault)).map(|from| (lane, from, time, excerpt(fault, 60))));
                }
                Event::Snapshot(_) => {}
                _ => timeline.marks.push((lane, time, kind_of(event), excerpt(&event.to_string(), 240))),
            }
        }
        let end = timeline.end;
        timeline.spans.extend(open.into_iter().map(|((lane, fault), from)| (lane, from, end, excerpt(fault, 60))));
        timeline.left_out =
            timeline.marks.len().saturating_sub(MARK_LIMIT) + timeline.spans.len().saturating_sub(MARK_LIMIT);
        timeline.spans.truncate(MARK_LIMIT);
        if timeline.marks.len() > MARK_LIMIT {
            timeline.marks.sort_by_key(|mark| mark.2);
            timeline.marks.truncate(MARK_LIMIT);
            timeline.marks.sort_by(|a, b| a.1.total_cmp(&b.1));
        }
        timeline
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(time: f64, who: &str, event: Event) -> Record {
        Record { time, who: who.into(), event }
    }

    #[test]
    fn faults_become_spans_and_the_rest_marks() {
        let Timeline { lanes, spans, marks, .. } = Timeline::of(&[
            record(1.0, "A b", Event::FaultBegins { fault: "hidden".into() }),
            record(1.5, "chaos", Event::StatesDiffer { difference: "x".into() }),
            record(2.0, "A b", Event::FaultEnds { fault: "hidden".into() }),
            record(2.0, "A b", Event::FaultBegins { fault: "offline".into() }),
            record(3.0, "A b", Event::Note { text: "ends: offline".into() }),
            record(4.0, "chaos", Event::Calm),
        ]);
        assert_eq!(lanes, ["A b", "chaos"]);
        assert_eq!(spans, [(0, 0.0, 1.0, "hidden".into()), (0, 1.0, 3.0, "offline".into())]);
        assert_eq!(
            Vec::from_iter(marks.iter().map(|mark| mark.2)),
            [MarkKind::Differ, MarkKind::Other, MarkKind::Calm]
        );
    }

    #[test]
    fn a_flood_does_not_crowd_out_the_steps() {
        let mut records = vec![record(0.0, "A", Event::Note { text: "chatter".into() }); 2 * MARK_LIMIT];
        records.push(record(1.0, "chaos", Event::Step { number: 1, text: "A acts".into() }));
        let timeline = Timeline::of(&records);
        assert_eq!((timeline.left_out, timeline.marks.last().unwrap().2), (MARK_LIMIT + 1, MarkKind::Action));
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(512))]
        #[test]
        fn any_events_give_marks_inside_the_drawing(drawn in proptest::collection::vec((-99.0..99.0, "[AB]", 0..3usize), 0..30)) {
            let events = [Event::Calm, Event::FaultBegins { fault: "x".into() }, Event::FaultEnds { fault: "x".into() }];
            let records = drawn.iter().map(|(time, who, kind)| record(*time, who, events[*kind].clone()));
            let Timeline { end, lanes, spans, marks, .. } = Timeline::of(&Vec::from_iter(records));
            let points = marks.iter().map(|mark| (mark.0, mark.1)).chain(spans.iter().map(|span| (span.0, span.2)));
            assert!(points.into_iter().all(|(lane, time)| lane < lanes.len() && (0.0..=end).contains(&time)));
        }
    }
}
