//! Makes the events of a recorded replay fit to keep: pairs messages, says what held them, and removes secrets. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::web::match_channel_messages;
use crate::journal::{Event, Message, Record};

/// How many a story ends with.
const LAST_LOST: usize = 5;

pub(super) fn finish(mut records: Vec<Record>) -> Vec<Record> {
    match_channel_messages(&mut records);
    mark_held(&mut records);
    let mut secrets = BTreeSet::new();
    records.retain(|record| match &record.event {
        Event::Secret { value } => (secrets.insert(value.clone()), false).1,
        event => !matches!(event, Event::OnChannel { .. }),
    });
    // A token also shows in the answer to a login, in a state or in a log.
    let without_secrets = |record: Record| {
        let line = serde_json::to_string(&record).ok()?;
        let shown = secrets.iter().filter(|secret| line.contains(*secret));
        serde_json::from_str(&shown.fold(line.clone(), |line, secret| line.replace(secret, "[hidden]"))).ok()
    };
    records.into_iter().filter_map(without_secrets).collect()
}

/// A message is held if its link was slow, or if its receiver could not run when it came.
fn mark_held(records: &mut [Record]) {
    let (mut faults, mut slow_until) = (BTreeSet::new(), BTreeMap::new());
    for Record { time, who, event } in records {
        match event {
            Event::FaultBegins { fault } => _ = faults.insert((who.clone(), fault.clone())),
            Event::FaultEnds { fault } => {
                faults.remove(&(who.clone(), fault.clone()));
                slow_until.extend((fault == "slow").then(|| (who.clone(), *time)));
            }
            Event::Message(message @ Message { lost_to: None, .. }) => {
                let has = |name: &String, fault: &str| faults.contains(&(name.clone(), fault.into()));
                let is_slow = |name: &&String| has(name, "slow") || slow_until.get(*name) > Some(&message.sent);
                let stopped = ["frozen", "asleep", "paused"].into_iter().find(|fault| has(&message.to, fault));
                let slow =
                    [&message.from, &message.to].into_iter().find(is_slow).filter(|_| *time - message.sent >= 1.0);
                message.held_by = (stopped.map(|fault| format!("{} is {fault}", message.to)))
                    .or(slow.map(|name| format!("{name}'s link is slow")));
            }
            _ => {}
        }
    }
}

/// Oldest first. Of one that was sent again and again, such as a heartbeat, only the first.
pub(super) fn last_lost(records: &[Record]) -> Vec<Message> {
    let mut seen = BTreeSet::new();
    let lost = records.iter().filter_map(|record| record.event.message()).filter(|message| message.lost_to.is_some());
    let mut lost =
        Vec::from_iter(lost.filter(|message| seen.insert((&message.from, &message.kind, &message.content))).cloned());
    lost.split_off(lost.len().saturating_sub(LAST_LOST))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(time: f64, content: &str, lost_to: Option<&str>) -> Record {
        let (from, to, lost_to) = ("A".into(), "sync".into(), lost_to.map(String::from));
        Record {
            time,
            who: "A".into(),
            event: Event::Message(Message { from, to, content: content.into(), lost_to, ..Message::default() }),
        }
    }

    #[test]
    fn secrets_go_and_messages_to_a_paused_service_are_held() {
        let of_sync = |event| Record { time: 0.0, who: "sync".into(), event };
        let records = finish(vec![
            message(0.0, "your token is abcdef", None),
            of_sync(Event::Secret { value: "abcdef".into() }),
            of_sync(Event::FaultBegins { fault: "paused".into() }),
            message(0.1, "hello", None),
        ]);
        assert!(!format!("{records:?}").contains("abcdef"));
        let held = records.iter().filter_map(|record| record.event.message()).map(|message| message.held_by.as_deref());
        assert_eq!(Vec::from_iter(held), [None, Some("sync is paused")]);
    }

    #[test]
    fn a_heartbeat_does_not_crowd_out_the_lost_edit() {
        let mut records = vec![message(0.0, "edit", Some("cut")), message(0.0, "fine", None)];
        records.extend(vec![message(1.0, "ping", Some("cut")); 20]);
        assert_eq!(Vec::from_iter(last_lost(&records).iter().map(|message| &*message.content)), ["edit", "ping"]);
    }
}
