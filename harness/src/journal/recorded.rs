//! What only the recorded replay of a failure has: each message with its fate, and each tab after each step.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::excerpt;

/// In a failure's evidence: the events of a recorded replay of the whole run, and of the shrunk one.
pub(crate) const RECORDING_FILE: &str = "recording.jsonl";
pub(crate) const SHRUNK_RECORDING_FILE: &str = "shrunk-recording.jsonl";
pub(crate) const SHRUNK_DIFF_FILE: &str = "shrunk-states.diff";

const CONTENT_LIMIT: usize = 2000;

/// Something that crossed a link, or was meant to. Its event has the time at which it arrived or was lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Message {
    pub from: String,
    pub to: String,
    /// Lab time, in seconds.
    pub sent: f64,
    /// Such as "WebSocket" or "HTTP request".
    pub kind: String,
    pub content: String,
    pub lost_to: Option<String>,
    pub held_by: Option<String>,
}

/// Each open tab at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub moment: String,
    pub tabs: Vec<TabSnapshot>,
    /// `None` if fewer than two could be asked.
    pub agree: Option<bool>,
    pub difference: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TabSnapshot {
    pub name: String,
    pub state: Option<String>,
    /// A JPEG in Base64. `None` if it has not changed.
    pub picture: Option<String>,
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let to = if self.to.is_empty() { "a peer" } else { &self.to };
        write!(f, "{} to {to}, {}: {}", self.from, self.kind, excerpt(&self.content, 160))?;
        self.lost_to.iter().try_for_each(|cause| write!(f, " [lost: {cause}]"))
    }
}

/// Text as it is. Anything else as the words that it holds, and then in hex.
pub(crate) fn readable(bytes: &[u8]) -> String {
    let start = &bytes[..bytes.len().min(CONTENT_LIMIT)];
    let more = if start.len() < bytes.len() { format!("… ({} bytes)", bytes.len()) } else { String::new() };
    let text = String::from_utf8_lossy(start);
    let is_odd =
        |character: char| character == '\u{fffd}' || character.is_control() && !character.is_ascii_whitespace();
    // The cut may have split the last character.
    let whole = if more.is_empty() { &text } else { text.trim_end_matches('\u{fffd}') };
    if !whole.contains(is_odd) {
        return format!("{whole}{more}");
    }
    let words = text.split(|character: char| is_odd(character) || character.is_control());
    let words = words.filter(|word| word.len() > 2 && word.is_ascii()).map(|word| format!("{word:?} "));
    format!("{}hex {}{more}", String::from_iter(words), hex::encode(start))
}

#[cfg(test)]
mod tests {
    #[test]
    fn bytes_are_shown_as_text_or_with_their_words() {
        assert_eq!(super::readable("{\"a\":\"é\"}\n".as_bytes()), "{\"a\":\"é\"}\n");
        assert_eq!(super::readable(b"\x00\x04A-12\xff"), "\"A-12\" hex 0004412d3132ff");
    }
}
