//! Turns a journal into the lanes, spans and marks that the report draws. Pure.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::journal::{FAULT_BEGINS, FAULT_ENDS, excerpt};

/// More than a screen can tell apart. Past it, the least telling kinds of mark are left out.
const MARK_LIMIT: usize = 1500;

/// From the most telling to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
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
    marks: Vec<(usize, f64, Kind, String)>,
    left_out: usize,
}

fn kind_of(who: &str, text: &str) -> Kind {
    let starts = |beginnings: &[&str]| beginnings.iter().any(|beginning| text.starts_with(beginning));
    let is_event = |names: &[&str]| names.iter().any(|name| text.starts_with(&format!("{{\"event\":\"{name}")));
    match () {
        () if who == "chaos" && text == "calm" => Kind::Calm,
        () if who == "chaos" && starts(&["states differ"]) => Kind::Differ,
        () if who == "chaos" && starts(&["states agree"]) => Kind::Agree,
        () if starts(&["step ", "effect: act", "< "]) => Kind::Action,
        () if starts(&["effect: "]) => Kind::Effect,
        () if starts(&["page error", "console.error", "refused "]) || is_event(&["error"]) => Kind::Error,
        () if starts(&["#"]) || is_event(&["connected", "state", "open", "closed", "p2p_", "channel_open"]) => {
            Kind::Connection
        }
        () => Kind::Other,
    }
}

impl Timeline {
    pub fn of(journal: &str) -> Self {
        let (mut timeline, mut lanes, mut open) = (Self::default(), BTreeMap::new(), BTreeMap::new());
        let entries = journal.lines().filter_map(|line| {
            let (head, text) = line.split_once('\t')?;
            let (time, who) = head.trim_start().split_once(' ')?;
            Some((time.parse().ok().filter(|time: &f64| time.is_finite())?, who.trim_end(), text))
        });
        let mut start = None;
        for (time, who, text) in entries {
            // Cells that share a lab begin at whatever time it shows.
            let time = ((time - *start.get_or_insert(time)).max(0.0) * 1e3).round() / 1e3;
            let lane = *lanes.entry(who).or_insert_with(|| {
                timeline.lanes.push(who.into());
                timeline.lanes.len() - 1
            });
            timeline.end = timeline.end.max(time);
            if let Some(fault) = text.strip_prefix(FAULT_BEGINS) {
                open.insert((lane, fault), time);
            } else if let Some((fault, from)) =
                text.strip_prefix(FAULT_ENDS).and_then(|fault| Some((fault, open.remove(&(lane, fault))?)))
            {
                timeline.spans.push((lane, from, time, excerpt(fault, 60)));
            } else {
                timeline.marks.push((lane, time, kind_of(who, text), excerpt(text, 240)));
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

    #[test]
    fn faults_become_spans_and_the_rest_marks() {
        let journal = "  1.000 A b   \tbegins: hidden\n  1.500 chaos \tstates differ: x\n  2.000 A b   \tends: hidden\n  2.000 A b   \tbegins: offline\n  4.000 chaos \tcalm\nPASS";
        let Timeline { lanes, spans, marks, .. } = Timeline::of(journal);
        assert_eq!(lanes, ["A b", "chaos"]);
        assert_eq!(spans, [(0, 0.0, 1.0, "hidden".into()), (0, 1.0, 3.0, "offline".into())]);
        assert_eq!(Vec::from_iter(marks.iter().map(|mark| mark.2)), [Kind::Differ, Kind::Calm]);
    }

    #[test]
    fn a_flood_does_not_crowd_out_the_steps() {
        let timeline = Timeline::of(&("0 A\tchatter\n".repeat(2 * MARK_LIMIT) + "1 chaos\tstep 1: A acts"));
        assert_eq!((timeline.left_out, timeline.marks.last().unwrap().2), (MARK_LIMIT + 1, Kind::Action));
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(512))]
        #[test]
        fn any_text_gives_marks_inside_the_drawing(journal in "((-?[0-9]{1,2}|NaN|inf) [AB é]?\t(begins: |ends: |#)?[xy]?\n|.){0,30}") {
            let Timeline { end, lanes, spans, marks, .. } = Timeline::of(&journal);
            let points = marks.iter().map(|mark| (mark.0, mark.1)).chain(spans.iter().map(|span| (span.0, span.2)));
            assert!(points.into_iter().all(|(lane, time)| lane < lanes.len() && (0.0..=end).contains(&time)));
        }
    }

    #[test]
    fn fuzz_a_journal() {
        crate::testing::fuzz_text("  1.000 A \tbegins: x\n  1e2 chaos\tcalm\n  300.5 A \tends: x\nPASS", |text| {
            let Timeline { end, lanes, marks, .. } = Timeline::of(text);
            assert!(marks.iter().all(|mark| mark.0 < lanes.len() && mark.1 <= end));
        });
    }
}
