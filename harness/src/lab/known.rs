//! Tells a listed bug from a new failure.

use anyhow::Result;

use super::Lab;
use crate::config::KnownFailure;
use crate::journal::Verdict;

impl Lab {
    /// Turns `outcome` into a `known-failure` if `cell` failed just as a shipped or `own` entry says.
    pub(crate) fn allow_for_known_failures(&self, cell: &str, own: &[KnownFailure], outcome: Result<()>) -> Result<()> {
        let tools = self.record(|result| result.tools.clone());
        let mut covering =
            KnownFailure::listed().iter().chain(own).filter(|known| known.covers(cell, tools.get(&known.engine)));
        let Err(error) = outcome else {
            let notes = covering.map(|known| {
                format!(
                    "passed, although {} {} is listed to fail with {:?}",
                    known.engine, known.version, known.symptom
                )
            });
            self.record(|result| result.notes.extend(notes));
            return Ok(());
        };
        let reason = format!("{error:#}");
        match covering.find(|known| Verdict::of(&error) == Verdict::Fail && reason.contains(&known.symptom)) {
            Some(known) => {
                let version = tools.get(&known.engine).map(|version| format!(" {version}")).unwrap_or_default();
                Err(Verdict::KnownFailure.because(format!("{}{version}: {reason}", known.engine)))
            }
            None => Err(error),
        }
    }
}
