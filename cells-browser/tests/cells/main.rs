//! Cells with at least one real browser.

mod audio;
mod channels;
mod full;
mod media;
mod room_under_chaos;
mod session;
mod webtransport;
