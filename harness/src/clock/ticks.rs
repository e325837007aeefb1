//! The instants at which timers fire. Pure.
//!
//! An app's own timers fire at the first tick that is not before their deadline. Doing so for a browser's
//! housekeeping would be slow, so such timers fire on a coarser grid: fine just after something happened, where short
//! timers chain, and coarser as the quiet lasts.

/// The finest step, in nanoseconds. The extra microsecond carries time strictly past deadlines that
/// are whole milliseconds away: code that waits for `now > deadline` would spin on an exact hit.
pub const TICK: u64 = 1_001_000;

/// How late a timer may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    Exact,
    Housekeeping,
    /// Coarser still, or an endless animation, such as a blinking cursor, would make most of a run's steps.
    Drawing,
}

impl Precision {
    /// For a thread of a device's browser that runs no page's script.
    pub fn outside_pages(thread_name: &str) -> Self {
        if thread_name.contains("Compositor") { Self::Drawing } else { Self::Housekeeping }
    }

    /// In ticks. It is also the most by which a timer is late.
    fn coarsest_step(self) -> u64 {
        match self {
            Self::Exact => 1,
            Self::Housekeeping => 256,
            Self::Drawing => 1024,
        }
    }

    /// The tick at which a timer that is due at tick `due` fires, if the last activity was at `active_at`.
    pub fn firing_tick(self, active_at: u64, due: u64) -> u64 {
        let quiet = due.saturating_sub(active_at);
        let step = (quiet.next_power_of_two() / 4).clamp(1, self.coarsest_step());
        if self == Self::Exact { due } else { active_at + quiet.next_multiple_of(step) }
    }
}

/// The first tick that is not before `time`.
pub fn tick_at(time: u64) -> u64 {
    time.div_ceil(TICK)
}

#[cfg(test)]
mod tests {
    use super::Precision::*;

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(2000))]
        #[test]
        fn a_timer_is_never_early_and_only_a_little_late(active_at in 0..1u64 << 30, quiet in 0..5000u64) {
            for (precision, limit) in [(Exact, 1), (Housekeeping, 256), (Drawing, 1024)] {
                let late = precision.firing_tick(active_at, active_at + quiet) - (active_at + quiet);
                assert!(late < limit && late <= quiet / 2);
            }
        }

        /// Or else an unrelated timer could change when the app's fires.
        #[test]
        fn timers_due_by_one_point_all_fire_at_it(active_at in 0..1000u64, quiet in 0..3000u64, more in 0..300u64) {
            let (first, second) = (active_at + quiet, active_at + quiet + more);
            for precision in [Housekeeping, Drawing] {
                let point = precision.firing_tick(active_at, first);
                assert!(second > point || precision.firing_tick(active_at, second) == point);
            }
        }
    }
}
