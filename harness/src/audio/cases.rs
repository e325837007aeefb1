//! The table of cases, and running one by its name.

use anyhow::Result;

use super::broadcast::Peer;
use super::scenarios::{Change, Ends, MONO, STEREO};
use crate::config::KnownFailure;
use crate::lab::{Lab, define_cases};
use crate::tools::Tool;

/// Hands the table to another macro. The cells use it too, so that a new row is tested at once.
#[doc(hidden)]
#[macro_export]
macro_rules! with_audio_cases {
    ($then:ident) => {
        $then! {
            (ends: Ends<'_>)
            "tone" => ends.broadcast(5, MONO, &["--speed", "20"]),
            "stereo" => ends.broadcast(5, STEREO, &["--speed", "20"]),
            "three-listeners" => ends.three_listeners(),
            "late-join" => ends.late_join(),
            "mute" => ends.mute(),
            "hot-swap" => ends.survive(Change::HotSwap),
            "publisher-reconnect" => ends.survive(Change::PublisherReconnect),
            "listener-reload" => ends.survive(Change::ListenerReload),
            "loss-1" => ends.loss(0.01),
            "loss-10" => ends.loss(0.1),
            "long-groups-of-5" => ends.broadcast(60, MONO, &["--speed", "20"]),
            "long-groups-of-50" => ends.broadcast(60, MONO, &["--speed", "20", "--group-frames", "50"]),
            "real-time" => ends.broadcast(2, MONO, &[]),
            // Short, and a group for each frame, so that the very first packet is judged on its own.
            "warm-up" => ends.broadcast(1, MONO, &["--speed", "10", "--group-frames", "1"]),
            "version-moq-lite-02" => ends.version("moq-lite-02"),
            "version-moq-lite-03" => ends.version("moq-lite-03"),
            "version-moq-lite-04" => ends.version("moq-lite-04"),
            "version-moq-lite-05" => ends.version("moq-lite-05"),
            "version-moq-lite-06" => ends.version("moq-lite-06"),
            "version-moq-transport-17" => ends.version("moq-transport-17"),
            "version-moq-transport-20" => ends.version("moq-transport-20"),
            "version-mismatch" => ends.version_mismatch(),
            "unknown-track" => ends.unknown_track(),
            "wrong-fingerprint" => ends.wrong_fingerprint(),
            "goaway" => ends.goaway(),
        }
    };
}

with_audio_cases!(define_cases);

/// Whether `case` has a publisher at all.
pub(crate) fn has_publisher(case: &str) -> bool {
    !["version-mismatch", "wrong-fingerprint"].contains(&case)
}

/// Runs one of the [`CASES`].
pub async fn run(lab: &Lab, case: &str, publisher: &Peer, listener: &Peer) -> Result<()> {
    let name = |peer: &Peer| match peer {
        Peer::Native => "native",
        Peer::Chromium => "chromium",
        Peer::Program(_) => "own",
    };
    run_as(lab, case, [publisher, listener].map(|peer| (name(peer), peer)), &[]).await
}

/// Like [`run`], for a publisher and a listener with the names that known failures list them by.
pub(crate) async fn run_as(lab: &Lab, case: &str, ends: [(&str, &Peer); 2], own: &[KnownFailure]) -> Result<()> {
    let [(from, publisher), (to, listener)] = ends;
    let mut roles = vec![(from, "publisher"), (to, "listener")];
    let in_chromium = roles.clone().into_iter().zip(ends).filter(|(_, (_, peer))| **peer == Peer::Chromium);
    roles.extend(in_chromium.map(|((_, role), _)| (Tool::MoqLibrary.name(), role)));
    let outcome = play(case, Ends { lab, publisher, listener }).await;
    lab.allow_for_known_failures(&format!("audio-{case}-{from}-to-{to}"), &roles, own, outcome)
}
