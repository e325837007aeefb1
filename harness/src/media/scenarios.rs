//! The cases of the media suite.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::call::{ANSWERER, Call, End, OFFERER};
use super::oracle::Standard;
use crate::engine::MediaKind::{self, Audio, Video};
use crate::engine::VideoCodec::{self, Vp8};
use crate::engine::{Capability, EngineCommand, attribute};
use crate::journal::Verdict;

/// How long a case counts, unless it says otherwise.
const SECONDS: u64 = 2;

impl Call<'_> {
    pub(super) async fn plain(&mut self, kinds: &[MediaKind], codec: VideoCodec) -> Result<()> {
        let flows = self.connect(kinds, codec).await?;
        self.judge(&flows, SECONDS, self.usual_standard()).await
    }

    /// Where both ends can make media, each sends its own.
    pub(super) async fn both_ways(&mut self, seconds: u64) -> Result<()> {
        let mut flows = self.connect_without_relays(&[Audio, Video], Vp8).await?;
        if self.source == OFFERER && self.require(ANSWERER, Capability::MediaSource).is_ok() {
            for (_, section, sender) in std::mem::take(&mut flows) {
                self.play(ANSWERER, section, Some(sender + 2)).await;
                flows.extend([(ANSWERER, section, sender), (OFFERER, section, sender + 2)]);
            }
        } else {
            self.relay(&[]).await;
        }
        self.judge(&flows, seconds, self.usual_standard()).await
    }

    pub(super) async fn add_track(&mut self) -> Result<()> {
        let mut flows = self.connect(&[Video], Vp8).await?;
        self.judge(&flows, 1, self.usual_standard()).await?;
        flows.push(self.add_section(Video, false).await);
        self.negotiate(self.offerers(), false).await?;
        self.judge(&flows, SECONDS, self.usual_standard()).await
    }

    pub(super) async fn remove_track(&mut self) -> Result<()> {
        let flows = self.connect(&[Video, Video], Vp8).await?;
        self.judge(&flows, 1, self.usual_standard()).await?;
        self.play(self.source, 0, None).await;
        self.negotiate([self.source].into_iter(), false).await?;
        self.judge(&flows[1..], SECONDS, self.usual_standard()).await?;
        self.require_no_picture(0, "stops-media")
    }

    pub(super) async fn replace_track(&mut self) -> Result<()> {
        const NEW_SENDER: u8 = 7;
        let flows = self.connect(&[Video], Vp8).await?;
        self.judge(&flows, 1, self.usual_standard()).await?;
        self.play(self.source, 0, Some(NEW_SENDER)).await;
        self.judge(&[(self.source, 0, NEW_SENDER)], SECONDS, self.usual_standard()).await
    }

    /// The source stops receiving on one section, and then receives there again.
    pub(super) async fn change_direction(&mut self) -> Result<()> {
        let (flows, source) = (self.connect(&[Video, Video], Vp8).await?, self.source);
        self.judge(&flows, 1, self.usual_standard()).await?;
        for wanted in [false, true] {
            self.order(source, |pc| EngineCommand::Receive { pc, section: 0, wanted }).await;
            self.negotiate([source].into_iter(), false).await?;
            self.judge(&flows[usize::from(!wanted)..], 1, self.usual_standard()).await?;
            if !wanted {
                self.require_no_picture(0, "stops-media")?;
            }
        }
        Ok(())
    }

    pub(super) async fn ice_restart(&mut self) -> Result<()> {
        [OFFERER, ANSWERER].into_iter().try_for_each(|end| self.require(end, Capability::IceRestart))?;
        let (flows, wire) = (self.connect(&[Video], Vp8).await?, self.wire()?);
        let user =
            |end: &End| end.signaling.descriptions.last().and_then(|sdp| attribute(sdp, "ice-ufrag")).map(String::from);
        let old = [OFFERER, ANSWERER].map(|end| user(&self.ends[end]));
        wire.filter(|_| false);
        self.lab.journal().fault("network", "the cable is pulled", true);
        self.run(Duration::from_secs(3), |_| false).await?;
        ensure!(wire.filtered() > 0, Verdict::Inconclusive.because("the pulled cable stopped no packet"));
        wire.filter(|_| true);
        self.lab.journal().fault("network", "the cable is pulled", false);
        self.negotiate([OFFERER].into_iter(), true).await?;
        if let Some(end) = [OFFERER, ANSWERER].into_iter().find(|end| user(&self.ends[*end]) == old[*end]) {
            return Err(
                self.failure("restarts-ice", format!("{} kept its credentials through a restart", self.name(end)))
            );
        }
        // What was held up comes in a rush, of which a receiver may skip some.
        self.judge(&flows, SECONDS, Standard::LOSSY).await
    }

    /// The relay begins long after the first key frame, so there is a picture only if a request for another gets through.
    pub(super) async fn key_frame(&mut self) -> Result<()> {
        let flows = self.connect_without_relays(&[Video], Vp8).await?;
        self.run(Duration::from_secs(2), |_| false).await?;
        self.relay(&[]).await;
        self.judge(&flows, SECONDS, self.usual_standard()).await
    }

    /// Both ends add a track and offer at once. The answerer takes its offer back, answers, and then offers again.
    pub(super) async fn glare(&mut self) -> Result<()> {
        self.require(ANSWERER, Capability::Rollback)?;
        let mut flows = self.connect(&[Video], Vp8).await?;
        self.judge(&flows, 1, self.usual_standard()).await?;
        flows.push(self.add_section(Video, false).await);
        self.order(ANSWERER, |pc| EngineCommand::AddSection { pc, kind: Video, simulcast: false }).await;
        self.cross_offers().await?;
        self.negotiate([ANSWERER].into_iter(), false).await?;
        // A stack may put its own track on the other's new section. If not, each numbers the other's after its own.
        let of_a_chain = Vec::from_iter(self.offerers().skip(1));
        if self.last_description(ANSWERER)?.media_descriptions.len() > flows.len() {
            flows.push(self.add_section_at(&of_a_chain, Video, false).await);
        }
        self.negotiate(of_a_chain.into_iter(), false).await?;
        self.judge(&flows, SECONDS, self.usual_standard()).await.context("after the glare")
    }

    /// Losses at random would now and then take a repair too, and no stack promises how soon it asks again.
    pub(super) async fn under_loss(&mut self) -> Result<()> {
        let (flows, wire) = (self.connect(&[Video], Vp8).await?, self.wire()?);
        self.judge(&flows, 1, self.usual_standard()).await?;
        wire.drop_out(Duration::from_millis(200), Duration::from_secs(2));
        self.lab.journal().fault("network", "a gap of 200 ms every 2 s", true);
        self.judge(&flows, SECONDS, Standard::LOSSY).await?;
        ensure!(wire.filtered() > 0, Verdict::Inconclusive.because("no packet was lost"));
        self.lab.effect("network", format!("{} packets were dropped", wire.filtered()));
        Ok(())
    }

    /// Two sections each have two layers. The low one of the first comes back, and the high one of the second.
    pub(super) async fn simulcast(&mut self) -> Result<()> {
        ensure!(self.source != ANSWERER, Verdict::Unsupported.because("a browser sends simulcast only as the offerer"));
        self.require(self.source ^ 1, Capability::Simulcast)?;
        self.create(Vp8).await?;
        let flows = [self.add_section(Video, true).await, self.add_section(Video, true).await];
        self.relay(&["low", "high"]).await;
        self.negotiate(self.offerers(), false).await?;
        self.judge(&flows, SECONDS, self.usual_standard()).await?;
        let width = |section| self.ends[self.source].decoded[&section].frames.last().map(|frame| frame.width);
        let widths = [width(0), width(1)].map(Option::unwrap_or_default);
        ensure!(
            widths == [320, 640],
            self.failure("carries-media", format!("the layers came back {widths:?} pixels wide"))
        );
        Ok(())
    }
}
