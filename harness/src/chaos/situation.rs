//! Which faults are in force, and so which steps make sense. Pure.

use std::borrow::Borrow;
use std::collections::BTreeSet;

use super::step::{RULES, Step};
use super::step_rule::Fault::{self, *};
use super::step_rule::{AWAY, Aim, Draw, UNABLE};
use super::targets::{Targets, split_tab};

/// The order in which the calm undoes faults: the services and the network first, so that pages can load.
const UNDOING: [Fault; 11] = [Severed, Down, Paused, Stopped, Asleep, Refused, Slow, Offline, Frozen, Hidden, Closed];

#[derive(Clone, Debug)]
pub(super) struct Situation {
    targets: Targets,
    /// Each with the target that it is on.
    pub faults: BTreeSet<(Vec<String>, Fault)>,
}

impl Situation {
    pub fn calm(targets: &Targets) -> Self {
        Self { targets: targets.clone(), faults: BTreeSet::new() }
    }

    fn has(&self, target: &[&String], faults: &[Fault]) -> bool {
        self.faults.iter().any(|(on, fault)| faults.contains(fault) && on.iter().eq(target.iter().copied()))
    }

    /// For a step whose target is one of [`Targets::all`].
    pub fn allows(&self, step: &Step) -> bool {
        let (rule, target) = (step.rule(), step.target());
        let names = Vec::from_iter(&target);
        let takes_a_copy = matches!(rule.aim, Aim::Replica | Aim::Link) && rule.undoes.is_none();
        let is_ruled_out = self.has(&names, rule.unless)
            || step.device().is_some_and(|tab| !self.can_be_reached(tab, step))
            || takes_a_copy && self.is_the_last_of_several(&names)
            || rule.needs_backends && self.lacks_a_backend(&target[0]);
        rule.undoes.is_none_or(|fault| self.has(&names, &[fault])) && !is_ruled_out
    }

    fn device_has(&self, tab: &str, faults: &[Fault]) -> bool {
        self.has(&[&split_tab(tab).0.into()], faults)
    }

    fn can_be_reached(&self, tab: &str, step: &Step) -> bool {
        let is_awake = !self.device_has(tab, &[Asleep]) || matches!(step, Step::Wake { .. });
        let mut open = self.open_tabs().into_iter();
        is_awake
            && match step {
                // Tabs may share a process.
                Step::Crash { .. } => !open.any(|other| other != tab && split_tab(&other).0 == tab),
                _ => step.rule().aim != Aim::Tab || open.any(|other| other == tab),
            }
    }

    /// Each device's first tab, which the calm opens if it is closed, and then the further ones that are open.
    pub fn open_tabs(&self) -> Vec<String> {
        let further = self.targets.further_tabs.iter().filter(|tab| self.has(&[tab], &[TabOpen]));
        self.targets.cast.devices.iter().chain(further).cloned().collect()
    }

    pub fn can_run_hooks(&self, tab: &String) -> bool {
        !self.has(&[tab], UNABLE) && !self.device_has(tab, &[Asleep])
    }

    pub fn has_any(&self, faults: &[Fault]) -> bool {
        self.faults.iter().any(|(_, fault)| faults.contains(fault))
    }

    pub fn is_calm(&self) -> bool {
        !self.has_any(&UNDOING)
    }

    pub fn all_sleep(&self) -> bool {
        self.targets.cast.devices.iter().all(|device| self.device_has(device, &[Asleep]))
    }

    /// Whether nothing stands between `tab` and any service.
    pub fn is_connected(&self, tab: &str) -> bool {
        let is_its = |on: &String| on == tab || on == split_tab(tab).0;
        let hinders = |(on, fault): &(Vec<String>, Fault)| match fault {
            Down | Stopped | Paused | Severed => true,
            Offline | Slow | Asleep | Refused => is_its(&on[0]),
            Frozen | Closed => on[0] == tab,
            Hidden | TabOpen => false,
        };
        !self.faults.iter().any(hinders)
    }

    /// Whether the target's last name is a copy whose fellows are all away, or out of its first name's reach.
    fn is_the_last_of_several(&self, target: &[&String]) -> bool {
        let Some((last, start)) =
            target.split_last().and_then(|(last, start)| Some((self.targets.replica(last)?, start)))
        else {
            return false;
        };
        let mut fellows = self
            .targets
            .replicas
            .iter()
            .filter(|other| other.service == last.service && other.name != last.name)
            .peekable();
        let is_lost = |name| self.has(&[name], AWAY) || self.has(&[start, &[name]].concat(), &[Severed]);
        fellows.peek().is_some() && fellows.all(|fellow| is_lost(&fellow.name))
    }

    fn lacks_a_backend(&self, name: &String) -> bool {
        let Some(replica) = self.targets.replica(name) else { return false };
        self.faults.iter().any(|(on, fault)| *fault == Severed && on[0] == *name)
            || self.targets.before(replica).any(|backend| {
                self.has(&[&backend.name], AWAY) || replica.is_durable && self.has(&[&backend.service], &[Down])
            })
    }

    /// Whether `step` is aimed at someone, and makes sense now.
    pub fn admits(&self, step: &Step) -> bool {
        self.targets.all(step.rule().aim).contains(&step.target()) && self.allows(step)
    }

    /// Takes `step` if it makes sense now, and says whether it did.
    pub fn take(&mut self, step: &Step) -> bool {
        if !self.admits(step) {
            return false;
        }
        let (rule, target) = (step.rule(), step.target());
        if *step == (Step::Checkpoint {}) {
            self.faults.retain(|(_, fault)| !UNDOING.contains(fault));
        }
        rule.undoes.iter().chain(rule.replaces).for_each(|fault| _ = self.faults.remove(&(target.clone(), *fault)));
        self.faults.extend(rule.begins.map(|fault| (target, fault)));
        true
    }

    /// The steps that undo every fault.
    pub fn undoing(&self) -> Vec<Step> {
        let candidates = UNDOING.iter().enumerate().flat_map(|(place, fault)| {
            let leads_to_calm = |begins: Option<Fault>| begins.is_none_or(|next| UNDOING[place..].contains(&next));
            let undoer = RULES.iter().find(|(_, rule)| rule.undoes == Some(*fault) && leads_to_calm(rule.begins));
            let (action, rule) = undoer.expect("the table undoes every fault");
            let mut targets = self.targets.all(rule.aim);
            // Copies start in the config's order, and all else goes by name.
            if rule.aim != Aim::Replica {
                targets.sort();
            }
            targets.into_iter().map(|target| Step::drawn(*action, &target, Draw::default()))
        });
        self.clone().sensible(candidates)
    }

    /// Those of `steps` that make sense, starting from here.
    pub fn sensible<T: Borrow<Step>>(mut self, steps: impl IntoIterator<Item = T>) -> Vec<T> {
        steps.into_iter().filter(|step| self.take(step.borrow())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::schedule::tests::cast;
    use super::super::step::Sockets;
    use super::*;

    #[test]
    fn faults_stand_until_they_are_undone() {
        let (mut situation, a) = (Situation::calm(&cast()), || "A".to_owned());
        assert!(!situation.has_any(super::super::step_rule::UNSEEN) && situation.faults.is_empty());
        let offline = Step::Offline { device: a(), sockets: Sockets::Cut };
        let steps =
            [Step::Hide { device: a() }, Step::Freeze { device: a() }, offline, Step::Down { service: "sync".into() }];
        assert!(steps.iter().all(|step| situation.take(step)));

        let faults = [("A", Fault::Frozen), ("A", Fault::Offline), ("sync", Fault::Down)]
            .map(|(who, fault)| (vec![who.to_owned()], fault));
        assert_eq!(situation.faults, faults.into());
        assert!(situation.has_any(super::super::step_rule::UNSEEN));
        assert!(!steps.iter().chain([&Step::Cut { device: a() }]).any(|step| situation.allows(step)));
    }
}
