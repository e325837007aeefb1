//! What each audio case does, and must show.

use std::net::Ipv4Addr;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::broadcast::{Broadcast, MemberOptions, Peer, frames};
use super::contract::AudioEvent;
use super::oracle::{Stretch, frame_at};
use crate::journal::{Verdict, require};
use crate::lab::Lab;
use crate::net::{Host, Impairment, UdpLink};
use crate::signals::tones;

/// Frames in a second.
pub(super) const SECOND: u64 = 50;
pub(super) const MONO: &[u32] = &[440];
pub(super) const STEREO: &[u32] = &[440, 660];
/// What follows a change, so that the audio after it can't be mistaken for the audio before.
const NEW_TONE: &[u32] = &[880];
const GROUP: u64 = 5;

fn fast() -> MemberOptions {
    MemberOptions::flags(&["--speed", "20"])
}

/// The two ends of a case.
pub(super) struct Ends<'a> {
    pub lab: &'a Lab,
    pub publisher: &'a Peer,
    pub listener: &'a Peer,
}

impl Ends<'_> {
    /// One publisher of `parts`, and one listener that is subscribed before it starts.
    async fn line_up(&self, parts: &[(u64, &[u32])], options: &MemberOptions) -> Result<(Broadcast, usize, usize)> {
        let mut broadcast = Broadcast::open(self.lab, None).await?;
        let listener = broadcast.listener(self.listener, options)?;
        let publisher = broadcast.publisher(self.publisher, &tones(parts), options)?;
        broadcast.line_up(publisher, &[listener]).await?;
        Ok((broadcast, publisher, listener))
    }

    /// Every frame arrives, with the right tone in each channel.
    pub async fn broadcast(&self, seconds: u64, hertz: &'static [u32], flags: &[&str]) -> Result<()> {
        let (mut broadcast, publisher, listener) =
            self.line_up(&[(seconds * SECOND, hertz)], &MemberOptions::flags(flags)).await?;
        broadcast.send(publisher, seconds * SECOND).await?;
        broadcast.judge(listener, &[Stretch { frames: 0..seconds * SECOND, hertz }]).await
    }

    pub async fn three_listeners(&self) -> Result<()> {
        let mut broadcast = Broadcast::open(self.lab, None).await?;
        let listeners =
            [(); 3].map(|()| broadcast.listener(self.listener, &fast())).into_iter().collect::<Result<Vec<_>>>()?;
        let publisher = broadcast.publisher(self.publisher, &tones(&[(5 * SECOND, MONO)]), &fast())?;
        broadcast.line_up(publisher, &listeners).await?;
        broadcast.send(publisher, 5 * SECOND).await?;
        for listener in listeners {
            broadcast.judge(listener, &[Stretch { frames: 0..5 * SECOND, hertz: MONO }]).await?;
        }
        Ok(())
    }

    /// The publisher pauses at the join, so that its place is known to the frame.
    pub async fn late_join(&self) -> Result<()> {
        let (join, end) = (2 * SECOND, 5 * SECOND);
        let mut broadcast = Broadcast::open(self.lab, None).await?;
        let (early, late) = (broadcast.listener(&Peer::Native, &fast())?, broadcast.listener(self.listener, &fast())?);
        let publisher = broadcast.publisher(self.publisher, &tones(&[(end, MONO)]), &fast())?;
        broadcast.line_up(publisher, &[early]).await?;
        broadcast.send(publisher, join).await?;
        broadcast.deliver(early, &[Stretch { frames: 0..join, hertz: MONO }]).await?;

        broadcast.connected(late, 1).await?;
        broadcast.tell(late, "subscribe live").await;
        broadcast.subscribed(late).await?;
        broadcast.send(publisher, end - join).await?;
        broadcast.deliver(late, &[Stretch { frames: join + GROUP..end, hertz: MONO }]).await?;
        let first = frames(broadcast.events(late)).map(frame_at).min().unwrap_or(join);
        require!(
            first.abs_diff(join) <= GROUP,
            "the listener joined at frame {join}, but its audio starts at frame {first}"
        );
        broadcast.judge(late, &[Stretch { frames: first..end, hertz: MONO }]).await
    }

    /// Both edges lie inside a group.
    pub async fn mute(&self) -> Result<()> {
        let (muted, end) = (SECOND + 2..2 * SECOND + 3, 4 * SECOND);
        let (mut broadcast, publisher, listener) = self.line_up(&[(end, MONO)], &fast()).await?;
        broadcast.send(publisher, muted.start).await?;
        broadcast.tell(publisher, format!("skip {}", muted.end - muted.start)).await;
        broadcast.send(publisher, end - muted.end).await?;
        broadcast.judge(listener, &[0..muted.start, muted.end..end].map(|frames| Stretch { frames, hertz: MONO })).await
    }

    /// After the change, the new tone flows whole for 11 s at its natural pace, which outlasts a relay's
    /// timers for subscriptions that have lost their publisher. The shared clock makes that quick.
    pub async fn survive(&self, change: Change) -> Result<()> {
        self.lab.fast_forward(SystemTime::now())?;
        let (at, end) = (SECOND, 12 * SECOND);
        let parts = [(at, MONO), (end - at, NEW_TONE)];
        let expected = [Stretch { frames: 0..at, hertz: MONO }, Stretch { frames: at..end, hertz: NEW_TONE }];
        let (mut broadcast, mut publisher, listener) = self.line_up(&parts, &MemberOptions::default()).await?;
        broadcast.send(publisher, at).await?;
        broadcast.deliver(listener, &expected[..1]).await?;

        match change {
            Change::HotSwap => {
                let successor = broadcast.publisher(self.publisher, &tones(&parts), &MemberOptions::default())?;
                broadcast.connected(successor, 1).await?;
                broadcast.tell(successor, format!("skip {at}")).await;
                broadcast.dismiss(std::mem::replace(&mut publisher, successor));
            }
            Change::PublisherReconnect => {
                broadcast.tell(publisher, "reconnect").await;
                broadcast.connected(publisher, 2).await?;
            }
            Change::ListenerReload => {
                broadcast.tell(listener, "reconnect").await;
                broadcast.connected(listener, 2).await?;
                broadcast.tell(listener, "subscribe live").await;
                broadcast.subscribed(listener).await?;
            }
        }
        broadcast.subscribed(publisher).await?;
        broadcast.send(publisher, end - at).await?;
        broadcast.judge(listener, &expected).await
    }

    /// Both legs lose this share of datagrams, both ways, once they are connected.
    pub async fn loss(&self, loss: f64) -> Result<()> {
        let mut broadcast = Broadcast::open(self.lab, None).await?;
        let here = Host::default();
        let link = || {
            UdpLink::new(self.lab.network(), (&here, (Ipv4Addr::LOCALHOST, 0).into()), (&here, broadcast.relay.address))
        };
        let links = [link()?, link()?];
        // A group for each frame makes the most datagrams.
        let through = |link: &UdpLink| MemberOptions {
            through: Some(link.address()),
            ..MemberOptions::flags(&["--speed", "10", "--group-frames", "1"])
        };
        let listener = broadcast.listener(self.listener, &through(&links[0]))?;
        let publisher = broadcast.publisher(self.publisher, &tones(&[(5 * SECOND, MONO)]), &through(&links[1]))?;
        broadcast.line_up(publisher, &[listener]).await?;

        // Even at 1 %, these seeds drop one of the first ten datagrams in each direction.
        for (link, seed) in links.iter().zip([2, 298]) {
            link.impair(seed, Impairment { loss, ..Impairment::default() });
        }
        self.lab.journal().fault("link", &format!("{} % loss", loss * 100.0), true);
        broadcast.send(publisher, 5 * SECOND).await?;
        broadcast.judge(listener, &[Stretch { frames: 0..5 * SECOND, hertz: MONO }]).await?;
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
        let options = MemberOptions::flags(&["--speed", "20", "--moq-version", version]);
        let (mut broadcast, publisher, listener) = self.line_up(&[(SECOND, MONO)], &options).await?;
        for (member, role) in [(publisher, "publisher"), (listener, "listener")] {
            let negotiated = broadcast.connected(member, 1).await?;
            require!(negotiated == version, "the {role} negotiated {negotiated} instead of {version}");
        }
        let mut sessions = broadcast.relay.sessions.clone();
        let both = async { Ok(sessions.wait_for(|sessions| sessions.len() >= 2).await?.clone()) };
        let logged = self.lab.wait_for("the relay to log both sessions", Duration::from_secs(10), both).await?;
        let is_right = |session: &String| {
            session.split(' ').any(|field| field == format!("version={version}")) && session.contains("transport=quic")
        };
        require!(
            logged.iter().all(is_right),
            "the relay should have negotiated {version} over QUIC, but logged {logged:?}"
        );
        broadcast.send(publisher, SECOND).await?;
        broadcast.judge(listener, &[Stretch { frames: 0..SECOND, hertz: MONO }]).await
    }

    pub async fn version_mismatch(&self) -> Result<()> {
        let mut broadcast = Broadcast::open(self.lab, Some("moq-lite-03")).await?;
        let listener = broadcast.listener(self.listener, &MemberOptions::flags(&["--moq-version", "moq-lite-05"]))?;
        broadcast.refused(listener, "connect", &["version", "protocol"]).await
    }

    pub async fn wrong_fingerprint(&self) -> Result<()> {
        let mut broadcast = Broadcast::open(self.lab, None).await?;
        let listener = broadcast.listener(
            self.listener,
            &MemberOptions { fingerprint: Some("ab".repeat(32)), ..MemberOptions::default() },
        )?;
        broadcast.refused(listener, "connect", &["certificate", "fingerprint"]).await
    }

    pub async fn unknown_track(&self) -> Result<()> {
        let mut broadcast = Broadcast::open(self.lab, None).await?;
        let listener = broadcast.listener(self.listener, &MemberOptions::flags(&["--track", "nobody-offers-this"]))?;
        let publisher = broadcast.publisher(self.publisher, &tones(&[(SECOND, MONO)]), &fast())?;
        broadcast.connected(publisher, 1).await?;
        broadcast.tell(listener, "subscribe start").await;
        broadcast.refused(listener, "subscribe", &["nobody-offers-this"]).await
    }

    /// Both ends are told that the relay is going, and what came before is whole.
    pub async fn goaway(&self) -> Result<()> {
        let (mut broadcast, publisher, listener) = self.line_up(&[(SECOND, MONO)], &fast()).await?;
        let expected = [Stretch { frames: 0..SECOND, hertz: MONO }];
        broadcast.send(publisher, SECOND).await?;
        broadcast.deliver(listener, &expected).await?;
        broadcast.relay.drain();
        for member in [publisher, listener] {
            broadcast.until(member, "`goaway`", |events| events.contains(&AudioEvent::Goaway)).await?;
        }
        broadcast.judge(listener, &expected).await
    }
}

#[derive(Clone, Copy)]
pub(super) enum Change {
    HotSwap,
    PublisherReconnect,
    ListenerReload,
}
