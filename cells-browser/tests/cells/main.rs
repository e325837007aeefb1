//! Cells with at least one real browser.

mod audio;
mod session;
