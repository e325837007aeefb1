//! Cases about channels and their messages.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::pair::{ANSWERER, BOTH, ConnectionEnd, OFFERER, Pair, ROLES, broke, describe};
use crate::engine::Network;
use crate::engine::attribute;
use crate::engine::{Capability, EngineCommand, Payload, Settings};
use crate::journal::{Blame, Verdict, fail, require};
use crate::random::Random;

pub(super) const MAIN: &str = "main";
/// A larger advertised limit is not climbed to.
const LARGEST_MESSAGE: usize = 1 << 20;

/// Bytes that no other `number` gives, so that a mix-up shows.
fn message(number: usize, size: usize, binary: bool) -> Payload {
    let mut random = Random::new(number as u64, "message");
    let block: Vec<u8> =
        (0..size.min(251)).map(|_| if binary { random.next() as u8 } else { b'a' + random.below(26) as u8 }).collect();
    let mut bytes = block.repeat(size.div_ceil(251));
    bytes.truncate(size);
    Payload::new(binary, &bytes)
}

impl Pair<'_> {
    pub(super) async fn offer(&mut self) {
        self.order(OFFERER, |pc| EngineCommand::Offer { pc, ice_restart: false }).await;
    }

    /// Opens a reliable channel, and sends one message each way.
    pub(super) async fn hello(&mut self) -> Result<()> {
        self.make_channel(OFFERER, MAIN, Settings::RELIABLE, None).await;
        self.offer().await;
        self.until_open(MAIN).await?;
        self.greet(MAIN).await
    }

    /// Each end sends in the very callback that tells it of the opening, before any acknowledgement.
    pub(super) async fn first_message(&mut self) -> Result<()> {
        for (side, label) in [(OFFERER, MAIN), (ANSWERER, "back")] {
            let (settings, first_message) = (Settings::RELIABLE, Some("first".into()));
            self.order(side, |pc| EngineCommand::Channel {
                pc,
                label: label.into(),
                settings,
                negotiated: None,
                first_message,
            })
            .await;
            if side == OFFERER {
                self.offer().await;
            }
            self.until_open(label).await?;
            self.expect(1 - side, label, &Payload::Text("first".into())).await?;
        }
        self.greet(MAIN).await
    }

    /// Up to the limit that its receiver advertises, a message arrives, or its sender says that it is too large for
    /// itself. Past that limit the sender must refuse it (RFC 8841, section 6.1).
    pub(super) async fn sizes(&mut self) -> Result<()> {
        self.hello().await?;
        let advertised = self.ends.each_ref().map(|end| {
            let given =
                end.signaling.descriptions.last().and_then(|sdp| attribute(sdp, "max-message-size")?.parse().ok());
            // RFC 8841: 64 KiB if absent, and no limit if 0.
            given.map_or(65_536, |size| if size == 0 { usize::MAX } else { size })
        });
        let limits = advertised.map(|limit| limit.min(LARGEST_MESSAGE));
        let mut ladder =
            [&[0, 1, 16_384, 16_385, 65_535, 65_536, 65_537][..], &limits, &limits.map(|limit| limit + 1)].concat();
        ladder.sort();
        ladder.dedup();
        // The empty message goes last: it is a special case on the wire, and must not hide the others.
        ladder.rotate_left(1);
        for (size, side, binary) in ladder
            .into_iter()
            .flat_map(|size| BOTH.into_iter().flat_map(move |side| [(size, side, false), (size, side, true)]))
        {
            let (payload, limit) = (message(size, size, binary), advertised[1 - side]);
            // A sender may have a limit of its own, for which the one that it advertises stands.
            self.errors_expected = size > limit.min(advertised[side]);
            self.send(side, MAIN, payload.clone()).await;
            if self.errors_expected {
                let what = format!("{} to refuse or deliver {}", self.name(side), describe(&payload));
                let is_settled =
                    |ends: &[ConnectionEnd; 2]| ends[1 - side].count(MAIN) > 0 || !ends[side].errors.is_empty();
                self.until(&what, is_settled).await.blame(&[(ROLES[side], "keeps-size-limit")])?;
            }
            if self.ends[side].errors.pop_front().is_none() {
                let reason =
                    format!("{} sent {}, past its peer's limit of {limit}", self.name(side), describe(&payload));
                ensure!(size <= limit, broke(side, "keeps-size-limit", reason));
                self.expect(1 - side, MAIN, &payload).await?;
            }
        }
        self.errors_expected = false;
        self.greet(MAIN).await
    }

    /// Both ends send 100 packets' worth through 10 % loss, on a channel that the offerer made.
    pub(super) async fn under_loss(&mut self, settings: Settings) -> Result<()> {
        const COUNT: usize = 100;
        const LABEL: &str = "lossy";
        let (wire, is_partial) = (self.wire()?, settings.max_retransmits.is_some());
        BOTH.into_iter()
            .filter(|_| is_partial)
            .try_for_each(|side| self.require(side, Capability::PartialReliability))?;
        self.hello().await?;
        self.make_channel(OFFERER, LABEL, settings, None).await;
        self.until_open(LABEL).await?;
        let seen = self.ends[ANSWERER].open[LABEL];
        require!(
            seen.is_none_or(|seen| seen == settings),
            "{} sees the channel as {seen:?} instead of {settings:?}",
            self.name(ANSWERER)
        );
        // Until the opening is acknowledged, a channel is ordered and reliable whatever its settings.
        self.run(Duration::from_secs(3), |_| false).await?;

        let (before, sent): (_, Vec<_>) =
            (wire.counts().dropped, (0..COUNT).map(|number| message(number, 1000, true)).collect());
        wire.set_loss(0.1);
        self.lab.journal().fault("network", "10 % loss", true);
        for payload in &sent {
            for side in BOTH {
                self.send(side, LABEL, payload.clone()).await;
            }
        }
        // Long enough to send everything once. Retransmissions, where there are any, may finish in peace.
        let all_came = |ends: &[ConnectionEnd; 2]| ends.iter().all(|end| end.count(LABEL) >= COUNT);
        self.run(Duration::from_secs(20), all_came).await?;
        wire.set_loss(self.built.network.impairment().loss);
        self.lab.journal().fault("network", "10 % loss", false);
        ensure!(wire.counts().dropped > before, Verdict::Inconclusive.because("no packet was lost"));
        if is_partial {
            self.greet(MAIN).await?;
            self.run(Duration::from_secs(5), |_| false).await?;
        } else {
            self.until("every message, after the loss has ended", all_came).await?;
        }

        for side in BOTH {
            let (got, name) = (self.ends[side].inbox.remove(LABEL).unwrap_or_default(), self.name(side));
            let Some(mut numbers) =
                got.iter().map(|payload| sent.iter().position(|one| one == payload)).collect::<Option<Vec<_>>>()
            else {
                fail!("stopped at data: {name} got a message that was never sent")
            };
            require!(
                !settings.ordered || numbers.is_sorted(),
                "stopped at data: {name} got an ordered channel's messages out of order"
            );
            numbers.sort();
            numbers.dedup();
            require!(numbers.len() == got.len(), "stopped at data: {name} got a message twice");
            require!(
                !is_partial || got.len() < COUNT,
                "stopped at data: {} retransmits on a channel that forbids it",
                self.name(1 - side)
            );
            require!(!got.is_empty(), "stopped at data: {name} got none of {COUNT} messages");
        }
        Ok(())
    }

    pub(super) async fn negotiated(&mut self) -> Result<()> {
        for side in BOTH {
            self.require(side, Capability::Negotiated)?;
        }
        for side in BOTH {
            self.make_channel(side, MAIN, Settings::RELIABLE, Some(7)).await;
        }
        self.offer().await;
        self.until_open(MAIN).await?;
        self.greet(MAIN).await
    }

    /// Half from each end, all at once, so that the two must keep to their own stream ids.
    pub(super) async fn many_channels(&mut self) -> Result<()> {
        self.hello().await?;
        let labels: Vec<_> = (1..100).map(|number| format!("channel-{number}")).collect();
        for (number, label) in labels.iter().enumerate() {
            self.make_channel(number % 2, label, Settings::RELIABLE, None).await;
        }
        self.until("100 channels to open at both ends", |ends| ends.iter().all(|end| end.open.len() == 100)).await?;
        for side in BOTH {
            for label in &labels {
                self.send(side, label, Payload::Text(label.clone())).await;
            }
        }
        for side in BOTH {
            for label in &labels {
                self.expect(side, label, &Payload::Text(label.clone())).await?;
            }
        }
        Ok(())
    }

    /// Stacks hand out the lowest free stream id, so each round can take the last one's.
    pub(super) async fn close_and_reuse(&mut self) -> Result<()> {
        self.hello().await?;
        for round in 0..20 {
            let (label, closer) = (format!("round-{round}"), round / 2 % 2);
            self.make_channel(round % 2, &label, Settings::RELIABLE, None).await;
            self.until_open(&label).await?;
            self.greet(&label).await?;
            self.order(closer, |pc| EngineCommand::CloseChannel { pc, label: label.clone() }).await;
            for side in [1 - closer, closer] {
                let what = format!("{} to see the close of {label:?} by {}", self.name(side), self.name(closer));
                self.until(&what, |ends| ends[side].closed.contains(&label)).await?;
            }
        }
        self.greet(MAIN).await
    }

    /// More than the sender's buffer holds, all ordered at once. The figures include the protocol's own cost.
    pub(super) async fn bulk(&mut self) -> Result<()> {
        const SIZE: usize = 16 << 10;
        let count = if self.built.network == Network::Lossy { 24 } else { 128 };
        self.hello().await?;
        let (ping, began) = (Payload::Text("ping".into()), Instant::now());
        for side in BOTH.repeat(3) {
            self.send(side, MAIN, ping.clone()).await;
            self.expect(1 - side, MAIN, &ping).await?;
        }
        let round_trip = began.elapsed() / 3;

        let payloads: Vec<_> = (0..count).map(|number| message(number, SIZE, true)).collect();
        let began = Instant::now();
        for payload in &payloads {
            self.send(OFFERER, MAIN, payload.clone()).await;
        }
        for payload in &payloads {
            self.expect(ANSWERER, MAIN, payload).await?;
        }
        let megabits = (count * SIZE * 8) as f64 / 1e6 / began.elapsed().as_secs_f64();
        self.lab.note("bulk", format!("{megabits:.1} Mbit/s; round trip {round_trip:.1?}"));
        self.lab.record(|result| {
            (result.megabits_per_second, result.round_trip_ms) = (Some(megabits), Some(round_trip.as_secs_f64() * 1e3))
        });
        Ok(())
    }
}
