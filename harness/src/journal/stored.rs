//! Reads a cell's events back from its folder of evidence.

use std::path::Path;

use super::event::{EVENTS_FILE, Event, Record};
use super::folder::read_start;
use super::writer::JOURNAL_FILE;

/// The events in the first `limit` bytes of the folder's journal.
pub(crate) fn stored_events(folder: &Path, limit: u64) -> Vec<Record> {
    match folder.join(EVENTS_FILE).exists() {
        true => events_in(&folder.join(EVENTS_FILE), limit),
        false => String::from_utf8_lossy(&read_start(&folder.join(JOURNAL_FILE), limit))
            .lines()
            .filter_map(migrate)
            .collect(),
    }
}

/// The events in the first `limit` bytes of a file that has one on each line.
pub(crate) fn events_in(file: &Path, limit: u64) -> Vec<Record> {
    read_start(file, limit).split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

/// Results of release 0.1 have only `journal.txt`. The wording here is that release's, and never changes.
fn migrate(line: &str) -> Option<Record> {
    let (head, text) = line.split_once('\t')?;
    let (time, who) = head.trim_start().split_once(' ')?;
    let (time, who) = (time.parse().ok().filter(|time: &f64| time.is_finite())?, who.trim_end());
    let after = |start: &str| text.strip_prefix(start).map(String::from);
    let step = || {
        let (number, text) = text.strip_prefix("step ")?.split_once(": ")?;
        Some(Event::Step { number: number.split(',').next()?.parse().ok()?, text: text.into() })
    };
    let of_the_run = || match text {
        "calm" => Some(Event::Calm),
        "states agree" => Some(Event::StatesAgree),
        _ => after("states differ: ").map(|difference| Event::StatesDiffer { difference }).or_else(step),
    };
    let is_problem = ["page error", "console.error", "refused "].iter().any(|start| text.starts_with(start));
    let event = (who == "chaos")
        .then(of_the_run)
        .flatten()
        .or_else(|| after("begins: ").map(|fault| Event::FaultBegins { fault }))
        .or_else(|| after("ends: ").map(|fault| Event::FaultEnds { fault }))
        .or_else(|| after("effect: act() returned ").map(|result| Event::Acted { result }))
        .or_else(|| after("effect: ").map(|text| Event::Effect { text }))
        .or_else(|| after("< ").map(|text| Event::Order { text }))
        .or_else(|| text.starts_with('#').then(|| Event::Connection { text: text.into() }))
        .or_else(|| is_problem.then(|| Event::Problem { text: text.into() }))
        .unwrap_or_else(|| Event::of_member(text.into()));
    Some(Record { time, who: who.into(), event })
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELEASED: &str = "    1.000 A b   \tbegins: hidden\n    1.200 chaos \tstep 2: A acts (step 2)\n    1.500 chaos \tstates differ: x\n    2.000 B     \t#1 closed\n    4.000 chaos \tcalm\nPASS";

    #[test]
    fn a_journal_of_the_first_release_keeps_its_events() {
        let records: Vec<_> = RELEASED.lines().filter_map(migrate).collect();
        assert_eq!(Vec::from_iter(records.iter().map(Record::to_string)).join("\n") + "\nPASS", RELEASED);
        assert!(!records.iter().any(|record| matches!(record.event, Event::Note { .. })));
    }

    #[test]
    fn fuzz_a_journal() {
        crate::testing::fuzz_text(RELEASED, |text| {
            assert!(text.lines().filter_map(migrate).all(|record| record.time.is_finite()));
        });
    }
}
