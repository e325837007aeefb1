//! Counts what crosses a link. Pure.

/// What has crossed a link, apart from hot reloading and the services that are spared from faults.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Meter {
    /// A burst is all that was sent on one connection, in one direction, in one instant.
    pub bursts: u64,
    /// The most bursts a second that it has kept up for three seconds in a row.
    pub peak: u64,
    /// WebSockets and event streams.
    pub streams_opened: u64,
    /// The present second, and the bursts of it and of the two before it.
    recent: (u64, [u64; 3]),
}

impl Meter {
    pub(super) fn count_burst(&mut self, second: u64) {
        let (latest, counts) = &mut self.recent;
        for _ in 0..(second - std::mem::replace(latest, second)).min(3) {
            *counts = [0, counts[0], counts[1]];
        }
        counts[0] += 1;
        self.bursts += 1;
        self.peak = self.peak.max(counts.iter().copied().min().unwrap_or(0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_has_to_last() {
        let peak_of = |seconds: &[(u64, u64)]| {
            let mut meter = Meter::default();
            seconds.iter().for_each(|(second, count)| (0..*count).for_each(|_| meter.count_burst(*second)));
            meter.peak
        };
        assert_eq!(peak_of(&[(1, 900), (2, 900), (4, 900), (5, 900)]), 0);
        assert_eq!(peak_of(&[(1, 900), (2, 30), (3, 900), (4, 5)]), 30);
    }
}
