//! Tells a listed bug from a new failure.

use anyhow::Result;

use super::handle::Lab;
use crate::config::KnownFailure;
use crate::journal::{Suspect, Verdict};

/// Their bugs show in whichever member talks to them.
const SERVERS: [&str; 3] = ["coturn", "moq-relay", "signal-fish"];

impl Lab {
    /// Turns `outcome` into a `known-failure` if `cell` failed just as a shipped or `own` entry says.
    ///
    /// `roles` has the name of each stack in the cell, with what the failure's suspects call it.
    pub(crate) fn allow_for_known_failures(
        &self,
        cell: &str,
        roles: &[(&str, &str)],
        own: &[KnownFailure],
        outcome: Result<()>,
    ) -> Result<()> {
        let tools = self.record(|result| result.tools.clone());
        let mut covering =
            KnownFailure::listed().iter().chain(own).filter(|known| known.covers(cell, tools.get(&known.engine)));
        let Err(error) = outcome else {
            for KnownFailure { engine, version, promise, symptom, .. } in covering {
                let how = promise.as_ref().filter(|_| symptom.is_empty()).unwrap_or(symptom);
                self.journal().remark(format!("passed, although {engine} {version} is listed to fail with {how:?}"));
            }
            return Ok(());
        };
        match covering.find(|known| explains(known, roles, &error)) {
            Some(known) => {
                let version = tools.get(&known.engine).map(|version| format!(" {version}")).unwrap_or_default();
                Err(Verdict::KnownFailure.because(format!("{}{version}: {error:#}", known.engine)))
            }
            None => Err(error),
        }
    }
}

fn explains(known: &KnownFailure, roles: &[(&str, &str)], error: &anyhow::Error) -> bool {
    let is_a_server = SERVERS.contains(&known.engine.as_str());
    let plays = |who: &str| is_a_server || roles.contains(&(&known.engine, who));
    let takes_part = is_a_server || roles.iter().any(|(name, _)| *name == known.engine);
    let fits =
        |Suspect { who, promise }: &Suspect| plays(who) && known.promise.as_ref().is_none_or(|own| own == promise);
    let suspects = Suspect::all_of(error);
    let is_suspect = suspects.iter().any(fits) || takes_part && suspects.is_empty() && known.promise.is_none();
    Verdict::of(error) == Verdict::Fail && is_suspect && format!("{error:#}").contains(&known.symptom)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::Blame;

    #[test]
    fn the_same_symptom_from_the_other_side_is_a_new_failure() {
        let known = KnownFailure::listed().iter().find(|known| known.promise.as_deref() == Some("sends")).unwrap();
        let lost = Verdict::Fail.because(&known.symptom).blame(&[("offerer", "sends"), ("answerer", "receives")]);
        assert!(explains(known, &[("str0m", "offerer"), ("mine", "answerer")], &lost));
        assert!(!explains(known, &[("mine", "offerer"), ("str0m", "answerer")], &lost));

        let by_symptom = KnownFailure { promise: None, ..known.clone() };
        let refused = Verdict::Fail.because(&known.symptom).blame(&[("offerer", "no-error")]);
        assert!(explains(&by_symptom, &[("str0m", "offerer"), ("mine", "answerer")], &refused));
        assert!(!explains(&by_symptom, &[("mine", "offerer"), ("str0m", "answerer")], &refused));
        assert!(!explains(&by_symptom, &[("mine", "offerer"), ("mine", "answerer")], &refused));
    }
}
