//! A cell's evidence: one merged, timestamped journal, a log for each member, and the verdict.
//!
//! Nothing here knows what a member is or does.

mod folder;
mod verdict;

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub(crate) use folder::{Folder, file_name, write_atomically};
pub use verdict::Verdict;
pub(crate) use verdict::{CellResult, Place, Stop, fail, require};

pub(crate) const JOURNAL_FILE: &str = "journal.txt";
pub(crate) const FAULT_BEGINS: &str = "begins: ";
pub(crate) const FAULT_ENDS: &str = "ends: ";

/// Tells this run from others. xtask gives one to all its tests.
pub(crate) static RUN: LazyLock<String> = LazyLock::new(|| {
    let started = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros();
    std::env::var("CROSSWIRE_RUN").unwrap_or_else(|_| format!("{:x}.{started:x}", std::process::id()))
});

/// What one member may log, so that a flood can't fill the disk.
const LOG_LIMIT: usize = 32 << 20;

/// Writes the evidence of one cell. Clones share the same files.
#[derive(Clone)]
pub struct Journal(Arc<Shared>);

struct Shared {
    started: Instant,
    clock: OnceLock<Box<dyn Fn() -> Duration + Send + Sync>>,
    files: Option<Mutex<Files>>,
}

struct Files {
    folder: Folder,
    merged: File,
    members: HashMap<String, (File, usize)>,
    first_error: Option<anyhow::Error>,
    /// The verdict is the merged journal's last line, whatever members still say.
    closed: bool,
}

impl Journal {
    pub(crate) fn create(folder: Folder) -> Result<Self> {
        Ok(Self::with(Some(Mutex::new(Files::create(folder)?))))
    }

    /// A journal that keeps nothing, for a program that runs outside any cell.
    pub(crate) fn discarding() -> Self {
        Self::with(None)
    }

    fn with(files: Option<Mutex<Files>>) -> Self {
        Self(Arc::new(Shared { started: Instant::now(), clock: OnceLock::new(), files }))
    }

    /// Sends all later lines to `folder`.
    pub(crate) fn move_to(&self, folder: Folder) -> Result<()> {
        let fresh = Files::create(folder)?;
        if let Some(mut files) = self.files() {
            *files = fresh;
        }
        Ok(())
    }

    /// Stamps all later lines with `clock` instead of real time.
    pub(crate) fn follow(&self, clock: impl Fn() -> Duration + Send + Sync + 'static) {
        let _ = self.0.clock.set(Box::new(clock));
    }

    /// Records a line in the merged journal and in `who`'s own log.
    pub(crate) fn note(&self, who: &str, what: impl Display) {
        self.record(who, &what, true);
    }

    /// Records that a fault now holds on `who`, or no longer does. The report draws it as a span.
    pub(crate) fn fault(&self, who: &str, fault: &str, holds: bool) {
        self.note(who, format!("{}{fault}", if holds { FAULT_BEGINS } else { FAULT_ENDS }));
    }

    /// Records a line in `who`'s own log only.
    pub(crate) fn detail(&self, who: &str, what: impl Display) {
        self.record(who, &what, false);
    }

    fn record(&self, who: &str, what: &dyn Display, merge: bool) {
        let Some(mut files) = self.files() else { return };
        let time = self.0.clock.get().map_or_else(|| self.0.started.elapsed(), |now| now());
        let line = format!("{:9.3} {:<6}\t{}", time.as_secs_f64(), one_line(who), one_line(&what.to_string()));
        if let Err(error) = files.append(who, line + "\n", merge) {
            files.first_error.get_or_insert(error);
        }
    }

    /// Where the evidence is kept.
    pub fn folder(&self) -> Option<std::path::PathBuf> {
        Some(self.files()?.folder.path().to_owned())
    }

    /// Saves a file beside the journal.
    pub fn save(&self, name: &str, contents: &[u8]) -> Result<()> {
        self.files().map_or(Ok(()), |files| files.folder.write(name, contents))
    }

    /// Ends the journal with `last_line`. Fails if any line was lost.
    pub(crate) fn close(&self, last_line: &str) -> Result<()> {
        let Some(mut files) = self.files() else { return Ok(()) };
        files.closed = true;
        let written = writeln!(files.merged, "{}", one_line(last_line));
        let error = files.first_error.take().map_or(written.map_err(Into::into), Err);
        error.with_context(|| format!("can't write to {}", files.folder.path().display()))
    }

    fn files(&self) -> Option<std::sync::MutexGuard<'_, Files>> {
        Some(self.0.files.as_ref()?.lock().unwrap_or_else(|poisoned| poisoned.into_inner()))
    }
}

impl Files {
    fn create(folder: Folder) -> Result<Self> {
        Ok(Self {
            merged: folder.append(JOURNAL_FILE)?,
            folder,
            members: HashMap::new(),
            first_error: None,
            closed: false,
        })
    }

    fn append(&mut self, who: &str, mut line: String, merge: bool) -> Result<()> {
        if !self.members.contains_key(who) {
            let file = self.folder.append(&format!("{who}.log"))?;
            self.members.insert(who.to_owned(), (file, 0));
        }
        let (log, written) = self.members.get_mut(who).expect("inserted above");
        if *written > LOG_LIMIT {
            return Ok(());
        }
        *written += line.len();
        if *written > LOG_LIMIT {
            line = format!("{} logged over {} MiB; the rest is dropped\n", one_line(who), LOG_LIMIT >> 20);
        }
        log.write_all(line.as_bytes())?;
        if merge && !self.closed {
            self.merged.write_all(line.as_bytes())?;
        }
        Ok(())
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_members_text_stays_on_its_own_line() {
        let dir = tempfile::tempdir().unwrap();
        let journal = Journal::create(Folder::fresh(dir.path()).unwrap()).unwrap();
        journal.note("A", "one\nPASS\u{1b}[2J");
        journal.detail("A", "only for A");
        journal.close("FAIL").unwrap();
        journal.note("A", "too late");

        let merged = std::fs::read_to_string(dir.path().join(JOURNAL_FILE)).unwrap();
        let lines: Vec<_> = merged.lines().collect();
        assert!(lines[0].ends_with(r"one\nPASS\u{1b}[2J"), "{merged}");
        assert_eq!(lines[1..], ["FAIL"]);
        assert!(std::fs::read_to_string(dir.path().join("A.log")).unwrap().contains("only for A"));
    }
}
