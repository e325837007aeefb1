//! Draws a random run from a seed. Pure.
//!
//! A seed must give the same steps in every release: the order of [`RULES`] and of the
//! draws is part of that promise.

use std::collections::BTreeMap;

use super::rule::Draw;
use super::situation::{Cast, Situation};
use super::step::{RULES, Step};
use crate::config::Action;
use crate::random::Random;

/// Up to `count` steps; fewer only if the weights leave nothing that makes sense.
pub(super) fn draw(seed: u64, count: u32, cast: &Cast, weights: &BTreeMap<Action, u16>) -> Vec<Step> {
    let mut random = Random::new(seed, "schedule");
    let mut situation = Situation::calm(cast);
    let next = |number| {
        let draw = Draw { number, bits: random.next() };
        let mut options: Vec<(u64, Vec<Step>)> = RULES
            .iter()
            .map(|(action, rule)| {
                let steps = situation.targets(rule.aim).into_iter().map(|target| Step::drawn(*action, &target, draw));
                let steps = Vec::from_iter(steps.filter(|step| situation.allows(step)));
                (u64::from(*weights.get(action).unwrap_or(&rule.weight)), steps)
            })
            .filter(|(weight, steps)| *weight > 0 && !steps.is_empty())
            .collect();
        let mut ticket = random.below(options.iter().map(|(weight, _)| weight).sum());
        let (_, steps) =
            options.iter_mut().find(|(weight, _)| ticket.checked_sub(*weight).map(|rest| ticket = rest).is_none())?;
        let step = steps.swap_remove(random.below(steps.len() as u64) as usize);
        situation.take(&step);
        Some(step)
    };
    (1..=count).map_while(next).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use sha2::{Digest, Sha256};

    use super::*;
    use crate::config::Action::{Act, Restart};

    pub fn cast() -> Cast {
        Cast { devices: vec!["A".into(), "B".into()], services: vec!["sync".into()] }
    }

    #[test]
    fn a_seed_means_the_same_steps_in_every_release() {
        let story: Vec<_> = draw(7, 8, &cast(), &BTreeMap::new()).iter().map(Step::to_string).collect();
        assert_eq!(
            story.join("; "),
            "B is hidden; A acts (step 2); A acts (step 3); A acts (step 4); A is hidden and gets pagehide; \
             sync becomes unreachable; A crashes; B's sockets go half-open"
        );
        let long = serde_json::to_vec(&draw(7, 1000, &cast(), &BTreeMap::new())).unwrap();
        assert_eq!(Sha256::digest(long)[..4], [190, 183, 255, 186]);
    }

    #[test]
    fn with_no_weights_nothing_is_drawn() {
        assert_eq!(draw(1, 60, &cast(), &RULES.iter().map(|(action, _)| (*action, 0)).collect()), []);
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(64))]
        #[test]
        fn every_step_makes_sense_and_calm_undoes_them_all(seed: u64, count in 0..200u32) {
            let (steps, mut situation) = (draw(seed, count, &cast(), &BTreeMap::new()), Situation::calm(&cast()));
            assert_eq!(steps.len(), count as usize);
            assert!(steps.iter().all(|step| situation.take(step)));
            assert!(situation.undoing().iter().all(|step| situation.take(step)));
            assert!(situation.faults.is_empty());
        }

        #[test]
        fn a_longer_run_starts_like_a_shorter_one(seed: u64) {
            assert!(draw(seed, 90, &cast(), &BTreeMap::new()).starts_with(&draw(seed, 30, &cast(), &BTreeMap::new())));
        }

        #[test]
        fn weights_turn_actions_off_and_on(seed: u64) {
            let steps = draw(seed, 300, &cast(), &BTreeMap::from([(Act, 0), (Restart, 50)]));
            assert!(!steps.iter().any(|step| matches!(step, Step::Act { .. })));
            assert!(steps.iter().any(|step| matches!(step, Step::Restart { .. })));
        }
    }
}
