//! Real Chromium: launch, pages, and the faults of a page's life cycle.
//!
//! headless_chrome supplies the protocol's types. The transport is the debugging pipe, which is
//! fast, can't be reached by another user, and makes the browser exit when its driver dies.

mod cdp;
mod chromium;
mod page;
mod script;
mod second_client;
mod site;

pub(crate) use self::cdp::{BrowserEvent, DevTools};
pub(crate) use self::chromium::{Browser, BrowserOptions, PATIENCE};
pub(crate) use self::page::{Page, Thrown, evaluate};
pub(crate) use self::script::{ScriptPage, as_program};
pub(crate) use self::site::{serve_folder, serve_page};
