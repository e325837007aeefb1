//! A web app as a subject of chaos: its services, and a real browser for each device.

mod app;
mod device;
mod faults;
mod hook_calls;
mod hooks;
mod module;
mod steps;
mod tab;

pub(super) use self::app::run_prepared;
pub use self::app::{App, run};
pub use self::device::Device;
