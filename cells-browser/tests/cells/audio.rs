//! Audio with Chromium at one end or at both.

use crosswire::audio::Peer::{self, Chromium, Native};
use crosswire::{audio, cell};
use rstest::rstest;

#[rstest]
#[case::native_to_chromium(Native, Chromium)]
#[case::chromium_to_native(Chromium, Native)]
#[case::chromium_to_chromium(Chromium, Chromium)]
fn from(
    #[case] publisher: Peer,
    #[case] listener: Peer,
    #[values(
        "tone",
        "stereo",
        "three-listeners",
        "late-join",
        "mute",
        "hot-swap",
        "publisher-reconnect",
        "listener-reload",
        "loss-1",
        "loss-10",
        "long-groups-of-5",
        "long-groups-of-50",
        "real-time",
        "warm-up",
        "version-moq-lite-02",
        "version-moq-lite-03",
        "version-moq-lite-04",
        "version-moq-lite-05",
        "version-moq-lite-06",
        "version-moq-transport-17",
        "version-moq-transport-20",
        "unknown-track",
        "goaway"
    )]
    case: &str,
) {
    cell(async |lab| audio::run(lab, case, &publisher, &listener).await);
}

#[rstest]
fn chromium_is_refused(#[values("version-mismatch", "wrong-fingerprint")] case: &str) {
    cell(async |lab| audio::run(lab, case, &Native, &Chromium).await);
}
