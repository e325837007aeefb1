//! Cells with at least one real browser.

mod session;
