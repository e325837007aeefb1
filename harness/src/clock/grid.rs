//! Which instant the clock moves to next. Pure.
//!
//! Stopping at every deadline would be slow, and would let the browser's own housekeeping decide
//! when the app's timers fire. So timers fire on a grid: fine just after something happened, where
//! short timers chain, and coarser as the quiet lasts. Points with no timer due are skipped.

/// The finest step, in nanoseconds. The extra microsecond carries time strictly past deadlines that
/// are whole milliseconds away: code that waits for `now > deadline` would spin on an exact hit.
pub const TICK: u64 = 1_001_000;

/// The coarsest step, in ticks, and so the most by which a timer is late.
const COARSEST: u64 = 256;

/// The first tick that is not before `time`.
pub fn tick_at(time: u64) -> u64 {
    time.div_ceil(TICK)
}

/// The tick at which a timer that is due at tick `due` fires, if the last activity was at `stirred`.
pub fn firing_tick(stirred: u64, due: u64) -> u64 {
    let quiet = due.saturating_sub(stirred);
    let step = (quiet.next_power_of_two() / 4).clamp(1, COARSEST);
    due.max(stirred + quiet.next_multiple_of(step))
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(2000))]
        #[test]
        fn a_timer_is_never_early_and_only_a_little_late(stirred in 0..1u64 << 30, quiet in 0..5000u64) {
            let late = firing_tick(stirred, stirred + quiet) - (stirred + quiet);
            assert!(late < COARSEST && late <= quiet / 2);
        }

        /// Or else an unrelated timer could change when the app's fires.
        #[test]
        fn timers_due_by_one_point_all_fire_at_it(stirred in 0..1000u64, quiet in 0..3000u64, more in 0..300u64) {
            let (first, second) = (stirred + quiet, stirred + quiet + more);
            let point = firing_tick(stirred, first);
            assert!(second > point || firing_tick(stirred, second) == point);
        }
    }
}
