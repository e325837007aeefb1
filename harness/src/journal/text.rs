//! Makes other programs' text safe to show.

/// Escapes control characters, so that a member's text can't forge a line or drive a terminal.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        // The last two are not allowed in XML.
        match character.is_control() || ['\u{fffe}', '\u{ffff}'].contains(&character) {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    line
}

/// The first `limit` characters of `text`, with a mark if there were more.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}… ({} bytes)", &text[..end], text.len()),
        None => text.to_owned(),
    }
}
