//! Finds a short run that fails in the same way as a long one. Pure: the caller does the running.

use std::cmp::Reverse;
use std::collections::HashSet;

use futures_util::future::join_all;

use super::conditions::DeviceConditions;
use super::replay::Replay;
use super::run::BEAT;
use super::situation::Situation;
use super::step::Step;
use super::targets::Targets;
use super::timed_step::{TimedStep, limit_waits};

/// The runs that shrinking one failure may take.
pub(crate) const RUN_BUDGET: u32 = 300;
/// Waits are not halved below this.
const SHORTEST_WAIT_MS: u32 = 200;

/// Long waits are cut to the first of these that still fails.
const WAIT_LIMITS_MS: [u32; 2] = [1000, 60_000];

/// Removes steps, delay, skew and timing, and then shortens waits, for as long as `still_fails` says yes.
///
/// Tries `width` candidates at a time. `still_fails` gives `None` once the budget is spent.
pub(super) async fn shrink(
    failing: Replay,
    targets: &Targets,
    width: usize,
    still_fails: impl AsyncFn(&Replay) -> Option<bool>,
) -> Replay {
    let mut search = Search { best: sensible(failing, targets), targets, width, still_fails, tried: HashSet::new() };
    search.run().await;
    search.best
}

fn sensible(replay: Replay, targets: &Targets) -> Replay {
    Replay { steps: Situation::calm(targets).sensible(replay.steps), ..replay }
}

struct Search<'a, F> {
    best: Replay,
    targets: &'a Targets,
    width: usize,
    still_fails: F,
    tried: HashSet<String>,
}

impl<F: AsyncFn(&Replay) -> Option<bool>> Search<'_, F> {
    async fn run(&mut self) -> Option<()> {
        // These two make every later run cheaper. The devices still agreed at a checkpoint that the run got past.
        self.sweep(|run, at| (at == 0).then(|| after_last_checkpoint(&mut run.steps))).await?;
        self.sweep(|run, at| WAIT_LIMITS_MS.get(at).map(|limit| limit_waits(&mut run.steps, *limit))).await?;
        // A failure that needs no exact timing survives the loss of other steps far better without it.
        self.sweep(|run, at| (at == 0).then(|| run.steps.iter_mut().for_each(|timed| timed.after = None))).await?;
        self.sweep(with_simpler_devices).await?;

        // A few runs can rule out whole kinds of step, wherever they lie.
        let mut kinds = Vec::from_iter(self.best.steps.iter().map(|timed| timed.step.action()));
        kinds.sort();
        let mut kinds = Vec::from_iter(kinds.chunk_by(PartialEq::eq).map(|same| (Reverse(same.len()), same[0])));
        kinds.sort();
        self.sweep(|run, at| kinds.get(at).map(|(_, kind)| run.steps.retain(|timed| timed.step.action() != *kind)))
            .await?;
        self.sweep(with_waits_joined).await?;

        let mut size = self.best.steps.len().div_ceil(2).max(1);
        while size > 1 {
            self.sweep(|run, at| remove(&mut run.steps, at * size, size)).await?;
            size = size.div_ceil(2).min(self.best.steps.len().div_ceil(2)).max(1);
        }
        // Two at once, for a move and its reply, or a fault and its undoing.
        while self.sweep(|run, at| remove(&mut run.steps, at, 1)).await?
            || self.sweep(|run, at| remove(&mut run.steps, at, 2)).await?
            || self.sweep(|run, at| run.steps.get_mut(at).map(|timed| timed.after = None)).await?
            || self.sweep(with_simpler_devices).await?
            || self.sweep(with_a_wait_for_two_steps).await?
        {}
        self.sweep(with_wait_halved).await.map(drop)
    }

    /// Tries `edit(best, 0)`, `edit(best, 1)` and so on until it gives `None`, and keeps each that
    /// still fails. Returns whether any did.
    async fn sweep(&mut self, edit: impl Fn(&mut Replay, usize) -> Option<()>) -> Option<bool> {
        let (mut at, mut improved) = (0, false);
        loop {
            let edited = |at| {
                let mut run = self.best.clone();
                edit(&mut run, at).map(|()| (at, sensible(run, self.targets)))
            };
            let is_new = |(_, run): &(usize, Replay)| *run != self.best && !self.tried.contains(&format!("{run:?}"));
            let batch: Vec<_> = (at..).map_while(edited).filter(is_new).take(self.width).collect();
            let Some((last, _)) = batch.last() else { return Some(improved) };
            at = last + 1;
            let outcomes = join_all(batch.iter().map(|(_, run)| (self.still_fails)(run))).await;
            for ((index, run), fails) in batch.into_iter().zip(outcomes) {
                if fails? {
                    (self.best, at, improved) = (run, index, true);
                    break;
                }
                self.tried.insert(format!("{run:?}"));
            }
        }
    }
}

fn after_last_checkpoint(steps: &mut Vec<TimedStep>) {
    let passed = &steps[..steps.len().saturating_sub(1)];
    let start = passed.iter().rposition(|timed| timed.step == Step::Checkpoint {}).map_or(0, |place| place + 1);
    steps.drain(..start);
}

fn remove(steps: &mut Vec<TimedStep>, start: usize, count: usize) -> Option<()> {
    (start < steps.len()).then(|| _ = steps.drain(start..steps.len().min(start + count)))
}

/// First without any delay or skew, and then without one of them at a time.
fn with_simpler_devices(run: &mut Replay, at: usize) -> Option<()> {
    let devices = &mut run.conditions.devices;
    match at.checked_sub(1) {
        None => devices.clear(),
        Some(at) if at % 2 == 0 => devices.values_mut().nth(at / 2)?.skew_ms = 0,
        Some(at) => devices.values_mut().nth(at / 2)?.delay_ms = 0,
    }
    devices.retain(|_, conditions| *conditions != DeviceConditions::default());
    Some(())
}

fn with_waits_joined(run: &mut Replay, at: usize) -> Option<()> {
    run.steps.dedup_by(|later, earlier| match (&later.step, &mut earlier.step) {
        (Step::Wait { ms: more }, Step::Wait { ms }) => {
            *ms = ms.saturating_add(*more);
            true
        }
        _ => false,
    });
    (at == 0).then_some(())
}

/// Some steps matter only for the time that they take.
fn with_a_wait_for_two_steps(run: &mut Replay, at: usize) -> Option<()> {
    let length = |timed: &TimedStep| if let Step::Wait { ms } = timed.step { ms } else { BEAT.as_millis() as u32 };
    let ms = run.steps.get(at..at + 2)?.iter().map(length).fold(0, u32::saturating_add);
    run.steps.splice(at..at + 2, [Step::Wait { ms }.into()]);
    Some(())
}

fn with_wait_halved(run: &mut Replay, at: usize) -> Option<()> {
    if let Step::Wait { ms } = &mut run.steps.get_mut(at)?.step {
        *ms = (*ms / 200 * 100).max(SHORTEST_WAIT_MS).min(*ms);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::FutureExt;

    use super::super::conditions::Conditions;
    use super::super::schedule::{self, tests::cast};
    use super::*;
    use crate::config::{Action, Chaos};

    fn draw(seed: u64, count: u32) -> Vec<Step> {
        let chaos = Chaos { weights: [(Action::Freeze, 20)].into(), ..Chaos::default() };
        schedule::tests::steps(seed, count, &cast(), &chaos)
    }

    fn replay(steps: &[Step]) -> Replay {
        let (start, steps) = (std::time::SystemTime::UNIX_EPOCH, steps.iter().cloned().map(TimedStep::from).collect());
        Replay { seed: 1, start, settle: Default::default(), steps, conditions: Conditions::default() }
    }

    fn plain(run: &Replay) -> Vec<Step> {
        run.steps.iter().map(|timed| timed.step.clone()).collect()
    }

    /// A bug that needs a freeze, then a wait of a second or more, then an act.
    fn fails(steps: &[Step]) -> bool {
        let mut rest = steps.iter();
        rest.any(|step| matches!(step, Step::Freeze { .. }))
            && rest.any(|step| matches!(step, Step::Wait { ms: 1000.. }))
            && rest.any(|step| matches!(step, Step::Act { .. }))
    }

    fn shrunk(steps: &[Step], width: usize, budget: u32) -> (Vec<Step>, u32) {
        let runs = Cell::new(0);
        let judge = async |run: &Replay| {
            (runs.get() < budget).then(|| runs.update(|runs| runs + 1)).map(|()| fails(&plain(run)))
        };
        (
            plain(&shrink(replay(steps), &cast(), width, judge).now_or_never().expect("the judge never waits")),
            runs.get(),
        )
    }

    fn acts(count: u32) -> Vec<Step> {
        (1..=count).map(|step| Step::Act { device: "A".into(), step }).collect()
    }

    #[test]
    fn the_commonest_kind_of_step_goes_in_one_run() {
        let (hide, freeze) = (Step::Hide { device: "B".into() }, Step::Freeze { device: "B".into() });
        let needed = vec![hide, freeze, Step::Wait { ms: 1000 }, acts(1).remove(0)];
        let noise = vec![Step::Cut { device: "A".into() }; 9];
        assert_eq!(shrunk(&[&needed[..2], &noise, &needed[2..], &noise].concat(), 1, 1).0, needed);
    }

    #[test]
    fn what_came_before_a_checkpoint_and_the_length_of_waits_go_in_two_runs() {
        let (hide, freeze) = (Step::Hide { device: "B".into() }, Step::Freeze { device: "B".into() });
        let needed = |ms| vec![hide.clone(), freeze.clone(), Step::Wait { ms }, acts(1).remove(0)];
        assert_eq!(shrunk(&[acts(9), vec![Step::Checkpoint {}], needed(900_000)].concat(), 1, 2).0, needed(1000));
    }

    #[test]
    fn waits_in_a_row_become_one() {
        let ms = |step: &Step| if let Step::Wait { ms } = step { *ms } else { 0 };
        let judge = async |run: &Replay| Some(plain(run).iter().map(ms).sum::<u32>() >= 15_000);
        let short = shrink(replay(&vec![Step::Wait { ms: 5000 }; 3]), &cast(), 1, judge).now_or_never().unwrap();
        assert_eq!(plain(&short), [Step::Wait { ms: 15_000 }]);
    }

    #[test]
    fn steps_that_only_pass_time_become_a_wait() {
        let ms = |step: &Step| if let Step::Wait { ms } = step { *ms } else { 200 };
        let judge = async |run: &Replay| {
            Some(plain(run).starts_with(&acts(1)) && plain(run).iter().map(ms).sum::<u32>() >= 2000)
        };
        let short = shrink(replay(&acts(10)), &cast(), 2, judge).now_or_never().unwrap();
        assert_eq!(plain(&short), [acts(1).remove(0), Step::Wait { ms: 1800 }]);
    }

    #[test]
    fn a_move_and_its_reply_go_together() {
        let ends = [acts(1).remove(0), acts(4).remove(3)];
        let judge = async |run: &Replay| {
            Some(run.steps.len().is_multiple_of(2) && ends.iter().all(|end| plain(run).contains(end)))
        };
        assert_eq!(plain(&shrink(replay(&acts(4)), &cast(), 1, judge).now_or_never().unwrap()), ends);
    }

    #[test]
    fn only_the_delay_skew_and_timing_that_matter_stay() {
        let mut run = replay(&acts(5));
        run.steps.iter_mut().for_each(|timed| timed.after = Some(Default::default()));
        let conditions = DeviceConditions { delay_ms: 90, skew_ms: 5000 };
        run.conditions.devices = [("A".into(), conditions), ("B".into(), conditions)].into();
        let judge = async |run: &Replay| {
            Some(run.conditions.of("B").delay_ms > 1 && run.steps.iter().skip(1).any(|timed| timed.after.is_some()))
        };
        let short = shrink(run, &cast(), 2, judge).now_or_never().unwrap();
        assert_eq!(short.conditions.lines(), ["B's link takes 90 ms each way"]);
        assert_eq!(Vec::from_iter(short.steps.iter().map(|timed| timed.after.is_some())), [false, true]);
    }

    #[test]
    fn the_longest_run_is_shrunk_within_the_budget() {
        let steps = draw(1, super::super::STEP_LIMIT);
        assert!(shrunk(&steps, 2, RUN_BUDGET).0.len() <= 6);
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(64))]
        #[test]
        fn what_is_left_still_fails_and_has_no_step_to_spare(seed: u64, width in 1..5usize) {
            let steps = draw(seed, 60);
            proptest::prop_assume!(fails(&steps));
            let (short, runs) = shrunk(&steps, width, u32::MAX);
            assert!(fails(&short) && short.len() <= 6 && runs < 150, "{runs} runs gave {short:?}");
            assert!((0..short.len()).all(|at| !fails(&Situation::calm(&cast()).sensible([&short[..at], &short[at + 1..]].concat()))));
            assert!(short.iter().all(|step| !matches!(step, Step::Wait { ms: 2000.. })));
        }

        #[test]
        fn a_spent_budget_leaves_a_run_that_fails(seed: u64, budget in 0..20u32) {
            let steps = draw(seed, 60);
            proptest::prop_assume!(fails(&steps));
            let (short, runs) = shrunk(&steps, 2, budget);
            assert!(fails(&short) && runs <= budget);
        }
    }
}
