//! The chaos suite: break an app the way phones do, and see whether its devices still agree.
//!
//! [`run`] is one run of `crosswire chaos`. For a fault test of your own, start an [`App`] and call
//! the verbs of its [`Device`]s. For something that is not a web app, implement [`Subject`].
//!
//! ```no_run
//! use crosswire::chaos::{App, Sockets};
//! use crosswire::config::Config;
//!
//! #[test]
//! fn a_note_written_offline_is_kept() {
//!     crosswire::cell(async |lab| {
//!         lab.fast_forward(std::time::SystemTime::now())?;
//!         let mut app = App::start(lab, &Config::load("crosswire.toml")?, 1).await?;
//!         let phone = app.device("A")?;
//!         phone.offline(Sockets::Cut).await?;
//!         phone.act(1).await?;
//!         let before = phone.state().await?;
//!         phone.crash().await?;
//!         phone.online().await?;
//!         phone.open().await?;
//!         assert_eq!(phone.state().await?, before);
//!         Ok(())
//!     });
//! }
//! ```
#![allow(clippy::test_attr_in_doctest, reason = "only a test can be a cell")]

mod away;
pub(crate) mod batch;
mod call_watch;
mod checks;
mod conditions;
mod control;
mod explain;
mod history;
mod judge;
mod plan;
mod recording;
mod replay;
mod run;
mod run_phases;
mod schedule;
mod shrink;
mod situation;
mod step;
mod step_rule;
mod subject;
mod targets;
mod timed_step;
mod traffic_checks;
mod web;

pub use self::conditions::{Check, Conditions, DeviceConditions};
pub use self::plan::{Leave, Plan, Scenario};
pub use self::replay::Replay;
pub(crate) use self::replay::STEP_LIMIT;
pub(crate) use self::shrink::RUN_BUDGET as SHRINK_RUNS;
pub use self::step::{Sockets, Step};
pub use self::subject::Subject;
pub use self::targets::Cast;
pub use self::timed_step::{StepTiming, TimedStep};
pub use self::web::{App, Device, run};
