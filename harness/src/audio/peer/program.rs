//! Obeys the orders of the audio contract, on any [`Media`] stack.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::Instant;

use super::media::{Frame, Media, MediaEvent};
use super::{browser, native};
use crate::audio::contract::{AudioEvent, AudioFlags, AudioStack, FRAME_MICROS, Role, SAMPLE_RATE};
use crate::lab::emit;
use crate::signals::Pcm;

/// Returns the exit code.
pub(crate) async fn run(flags: AudioFlags) -> i32 {
    let (report, news) = mpsc::unbounded_channel();
    let outcome = crate::browser::as_program(Duration::from_secs(86_400), async |lab, slot| match flags.stack {
        AudioStack::Native => ReferenceAudioPeer::run(&flags, native::NativeMedia::new(&flags, report), news).await,
        AudioStack::Browser => {
            ReferenceAudioPeer::run(&flags, browser::BrowserMedia::start(lab, slot, &flags, report).await?, news).await
        }
    });
    match outcome.await {
        Ok(Ok(code)) | Err(code) => code,
        Ok(Err(error)) => {
            emit(&AudioEvent::Error { stage: "local".into(), message: format!("{error:#}") }).map_or(4, |()| 4)
        }
    }
}

struct ReferenceAudioPeer<'a, M> {
    flags: &'a AudioFlags,
    media: M,
    /// A publisher's packets, and the number of the next.
    packets: Vec<Vec<u8>>,
    position: u64,
    catalog: Value,
    /// A listener's groups. One that a new subscription brings again is not news.
    groups: BTreeMap<u64, Vec<Frame>>,
}

impl<'a, M: Media> ReferenceAudioPeer<'a, M> {
    async fn run(flags: &'a AudioFlags, media: M, mut news: UnboundedReceiver<MediaEvent>) -> Result<i32> {
        let mut peer =
            Self { flags, media, packets: Vec::new(), position: 0, catalog: Value::Null, groups: BTreeMap::new() };
        if flags.role == Role::Publish {
            let pcm = Pcm::read(&flags.wav)?;
            ensure!(
                pcm.sample_rate as usize == SAMPLE_RATE && pcm.channels <= 2,
                "the WAV file must be 48 kHz, mono or stereo"
            );
            peer.packets = peer.media.encode(&pcm).await?;
            let rendition = json!({ "codec": "opus", "sampleRate": SAMPLE_RATE, "numberOfChannels": pcm.channels, "container": { "kind": "legacy" } });
            peer.catalog = json!({ "audio": { "renditions": { &flags.track: rendition } } });
        }
        let mut orders = BufReader::new(tokio::io::stdin()).lines();
        let mut failure = peer.connect().await?;
        while failure.is_none() {
            failure = tokio::select! {
                biased;
                Some(news) = news.recv() => peer.on_news(news)?,
                order = orders.next_line() => match order? {
                    Some(order) => peer.obey(&order).await?,
                    None => return peer.finish().await.map(|()| 0),
                },
            };
        }
        Ok(failure.as_ref().map_or(Ok(()), emit).map(|()| 1)?)
    }

    /// This and the next two return the `error` event that ends the run, if one does.
    async fn connect(&mut self) -> Result<Option<AudioEvent>> {
        match self.media.connect().await {
            Ok((version, transport)) => emit(&AudioEvent::Connected { version, transport })?,
            Err(error) => {
                return Ok(Some(AudioEvent::Error { stage: "connect".into(), message: format!("{error:#}") }));
            }
        }
        if self.flags.role == Role::Publish {
            self.media.announce(&self.catalog).await?;
        }
        Ok(None)
    }

    fn on_news(&mut self, news: MediaEvent) -> Result<Option<AudioEvent>> {
        match news {
            MediaEvent::Subscribed => emit(&AudioEvent::Subscribed)?,
            MediaEvent::Goaway => emit(&AudioEvent::Goaway)?,
            MediaEvent::Catalog(catalog) => self.catalog = catalog,
            MediaEvent::Group { sequence, .. } if self.groups.contains_key(&sequence) => {}
            MediaEvent::Group { sequence, frames } => {
                emit(&frames_event(self.groups.entry(sequence).or_insert(frames)))?
            }
            MediaEvent::Refused(cause) => {
                let message = format!("can't get the track {:?}: {cause}", self.flags.track);
                return Ok(Some(AudioEvent::Error { stage: "subscribe".into(), message }));
            }
        }
        Ok(None)
    }

    async fn obey(&mut self, order: &str) -> Result<Option<AudioEvent>> {
        match order.split_whitespace().collect::<Vec<_>>()[..] {
            ["send", count] => self.send(count.parse()?).await?,
            ["skip", count] => self.position += count.parse::<u64>()?,
            ["subscribe", from @ ("start" | "live")] => self.media.subscribe(from == "start").await?,
            ["reconnect"] => return self.connect().await,
            _ => bail!("{order:?} is not an order"),
        }
        Ok(None)
    }

    /// Groups are numbered by their place in time, so a publisher that takes over continues the count.
    async fn send(&mut self, count: u64) -> Result<()> {
        let (first, end, size) = (self.position, self.position + count, self.flags.group_frames);
        ensure!(end <= self.packets.len() as u64, "the WAV file has only {} frames", self.packets.len());
        let (began, interval) = (Instant::now(), Duration::from_micros(FRAME_MICROS) / self.flags.speed);
        // Faster than real time, frames go in bursts of about the usual spacing.
        let burst = u64::from(self.flags.speed);
        let mut group = Vec::new();
        while self.position < end {
            let sequence = self.position / size;
            let group_end = end.min((sequence + 1) * size);
            let until = group_end.min(self.position + burst);
            tokio::time::sleep_until(began + interval * (until - first) as u32).await;
            let frames: Vec<_> = (self.position..until)
                .map(|at| Frame { timestamp_us: at * FRAME_MICROS, packet: self.packets[at as usize].clone() })
                .collect();
            self.media.write(sequence, &frames, until == group_end).await?;
            group.extend(frames);
            if until == group_end {
                emit(&frames_event(&std::mem::take(&mut group)))?;
            }
            self.position = until;
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        if self.flags.role == Role::Publish {
            return Ok(());
        }
        let mut frames: Vec<_> = self.groups.values().flatten().collect();
        frames.sort_by_key(|frame| frame.timestamp_us);
        let codec_data_frames = frames.iter().filter(|frame| frame.packet.starts_with(b"OpusHead")).count() as u32;
        let channels = self.catalog["audio"]["renditions"][&self.flags.track]["numberOfChannels"].as_u64().unwrap_or(1);
        let (pcm, errors) =
            self.media.decode(frames.iter().map(|frame| &frame.packet[..]).collect(), channels as usize).await?;
        std::fs::write(&self.flags.wav, pcm.to_wav()?)
            .with_context(|| format!("can't write {}", self.flags.wav.display()))?;
        Ok(emit(&AudioEvent::Decoded { errors, codec_data_frames })?)
    }
}

fn frames_event(frames: &[Frame]) -> AudioEvent {
    AudioEvent::Frames { timestamps_us: frames.iter().map(|frame| frame.timestamp_us).collect() }
}
