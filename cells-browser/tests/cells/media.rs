//! Audio and video on a few pairs.

use crosswire::cell;
use crosswire::media::Network::{self, *};
use crosswire::media::{self, Engine};
use rstest::rstest;

#[rstest]
#[case::both_ways("both-ways", Lan, "chromium", "chromium")]
#[case::opus_through_turn("opus", SymmetricNat, "chromium", "webrtc-rs")]
#[case::h264("h264", Lan, "str0m", "chromium")]
#[case::glare("glare", Lan, "chromium", "webrtc-rs")]
#[case::loss("loss", Lan, "chromium", "str0m")]
#[case::firefox("vp8", Lan, "chromium", "firefox")]
#[case::key_frame_along_a_chain("key-frame", Lan, "webrtc-rs", "str0m")]
#[case::simulcast("simulcast", Lan, "chromium", "str0m")]
fn carries(#[case] case: &str, #[case] network: Network, #[case] offerer: &str, #[case] answerer: &str) {
    cell(async |lab| media::run(lab, case, network, &Engine::built_in(offerer), &Engine::built_in(answerer)).await);
}
