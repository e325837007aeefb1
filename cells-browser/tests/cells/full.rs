//! What only the `full` profile runs.

use std::path::PathBuf;

use crosswire::session::Client::Native;
use crosswire::{Verdict, cell, media, session};
use rstest::rstest;

#[path = "../../../cells-native/adapters/install.rs"]
mod install;

/// The whole product of the matrix. It goes through the command, which keeps engines warm from cell
/// to cell. Each network gets a folder of results of its own.
#[rstest]
fn six_engines_on(
    #[values("channels", "media")] suite: &str,
    #[values("lan", "lossy", "ipv6", "cone-nat", "symmetric-nat", "udp-blocked")] network: &str,
) {
    install::aiortc();
    install::node_datachannel();
    let out = PathBuf::from(std::env::var_os("CROSSWIRE_OUT").unwrap_or(env!("CARGO_TARGET_TMPDIR").into()));
    let mut matrix = crosswire::lab::own_command().unwrap();
    matrix.args(["matrix", "--suite", suite, "--engines", "all", "--network", network, "--out"]);
    matrix.arg(out.join(format!("full-{suite}-{network}")));
    assert!(matrix.current_dir(install::folder()).status().unwrap().success());
}

#[rstest]
#[case::frozen("frozen", "vp8", "the picture was frozen")]
#[case::black("black", "vp8", "is black or garbled")]
#[case::swapped("swapped", "remove-track", "is from sender 1, and not from 0")]
#[case::reordered("reordered", "vp8", "came after frame")]
#[case::silent("silent", "opus", "is silent")]
fn media_fails_through_a_relay_that_leaves_it(#[case] fault: &str, #[case] case: &str, #[case] reason: &str) {
    let mut command = install::aiortc();
    command.insert(1, install::folder().join("../../cells-browser/tests/cells/spoiling_relay.py"));
    command.push(fault.into());
    let (source, relay) = (media::Engine::built_in("chromium"), media::Engine::program("spoiling", command));
    cell(async |lab| Verdict::Fail.expect(media::run(lab, case, media::Network::Lan, &source, &relay).await, reason));
}

#[test]
fn a_mesh_of_thirty() {
    cell(async |lab| session::mesh(lab, &vec![Native; 30]).await);
}
