//! Draws a random run from a seed. Pure.
//!
//! Each run turns on only a few kinds of fault. With all of them, a reload or a new connection would heal most bugs
//! before any check saw them.

use super::situation::Situation;
use super::step::{RULES, Step};
use super::step_rule::{Aim, Draw, Fault, Rule};
use super::targets::{Targets, split_tab};
use super::timed_step::{StepTiming, TimedStep};
use crate::config::{Action, Chaos};
use crate::random::{Random, place_among, spread};

/// The longest that a service stays paused.
const LONGEST_PAUSE_MS: u64 = 30_000;
/// Any run may have waits up to this long.
pub(super) const SHORT_WAIT_MS: u32 = 8000;
/// The longest wait while a device is awake: a hidden page is slowed most after five minutes.
const LONGEST_WAIT_MS: u64 = 900_000;
/// Media makes a wait costly. This outlasts the time-outs of ICE.
const LONGEST_WAIT_IN_A_CALL_MS: u64 = 90_000;
/// Weights are multiplied by this, so that they can be scaled in whole numbers.
const UNIT: u64 = 60;

/// How much time a run spends in long waits.
#[derive(Clone, Copy)]
struct Pace {
    odds: u64,
    /// While a device is awake, and while all sleep.
    wait_ms: u64,
    sleep_ms: u64,
    /// Little goes wrong, and the long waits pass with a page in the background, as on most days of an app's life.
    is_in_background: bool,
}

const PACES: [Pace; 4] = [
    Pace { odds: 2, wait_ms: LONGEST_WAIT_MS, sleep_ms: 600_000, is_in_background: true },
    Pace { odds: 4, wait_ms: LONGEST_WAIT_MS, sleep_ms: u64::MAX, is_in_background: false },
    Pace { odds: 7, wait_ms: 120_000, sleep_ms: 600_000, is_in_background: false },
    Pace { odds: 7, wait_ms: 0, sleep_ms: 60_000, is_in_background: false },
];

/// An action, with its weight in this run and the targets that it may be drawn for.
struct Choice {
    action: Action,
    rule: Rule,
    weight: u64,
    targets: Vec<Vec<String>>,
}

struct Drawing {
    random: Random,
    choices: Vec<Choice>,
    situation: Situation,
    steps: Vec<TimedStep>,
    /// The time that this run has left for long waits, and for sleep.
    wait_budget_ms: u64,
    sleep_budget_ms: u64,
    /// The share of steps that are aimed into the traffic of the step before them.
    aimed_share: f64,
    paused_ms: u64,
    is_in_background: bool,
}

/// Up to `count` steps; fewer only if the weights leave nothing that makes sense.
pub(super) fn draw(seed: u64, count: u32, targets: &Targets, chaos: &Chaos) -> Vec<TimedStep> {
    let mut random = Random::new(seed, "schedule");
    // A short search must not miss a kind of fault, or the long waits, by bad luck.
    let [first_fault, pace] = spread(seed);
    let pace = PACES[place_among(pace, PACES.iter().map(|pace| pace.odds)).unwrap_or(0)];
    let choices = choices(&mut random, first_fault, pace, targets, chaos);
    let max_sleep_ms = chaos.max_sleep.as_millis() as u64;
    let mut drawing = Drawing {
        aimed_share: random.pick(&[0.2, 0.5, 0.8]),
        random,
        choices,
        situation: Situation::calm(targets),
        steps: Vec::new(),
        wait_budget_ms: pace.wait_ms.min(max_sleep_ms).min(if targets.has_a_call {
            LONGEST_WAIT_IN_A_CALL_MS
        } else {
            u64::MAX
        }),
        sleep_budget_ms: pace.sleep_ms.min(max_sleep_ms),
        is_in_background: pace.is_in_background,
        paused_ms: 0,
    };
    while drawing.steps.len() < count as usize && drawing.add_step().is_some() {}
    drawing.steps
}

/// The faults that the config gives a weight are always on. A few of the others are drawn, and share a total weight.
fn choices(random: &mut Random, first_fault: u64, pace: Pace, targets: &Targets, chaos: &Chaos) -> Vec<Choice> {
    let choice = |(action, rule): &(Action, Rule)| {
        let (weight, targets) = (weight_of(*action, rule, chaos), drawable(*action, rule, targets, chaos));
        Choice { action: *action, rule: *rule, weight: weight * UNIT * u64::from(!targets.is_empty()), targets }
    };
    let mut choices = Vec::from_iter(RULES.iter().map(choice));
    let is_optional = |choice: &Choice| choice.rule.is_fault && !chaos.weights.contains_key(&choice.action);
    let mut chosen = Vec::new();
    let (kinds, total) = (random.pick(&[1, 2, 2, 2, 3, 3, 4, 5]), random.pick(&[6, 12, 20]));
    let (kinds, total) = if pace.is_in_background { (1, 2) } else { (kinds, total) };
    for _ in 0..kinds {
        let odds = |choice: &Choice| choice.weight * u64::from(is_optional(choice) && !chosen.contains(&choice.action));
        let bits = if chosen.is_empty() { first_fault } else { random.next() };
        let place = place_among(bits, choices.iter().map(odds));
        chosen.extend(place.map(|place| choices[place].action));
    }
    let share = total * UNIT / chosen.len().max(1) as u64;
    let has = |action| chosen.contains(&action) || chaos.weights.get(&action) > Some(&0);
    for choice in choices.iter_mut().filter(|choice| is_optional(choice) && choice.weight > 0) {
        choice.weight = match choice.action {
            // Only a hidden page can freeze, and only a new connection can be refused.
            Action::Freeze if has(Action::Freeze) => 20 * UNIT,
            Action::Hide if pace.is_in_background => 6 * UNIT,
            Action::Hide if has(Action::Freeze) => share,
            Action::Cut if has(Action::Refuse) && !has(Action::Cut) => UNIT,
            action => share * u64::from(chosen.contains(&action)),
        };
    }
    choices
}

fn weight_of(action: Action, rule: &Rule, chaos: &Chaos) -> u64 {
    let is_off = rule.off_with.iter().any(|other| chaos.weights.get(other) == Some(&0))
        || action == Action::Slow && chaos.max_delay.is_zero()
        || action == Action::Sleep && chaos.max_sleep.is_zero();
    chaos.weights.get(&action).map_or(if is_off { 0 } else { rule.weight }, |own| *own).into()
}

fn drawable(action: Action, rule: &Rule, targets: &Targets, chaos: &Chaos) -> Vec<Vec<String>> {
    let is_worth_it = |target: &Vec<String>| {
        if rule.aim == Aim::DeviceAndService {
            return targets.replicas.iter().all(|replica| replica.service != target[1] || replica.serves_devices);
        }
        let Some(first) = target.first().and_then(|name| targets.replica(name)) else { return true };
        let is_its_backend = |to: &String| {
            targets.before(first).any(|other| other.name == *to)
                || targets.replica(to).is_some_and(|to| first.uses.contains(&to.service))
        };
        (first.is_durable || !rule.needs_durable || chaos.weights.contains_key(&action))
            && target[1..].iter().all(is_its_backend)
    };
    targets.all(rule.aim).into_iter().filter(is_worth_it).collect()
}

impl Drawing {
    fn add_step(&mut self) -> Option<()> {
        let draw = Draw { number: self.steps.len() as u32 + 1, bits: self.random.next(), wait_ms: self.wait_ms() };
        let possible = |choice: &Choice| {
            let steps = choice.targets.iter().map(|target| Step::drawn(choice.action, target, draw));
            Vec::from_iter(steps.filter(|step| choice.weight > 0 && self.situation.allows(step)))
        };
        let mut options = Vec::from_iter(self.choices.iter().map(possible));
        let weights = self
            .choices
            .iter()
            .zip(&options)
            .map(|(choice, steps)| if steps.is_empty() { 0 } else { choice.weight * self.emphasis(choice.action) });
        let weights = Vec::from_iter(weights);
        let mut steps = options.swap_remove(self.random.weighted(weights.iter().copied())?);

        // A fault is likelier to matter on the device whose messages are on their way.
        let last = self.steps.last().map(|last| last.step.clone());
        let sets_the_aim = |last: &&Step| last.rule().causes_traffic || last.action() == Action::Refuse;
        let busy = last.as_ref().filter(sets_the_aim).and_then(Step::device).map(split_tab);
        let is_on_it =
            |step: &Step| busy.is_some() && step.device().map(|tab| split_tab(tab).0) == busy.map(|tab| tab.0);
        let both_act = matches!((&last, &steps[0]), (Some(Step::Act { .. }), Step::Act { .. }));
        if !both_act && steps.iter().any(is_on_it) && self.random.chance(0.6) {
            steps.retain(is_on_it);
        }
        let step = steps.swap_remove(self.random.below(steps.len() as u64) as usize);
        let after = last.and_then(|last| self.after(&last, &step));
        self.spend_time(&step);
        self.steps.push(TimedStep { step, after });
        Some(())
    }

    /// By how much to multiply the weight of `action` at this point.
    fn emphasis(&self, action: Action) -> u64 {
        let last = self.steps.last().map(|last| &last.step);
        let began_an_outage = last.is_some_and(|last| last.rule().is_fault && last.rule().begins.is_some());
        let is_locked_out = matches!(last, Some(Step::Cut { .. })) && self.situation.has_any(&[Fault::Refused]);
        let may_sleep_long = self.sleep_budget_ms > 60_000 && matches!(last, Some(Step::Sleep { .. }));
        match action {
            _ if self.paused_ms + u64::from(SHORT_WAIT_MS) > LONGEST_PAUSE_MS => (action == Action::Unpause).into(),
            // Hours pass quickly only if every device sleeps.
            Action::Sleep if may_sleep_long => 10,
            Action::Wait if self.situation.all_sleep() && may_sleep_long => 100,
            Action::Cut if matches!(last, Some(Step::Refuse { .. })) => 30,
            Action::Wait if began_an_outage || is_locked_out => 4,
            Action::Checkpoint => {
                let since = self.steps.iter().rev().take(12).take_while(|earlier| earlier.step.action() != action);
                (since.count() == 12).into()
            }
            _ => 1,
        }
    }

    /// Long enough, now and then, to outlast a retry limit or a token. That tells most while something is broken.
    fn wait_ms(&mut self) -> u32 {
        let budget = if self.situation.all_sleep() { self.sleep_budget_ms } else { self.wait_budget_ms };
        let odds = match () {
            () if self.is_in_background => f64::from(u8::from(self.situation.has_any(&[Fault::Hidden]))),
            () if self.situation.is_calm() => 0.1,
            () => 0.6,
        };
        let is_long =
            budget > SHORT_WAIT_MS.into() && !self.situation.has_any(&[Fault::Paused]) && self.random.chance(odds);
        // Most apps try again after a second or a few, and an outage tells more if that fails too.
        let shortest = if self.situation.is_calm() { 100 } else { 500 };
        let (low, high) = if is_long { (budget * 2 / 5, budget) } else { (shortest, SHORT_WAIT_MS.into()) };
        (self.random.on_log_scale(low, high) / 100 * 100) as u32
    }

    fn spend_time(&mut self, step: &Step) {
        let ms = if let Step::Wait { ms } = step { u64::from(*ms) } else { 200 };
        let budget = if self.situation.all_sleep() { &mut self.sleep_budget_ms } else { &mut self.wait_budget_ms };
        if ms > SHORT_WAIT_MS.into() {
            *budget = budget.saturating_sub(ms);
        }
        self.situation.take(step);
        self.paused_ms = if self.situation.has_any(&[Fault::Paused]) { self.paused_ms + ms } else { 0 };
    }

    fn after(&mut self, last: &Step, step: &Step) -> Option<StepTiming> {
        let hits_a_service = step.rule().is_fault && step.device().is_none();
        let follows_an_act = matches!(last, Step::Act { .. });
        let share = if hits_a_service && follows_an_act { 0.9 } else { self.aimed_share };
        if !last.rule().causes_traffic || step.rule().aim == Aim::Nobody || !self.random.chance(share) {
            return None;
        }
        let is_connected = step.device().or(last.device()).is_none_or(|tab| self.situation.is_connected(tab));
        let may_wait = is_connected && !self.situation.has_any(&[Fault::Paused]);
        let crossing_odds = match step {
            _ if hits_a_service => 0.9,
            Step::Act { .. } if follows_an_act => 0.0,
            _ => 0.7,
        };
        if !(may_wait && self.random.chance(crossing_odds)) {
            let ms = self.random.on_log_scale(1, 200) * self.random.pick(&[0, 1]);
            return Some(StepTiming { crossings: None, ms: Some(ms as u32) });
        }
        // An act is a request and a reply, and a reconnection takes more. A service then needs a moment to work.
        let crossings = self.random.pick(if follows_an_act { &[1, 1, 1, 1, 2, 3] } else { &[1, 2, 2, 3, 4, 6] });
        Some(StepTiming {
            crossings: Some(crossings),
            ms: hits_a_service.then(|| self.random.on_log_scale(1, 64) as u32),
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::chaos::targets::Cast;
    use crate::config::Action::{Act, Restart};

    pub fn cast() -> Targets {
        Cast { devices: vec!["A".into(), "B".into()], services: vec!["sync".into()] }.into()
    }

    /// A database, two durable copies of a server, and a worker that has promised nothing.
    pub fn stack() -> Targets {
        let config = r#"version = 1
            app = { url = "http://localhost:2/", tabs = 2 }
            service = [{ name = "db", command = ["x"], port = 1, durable = true },
                { name = "api", command = ["x"], port = 2, replicas = 2, durable = true }, { name = "worker", command = ["x"] }]"#;
        Targets::of(&toml::from_str(config).unwrap()).unwrap()
    }

    fn weighted(weights: impl IntoIterator<Item = (Action, u16)>) -> Chaos {
        Chaos { weights: weights.into_iter().collect(), ..Chaos::default() }
    }

    pub fn steps(seed: u64, count: u32, targets: &Targets, chaos: &Chaos) -> Vec<Step> {
        draw(seed, count, targets, chaos).into_iter().map(|timed| timed.step).collect()
    }

    #[test]
    fn with_no_weights_nothing_is_drawn() {
        assert_eq!(draw(1, 60, &cast(), &weighted(RULES.iter().map(|(action, _)| (*action, 0)))), []);
    }

    #[test]
    fn a_hundred_seeds_try_every_action_and_outlast_an_hour() {
        let drawn = Vec::from_iter((0..100).flat_map(|seed| steps(seed, 60, &stack(), &Chaos::default())));
        let missing =
            RULES.iter().map(|(action, _)| *action).filter(|action| drawn.iter().all(|step| step.action() != *action));
        assert_eq!(Vec::from_iter(missing), []);
        let mut long = (0..1000).flat_map(|seed| steps(seed, 60, &cast(), &Chaos::default()));
        assert!(long.any(|step| matches!(step, Step::Wait { ms: 3_600_000.. })));
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(64))]
        #[test]
        fn every_step_makes_sense_and_calm_undoes_them_all(seed: u64, count in 0..200u32) {
            let (steps, mut situation) = (steps(seed, count, &stack(), &Chaos::default()), Situation::calm(&stack()));
            assert_eq!(steps.len(), count as usize);
            assert!(steps.iter().all(|step| situation.take(step)));
            assert!(situation.undoing().iter().all(|step| situation.take(step)));
            assert!(situation.is_calm());
        }

        #[test]
        fn a_stack_gets_only_the_faults_that_it_has_promised_to_bear(seed: u64) {
            let (mut situation, mut paused_ms) = (Situation::calm(&stack()), 0);
            for step in steps(seed, 300, &stack(), &Chaos::default()) {
                situation.take(&step);
                let count = |faults: &[Fault], name| situation.faults.iter().filter(|(on, fault)| faults.contains(fault) && on[0].starts_with(name)).count();
                assert!(count(&[Fault::Stopped, Fault::Paused], "api") < 2 && count(&[Fault::Stopped, Fault::Severed], "worker") == 0);
                assert_eq!(count(&[Fault::Severed], "db"), 0);
                paused_ms = if count(&[Fault::Paused], "") == 0 { 0 } else if let Step::Wait { ms } = step { paused_ms + ms } else { paused_ms };
                assert!(u64::from(paused_ms) <= LONGEST_PAUSE_MS);
            }
        }

        #[test]
        fn a_fault_that_is_off_does_not_come_back_under_another_name(seed: u64) {
            use Action::*;
            let chaos = Chaos { max_delay: Default::default(), ..weighted([(Down, 0), (HalfOpen, 0)]) };
            assert!(steps(seed, 300, &cast(), &chaos).iter().all(|step| ![Pause, Refuse, Sleep, Roam, Slow].contains(&step.action())));
        }

        #[test]
        fn no_wait_is_longer_than_the_config_allows(seed: u64, minutes in 0..30u32) {
            let chaos = Chaos { max_sleep: std::time::Duration::from_mins(minutes.into()), ..Chaos::default() };
            let is_too_long = |step: &Step| matches!(step, Step::Wait { ms } if *ms > SHORT_WAIT_MS.max(minutes * 60_000));
            assert!(!steps(seed, 100, &cast(), &chaos).iter().any(is_too_long));
        }

        #[test]
        fn any_sixty_seeds_in_a_row_try_every_fault_of_a_plain_app(first in 0..1u64 << 53) {
            let drawn = Vec::from_iter((first..first + 60).flat_map(|seed| steps(seed, 60, &cast(), &Chaos::default())));
            for (action, _) in RULES.iter().filter(|(_, rule)| rule.is_fault && !rule.needs_durable && rule.aim != Aim::Replica) {
                assert!(drawn.iter().any(|step| step.action() == *action), "no {action:?}");
            }
        }

        #[test]
        fn a_longer_run_starts_like_a_shorter_one(seed: u64) {
            assert!(steps(seed, 90, &cast(), &Chaos::default()).starts_with(&steps(seed, 30, &cast(), &Chaos::default())));
        }

        #[test]
        fn weights_turn_actions_off_and_on(seed: u64) {
            let steps = steps(seed, 300, &cast(), &weighted([(Act, 0), (Restart, 50)]));
            assert!(!steps.iter().any(|step| matches!(step, Step::Act { .. })));
            assert!(steps.iter().any(|step| matches!(step, Step::Restart { .. })));
        }
    }
}
