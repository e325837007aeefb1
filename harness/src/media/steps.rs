//! What cases are made of: making a call, changing it, and judging what comes through.

use std::io::Cursor;
use std::time::Duration;

use anyhow::{Context, Result};
use rtc::sdp::description::session::SessionDescription;

use super::call::{ANSWERER, Call, Decoded, End, OFFERER};
use super::oracle::{Standard, check_frames, check_samples};
use crate::engine::{Capability, EngineCommand, MediaKind, Network, Signal, VideoCodec};
use crate::signals::{FRAME_SAMPLES, Mark, Pcm, SAMPLE_RATE, hertz_of, senders_in};

/// Jitter buffers get this long to adapt before anything is counted.
const WARM_UP: Duration = Duration::from_secs(1);

/// An end must decode, on a section, the signal of a sender.
pub(super) type Flow = (usize, usize, u8);

fn sound_of(samples: &[i16]) -> Pcm {
    Pcm { sample_rate: SAMPLE_RATE as u32, channels: 1, samples: samples.into() }
}

fn has_begun(ends: &[End], (end, section, sender): Flow) -> bool {
    let Some(Decoded { frames, samples }) = ends[end].decoded.get(&section) else { return false };
    let latest = samples.last_chunk::<FRAME_SAMPLES>().map(|latest| senders_in(&sound_of(latest), sender + 1));
    frames.last().and_then(|frame| frame.mark).is_some_and(|mark| mark.sender == sender)
        || latest.is_some_and(|senders| senders.contains(&sender))
}

impl Call<'_> {
    pub async fn create(&mut self, codec: VideoCodec) -> Result<()> {
        let of_codec = match codec {
            VideoCodec::Vp8 => Capability::Media,
            VideoCodec::Vp9 => Capability::Vp9,
            VideoCodec::H264 => Capability::H264,
            VideoCodec::Av1 => Capability::Av1,
        };
        for (end, needs) in self.built.network.needs().into_iter().enumerate() {
            [&[Capability::Media, of_codec], needs]
                .concat()
                .into_iter()
                .try_for_each(|needed| self.require(end, needed))?;
        }
        for end in 0..self.ends.len() {
            // The source shares the offerer's host.
            let address = self.built.hosts[usize::from(end == ANSWERER)].address();
            let ice_servers = self.built.ice_servers.get(end).cloned().unwrap_or_default();
            self.order(end, |pc| EngineCommand::Create { pc, address, ice_servers, video_codec: Some(codec) }).await;
            self.created += 1;
        }
        Ok(())
    }

    /// Has every end but the source's pass media on. `layers` are for the one that the source sends to.
    pub async fn relay(&mut self, layers: &[&str]) {
        let routes: &[_] = if self.ends.len() > 2 {
            &[(OFFERER, 3), (ANSWERER, ANSWERER), (3, OFFERER)]
        } else {
            &[(self.source ^ 1, self.source ^ 1)]
        };
        for &(end, from) in routes {
            let layers = layers.iter().filter(|_| from == self.source ^ 1).map(|layer| layer.to_string()).collect();
            let from = self.ends[from].pc;
            self.order(end, |pc| EngineCommand::Relay { pc, from, layers }).await;
        }
    }

    pub async fn play(&mut self, end: usize, section: usize, sender: Option<u8>) {
        let marks = |sender| (0..Mark::NUMBERS).map(|number| Mark { sender, number }.bits()).collect();
        let signal = sender.map(|sender| Signal { hertz: hertz_of(sender), marks: marks(sender) });
        self.order(end, |pc| EngineCommand::Play { pc, section, signal }).await;
    }

    /// The source sends on it as the sender of the section's number.
    pub async fn add_section(&mut self, kind: MediaKind, simulcast: bool) -> Flow {
        self.add_section_at(&Vec::from_iter(self.offerers()), kind, simulcast).await
    }

    pub async fn add_section_at(&mut self, ends: &[usize], kind: MediaKind, simulcast: bool) -> Flow {
        for &end in ends {
            let simulcast = simulcast && end == self.source;
            self.order(end, |pc| EngineCommand::AddSection { pc, kind, simulcast }).await;
        }
        self.sections.push(kind);
        let section = self.sections.len() - 1;
        self.play(self.source, section, Some(section as u8)).await;
        (self.source, section, section as u8)
    }

    /// An offer from each of these ends, and its answer.
    pub async fn negotiate(&mut self, offerers: impl Iterator<Item = usize>, ice_restart: bool) -> Result<()> {
        for end in offerers {
            [end, end ^ 1].into_iter().for_each(|end| self.ends[end].signaling.renegotiate());
            self.order(end, |pc| EngineCommand::Offer { pc, ice_restart }).await;
        }
        self.until("an answer", "connects", |ends| ends.iter().all(|end| end.signaling.described)).await
    }

    /// An offer from both ends under test, of which the answerer's is taken back. The other gets its answer.
    pub async fn cross_offers(&mut self) -> Result<()> {
        let made = [OFFERER, ANSWERER].map(|end| self.ends[end].signaling.descriptions.len());
        for end in [OFFERER, ANSWERER] {
            self.ends[end].signaling.renegotiate();
            self.ends[end].signaling.held = true;
            self.order(end, |pc| EngineCommand::Offer { pc, ice_restart: false }).await;
        }
        let have_offered =
            |ends: &[End]| ends.iter().zip(made).all(|(end, made)| end.signaling.descriptions.len() > made);
        self.until("both offers", "negotiates", have_offered).await?;
        self.ends[ANSWERER].signaling.withdraw();
        self.order(ANSWERER, |pc| EngineCommand::Rollback { pc }).await;
        self.ends.iter_mut().for_each(|end| end.signaling.held = false);
        self.negotiate([].into_iter(), false).await
    }

    /// Makes a call with these sections, whose media comes back to the source.
    pub async fn connect(&mut self, kinds: &[MediaKind], codec: VideoCodec) -> Result<Vec<Flow>> {
        let flows = self.connect_without_relays(kinds, codec).await?;
        self.relay(&[]).await;
        Ok(flows)
    }

    pub async fn connect_without_relays(&mut self, kinds: &[MediaKind], codec: VideoCodec) -> Result<Vec<Flow>> {
        self.create(codec).await?;
        let mut flows = Vec::new();
        for kind in kinds {
            flows.push(self.add_section(*kind, false).await);
        }
        self.negotiate(self.offerers(), false).await?;
        self.check_codecs(codec)?;
        self.until("every end to connect", "connects", |ends| ends.iter().all(|end| end.is_connected)).await?;
        Ok(flows)
    }

    pub fn last_description(&self, end: usize) -> Result<SessionDescription> {
        let text = self.ends[end].signaling.descriptions.last().context("there is a description")?;
        SessionDescription::unmarshal(&mut Cursor::new(text))
            .map_err(|error| self.failure("negotiates", format!("{} sent no SDP: {error}", self.name(end))))
    }

    /// Or else a case could pass in another codec than its own.
    fn check_codecs(&self, video: VideoCodec) -> Result<()> {
        for media in &self.last_description(ANSWERER)?.media_descriptions {
            let first =
                media.media_name.formats.first().and_then(|format| media.codecs().remove(&format.parse().ok()?));
            let (chosen, wanted) = (
                first.unwrap_or_default().name,
                if media.media_name.media == "audio" { "opus".into() } else { video.name() },
            );
            if !chosen.eq_ignore_ascii_case(&wanted) {
                return Err(self.failure("negotiates", format!("the answer chose {chosen:?} in place of {wanted}")));
            }
        }
        Ok(())
    }

    pub fn usual_standard(&self) -> Standard {
        if self.built.network == Network::Lossy { Standard::LOSSY } else { Standard::LOSSLESS }
    }

    fn forget_what_was_decoded(&mut self) {
        self.ends.iter_mut().for_each(|end| end.decoded.clear());
    }

    /// Waits until each flow has begun, and then counts what comes for so many `seconds`.
    pub async fn judge(&mut self, flows: &[Flow], seconds: u64, standard: Standard) -> Result<()> {
        self.forget_what_was_decoded();
        for &flow @ (end, section, sender) in flows {
            let what = format!("{} to play the track from sender {sender} in media section {section}", self.name(end));
            self.until(&what, "carries-media", |ends| has_begun(ends, flow)).await?;
        }
        self.run(WARM_UP, |_| false).await?;
        self.forget_what_was_decoded();
        let (start, time) = (self.lab.clock().now(), Duration::from_secs(seconds.max(standard.least_seconds)));
        self.run(time, |_| false).await?;
        for &(end, section, sender) in flows {
            let (name, empty) = (format!("{}, section {section}", self.name(end)), Decoded::default());
            let Decoded { frames, samples } = self.ends[end].decoded.get(&section).unwrap_or(&empty);
            let counted = match self.sections[section] {
                MediaKind::Video => check_frames(frames, start..start + time, sender, standard),
                MediaKind::Audio => check_samples(&sound_of(samples), time, sender, standard),
            };
            let counted = counted.map_err(|error| self.failure("carries-media", format!("on {name}, {error}")))?;
            self.lab.note("media", format!("on {name}, {counted}"));
        }
        Ok(())
    }

    /// The last count saw no new frame on this section of the source.
    pub fn require_no_picture(&self, section: usize, promise: &str) -> Result<()> {
        let frames = self.ends[self.source].decoded.get(&section).map_or(&[][..], |decoded| &decoded.frames);
        let mut marks = Vec::from_iter(frames.iter().filter_map(|frame| frame.mark));
        marks.dedup();
        if marks.len() > 1 {
            Err(self.failure(promise, format!("{} frames still came on section {section}", marks.len())))
        } else {
            Ok(())
        }
    }
}
