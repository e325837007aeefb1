//! Whether a run is being recorded, and which step is to blame for what breaks now.

use std::sync::Mutex;

/// While it is on, it holds the present step's line in a story.
#[derive(Default)]
pub(crate) struct Recorder(Mutex<Option<String>>);

impl Recorder {
    pub fn turn_on(&self) {
        *self.0.lock().expect("no holder panics") = Some(String::new());
    }

    pub fn is_on(&self) -> bool {
        self.0.lock().expect("no holder panics").is_some()
    }

    pub fn blame(&self, step: impl FnOnce() -> String) {
        if let Some(present) = &mut *self.0.lock().expect("no holder panics") {
            *present = step();
        }
    }

    pub(super) fn present_step(&self) -> String {
        self.0.lock().expect("no holder panics").clone().unwrap_or_default()
    }
}
