//! Audio with Chromium at one end or at both.

use crosswire::audio::Peer::{self, Chromium, Native};
use crosswire::{audio, cell};
use rstest::rstest;

macro_rules! cells {
    ($parameters:tt $($name:tt => $scenario:expr,)*) => {
        #[rstest]
        #[case::native_to_chromium(Native, Chromium)]
        #[case::chromium_to_native(Chromium, Native)]
        #[case::chromium_to_chromium(Chromium, Chromium)]
        fn from(#[case] publisher: Peer, #[case] listener: Peer, #[values($($name),*)] case: &str) {
            cell(async |lab| audio::run(lab, case, &publisher, &listener).await);
        }
    };
}
crosswire::with_audio_cases!(cells);
