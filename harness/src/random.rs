//! The one source of seeded randomness: SplitMix64.
//!
//! It is written out here because a seed must mean the same run on every platform and in every
//! release, which no crate promises for its sampling methods.

use sha2::{Digest, Sha256};

#[derive(Clone, Debug)]
pub(crate) struct Random(u64);

impl Random {
    /// An independent stream for each `purpose` of one seed.
    pub fn new(seed: u64, purpose: &str) -> Self {
        let hash = Sha256::new().chain_update(seed.to_le_bytes()).chain_update(purpose).finalize();
        Self(u64::from_le_bytes(hash[..8].try_into().expect("a hash has 32 bytes")))
    }

    /// A stream that depends on this one's state and on `key`, and leaves this one as it is.
    pub fn fork(&self, key: u64) -> Self {
        Self(Self(self.0 ^ key).next())
    }

    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A number from 0 up to, but not including, `bound`.
    pub fn below(&mut self, bound: u64) -> u64 {
        scaled(self.next(), bound)
    }

    /// A number from `low` to `high`, as likely to have few digits as many. No float decides it, as platforms differ.
    pub fn on_log_scale(&mut self, low: u64, high: u64) -> u64 {
        let (low, high) = (low.clamp(1, high.max(1)), high.max(1));
        loop {
            let start = low << self.below(u64::from((high / low).ilog2()) + 1);
            let number = start + self.below(start);
            if number <= high {
                return number;
            }
        }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// The index of one of `weights`, with odds in proportion. `None` if all are 0.
    pub fn weighted(&mut self, weights: impl Iterator<Item = u64> + Clone) -> Option<usize> {
        place_among(self.next(), weights)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        (self.below(1 << 32) as f64) < probability * (1u64 << 32) as f64
    }
}

fn scaled(bits: u64, bound: u64) -> u64 {
    ((u128::from(bits) * u128::from(bound)) >> 64) as u64
}

/// The index of the one of `weights` that `bits` falls on. `None` if all are 0.
pub(crate) fn place_among(bits: u64, weights: impl Iterator<Item = u64> + Clone) -> Option<usize> {
    let mut ticket = scaled(bits, weights.clone().sum());
    weights.into_iter().position(|weight| ticket.checked_sub(weight).map(|rest| ticket = rest).is_none())
}

/// Two numbers that any stretch of seeds spreads evenly, alone and as a pair, where chance would leave gaps.
/// They are multiples of the fractions of the golden ratio and of the root of 2.
pub(crate) fn spread(seed: u64) -> [u64; 2] {
    [0x9e37_79b9_7f4a_7c15, 0x6a09_e667_f3bc_c909].map(|fraction| seed.wrapping_mul(fraction))
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_the_published_splitmix64_sequence() {
        let mut random = super::Random(0);
        assert_eq!([random.next(), random.next()], [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
    }
}
