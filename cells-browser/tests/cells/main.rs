//! Cells with at least one real browser.

mod audio;
mod channels;
mod full;
mod session;
