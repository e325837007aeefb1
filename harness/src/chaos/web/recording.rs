//! What only a tab can add to a recorded run: its latest picture, and its messages on data channels.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::json;

use crate::browser::{BrowserEvent, Page};
use crate::journal::{Event, Message, Record, readable};
use crate::lab::Lab;

/// In seconds. Each browser reports by itself, so a message's arrival can be heard of before its sending.
const REPORT_LAG: f64 = 0.1;

#[derive(Default)]
pub(super) struct TabRecorder {
    /// A JPEG in Base64, unless it has been taken.
    picture: Mutex<Option<String>>,
}

#[derive(Deserialize)]
struct ChannelReport {
    way: String,
    label: String,
    bytes: Vec<u8>,
}

impl TabRecorder {
    /// The browser sends a picture whenever it paints. Asking for one would take lab time, and so change the run.
    pub fn watch(&self, lab: &Lab, page: &Page) {
        if lab.network().recorder().is_on() {
            let format = json!({ "format": "jpeg", "quality": 60, "maxWidth": 640, "maxHeight": 640 });
            drop(page.session.call_untyped("Page.startScreencast", format));
        }
    }

    pub fn on_event(&self, lab: &Lab, tab: &str, event: &BrowserEvent) {
        let report = event.report().and_then(|report| report.strip_prefix("channel "));
        if event.method == "Page.screencastFrame" {
            *self.picture.lock().expect("no holder panics") = event.params["data"].as_str().map(String::from);
            drop(
                event
                    .session
                    .call_untyped("Page.screencastFrameAck", json!({ "sessionId": event.params["sessionId"] })),
            );
        } else if let Some(Ok(ChannelReport { way, label, bytes })) = report.map(serde_json::from_str) {
            lab.journal().event(tab, Event::OnChannel { is_sent: way == "sent", label, content: readable(&bytes) });
        }
    }

    /// `None` if the page has not painted since the last call.
    pub fn take_picture(&self) -> Option<String> {
        self.picture.lock().expect("no holder panics").take()
    }
}

/// Turns what tabs have sent and received on data channels into messages. One that nobody received was lost.
pub(crate) fn match_channel_messages(records: &mut [Record]) {
    let (mut on_their_way, mut last_fault) = (HashMap::<_, VecDeque<usize>>::new(), None);
    for (place, Record { time, who, event }) in records.iter_mut().enumerate() {
        match event {
            Event::FaultBegins { fault } if fault != "hidden" => last_fault = Some(format!("{who} being {fault}")),
            Event::OnChannel { is_sent: true, label, content } => {
                on_their_way.entry((label.clone(), content.clone())).or_default().push_back(place);
                let (kind, cause) =
                    (format!("data channel {label:?}"), last_fault.as_deref().unwrap_or("no known fault"));
                let lost_to = Some(format!("it never arrived, after {cause}"));
                let (from, content) = (who.clone(), std::mem::take(content));
                *event = Event::Message(Message { from, sent: *time, kind, content, lost_to, ..Message::default() });
            }
            _ => {}
        }
    }
    for place in 0..records.len() {
        let Record { time, who, event: Event::OnChannel { label, content, .. } } = &records[place] else {
            continue;
        };
        let (time, who) = (*time, who.clone());
        let waiting = on_their_way.entry((label.clone(), content.clone())).or_default();
        let found =
            waiting.iter().position(|sent| records[*sent].who != who && records[*sent].time <= time + REPORT_LAG);
        if let Some(Record { time: arrived, event: Event::Message(message), .. }) =
            found.and_then(|at| waiting.remove(at)).map(|sent| &mut records[sent])
        {
            (*arrived, message.to, message.lost_to) = (time.max(message.sent), who, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_nobody_received_was_lost() {
        let record = |time, who: &str, is_sent, content: &str| Record {
            time,
            who: who.into(),
            event: Event::OnChannel { is_sent, label: "game".into(), content: content.into() },
        };
        let mut records = [
            record(0.0, "A", true, "one"),
            record(0.0, "B", false, "one"),
            record(1.0, "B", false, "reported late"),
            record(1.0, "A", true, "reported late"),
            record(2.0, "B", false, "two"),
            record(3.0, "A", true, "two"),
        ];
        match_channel_messages(&mut records);
        let fates = records.iter().filter_map(|record| record.event.message());
        let fates = Vec::from_iter(fates.map(|message| (&*message.content, &*message.to, message.lost_to.is_some())));
        assert_eq!(fates, [("one", "B", false), ("reported late", "B", false), ("two", "", true)]);
    }
}
