//! What the unit tests share.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Property tests draw the same cases on every run.
pub fn seeded_cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Gives `parse` damaged copies of `sample`. It must not panic. `cargo xtask soak fuzz` raises the count.
pub fn fuzz(sample: &[u8], parse: impl Fn(&[u8])) {
    #[rustfmt::skip]
    const AWKWARD: &[&str] = &[
        "", "0", "-1", "255", "65536", "4294967296", "18446744073709551615", "1e999", "NaN", "null", "\0", "\n", "\r\n",
        "\t", " ", "é", "😀", "\u{2028}", "\"", "\\", "/", "/*", "[", "]", "{", "}", ",", ":", "=",
    ];
    let excerpts = (any::<Index>(), 1..40usize, Just(sample.to_vec()))
        .prop_map(|(at, length, sample)| sample[at.index(sample.len())..].iter().copied().take(length).collect());
    let words = select(AWKWARD).prop_map(|word| word.as_bytes().to_vec());
    let piece = prop_oneof![3 => words, 2 => excerpts, 1 => prop::collection::vec(any::<u8>(), 1..3)];
    let edits = prop::collection::vec((any::<Index>(), prop_oneof![0..2usize, 0..30usize], piece), 1..4);

    let cases = std::env::var("CROSSWIRE_FUZZ_CASES").map_or(500, |cases| cases.parse().unwrap());
    let damaged = edits.prop_map(|edits| {
        edits.into_iter().fold(sample.to_vec(), |mut bytes, (at, removed, piece)| {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + removed), piece);
            bytes
        })
    });
    let survives = |bytes: Vec<u8>| {
        parse(&bytes);
        Ok(())
    };
    TestRunner::new(seeded_cases(cases)).run(&damaged, survives).unwrap();
}

/// Like [`fuzz`], for a parser of text.
pub fn fuzz_text(sample: &str, parse: impl Fn(&str)) {
    fuzz(sample.as_bytes(), |bytes| parse(&String::from_utf8_lossy(bytes)));
}
