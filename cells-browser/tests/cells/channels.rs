//! Data channels with a browser at one end or at both: every case and network, on a few pairs.

use crosswire::cell;
use crosswire::channels::Network::{self, *};
use crosswire::channels::{self, Engine};
use rstest::rstest;

fn run(case: &str, network: Network, offerer: &str, answerer: &str) {
    cell(async |lab| channels::run(lab, case, network, &Engine::built_in(offerer), &Engine::built_in(answerer)).await);
}

macro_rules! cells {
    ($parameters:tt $($name:tt => $scenario:expr,)*) => {
        #[rstest]
        fn webrtc_rs_to_chromium(#[values($($name),*)] case: &str) {
            run(case, Lan, "webrtc-rs", "chromium");
        }
    };
}
crosswire::with_channels_cases!(cells);

#[rstest]
fn chromium_to_webrtc_rs_across(#[values(Lossy, Ipv6, ConeNat, SymmetricNat, UdpBlocked)] network: Network) {
    run("hello", network, "chromium", "webrtc-rs");
}

#[rstest]
#[case::chromium_to_chromium("hello", "chromium", "chromium")]
#[case::chromium_to_str0m("ice-restart", "chromium", "str0m")]
#[case::firefox_to_chromium("hello", "firefox", "chromium")]
#[case::str0m_to_firefox("vanish", "str0m", "firefox")]
fn other_pairs(#[case] case: &str, #[case] offerer: &str, #[case] answerer: &str) {
    run(case, Lan, offerer, answerer);
}
