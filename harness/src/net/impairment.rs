//! Seeded loss, delay, jitter and reordering of packets. Pure.

use std::ops::Range;
use std::time::Duration;

use crate::random::Random;

/// What a link does to each datagram, in each direction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Impairment {
    /// The share that is dropped, from 0 to 1.
    pub loss: f64,
    /// Added to every datagram.
    pub delay: Duration,
    /// Up to this much more is added at random, without changing the order.
    pub jitter: Duration,
    /// The share that is held back for 5 ms more, so that later datagrams overtake it.
    pub reorder: f64,
}

impl Impairment {
    /// A delay of 1 ms stands for none.
    pub fn delayed_by(delay: Duration) -> Self {
        let delay = if delay.as_millis() > 1 { delay } else { Duration::ZERO };
        Self { delay, jitter: delay / 4, ..Self::default() }
    }
}

/// What a link has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PacketCounts {
    /// Datagrams that entered the link.
    pub seen: u64,
    /// Those that it dropped.
    pub dropped: u64,
    /// Those that it delayed.
    pub delayed: u64,
    /// Those that it held back behind later ones.
    pub reordered: u64,
}

/// Decides each datagram's fate. Pure.
pub(super) struct Impairer {
    pub impairment: Impairment,
    pub counts: PacketCounts,
    /// For each direction: its own stream, and when its last datagram in order came and leaves.
    directions: [(Random, Range<Duration>); 2],
}

impl Impairer {
    pub fn new(seed: u64, impairment: Impairment) -> Self {
        let directions = ["out", "back"].map(|name| (Random::new(seed, name), Duration::MAX..Duration::ZERO));
        Self { impairment, counts: PacketCounts::default(), directions }
    }

    /// How long to hold a datagram that arrives `now`; `None` drops it.
    pub fn delay_of(&mut self, direction: usize, now: Duration) -> Option<Duration> {
        let Impairment { loss, delay, jitter, reorder } = self.impairment;
        let (random, last) = &mut self.directions[direction];
        self.counts.seen += 1;
        if random.chance(loss) {
            self.counts.dropped += 1;
            return None;
        }
        let jitter = Duration::from_micros(random.below(jitter.as_micros() as u64 + 1));
        // A burst stays together, since each instant costs the shared clock a step.
        let jitter = if last.start == now { Duration::ZERO } else { jitter };
        *last = now..(now + delay + jitter).max(last.end);
        let mut hold = last.end - now;
        if random.chance(reorder) {
            self.counts.reordered += 1;
            hold += Duration::from_millis(5);
        }
        self.counts.delayed += u64::from(!hold.is_zero());
        Some(hold)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn departures(seed: u64, impairment: Impairment) -> (Vec<Option<Duration>>, PacketCounts) {
        let mut impairer = Impairer::new(seed, impairment);
        let arrivals = (0..2000).map(Duration::from_millis);
        (arrivals.map(|now| Some(now + impairer.delay_of(0, now)?)).collect(), impairer.counts)
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(32))]
        #[test]
        fn loss_is_seeded_counted_and_near_its_rate(seed: u64, loss in 0.0..1.0) {
            let impairment = Impairment { loss, ..Impairment::default() };
            let (times, counts) = departures(seed, impairment);
            assert_eq!(times, departures(seed, impairment).0);
            assert_eq!(times.iter().filter(|time| time.is_none()).count() as u64, counts.dropped);
            assert!((counts.dropped as f64 / 2000.0 - loss).abs() < 0.06);
        }

        #[test]
        fn only_reordering_changes_the_order(seed: u64, jitter in 0..50u64) {
            let jittery = Impairment { jitter: Duration::from_millis(jitter), ..Impairment::default() };
            assert!(departures(seed, jittery).0.is_sorted());
            assert!(!departures(seed, Impairment { reorder: 0.1, ..jittery }).0.is_sorted());
        }
    }
}
