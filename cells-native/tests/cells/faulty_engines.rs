//! Each case of the channels suite fails on an engine that has the fault which it looks for.

use std::time::SystemTime;

use crosswire::channels::{self, Engine, Network};
use crosswire::{Verdict, cell};
use rstest::rstest;

/// Edits that `sed` makes to webrtc-rs's commands, and to its events.
type Fault = (&'static str, &'static str);

const DROPS_THE_FIRST_MESSAGE: Fault = ("", r#"0,/"event":"message"/{//d}"#);
const TRUNCATES: Fault = ("", r#"s/("text":"[a-z]{100})[a-z]+/\1/"#);
const REORDERS: Fault = ("", r#"0,/"base64"/{//{N;s/(.*)\n(.*)/\2\n\1/}}"#);
const DOUBLES: Fault = ("", r#"/"base64"/p"#);
const HIDES_A_CLOSE: Fault = ("", r#"/"event":"closed"/d"#);

/// Runs `case` with a sound offerer and a faulty answerer.
fn against(case: &str, (commands, events): Fault, verdict: Verdict, reason: &str) {
    let script = format!(r#"stdbuf -oL sed -E '{commands}' | "$@" | stdbuf -oL sed -E '{events}'"#);
    let faulty = Engine::program("faulty", crate::wrapped(&script, ["engine", "webrtc-rs"]));
    cell(async |lab| {
        // Also for the cases that run on real time, so that waiting for what never comes is quick.
        lab.require_namespaces("the shared clock")?;
        lab.fast_forward(SystemTime::now())?;
        verdict.expect(channels::run(lab, case, Network::Lan, &Engine::built_in("str0m"), &faulty).await, reason)
    });
}

#[rstest]
#[case::hello("hello", DROPS_THE_FIRST_MESSAGE, "stopped at data")]
#[case::first_message("first-message", DROPS_THE_FIRST_MESSAGE, "(\"first\") to reach")]
#[case::sizes("sizes", TRUNCATES, "but a text of 100 bytes")]
#[case::ordered_loss("ordered-loss", REORDERS, "out of order")]
#[case::unordered_loss("unordered-loss", DOUBLES, "a message twice")]
#[case::partial_loss("partial-loss", ("", r#"s/"max_retransmits":0/"max_retransmits":null/"#), "sees the channel as")]
#[case::negotiated("negotiated", (r#"s/"negotiated":7/"negotiated":9/"#, ""), "stopped at data")]
#[case::many_channels("many-channels", ("", r#"/"open".*"channel-98"/d"#), "100 channels to open")]
#[case::close_reuse("close-reuse", HIDES_A_CLOSE, "to see the close")]
#[case::bulk("bulk", REORDERS, "stopped at data: expected a binary message")]
#[case::trickle("trickle", (r#"/"op":"candidate"/d"#, r#"/"candidate":\{/d"#), "stopped at ICE")]
#[case::no_trickle("no-trickle", ("", r#"/"candidate":null/d"#), "stopped at signaling")]
#[case::end_null("end-null", (r#"s/"candidate":null/"candidate":{"candidate":"null"}/"#, ""), "reported an error")]
#[case::end_empty("end-empty", (r#"s/"candidate":""/"candidate":"none"/"#, ""), "reported an error")]
#[case::mdns("mdns", (r#"/\.local/s/candidate:.*typ/broken/"#, ""), "reported an error")]
#[case::ice_restart("ice-restart", (r#"/"op":"accept"/{x;/./{x;d};s/^/seen/;x}"#, ""), "the second answer")]
#[case::glare("glare", (r#"/"op":"rollback"/d"#, ""), "stopped at")]
#[case::idle("idle", ("", r#"/"event":"message"/a{"event":"state","pc":4,"state":"failed"}"#), "an idle connection dropped")]
#[case::vanish("vanish", ("", "/disconnected|failed/d"), "did not notice")]
fn fails(#[case] case: &str, #[case] fault: Fault, #[case] reason: &str) {
    against(case, fault, Verdict::Fail, reason);
}

#[rstest]
#[case::logs_on_stdout(
    "2ilistening",
    Verdict::Fail,
    "Logs belong on stderr: see docs/engine-protocol.md\n    listening"
)]
#[case::leaves_out_a_field(r#"s/"kind":"answer",//"#, Verdict::Fail, "missing field `kind`")]
#[case::misnames_a_payload(r#"s/"text":/"data":/"#, Verdict::Fail, "needs `text` or `base64`")]
#[case::closes_a_channel_unopened(
    r#"s/"event":"open"/"event":"closed"/"#,
    Verdict::Fail,
    "closed \"main\" before it opened"
)]
#[case::speaks_another_version(r#"s/"protocol":1/"protocol":2/"#, Verdict::Error, "speaks version 2")]
#[case::lacks_a_capability(r#"s/"negotiated",//"#, Verdict::Unsupported, "lacks \"negotiated\"")]
fn an_adapter_that(#[case] events: &'static str, #[case] verdict: Verdict, #[case] reason: &str) {
    against("negotiated", ("", events), verdict, reason);
}

#[test]
fn a_failure_names_its_layer_and_leaves_its_evidence() {
    let script = r#""$@" | sed -u -E 's/(fingerprint:sha-256 )..:..:../\100:00:00/'"#;
    let impostor = Engine::program("impostor", crate::wrapped(script, ["engine", "webrtc-rs"]));
    cell(async |lab| {
        lab.require_namespaces("a packet capture")?;
        let outcome = channels::run(lab, "trickle", Network::Lan, &Engine::built_in("webrtc-rs"), &impostor).await;
        Verdict::Fail.expect(outcome, "stopped at DTLS")?;
        let read = |file| std::fs::read(lab.journal().folder().unwrap().join(file)).unwrap();
        let has = |file, part: &[u8]| read(file).windows(part.len()).any(|window| window == part);
        assert!(
            has("offerer.sdp", b"a=ice-ufrag")
                && has("answerer.sdp", b"00:00:00")
                && has("answerer-ice.json", b"typ host")
        );
        // STUN's magic cookie.
        assert!(has("capture.pcap", b"\x21\x12\xa4\x42"));
        Ok(())
    });
}

#[test]
fn an_adapter_that_stops_reading_is_ended() {
    let deaf =
        Engine::program("deaf", crate::wrapped(r#"{ sed -u '/"base64"/Q'; sleep 999; } | "$@""#, ["engine", "str0m"]));
    cell(async |lab| {
        lab.require_namespaces("the shared clock")?;
        lab.fast_forward(SystemTime::now())?;
        Verdict::Fail.expect(channels::run(lab, "bulk", Network::Lan, &deaf, &deaf).await, "did not read its stdin")
    });
}

#[test]
fn sending_past_the_limit_that_the_peer_gave_fails() {
    let engine = |name, script| Engine::program(name, crate::wrapped(script, ["engine", "webrtc-rs"]));
    let modest = engine("modest", r#""$@" | sed -u -E 's/(max-message-size:)[0-9]+/\120000/'"#);
    let heedless = engine("heedless", r#"sed -u -E 's/(max-message-size:)20000/\1262144/' | "$@""#);
    cell(async |lab| {
        let outcome = channels::run(lab, "sizes", Network::Lan, &modest, &heedless).await;
        Verdict::Fail.expect(outcome, "past its peer's limit of 20000")
    });
}
