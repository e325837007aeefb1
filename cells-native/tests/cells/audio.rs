//! Audio between native peers, and the oracle at work on real ones that misbehave.

use crosswire::audio::Peer::{self, Native};
use crosswire::{Verdict, audio, cell};
use rstest::rstest;

macro_rules! cells {
    ($parameters:tt $($name:tt => $scenario:expr,)*) => {
        #[rstest]
        fn native_to_native(#[values($($name),*)] case: &str) {
            cell(async |lab| audio::run(lab, case, &Native, &Native).await);
        }
    };
}
crosswire::with_audio_cases!(cells);

fn wrapped(script: &str) -> Peer {
    Peer::Program(crate::wrapped(script, ["audio", "native"]))
}

#[test]
fn another_program_stands_in() {
    cell(async |lab| audio::run(lab, "stereo", &wrapped(r#"exec "$@""#), &wrapped(r#"exec "$@""#)).await);
}

/// On the shared clock, so that waiting for what never comes is quick.
#[rstest]
#[case::never_comes(
    r#"echo '{"event":"connected","version":"","transport":"webtransport"}'; read _"#,
    "`subscribed` from listener"
)]
#[case::uses_another_transport(r#""$@" | sed -u s/webtransport/websocket/"#, "not WebTransport")]
#[case::sends_less_than_it_says(
    r#"sed -u 's/send 250/send 125\nskip 120\nsend 5/' | "$@" | sed -u '/frames/p'"#,
    "130 of 250 frames came; missing: 125-244"
)]
fn a_publisher_that(#[case] script: &str, #[case] reason: &str) {
    cell(async |lab| {
        lab.fast_forward(std::time::SystemTime::now())?;
        Verdict::Fail.expect(audio::run(lab, "tone", &wrapped(script), &Native).await, reason)
    });
}

#[test]
fn a_listener_that_swaps_its_channels_leaves_what_it_heard() {
    // One sample dropped from the front of the data, and one added at its end.
    let swap = r#"wav=${@: -1}; "$@" | while read -r line; do
        case $line in *decoded*) { head -c 44 "$wav"; tail -c +47 "$wav"; printf 00; } >"$wav.new"; mv "$wav.new" "$wav";; esac
        echo "$line"; done"#;
    cell(async |lab| {
        Verdict::Fail
            .expect(audio::run(lab, "stereo", &Native, &wrapped(swap)).await, "peaks at 660.0 Hz instead of 440")?;
        let evidence = lab.journal().folder().unwrap();
        assert!(evidence.join("listener-1.wav").exists() && evidence.join("listener-1-spectrogram.png").exists());
        Ok(())
    });
}
