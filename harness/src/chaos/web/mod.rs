//! A web app as a subject of chaos: its services, and a real browser for each device.

mod app;
mod call;
mod checkup;
mod device;
mod device_settings;
mod driver;
mod faults;
mod hook_calls;
mod hook_runner;
mod hooks;
mod inspection;
mod module;
mod recording;
mod steps;
mod tab;

pub use self::app::{App, run};
pub(super) use self::app::{RunSetting, run_prepared};
pub(super) use self::checkup::check_up;
pub use self::device::Device;
pub(super) use self::inspection::Inspection;
pub(super) use self::recording::match_channel_messages;
