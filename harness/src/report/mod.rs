//! A run's results, and the files and text made from them.

mod files;
mod grid;
mod html;
mod junit;
mod markdown;
mod merge;
mod results;
mod sequence;
mod text;
mod timeline;

pub(crate) use self::files::{HTML_FILE, clear, clear_summaries, collect};
pub(crate) use self::merge::merge;
pub(crate) use self::results::{CommandRun, Results, Shard};
pub(crate) use self::text::cell_line;
