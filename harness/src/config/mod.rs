//! `crosswire.toml`: reading it, and saying what is wrong with it.

mod app;
mod chaos;
mod file;
mod known;
mod service;
#[cfg(test)]
mod tests;
mod text;

pub use self::app::{App, FrozenSockets, Viewport};
pub use self::chaos::{Action, Chaos};
pub use self::file::{Config, Member};
pub use self::known::KnownFailure;
pub(crate) use self::service::is_loopback;
pub use self::service::{Ready, Service};
pub(crate) use self::text::{SIZE_LIMIT, parse_duration, read_text, suggestion};
