//! What only the `full` profile runs.

use std::path::PathBuf;

use crosswire::session::Client::Native;
use crosswire::{cell, session};
use rstest::rstest;

#[path = "../../../cells-native/adapters/install.rs"]
mod install;

/// The whole product of the matrix. It goes through the command, which keeps engines warm from cell
/// to cell. Each network gets a folder of results of its own.
#[rstest]
fn six_engines_on(#[values("lan", "lossy", "ipv6", "cone-nat", "symmetric-nat", "udp-blocked")] network: &str) {
    install::aiortc();
    install::node_datachannel();
    let out = PathBuf::from(std::env::var_os("CROSSWIRE_OUT").unwrap_or(env!("CARGO_TARGET_TMPDIR").into()));
    let mut matrix = crosswire::lab::own_command().unwrap();
    matrix.args(["matrix", "--engines", "all", "--network", network, "--out"]).arg(out.join(format!("full-{network}")));
    assert!(matrix.current_dir(install::folder()).status().unwrap().success());
}

#[test]
fn a_mesh_of_thirty() {
    cell(async |lab| session::mesh(lab, &vec![Native; 30]).await);
}
