//! Writes a cell's evidence: its events, the same as text, a log for each member, and its result.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::event::{EVENTS_FILE, Event, Record};
use super::folder::Folder;
use super::result::CellResult;
use super::text::{excerpt, one_line};

pub(crate) const JOURNAL_FILE: &str = "journal.txt";

/// What one member may log, so that a flood can't fill the disk.
const LOG_LIMIT: usize = 32 << 20;

/// Writes the evidence of one cell. Clones share the same files.
#[derive(Clone)]
pub struct Journal(Arc<Shared>);

struct Shared {
    started: Instant,
    clock: OnceLock<Box<dyn Fn() -> Duration + Send + Sync>>,
    files: Option<Mutex<Files>>,
    result: Mutex<CellResult>,
}

struct Files {
    folder: Folder,
    events: File,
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
        Self(Arc::new(Shared { started: Instant::now(), clock: OnceLock::new(), files, result: Mutex::default() }))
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

    /// Records an event in the merged journal and in `who`'s own log.
    pub(crate) fn event(&self, who: &str, event: Event) {
        self.write(who, event, true);
    }

    /// Records a remark that no view gives a meaning to.
    pub(crate) fn note(&self, who: &str, what: impl Display) {
        self.event(who, Event::Note { text: what.to_string() });
    }

    /// Records what a fault was seen to do.
    pub(crate) fn effect(&self, who: &str, what: impl Display) {
        self.event(who, Event::Effect { text: what.to_string() });
    }

    /// Records that a fault now holds on `who`, or no longer does. The report draws it as a span.
    pub(crate) fn fault(&self, who: &str, fault: &str, holds: bool) {
        let fault = fault.to_owned();
        self.event(who, if holds { Event::FaultBegins { fault } } else { Event::FaultEnds { fault } });
    }

    /// Records a line in `who`'s own log only.
    pub(crate) fn detail(&self, who: &str, what: impl Display) {
        self.write(who, Event::Note { text: what.to_string() }, false);
    }

    fn write(&self, who: &str, event: Event, merge: bool) {
        let Some(mut files) = self.files() else { return };
        let time = self.0.clock.get().map_or_else(|| self.0.started.elapsed(), |now| now());
        if let Err(error) = files.append(&Record { time: time.as_secs_f64(), who: who.into(), event }, merge) {
            files.first_error.get_or_insert(error);
        }
    }

    /// Reads or adds to the cell's entry of the results.
    pub(crate) fn result<T>(&self, change: impl FnOnce(&mut CellResult) -> T) -> T {
        change(&mut self.0.result.lock().expect("no holder panics"))
    }

    /// Adds a note to the result, unless it is there already.
    pub(crate) fn remark(&self, note: String) {
        self.result(|result| (!result.notes.contains(&note)).then(|| result.notes.push(note)));
    }

    /// Keeps something that may explain a failure, to show beside it. The first few are enough.
    pub(crate) fn hint(&self, hint: String) {
        let hint = excerpt(&hint, 300);
        self.result(|result| {
            (result.hints.len() < 5 && !result.hints.contains(&hint)).then(|| result.hints.push(hint))
        });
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
            events: folder.append(EVENTS_FILE)?,
            merged: folder.append(JOURNAL_FILE)?,
            folder,
            members: HashMap::new(),
            first_error: None,
            closed: false,
        })
    }

    fn append(&mut self, record: &Record, merge: bool) -> Result<()> {
        let (who, mut line) = (record.who.as_str(), format!("{record}\n"));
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
            self.events.write_all((serde_json::to_string(record)? + "\n").as_bytes())?;
        }
        Ok(())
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
