//! What a cell and its tracer tell each other, apart from the time.

use serde::{Deserialize, Serialize};

/// Set for each process on the shared clock.
pub(super) const ON_CLOCK_VARIABLE: &str = "CROSSWIRE_CLOCK";
/// Set for each process that was left on real time beside it.
pub(super) const OFF_CLOCK_VARIABLE: &str = "CROSSWIRE_OFF_CLOCK";

/// How a program and its descendants follow the shared clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Timers {
    /// Its timers fire on time, and the times of its files follow the clock too.
    Exact,
    /// Timers fire on time where a browser runs a page's script: on the main thread of each child process, and on
    /// the threads that have `Worker` in their names. The rest are coarse.
    ExactInPages,
    /// Its timers may fire a little late, which is faster.
    Coarse,
    /// It stays on real time.
    Real,
}

/// One line from the tracer.
#[derive(Serialize, Deserialize)]
pub(super) enum Notice {
    /// The lab is idle, and the cell's first timer is due.
    Fire,
    /// A process with exact timers has ended, with this status of `wait`.
    Exited(i32, i32),
    /// Such a process has begun to listen on a port.
    Listens,
    /// Something can't follow the clock, so the cell must start again on real time.
    Escaped(String),
    Stalled(String),
}
