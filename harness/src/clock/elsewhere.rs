//! On a platform without the preloaded library, no shared clock can exist.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::sandbox::Sandbox;

pub enum SharedClock {}

impl SharedClock {
    pub fn start(_lab: &Sandbox, _date: SystemTime) -> anyhow::Result<Arc<Self>> {
        anyhow::bail!("this platform has no shared clock")
    }
    pub fn now(&self) -> Duration {
        match *self {}
    }
    pub async fn timer(&self, _delay: Duration, _rank: u64) {}
    pub fn note_activity(&self) {}
    pub fn count_pacers(&self, _change: i32) {}
    pub fn tolerate_work(&self, _work: Duration) {}
    pub fn enrol(&self, _command: &mut Command) {}
    pub fn introduce(&self, _group: i32, _name: &str, _clocked: bool) {}
    pub fn defector(&self) -> Option<String> {
        None
    }
}
