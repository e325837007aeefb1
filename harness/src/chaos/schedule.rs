//! Draws a random run from a seed. Pure.
//!
//! A seed must give the same steps in every release: the order of [`DEFAULT_WEIGHTS`] and of the
//! draws is part of that promise.

use std::collections::BTreeMap;

use super::step::{Cast, Situation, Sockets, Step};
use crate::config::Action::{self, *};
use crate::lab::{Direction, Random};

const LONGEST_WAIT_MS: u64 = 8000;

#[rustfmt::skip]
const DEFAULT_WEIGHTS: [(Action, u16); 19] = [
    (Act, 30), (Wait, 6), (Hide, 4), (Show, 5), (Pagehide, 2), (Freeze, 3), (Resume, 4), (Offline, 2), (Online, 3),
    (Down, 1), (Up, 2), (HalfOpen, 2), (OneWay, 1), (Cut, 1), (Close, 1), (Crash, 1), (Open, 3), (Reload, 1), (Restart, 0),
];

/// Up to `count` steps; fewer only if the weights leave nothing that makes sense.
pub(super) fn draw(seed: u64, count: u32, cast: &Cast, weights: &BTreeMap<Action, u16>) -> Vec<Step> {
    let mut random = Random::new(seed, "schedule");
    let mut situation = Situation::calm(cast);
    let next = |number| {
        let details = random.next();
        let mut options: Vec<(u64, Vec<Step>)> = DEFAULT_WEIGHTS
            .iter()
            .map(|(action, default)| {
                let steps = every_aim(*action, cast, number, details).into_iter().filter(|step| situation.allows(step));
                (u64::from(*weights.get(action).unwrap_or(default)), steps.collect::<Vec<_>>())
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

/// The action aimed at each possible target. `details` decides its other fields.
fn every_aim(action: Action, cast: &Cast, number: u32, details: u64) -> Vec<Step> {
    let heads = details >> 63 == 0;
    let aim = |name: &String| {
        let (device, service) = (name.clone(), name.clone());
        match action {
            Act => Step::Act { device, step: number },
            Wait => Step::Wait { ms: (details % (LONGEST_WAIT_MS / 100) + 1) as u32 * 100 },
            Hide => Step::Hide { device },
            Show => Step::Show { device },
            Pagehide => Step::Pagehide { device },
            Freeze => Step::Freeze { device },
            Resume => Step::Resume { device },
            Offline => Step::Offline { device, sockets: if heads { Sockets::Cut } else { Sockets::HalfOpen } },
            Online => Step::Online { device },
            Down => Step::Down { service },
            Up => Step::Up { service },
            HalfOpen => Step::HalfOpen { device },
            OneWay => Step::OneWay { device, dropped: if heads { Direction::Up } else { Direction::Down } },
            Cut => Step::Cut { device },
            Close => Step::Close { device },
            Crash => Step::Crash { device },
            Open => Step::Open { device },
            Reload => Step::Reload { device },
            Restart => Step::Restart { service },
        }
    };
    let targets = if matches!(action, Down | Up | Restart) { &cast.services } else { &cast.devices };
    targets.iter().map(aim).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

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
        assert_eq!(draw(1, 60, &cast(), &DEFAULT_WEIGHTS.iter().map(|(action, _)| (*action, 0)).collect()), []);
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(64))]
        #[test]
        fn every_step_makes_sense_and_calm_undoes_them_all(seed: u64, count in 0..200u32) {
            let (steps, mut situation) = (draw(seed, count, &cast(), &BTreeMap::new()), Situation::calm(&cast()));
            assert_eq!(steps.len(), count as usize);
            assert!(steps.iter().all(|step| situation.take(step)));
            assert!(situation.undoing().iter().all(|step| situation.take(step)));
            assert_eq!(situation, Situation::calm(&cast()));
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
