//! Tells the user what set-up is doing.

use std::os::unix::net::UnixDatagram;

/// A test's stderr is captured, so xtask listens on the socket named in `CROSSWIRE_PROGRESS`.
pub(super) fn say(text: &str) {
    let line = format!("crosswire: {text}");
    let send = |socket| UnixDatagram::unbound().ok()?.send_to(line.as_bytes(), socket).ok();
    if std::env::var_os("CROSSWIRE_PROGRESS").and_then(send).is_none() {
        anstream::eprintln!("{line}");
    }
}
