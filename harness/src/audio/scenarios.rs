//! What each audio case does, and must show.

use std::net::Ipv4Addr;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::contract::Event;
use super::oracle::{Stretch, frame_at};
use super::signal::tones;
use super::studio::{Options, Peer, Studio, frames};
use crate::journal::{Verdict, require};
use crate::lab::{Host, Impairment, Lab, UdpLink};

/// Frames in a second.
pub(super) const SECOND: u64 = 50;
pub(super) const MONO: &[u32] = &[440];
pub(super) const STEREO: &[u32] = &[440, 660];
/// What follows a change, so that the audio after it can't be mistaken for the audio before.
const NEW_TONE: &[u32] = &[880];
const GROUP: u64 = 5;

fn fast() -> Options {
    Options::flags(&["--speed", "20"])
}

/// The two ends of a case.
pub(super) struct Ends<'a> {
    pub lab: &'a Lab,
    pub publisher: &'a Peer,
    pub listener: &'a Peer,
}

impl Ends<'_> {
    /// One publisher of `parts`, and one listener that is subscribed before it starts.
    async fn line_up(&self, parts: &[(u64, &[u32])], options: &Options) -> Result<(Studio, usize, usize)> {
        let mut studio = Studio::open(self.lab, None).await?;
        let listener = studio.listener(self.listener, options)?;
        let publisher = studio.publisher(self.publisher, &tones(parts), options)?;
        studio.line_up(publisher, &[listener]).await?;
        Ok((studio, publisher, listener))
    }

    /// Every frame arrives, with the right tone in each channel.
    pub async fn broadcast(&self, seconds: u64, hertz: &'static [u32], flags: &[&str]) -> Result<()> {
        let (mut studio, publisher, listener) =
            self.line_up(&[(seconds * SECOND, hertz)], &Options::flags(flags)).await?;
        studio.send(publisher, seconds * SECOND).await?;
        studio.judge(listener, &[Stretch { frames: 0..seconds * SECOND, hertz }]).await
    }

    pub async fn three_listeners(&self) -> Result<()> {
        let mut studio = Studio::open(self.lab, None).await?;
        let listeners =
            [(); 3].map(|()| studio.listener(self.listener, &fast())).into_iter().collect::<Result<Vec<_>>>()?;
        let publisher = studio.publisher(self.publisher, &tones(&[(5 * SECOND, MONO)]), &fast())?;
        studio.line_up(publisher, &listeners).await?;
        studio.send(publisher, 5 * SECOND).await?;
        for listener in listeners {
            studio.judge(listener, &[Stretch { frames: 0..5 * SECOND, hertz: MONO }]).await?;
        }
        Ok(())
    }

    /// The publisher pauses at the join, so that its place is known to the frame.
    pub async fn late_join(&self) -> Result<()> {
        let (join, end) = (2 * SECOND, 5 * SECOND);
        let mut studio = Studio::open(self.lab, None).await?;
        let (early, late) = (studio.listener(&Peer::Native, &fast())?, studio.listener(self.listener, &fast())?);
        let publisher = studio.publisher(self.publisher, &tones(&[(end, MONO)]), &fast())?;
        studio.line_up(publisher, &[early]).await?;
        studio.send(publisher, join).await?;
        studio.deliver(early, &[Stretch { frames: 0..join, hertz: MONO }]).await?;

        studio.connected(late, 1).await?;
        studio.tell(late, "subscribe live").await;
        studio.subscribed(late).await?;
        studio.send(publisher, end - join).await?;
        studio.deliver(late, &[Stretch { frames: join + GROUP..end, hertz: MONO }]).await?;
        let first = frames(studio.events(late)).map(frame_at).min().unwrap_or(join);
        require!(
            first.abs_diff(join) <= GROUP,
            "the listener joined at frame {join}, but its audio starts at frame {first}"
        );
        studio.judge(late, &[Stretch { frames: first..end, hertz: MONO }]).await
    }

    /// Both edges lie inside a group.
    pub async fn mute(&self) -> Result<()> {
        let (muted, end) = (SECOND + 2..2 * SECOND + 3, 4 * SECOND);
        let (mut studio, publisher, listener) = self.line_up(&[(end, MONO)], &fast()).await?;
        studio.send(publisher, muted.start).await?;
        studio.tell(publisher, format!("skip {}", muted.end - muted.start)).await;
        studio.send(publisher, end - muted.end).await?;
        studio.judge(listener, &[0..muted.start, muted.end..end].map(|frames| Stretch { frames, hertz: MONO })).await
    }

    /// After the change, the new tone flows whole for 11 s at its natural pace: a relay once cancelled
    /// such subscriptions on a 5 s timer. The shared clock makes that quick.
    pub async fn survive(&self, change: Change) -> Result<()> {
        self.lab.fast_forward(SystemTime::now())?;
        let (at, end) = (SECOND, 12 * SECOND);
        let parts = [(at, MONO), (end - at, NEW_TONE)];
        let expected = [Stretch { frames: 0..at, hertz: MONO }, Stretch { frames: at..end, hertz: NEW_TONE }];
        let (mut studio, mut publisher, listener) = self.line_up(&parts, &Options::default()).await?;
        studio.send(publisher, at).await?;
        studio.deliver(listener, &expected[..1]).await?;

        match change {
            Change::HotSwap => {
                let successor = studio.publisher(self.publisher, &tones(&parts), &Options::default())?;
                studio.connected(successor, 1).await?;
                studio.tell(successor, format!("skip {at}")).await;
                studio.dismiss(std::mem::replace(&mut publisher, successor));
            }
            Change::PublisherReconnect => {
                studio.tell(publisher, "reconnect").await;
                studio.connected(publisher, 2).await?;
            }
            Change::ListenerReload => {
                studio.tell(listener, "reconnect").await;
                studio.connected(listener, 2).await?;
                studio.tell(listener, "subscribe live").await;
                studio.subscribed(listener).await?;
            }
        }
        studio.subscribed(publisher).await?;
        studio.send(publisher, end - at).await?;
        studio.judge(listener, &expected).await
    }

    /// Both legs lose this share of datagrams, both ways, once they are connected.
    pub async fn loss(&self, loss: f64) -> Result<()> {
        let mut studio = Studio::open(self.lab, None).await?;
        let link = || UdpLink::new(self.lab, &Host::default(), (Ipv4Addr::LOCALHOST, 0).into(), studio.relay.address);
        let links = [link()?, link()?];
        // A group for each frame makes the most datagrams.
        let through = |link: &UdpLink| Options {
            through: Some(link.address()),
            ..Options::flags(&["--speed", "10", "--group-frames", "1"])
        };
        let listener = studio.listener(self.listener, &through(&links[0]))?;
        let publisher = studio.publisher(self.publisher, &tones(&[(5 * SECOND, MONO)]), &through(&links[1]))?;
        studio.line_up(publisher, &[listener]).await?;

        // Even at 1 %, these seeds drop one of the first ten datagrams in each direction.
        for (link, seed) in links.iter().zip([2, 298]) {
            link.impair(seed, Impairment { loss, ..Impairment::default() });
        }
        self.lab.journal().fault("link", &format!("{} % loss", loss * 100.0), true);
        studio.send(publisher, 5 * SECOND).await?;
        studio.judge(listener, &[Stretch { frames: 0..5 * SECOND, hertz: MONO }]).await?;
        let counts: Vec<_> = links.iter().map(UdpLink::counts).collect();
        self.lab.note("link", format!("{counts:?}"));
        ensure!(
            counts.iter().all(|counts| counts.dropped > 0),
            Verdict::Inconclusive.because("a link dropped no datagram")
        );
        Ok(())
    }

    /// Exactly `version` is negotiated, as both clients and the relay see it, and carries audio.
    pub async fn version(&self, version: &str) -> Result<()> {
        let options = Options::flags(&["--speed", "20", "--moq-version", version]);
        let (mut studio, publisher, listener) = self.line_up(&[(SECOND, MONO)], &options).await?;
        for (member, role) in [(publisher, "publisher"), (listener, "listener")] {
            let negotiated = studio.connected(member, 1).await?;
            require!(negotiated == version, "the {role} negotiated {negotiated} instead of {version}");
        }
        let mut sessions = studio.relay.sessions.clone();
        let both = async { Ok(sessions.wait_for(|sessions| sessions.len() >= 2).await?.clone()) };
        let logged = self.lab.wait_for("the relay to log both sessions", Duration::from_secs(10), both).await?;
        let is_right = |session: &String| {
            session.split(' ').any(|field| field == format!("version={version}")) && session.contains("transport=quic")
        };
        require!(
            logged.iter().all(is_right),
            "the relay should have negotiated {version} over QUIC, but logged {logged:?}"
        );
        studio.send(publisher, SECOND).await?;
        studio.judge(listener, &[Stretch { frames: 0..SECOND, hertz: MONO }]).await
    }

    pub async fn version_mismatch(&self) -> Result<()> {
        let mut studio = Studio::open(self.lab, Some("moq-lite-03")).await?;
        let listener = studio.listener(self.listener, &Options::flags(&["--moq-version", "moq-lite-05"]))?;
        studio.refused(listener, "connect", &["version", "protocol"]).await
    }

    pub async fn wrong_fingerprint(&self) -> Result<()> {
        let mut studio = Studio::open(self.lab, None).await?;
        let listener =
            studio.listener(self.listener, &Options { fingerprint: Some("ab".repeat(32)), ..Options::default() })?;
        studio.refused(listener, "connect", &["certificate", "fingerprint"]).await
    }

    pub async fn unknown_track(&self) -> Result<()> {
        let mut studio = Studio::open(self.lab, None).await?;
        let listener = studio.listener(self.listener, &Options::flags(&["--track", "nobody-offers-this"]))?;
        let publisher = studio.publisher(self.publisher, &tones(&[(SECOND, MONO)]), &fast())?;
        studio.connected(publisher, 1).await?;
        studio.tell(listener, "subscribe start").await;
        studio.refused(listener, "subscribe", &["nobody-offers-this"]).await
    }

    /// Both ends are told that the relay is going, and what came before is whole.
    pub async fn goaway(&self) -> Result<()> {
        let (mut studio, publisher, listener) = self.line_up(&[(SECOND, MONO)], &fast()).await?;
        let expected = [Stretch { frames: 0..SECOND, hertz: MONO }];
        studio.send(publisher, SECOND).await?;
        studio.deliver(listener, &expected).await?;
        studio.relay.drain();
        for member in [publisher, listener] {
            studio.until(member, "`goaway`", |events| events.contains(&Event::Goaway)).await?;
        }
        studio.judge(listener, &expected).await
    }
}

#[derive(Clone, Copy)]
pub(super) enum Change {
    HotSwap,
    PublisherReconnect,
    ListenerReload,
}
