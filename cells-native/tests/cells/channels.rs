//! Data channels between native stacks: every case and network, on a few pairs.

use crosswire::cell;
use crosswire::channels::Network::{self, *};
use crosswire::channels::{self, Engine};
use rstest::rstest;

#[path = "../../adapters/install.rs"]
mod install;

fn run(case: &str, network: Network, offerer: &str, answerer: &str) {
    let engine = |name| match name {
        "aiortc" => Engine::program(name, install::aiortc()),
        "node-datachannel" => Engine::program(name, install::node_datachannel()),
        _ => Engine::built_in(name),
    };
    let (offerer, answerer) = (engine(offerer), engine(answerer));
    cell(async |lab| channels::run(lab, case, network, &offerer, &answerer).await);
}

macro_rules! cells {
    ($parameters:tt $($name:tt => $scenario:expr,)*) => {
        #[rstest]
        fn str0m_to_webrtc_rs(#[values($($name),*)] case: &str) {
            run(case, Lan, "str0m", "webrtc-rs");
        }
    };
}
crosswire::with_channels_cases!(cells);

#[rstest]
fn webrtc_rs_across(#[values(Lossy, Ipv6, ConeNat, SymmetricNat, UdpBlocked)] network: Network) {
    run("hello", network, "webrtc-rs", "webrtc-rs");
}

/// webrtc-rs hands the kernel many datagrams at once, and the wire must lose them one by one.
#[test]
fn loss_hits_a_sender_of_batches() {
    run("partial-loss", Lan, "webrtc-rs", "webrtc-rs");
}

#[rstest]
#[case::aiortc_to_webrtc_rs("hello", Lan, "aiortc", "webrtc-rs")]
#[case::node_datachannel_to_str0m("sizes", Lan, "node-datachannel", "str0m")]
#[case::node_datachannel_to_aiortc("first-message", SymmetricNat, "node-datachannel", "aiortc")]
fn adapters(#[case] case: &str, #[case] network: Network, #[case] offerer: &str, #[case] answerer: &str) {
    run(case, network, offerer, answerer);
}
