//! Signal Fish rooms with browsers in them. The first client creates the room.

use crosswire::lab::Signal;
use crosswire::session::Client::{self, Browser, Native};
use crosswire::{cell, session};
use rstest::rstest;

#[rstest]
#[case::mixed(&[Native, Native, Browser])]
#[case::browser_pair(&[Browser, Browser, Native])]
#[case::all_browsers(&[Browser, Browser, Browser])]
#[case::eight(&[Native, Browser, Native, Native, Browser, Native, Native, Browser])]
fn mesh(#[case] clients: &[Client]) {
    cell(async |lab| session::mesh(lab, clients).await);
}

#[rstest]
#[case::browser_spoke(&[Native, Native, Browser])]
#[case::browser_host(&[Browser, Native, Native])]
fn host_star(#[case] clients: &[Client]) {
    cell(async |lab| session::host_star(lab, clients).await);
}

#[test]
fn crippled_ice_falls_back_to_the_relay() {
    cell(async |lab| session::crippled_ice(lab, &[Native, Native, Browser]).await);
}

#[rstest]
#[case::peer_reflexive(&[Native, Native, Browser], false)]
#[case::names_resolve(&[Native, Browser, Browser], true)]
fn mdns(#[case] clients: &[Client], #[case] resolve: bool) {
    cell(async |lab| session::mdns(lab, clients, resolve).await);
}

#[test]
fn a_v2_browser_floors_the_room() {
    cell(async |lab| session::v2_floor(lab, &[Native, Browser, Native]).await);
}

#[test]
fn a_browser_joins_late() {
    cell(async |lab| session::late_join(lab, &[Native, Native, Browser]).await);
}

#[test]
fn the_host_leaves_and_a_browser_may_be_elected() {
    cell(async |lab| session::host_leaves(lab, &[Native, Browser, Browser]).await);
}

#[test]
fn a_browser_reconnects_with_its_token() {
    cell(async |lab| session::reconnect(lab, &[Native, Native, Browser]).await);
}

#[test]
fn a_half_open_browser_loses_its_seat() {
    cell(async |lab| session::half_open_seat(lab, &[Native, Browser, Native]).await);
}

#[test]
fn mid_handshake_close() {
    cell(async |lab| session::mid_handshake_close(lab, &Browser).await);
}

#[rstest]
#[case::sigterm(Signal::SIGTERM)]
#[case::sigkill(Signal::SIGKILL)]
fn no_browser_outlives_its_client(#[case] signal: Signal) {
    cell(async |lab| session::teardown(lab, &Browser, signal).await);
}
