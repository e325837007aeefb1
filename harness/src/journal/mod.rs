//! A cell's evidence: typed events, a log for each member, and the verdict.
//!
//! Nothing here knows what a member is or does.

mod event;
mod folder;
mod recorded;
mod result;
mod run_id;
mod stored;
mod text;
mod verdict;
mod writer;

pub(crate) use self::event::{Event, Record};
pub(crate) use self::folder::{Folder, file_name, read_start, write_atomically};
pub(crate) use self::recorded::{
    Message, RECORDING_FILE, SHRUNK_DIFF_FILE, SHRUNK_RECORDING_FILE, Snapshot, TabSnapshot, readable,
};
pub(crate) use self::result::{CellResult, FaultCounts, GridPlace, RESULT_FILE};
pub(crate) use self::run_id::RUN_ID;
pub(crate) use self::stored::{events_in, stored_events};
pub(crate) use self::text::{excerpt, one_line};
pub use self::verdict::Verdict;
pub(crate) use self::verdict::{Blame, Stop, Suspect, fail, require};
pub(crate) use self::writer::JOURNAL_FILE;
pub use self::writer::Journal;
