//! The audio suite: Opus over Media over QUIC, through the real relay, with every frame counted.
//!
//! [`run`] takes a case by name, and a [`Peer`] for each end.

mod contract;
mod oracle;
pub(crate) mod peer;
pub(crate) mod relay;
mod scenarios;
mod signal;
mod studio;
mod wav;

use anyhow::{Result, bail};

pub(crate) use self::contract::Flags;
use self::scenarios::{Change, Ends, MONO, STEREO};
pub use self::studio::Peer;
use crate::config::KnownFailure;
use crate::lab::Lab;

/// The names of the cases. `docs/audio.md` says what each must show.
pub const CASES: [&str; 25] = [
    "tone",
    "stereo",
    "three-listeners",
    "late-join",
    "mute",
    "hot-swap",
    "publisher-reconnect",
    "listener-reload",
    "loss-1",
    "loss-10",
    "long-groups-of-5",
    "long-groups-of-50",
    "real-time",
    "warm-up",
    "version-moq-lite-02",
    "version-moq-lite-03",
    "version-moq-lite-04",
    "version-moq-lite-05",
    "version-moq-lite-06",
    "version-moq-transport-17",
    "version-moq-transport-20",
    "version-mismatch",
    "unknown-track",
    "wrong-fingerprint",
    "goaway",
];

/// Whether `case` has a publisher at all.
pub(crate) fn has_publisher(case: &str) -> bool {
    !["version-mismatch", "wrong-fingerprint"].contains(&case)
}

/// Runs one of the [`CASES`].
pub async fn run(lab: &Lab, case: &str, publisher: &Peer, listener: &Peer) -> Result<()> {
    let name =
        |peer: &Peer| if let Peer::Program(_) = peer { "own".into() } else { format!("{peer:?}").to_lowercase() };
    run_as(lab, &format!("audio-{case}-{}-to-{}", name(publisher), name(listener)), &[], case, publisher, listener)
        .await
}

/// Like [`run`], under the name that known failures are listed by.
pub(crate) async fn run_as(
    lab: &Lab,
    cell: &str,
    own: &[KnownFailure],
    case: &str,
    publisher: &Peer,
    listener: &Peer,
) -> Result<()> {
    let ends = Ends { lab, publisher, listener };
    let outcome = match case {
        "tone" => ends.broadcast(5, MONO, &["--speed", "20"]).await,
        "stereo" => ends.broadcast(5, STEREO, &["--speed", "20"]).await,
        "three-listeners" => ends.three_listeners().await,
        "late-join" => ends.late_join().await,
        "mute" => ends.mute().await,
        "hot-swap" => ends.survive(Change::HotSwap).await,
        "publisher-reconnect" => ends.survive(Change::PublisherReconnect).await,
        "listener-reload" => ends.survive(Change::ListenerReload).await,
        "loss-1" => ends.loss(0.01).await,
        "loss-10" => ends.loss(0.1).await,
        "long-groups-of-5" => ends.broadcast(60, MONO, &["--speed", "20"]).await,
        "long-groups-of-50" => ends.broadcast(60, MONO, &["--speed", "20", "--group-frames", "50"]).await,
        "real-time" => ends.broadcast(2, MONO, &[]).await,
        // Short, and a group for each frame, so that the very first packet is judged on its own.
        "warm-up" => ends.broadcast(1, MONO, &["--speed", "10", "--group-frames", "1"]).await,
        "version-mismatch" => ends.version_mismatch().await,
        "unknown-track" => ends.unknown_track().await,
        "wrong-fingerprint" => ends.wrong_fingerprint().await,
        "goaway" => ends.goaway().await,
        _ => match case.strip_prefix("version-") {
            Some(version) => ends.version(version).await,
            None => bail!("there is no audio case {case:?}; choose from {}", CASES.join(", ")),
        },
    };
    lab.allow_for_known_failures(cell, own, outcome)
}
