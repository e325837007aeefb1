//! Draws a random run from a seed. Pure.
//!
//! The steps of a seed depend on the order of [`RULES`] and of the draws, and on which actions are on.

use std::collections::BTreeMap;

use super::rule::{Draw, Fault, Rule};
use super::situation::Situation;
use super::step::{RULES, Step};
use super::targets::Targets;
use crate::config::Action;
use crate::random::Random;

/// The longest that a service stays paused, and the longest that one step takes of that.
const LONGEST_PAUSE_MS: u32 = 30_000;
const LONGEST_STEP_MS: u32 = 8200;

pub(super) type Weights = BTreeMap<Action, u16>;

/// Up to `count` steps; fewer only if the weights leave nothing that makes sense.
pub(super) fn draw(seed: u64, count: u32, targets: &Targets, weights: &Weights) -> Vec<Step> {
    let (mut random, mut situation, mut paused_ms) = (Random::new(seed, "schedule"), Situation::calm(targets), 0);
    let actions =
        Vec::from_iter(RULES.iter().map(|(action, rule)| {
            (*action, weight_of(*action, rule, weights), drawable(*action, rule, targets, weights))
        }));
    let next = |number| {
        let (draw, must_unpause) =
            (Draw { number, bits: random.next() }, paused_ms + LONGEST_STEP_MS > LONGEST_PAUSE_MS);
        let options = actions.iter().map(|(action, weight, targets)| {
            let steps =
                targets.iter().map(|target| Step::drawn(*action, target, draw)).filter(|step| situation.allows(step));
            (if must_unpause { u64::from(*action == Action::Unpause) } else { *weight }, Vec::from_iter(steps))
        });
        let mut options = Vec::from_iter(options.filter(|(weight, steps)| *weight > 0 && !steps.is_empty()));
        let mut ticket = random.below(options.iter().map(|(weight, _)| weight).sum());
        let (_, steps) =
            options.iter_mut().find(|(weight, _)| ticket.checked_sub(*weight).map(|rest| ticket = rest).is_none())?;
        let step = steps.swap_remove(random.below(steps.len() as u64) as usize);
        situation.take(&step);
        let takes_ms = if let Step::Wait { ms } = step { ms } else { 200 };
        paused_ms =
            if situation.faults.iter().any(|(_, fault)| *fault == Fault::Paused) { paused_ms + takes_ms } else { 0 };
        Some(step)
    };
    (1..=count).map_while(next).collect()
}

fn weight_of(action: Action, rule: &Rule, weights: &Weights) -> u64 {
    let is_off = rule.off_with.iter().any(|other| weights.get(other) == Some(&0));
    weights.get(&action).map_or(if is_off { 0 } else { rule.weight }, |own| *own).into()
}

fn drawable(action: Action, rule: &Rule, targets: &Targets, weights: &Weights) -> Vec<Vec<String>> {
    let is_worth_it = |target: &Vec<String>| {
        let Some(first) = target.first().and_then(|name| targets.replica(name)) else { return true };
        let is_its_backend = |to: &String| {
            targets.before(first).any(|other| other.name == *to)
                || targets.replica(to).is_some_and(|to| first.uses.contains(&to.service))
        };
        (first.is_durable || !rule.needs_durable || weights.contains_key(&action))
            && target[1..].iter().all(is_its_backend)
    };
    targets.all(rule.aim).into_iter().filter(is_worth_it).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use sha2::{Digest, Sha256};

    use super::*;
    use crate::chaos::targets::Cast;
    use crate::config::Action::{Act, Restart};

    pub fn cast() -> Targets {
        Cast { devices: vec!["A".into(), "B".into()], services: vec!["sync".into()] }.into()
    }

    /// A database, two durable copies of a server, and a worker that has promised nothing.
    fn stack() -> Targets {
        let config = r#"version = 1
            app.url = "http://localhost:2/"
            service = [{ name = "db", command = ["x"], port = 1, durable = true },
                { name = "api", command = ["x"], port = 2, replicas = 2, durable = true }, { name = "worker", command = ["x"] }]"#;
        Targets::of(&toml::from_str(config).unwrap()).unwrap()
    }

    #[test]
    fn without_pause_a_seed_means_the_steps_of_the_first_release() {
        let weights = BTreeMap::from([(Action::Pause, 0)]);
        let story: Vec<_> = draw(7, 8, &cast(), &weights).iter().map(Step::to_string).collect();
        assert_eq!(
            story.join("; "),
            "B is hidden; A acts (step 2); A acts (step 3); A acts (step 4); A is hidden and gets pagehide; \
             sync becomes unreachable; A crashes; B's sockets go half-open"
        );
        let long = serde_json::to_vec(&draw(7, 1000, &cast(), &weights)).unwrap();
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
            let (steps, mut situation) = (draw(seed, count, &stack(), &BTreeMap::new()), Situation::calm(&stack()));
            assert_eq!(steps.len(), count as usize);
            assert!(steps.iter().all(|step| situation.take(step)));
            assert!(situation.undoing().iter().all(|step| situation.take(step)));
            assert!(situation.faults.is_empty());
        }

        #[test]
        fn a_stack_gets_only_the_faults_that_it_has_promised_to_bear(seed: u64) {
            let (mut situation, mut paused_ms) = (Situation::calm(&stack()), 0);
            for step in draw(seed, 300, &stack(), &BTreeMap::new()) {
                situation.take(&step);
                let count = |faults: &[Fault], name| situation.faults.iter().filter(|(on, fault)| faults.contains(fault) && on[0].starts_with(name)).count();
                assert!(count(&[Fault::Stopped, Fault::Paused], "api") < 2 && count(&[Fault::Stopped, Fault::Severed], "worker") == 0);
                assert_eq!(count(&[Fault::Severed], "db"), 0);
                paused_ms = if count(&[Fault::Paused], "") == 0 { 0 } else if let Step::Wait { ms } = step { paused_ms + ms } else { paused_ms };
                assert!(paused_ms <= LONGEST_PAUSE_MS);
            }
        }

        #[test]
        fn pause_is_off_where_down_is(seed: u64) {
            assert!(!draw(seed, 300, &cast(), &BTreeMap::from([(Action::Down, 0)])).iter().any(|step| matches!(step, Step::Pause { .. })));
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
