//! Only Linux has a shared clock.

use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::messages::Timers;
use crate::sandbox::Sandbox;

pub enum SharedClock {}

impl SharedClock {
    pub fn start(_sandbox: &Sandbox, _date: SystemTime, _core: Option<usize>) -> anyhow::Result<Arc<Self>> {
        anyhow::bail!("this platform has no shared clock")
    }
    pub fn now(&self) -> Duration {
        match *self {}
    }
    pub async fn timer(&self, _delay: Duration, _rank: u64) {}
    pub async fn until_a_port_opens(&self) {}
    pub fn note_activity(&self) {}
    pub fn pace_until(&self, _end: Duration, _is_wanted: bool) {}
    pub fn use_even_grid(&self, _ticks: u64) {}
    pub fn even_grid(&self) -> Duration {
        match *self {}
    }
    pub fn hold(&self, _is_held: bool) {}
    pub fn tolerate_work(&self, _work: Duration) {}
    pub fn enrol(&self, _command: &mut Command, _timers: Timers) {}
    pub fn exit_of(&self, _process: i32) -> Option<ExitStatus> {
        None
    }
    pub fn escape(&self) -> Option<String> {
        None
    }
}
