//! What has happened in a run, for the `check` hook: each step with its time, and the acts that were at risk. Pure.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::situation::Situation;
use super::step::{Sockets, Step};
use super::targets::split_tab;
use super::timed_step::TimedStep;

/// An app has this long on a working link to get an act to its server.
const TIME_TO_SEND: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct History {
    /// Each step as in a replay file, with `time`, the milliseconds since the first.
    pub(super) steps: Vec<Value>,
    /// The places, among all acts, of those that an app without offline storage may have lost.
    pub(super) at_risk: Vec<usize>,
    acts: usize,
    /// The acts that may not have been sent yet, each with its tab and its time.
    unsent: Vec<(usize, String, Duration)>,
    /// By device: the time from which its link has worked, which may lie ahead.
    works_from: BTreeMap<String, Duration>,
}

impl History {
    /// `before` has held since the last step. An app may take `settle` to notice a socket that has gone silent.
    pub(super) fn add(&mut self, step: &Step, now: Duration, before: &Situation, settle: Duration) {
        let mut entry = json!(TimedStep::from(step.clone()));
        entry["time"] = json!(now.as_millis() as u64);
        self.steps.push(entry);

        let (tabs, own) = (before.open_tabs(), step.device().map(|tab| split_tab(tab).0));
        for tab in tabs.iter().filter(|tab| !before.is_connected(tab)) {
            self.break_link(tab, now);
        }
        let works_from = |tab: &str| self.works_from.get(split_tab(tab).0).copied().unwrap_or_default();
        self.unsent.retain(|(_, tab, acted)| now < works_from(tab).max(*acted) + TIME_TO_SEND);
        match step {
            Step::Act { device, .. } => {
                self.unsent.push((self.acts, device.clone(), now));
                self.acts += 1;
            }
            Step::Close { device } | Step::Crash { device } | Step::Reload { device } | Step::CloseTab { device } => {
                self.at_risk.extend(self.unsent.extract_if(.., |(_, tab, _)| tab == device).map(|(place, ..)| place));
            }
            Step::HalfOpen { device }
            | Step::OneWay { device, .. }
            | Step::Roam { device }
            | Step::Wake { device }
            | Step::Offline { device, sockets: Sockets::HalfOpen } => self.break_link(device, now + settle),
            Step::Cut { device } => self.break_link(device, now),
            _ if own.is_none() && step.rule().is_fault => tabs.iter().for_each(|tab| self.break_link(tab, now)),
            _ => {}
        }
    }

    fn break_link(&mut self, tab: &str, until: Duration) {
        let works_from = self.works_from.entry(split_tab(tab).0.into()).or_default();
        *works_from = until.max(*works_from);
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::super::schedule::tests::cast;
    use super::*;

    #[rstest]
    #[case::closed_soon("0 act A, 29 close A", &[0])]
    #[case::closed_later("0 act A, 31 close A", &[])]
    #[case::another_device("0 act A, 1 act B, 2 reload B", &[1])]
    #[case::while_the_service_is_away("0 down sync, 1 act A, 100 up sync, 120 crash A", &[0])]
    #[case::once_it_is_back("0 down sync, 1 act A, 100 up sync, 131 crash A", &[])]
    #[case::on_a_silent_socket("0 half-open A, 1 act A, 60 reload A", &[0])]
    fn an_act_is_at_risk_if_its_page_goes_too_soon(#[case] story: &str, #[case] at_risk: &[usize]) {
        let (mut history, mut situation) = (History::default(), Situation::calm(&cast()));
        for words in story.split(", ").map(|line| Vec::from_iter(line.split(' '))) {
            let action = serde_json::from_value(json!(words[1])).unwrap();
            let step = Step::drawn(action, &[words[2].into()], Default::default());
            history.add(&step, Duration::from_secs(words[0].parse().unwrap()), &situation, Duration::from_secs(130));
            assert!(situation.take(&step));
        }
        assert_eq!(history.at_risk, at_risk);
    }
}
