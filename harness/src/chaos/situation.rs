//! Which faults are in force, and so which steps make sense. Pure.

use std::collections::BTreeSet;

use super::rule::{Aim, Draw, Fault, UNSEEN};
use super::step::{RULES, Step};

/// Whom steps can be aimed at.
#[derive(Clone, Debug, Default)]
pub struct Cast {
    /// The devices.
    pub devices: Vec<String>,
    /// The services that may go down or be restarted.
    pub services: Vec<String>,
}

/// The order in which the calm undoes faults: the network first, so that pages can load.
const UNDOING: [Fault; 5] = [Fault::Down, Fault::Offline, Fault::Frozen, Fault::Hidden, Fault::Closed];

#[derive(Clone, Debug)]
pub(super) struct Situation {
    cast: Cast,
    /// Each with the target that it is on.
    pub faults: BTreeSet<(Vec<String>, Fault)>,
}

impl Situation {
    pub fn calm(cast: &Cast) -> Self {
        Self { cast: cast.clone(), faults: BTreeSet::new() }
    }

    /// Every target of this kind.
    pub fn targets(&self, aim: Aim) -> Vec<Vec<String>> {
        let each = |names: &[String]| names.iter().map(|name| vec![name.clone()]).collect();
        match aim {
            Aim::Nobody => vec![Vec::new()],
            Aim::Device => each(&self.cast.devices),
            Aim::Service => each(&self.cast.services),
        }
    }

    pub fn allows(&self, step: &Step) -> bool {
        let (rule, target) = (step.rule(), step.target());
        let has = |fault: &Fault| self.faults.contains(&(target.clone(), *fault));
        self.targets(rule.aim).contains(&target) && rule.undoes.iter().all(has) && !rule.unless.iter().any(has)
    }

    /// Takes `step` if it makes sense now, and says whether it did.
    pub fn take(&mut self, step: &Step) -> bool {
        if !self.allows(step) {
            return false;
        }
        let (rule, target) = (step.rule(), step.target());
        rule.undoes.iter().chain(rule.replaces).for_each(|fault| _ = self.faults.remove(&(target.clone(), *fault)));
        self.faults.extend(rule.begins.map(|fault| (target, fault)));
        true
    }

    pub fn all_visible(&self) -> bool {
        !self.faults.iter().any(|(_, fault)| UNSEEN.contains(fault))
    }

    /// The steps that undo every fault.
    pub fn undoing(&self) -> Vec<Step> {
        let candidates = UNDOING.iter().enumerate().flat_map(|(place, fault)| {
            let leads_to_calm = |begins: Option<Fault>| begins.is_none_or(|next| UNDOING[place..].contains(&next));
            let undoer = RULES.iter().find(|(_, rule)| rule.undoes == Some(*fault) && leads_to_calm(rule.begins));
            let (action, rule) = undoer.expect("the table undoes every fault");
            let targets = BTreeSet::from_iter(self.targets(rule.aim));
            targets.into_iter().map(|target| Step::drawn(*action, &target, Draw::default()))
        });
        self.clone().sensible(candidates)
    }

    /// Those of `steps` that make sense, starting from here.
    pub fn sensible(mut self, steps: impl IntoIterator<Item = Step>) -> Vec<Step> {
        steps.into_iter().filter(|step| self.take(step)).collect()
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
        assert!(situation.all_visible() && situation.faults.is_empty());
        let offline = Step::Offline { device: a(), sockets: Sockets::Cut };
        let steps =
            [Step::Hide { device: a() }, Step::Freeze { device: a() }, offline, Step::Down { service: "sync".into() }];
        assert!(steps.iter().all(|step| situation.take(step)));

        let faults = [("A", Fault::Frozen), ("A", Fault::Offline), ("sync", Fault::Down)]
            .map(|(who, fault)| (vec![who.to_owned()], fault));
        assert_eq!(situation.faults, faults.into());
        assert!(!situation.all_visible());
        assert!(!steps.iter().chain([&Step::Cut { device: a() }]).any(|step| situation.allows(step)));
    }
}
