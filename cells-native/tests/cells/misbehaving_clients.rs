//! Each oracle of the session suite fails on a client that breaks its promise.

use crosswire::lab::Signal;
use crosswire::session::Client::{self, Native};
use crosswire::{Verdict, cell, session};
use rstest::rstest;

use crate::session::wrapped;

/// The real client, with its events rewritten by an awk program. It still claims success.
fn lying(awk: &str) -> Client {
    wrapped(&format!(r#"set -o pipefail; "$@" | while IFS= read -r line; do awk '{awk} 1' <<< "$line"; done"#))
}

#[rstest]
#[case::skips_authentication("/authenticated/ { next }", "handshake")]
#[case::reports_an_error(
    r#"/game_starting/ { print "{\"event\":\"error\",\"message\":\"oops\"}" }"#,
    "errors: expected [], saw [\"oops\"]"
)]
#[case::gets_two_plans("/session_plan/ { print }", "2 plans instead of 1")]
#[case::uses_a_stun_server(r#"{ sub(/servers_count":0/, "servers_count\":1") }"#, "ICE servers")]
#[case::swaps_its_role(
    r#"{ sub(/initiate":true/, "initiate\":false") || sub(/initiate":false/, "initiate\":true") }"#,
    "roles"
)]
#[case::offers_twice("/signal_sent/ && /offer|answer/ { print }", "offers and answers")]
#[case::never_pairs("/p2p_pair_connected/ { next }", "connected pairs")]
#[case::opens_one_channel("/channel_open/ && /unreliable/ { next }", "open channels")]
#[case::sends_nothing("/channel_message_sent/ { next }", "sent messages")]
#[case::garbles_a_message(r#"/"channel_message"/ { sub(/seq/, "qes") }"#, "received messages")]
#[case::denies_its_pairs(r#"/transport_status_sent/ { sub(/true/, "false") }"#, "own transport status")]
#[case::falls_back_needlessly(r#"/transport_status_sent/ { print "{\"event\":\"fallback_engaged\"}" }"#, "fallback")]
#[case::hears_no_status("/peer_transport_status/ { next }", "peers' transport statuses")]
#[case::loses_the_relay("/game_data_received/ { next }", "relayed payloads received")]
#[case::leaves_without_a_word("/exiting/ { next }", "`exiting`")]
#[case::logs_to_stdout(r#"/room_joined/ { print "joined!" }"#, "Logs belong on stderr")]
fn in_a_mesh(#[case] awk: &str, #[case] reason: &str) {
    cell(async |lab| Verdict::Fail.expect(session::mesh(lab, &[Native, lying(awk)]).await, reason));
}

#[rstest]
#[case::crashes("echo out of luck >&2; exit 7", "out of luck")]
#[case::exits_with_the_wrong_code(r#""$@"; exit 1"#, "should exit with 0")]
fn as_a_process(#[case] script: &str, #[case] reason: &str) {
    cell(async |lab| Verdict::Fail.expect(session::mesh(lab, &[Native, wrapped(script)]).await, reason));
}

#[test]
fn a_silent_client_times_out_with_what_came_instead() {
    cell(async |lab| {
        lab.fast_forward(std::time::SystemTime::now())?;
        let silent = wrapped(r#"echo '{"event":"connected"}'; exec sleep 1000"#);
        let reason = r#"waiting for room_created from A; instead A last printed {"event":"connected"}"#;
        Verdict::Fail.expect(session::mesh(lab, &[silent, Native]).await, reason)
    });
}

#[test]
fn a_spoke_names_the_wrong_host() {
    let awk = r#"{ sub(/"host":"/, "\"host\":\"x") }"#;
    cell(async |lab| Verdict::Fail.expect(session::host_star(lab, &[Native, lying(awk)]).await, "names the host"));
}

#[test]
fn a_crippled_client_hides_its_fallback() {
    let awk = "/fallback_engaged/ { next }";
    cell(async |lab| {
        Verdict::Fail.expect(session::crippled_ice(lab, &[Native, Native, lying(awk)]).await, "engaged 0 times")
    });
}

#[test]
fn a_v2_client_signals() {
    let awk = r#"/game_starting/ { print "{\"event\":\"signal_sent\",\"to\":\"x\",\"kind\":\"offer\"}" }"#;
    cell(async |lab| Verdict::Fail.expect(session::v2_floor(lab, &[Native, lying(awk)]).await, "relay floor"));
}

#[test]
fn a_late_joiner_is_replayed_to() {
    let awk = r#"/session_plan/ { print "{\"event\":\"game_data_received\",\"from\":\"x\",\"payload\":1}" }"#;
    cell(async |lab| {
        Verdict::Fail.expect(session::late_join(lab, &[Native, Native, lying(awk)]).await, "relayed payloads received")
    });
}

#[test]
fn a_returning_client_has_a_new_id() {
    let awk = r#"/"reconnected"/ { sub(/player_id":"/, "player_id\":\"x") }"#;
    cell(async |lab| Verdict::Fail.expect(session::reconnect(lab, &[Native, lying(awk)]).await, "old id"));
}

#[test]
fn a_close_is_reported_twice() {
    cell(async |lab| {
        Verdict::Fail.expect(session::mid_handshake_close(lab, &lying(r#"/"error"/ { print }"#)).await, "once")
    });
}

#[test]
fn a_child_outlives_its_client() {
    cell(async |lab| {
        lab.fast_forward(std::time::SystemTime::now())?;
        let leaky = wrapped(r#"set -m; sleep 1000 >/dev/null 2>&1 & exec "$@""#);
        Verdict::Fail.expect(session::teardown(lab, &leaky, Signal::SIGKILL).await, "outlived")
    });
}
