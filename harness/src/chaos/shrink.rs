//! Finds a short run that fails in the same way as a long one. Pure: the caller does the running.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::mem::discriminant;

use futures_util::future::join_all;

use super::situation::Situation;
use super::step::Step;
use super::targets::Targets;

/// Waits are not halved below this.
const SHORTEST_WAIT_MS: u32 = 200;

/// Removes steps, and then shortens waits, for as long as `still_fails` says yes.
///
/// Tries `width` candidates at a time. `still_fails` gives `None` once the budget is spent.
pub(super) async fn shrink(
    steps: Vec<Step>,
    targets: &Targets,
    width: usize,
    still_fails: impl AsyncFn(&[Step]) -> Option<bool>,
) -> Vec<Step> {
    let mut search =
        Search { best: Situation::calm(targets).sensible(steps), targets, width, still_fails, tried: HashSet::new() };
    search.run().await;
    search.best
}

struct Search<'a, F> {
    best: Vec<Step>,
    targets: &'a Targets,
    width: usize,
    still_fails: F,
    tried: HashSet<String>,
}

impl<F: AsyncFn(&[Step]) -> Option<bool>> Search<'_, F> {
    async fn run(&mut self) -> Option<()> {
        // A few runs can rule out whole kinds of step, wherever they lie.
        let mut seen = HashSet::new();
        let mut kinds: Vec<_> = self.best.iter().map(discriminant).filter(|kind| seen.insert(*kind)).collect();
        kinds.sort_by_cached_key(|kind| Reverse(self.best.iter().filter(|step| discriminant(*step) == *kind).count()));
        self.sweep(|best, at| {
            let kind = *kinds.get(at)?;
            Some(best.iter().filter(|step| discriminant(*step) != kind).cloned().collect())
        })
        .await?;

        let mut size = self.best.len().div_ceil(2).max(1);
        while size > 1 {
            self.sweep(|best, at| without(best, at * size, size)).await?;
            size = size.div_ceil(2).min(self.best.len().div_ceil(2)).max(1);
        }
        // Two at once, for a move and its reply, or a fault and its undoing.
        while self.sweep(|best, at| without(best, at, 1)).await? || self.sweep(|best, at| without(best, at, 2)).await? {
        }
        self.sweep(with_wait_halved).await.map(drop)
    }

    /// Tries `edit(best, 0)`, `edit(best, 1)` and so on until it gives `None`, and keeps each that
    /// still fails. Returns whether any did.
    async fn sweep(&mut self, edit: impl Fn(&[Step], usize) -> Option<Vec<Step>>) -> Option<bool> {
        let (mut at, mut improved) = (0, false);
        loop {
            let edits =
                (at..).map_while(|at| Some((at, Situation::calm(self.targets).sensible(edit(&self.best, at)?))));
            let untried = edits.filter(|(_, steps)| *steps != self.best && !self.tried.contains(&format!("{steps:?}")));
            let batch: Vec<_> = untried.take(self.width).collect();
            let Some((last, _)) = batch.last() else { return Some(improved) };
            at = last + 1;
            let outcomes = join_all(batch.iter().map(|(_, steps)| (self.still_fails)(steps))).await;
            for ((index, steps), fails) in batch.into_iter().zip(outcomes) {
                if fails? {
                    (self.best, at, improved) = (steps, index, true);
                    break;
                }
                self.tried.insert(format!("{steps:?}"));
            }
        }
    }
}

fn without(steps: &[Step], start: usize, count: usize) -> Option<Vec<Step>> {
    (start < steps.len()).then(|| [&steps[..start], &steps[steps.len().min(start + count)..]].concat())
}

fn with_wait_halved(steps: &[Step], at: usize) -> Option<Vec<Step>> {
    let mut steps = steps.to_vec();
    if let Step::Wait { ms } = steps.get_mut(at)? {
        *ms = (*ms / 200 * 100).max(SHORTEST_WAIT_MS).min(*ms);
    }
    Some(steps)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::FutureExt;

    use super::super::schedule::{draw, tests::cast};
    use super::*;

    /// A bug that needs a freeze, then a wait of a second or more, then an act.
    fn fails(steps: &[Step]) -> bool {
        let mut rest = steps.iter();
        rest.any(|step| matches!(step, Step::Freeze { .. }))
            && rest.any(|step| matches!(step, Step::Wait { ms: 1000.. }))
            && rest.any(|step| matches!(step, Step::Act { .. }))
    }

    fn shrunk(steps: &[Step], width: usize, budget: u32) -> (Vec<Step>, u32) {
        let runs = Cell::new(0);
        let judge =
            async |steps: &[Step]| (runs.get() < budget).then(|| runs.update(|runs| runs + 1)).map(|()| fails(steps));
        (shrink(steps.to_vec(), &cast(), width, judge).now_or_never().expect("the judge never waits"), runs.get())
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
    fn a_move_and_its_reply_go_together() {
        let ends = [acts(1).remove(0), acts(4).remove(3)];
        let judge =
            async |steps: &[Step]| Some(steps.len().is_multiple_of(2) && ends.iter().all(|end| steps.contains(end)));
        assert_eq!(shrink(acts(4), &cast(), 1, judge).now_or_never().unwrap(), ends);
    }

    #[test]
    fn the_longest_run_is_shrunk_within_the_budget() {
        let steps = draw(1, super::super::STEP_LIMIT, &cast(), &Default::default());
        assert!(shrunk(&steps, 2, super::super::batch::SHRINK_RUNS).0.len() <= 6);
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(64))]
        #[test]
        fn what_is_left_still_fails_and_has_no_step_to_spare(seed: u64, width in 1..5usize) {
            let steps = draw(seed, 60, &cast(), &Default::default());
            proptest::prop_assume!(fails(&steps));
            let (short, runs) = shrunk(&steps, width, u32::MAX);
            assert!(fails(&short) && short.len() <= 6 && runs < 150, "{runs} runs gave {short:?}");
            assert!((0..short.len()).all(|at| !fails(&Situation::calm(&cast()).sensible(without(&short, at, 1).unwrap()))));
            assert!(short.iter().all(|step| !matches!(step, Step::Wait { ms: 2000.. })));
        }

        #[test]
        fn a_spent_budget_leaves_a_run_that_fails(seed: u64, budget in 0..20u32) {
            let steps = draw(seed, 60, &cast(), &Default::default());
            proptest::prop_assume!(fails(&steps));
            let (short, runs) = shrunk(&steps, 2, budget);
            assert!(fails(&short) && runs <= budget);
        }
    }
}
