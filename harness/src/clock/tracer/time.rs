//! Times as system calls give and take them, in nanoseconds.

use std::sync::atomic::Ordering::SeqCst;

use crate::clock::shared_memory::{SECOND, SharedPage, UPTIME};

/// A bit for each id of a clock that shows the date, and for each that follows the lab at all.
/// The others count CPU time.
pub const DATE_CLOCKS: u32 = 1 | 1 << 5 | 1 << 8 | 1 << 11;
pub const LAB_CLOCKS: u32 = DATE_CLOCKS | 1 << 1 | 1 << 4 | 1 << 6 | 1 << 7 | 1 << 9;

/// Reads of one unchanged time after which a process counts as waiting for it to change.
pub const SPIN_READS: u32 = 50_000;
/// The call with which it then says so. The kernel has none of this number.
pub const SPIN_CALL: i64 = 4000;

/// What the second field of a time counts, in nanoseconds.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Nanos = 1,
    Micros = 1000,
}

impl Unit {
    /// `None` for a time that the kernel would refuse.
    pub fn decode(self, [seconds, fraction]: [i64; 2]) -> Option<u64> {
        let fraction = u64::try_from(fraction).ok().filter(|count| self == Self::Micros || *count < SECOND)?;
        let nanos =
            u64::try_from(seconds).ok()?.saturating_mul(SECOND).saturating_add(fraction.saturating_mul(self as u64));
        // Leaves room for any sum.
        Some(nanos.min(i64::MAX as u64))
    }

    pub fn encode(self, nanos: u64) -> [i64; 2] {
        [(nanos / SECOND) as i64, (nanos % SECOND / self as u64) as i64]
    }
}

pub fn is_among(clocks: u32, id: u64) -> bool {
    clocks.checked_shr(id as u32).is_some_and(|bits| bits & 1 == 1)
}

impl SharedPage {
    pub(super) fn time(&self) -> u64 {
        self.now.load(SeqCst)
    }

    pub(super) fn origin(&self, is_date: bool) -> u64 {
        if is_date { self.epoch.load(SeqCst) } else { UPTIME }
    }

    /// The lab time at which a time-out ends. Dates and uptimes lie decades apart, so its clock need not be known.
    pub(super) fn deadline(&self, timeout: u64, is_absolute: bool) -> u64 {
        if is_absolute {
            timeout.saturating_sub(self.origin(timeout > 500_000_000 * SECOND))
        } else {
            self.time() + timeout
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(256))]
        #[test]
        fn a_time_reads_back_and_none_overflows(nanos in 0..i64::MAX as u64, any: [i64; 2]) {
            assert_eq!(Unit::Nanos.decode(Unit::Nanos.encode(nanos)), Some(nanos));
            assert_eq!(Unit::Micros.decode(Unit::Micros.encode(nanos)), Some(nanos / 1000 * 1000));
            assert!(Unit::Micros.decode(any).is_none_or(|time| time <= i64::MAX as u64));
        }
    }
}
