//! Calls, peer to peer and through Janus.

use std::time::Duration;

use crosswire::chaos::{Plan, Scenario};
use crosswire::config::Config;
use crosswire::{Verdict, cell};
use rstest::rstest;
use serde_json::{Value, json};

use crate::{config, in_package, run, varied};

const CALL: &str = "apps/call/crosswire.toml";
pub const ROOM: &str = "apps/room/crosswire.toml";

fn expect(mut config: Config, steps: Value, settle_seconds: u64, complaint: Option<&str>) {
    config.app.as_mut().unwrap().settle = Duration::from_secs(settle_seconds);
    let plan = Plan::new(1, Scenario::Steps(serde_json::from_value(steps).unwrap()));
    cell(async |lab| match (run(lab, &config, plan).await, complaint) {
        (outcome, Some(complaint)) => Verdict::Fail.expect(outcome, complaint),
        (outcome, None) => outcome,
    });
}

pub fn reload() -> Value {
    json!([{ "do": "reload", "device": "A" }])
}

/// Long enough for ICE to give up.
pub fn outage() -> Value {
    json!([{ "do": "offline", "device": "A", "sockets": "cut" }, { "do": "wait", "ms": 40_000 }])
}

pub fn steps_tell_a_bug_from_health(app: &str, bug: &str, steps: Value, is_planted: bool) {
    let config = varied(config(app), "bug=none", &format!("bug={}", if is_planted { bug } else { "none" }));
    expect(config, steps, 30, is_planted.then_some("after the calm, "));
}

#[rstest]
fn a_call_comes_back_after_an_outage_only_with_an_ice_restart(#[values(true, false)] is_planted: bool) {
    steps_tell_a_bug_from_health(CALL, "no-ice-restart", outage(), is_planted);
}

#[test]
fn a_microphone_outlasts_a_sleep_just_after_it_opened() {
    expect(config(CALL), json!([{ "do": "sleep", "device": "A" }, { "do": "wait", "ms": 22_000 }]), 25, None);
}

#[test]
fn a_player_outlasts_a_freeze() {
    expect(config(CALL), json!([{ "do": "hide", "device": "A" }, { "do": "freeze", "device": "A" }]), 5, None);
}

#[test]
fn a_stale_track_is_a_failure() {
    steps_tell_a_bug_from_health(CALL, "stale-video", reload(), true);
}

#[test]
fn a_room_takes_a_member_back() {
    steps_tell_a_bug_from_health(ROOM, "none", reload(), false);
}

#[rstest]
#[case::paused(1, "A plays no picture or sound from B")]
#[case::detached(2, "A plays no picture")]
#[case::muted(3, "A plays no sound from B")]
fn what_the_page_does_not_play_is_a_failure(#[case] step: u32, #[case] complaint: &str) {
    let mut config = config(CALL);
    config.app.as_mut().unwrap().hooks = in_package("tests/call/hooks.js");
    expect(config, json!([{ "do": "act", "device": "A", "step": step }]), 5, Some(complaint));
}
