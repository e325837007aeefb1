//! Signal Fish rooms of native clients.

use crosswire::session::Client::{self, Native};
use crosswire::{cell, session};
use rstest::rstest;

#[rstest]
#[case::two(2)]
#[case::three(3)]
#[case::eight(8)]
fn mesh(#[case] size: usize) {
    cell(async |lab| session::mesh(lab, &vec![Native; size]).await);
}

#[test]
fn host_star() {
    cell(async |lab| session::host_star(lab, &[Native, Native, Native]).await);
}

#[test]
fn crippled_ice_falls_back_to_the_relay() {
    cell(async |lab| session::crippled_ice(lab, &[Native, Native, Native]).await);
}

#[test]
fn a_v2_member_floors_the_room() {
    cell(async |lab| session::v2_floor(lab, &[Native, Native, Native]).await);
}

#[test]
fn late_join() {
    cell(async |lab| session::late_join(lab, &[Native, Native, Native]).await);
}

#[test]
fn the_host_leaves_and_another_is_elected() {
    cell(async |lab| session::host_leaves(lab, &[Native, Native, Native]).await);
}

#[test]
fn a_member_reconnects_with_its_token() {
    cell(async |lab| session::reconnect(lab, &[Native, Native, Native]).await);
}

#[test]
fn a_half_open_member_loses_its_seat() {
    cell(async |lab| session::half_open_seat(lab, &[Native, Native, Native]).await);
}

#[test]
fn mid_handshake_close() {
    cell(async |lab| session::mid_handshake_close(lab, &Native).await);
}

/// Started as any other program would be: with core flags only, and held by the release file.
#[rstest]
#[case::creator(0)]
#[case::joiner(2)]
fn another_program_stands_in(#[case] seat: usize) {
    cell(async |lab| {
        let mut clients = [Native, Native, Native];
        clients[seat] = wrapped(r#"exec "$@""#);
        session::mesh(lab, &clients).await
    });
}

pub fn wrapped(script: &str) -> Client {
    Client::Program(crate::wrapped(script, ["peer", "native"]))
}
