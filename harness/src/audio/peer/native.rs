//! The moq crates as a media stack.

use anyhow::{Context, Result};
use moq_net::track::{Position, Subscription};
use moq_net::{Timestamp, broadcast, group, origin, track};
use serde_json::Value;
use tokio::task::JoinSet;

use super::media::{Frame, MAX_AGE, Media, MediaEvent, MediaReporter};
use super::opus;
use crate::audio::contract::{AudioFlags, Role};
use crate::signals::Pcm;

pub(super) struct NativeMedia {
    flags: AudioFlags,
    report: MediaReporter,
    session: Option<MoqSession>,
}

/// Dropping it ends everything that belongs to one connection.
struct MoqSession {
    origin: origin::Producer,
    _connection: moq_tokio::Connection,
    tasks: JoinSet<()>,
    published: Option<(broadcast::Producer, [track::Producer; 2])>,
    group: Option<group::Producer>,
}

impl NativeMedia {
    pub fn new(flags: &AudioFlags, report: MediaReporter) -> Self {
        let _ = moq_tokio::crypto::install_default();
        Self { flags: flags.clone(), report, session: None }
    }

    fn session(&mut self) -> Result<&mut MoqSession> {
        self.session.as_mut().context("there is no session")
    }
}

impl Media for NativeMedia {
    async fn connect(&mut self) -> Result<(String, String)> {
        self.session = None;
        let mut config = moq_tokio::connect::Config::default();
        config.bind = self.flags.url.host_str().filter(|host| *host == "127.0.0.1").map(|_| ([127, 0, 0, 1], 0).into());
        config.tls.fingerprint = vec![self.flags.fingerprint.clone()];
        config.version = self.flags.moq_version.into_iter().collect();
        let (client, origin) = (config.init(Default::default())?.with_reconnect(false), moq_tokio::origin::spawn());
        let client = if self.flags.role == Role::Publish {
            client.with_publisher(&origin)
        } else {
            client.with_subscriber(origin.clone())
        };
        let connection = client.connect(self.flags.url.clone()).established().await?;

        let version = connection.version().context("the session closed at once")?;
        let (mut tasks, report, draining) = (JoinSet::new(), self.report.clone(), connection.draining());
        tasks.spawn(async move {
            if let Some(draining) = draining
                && draining.recv().await.is_some()
            {
                let _ = report.send(MediaEvent::Goaway);
            }
        });
        self.session = Some(MoqSession { origin, _connection: connection, tasks, published: None, group: None });
        // Built without its WebSocket fallback, the client has no other way to dial an https URL.
        Ok((version.to_string(), if self.flags.url.scheme() == "https" { "webtransport" } else { "quic" }.into()))
    }

    async fn encode(&mut self, pcm: &Pcm) -> Result<Vec<Vec<u8>>> {
        opus::encode(pcm)
    }

    async fn decode(&mut self, packets: Vec<&[u8]>, channels: usize) -> Result<(Pcm, u32)> {
        opus::decode(&packets, channels)
    }

    async fn announce(&mut self, catalog: &Value) -> Result<()> {
        let (flags, report) = (self.flags.clone(), self.report.clone());
        let session = self.session()?;
        let broadcast = session.origin.create_broadcast(flags.broadcast.as_str())?;
        let mut listing = broadcast.create_track(hang::Catalog::DEFAULT_NAME, hang::Catalog::default_track_info())?;
        listing.write_frame(Timestamp::now(), catalog.to_string())?;
        let audio = broadcast.create_track(
            flags.track,
            hang::container::track_info(hang::catalog::PRIORITY.audio).with_max_age(MAX_AGE),
        )?;
        broadcast.announce(Default::default())?;
        let demand = audio.demand();
        session.tasks.spawn(async move { _ = demand.used().await.map(|()| report.send(MediaEvent::Subscribed)) });
        session.published = Some((broadcast, [listing, audio]));
        Ok(())
    }

    async fn write(&mut self, sequence: u64, frames: &[Frame], last: bool) -> Result<()> {
        let session = self.session()?;
        let (_, [_, audio]) = session.published.as_ref().context("nothing is announced")?;
        let mut group = session.group.take().map_or_else(|| audio.create_group(sequence.into()), Ok)?;
        for Frame { timestamp_us, packet } in frames {
            hang::container::Frame {
                timestamp: Timestamp::from_micros(*timestamp_us)?,
                payload: packet.clone().into(),
            }
            .write_to(&mut group)?;
        }
        if last {
            group.finish()?
        } else {
            session.group = Some(group)
        }
        Ok(())
    }

    async fn subscribe(&mut self, from_start: bool) -> Result<()> {
        let (flags, report) = (self.flags.clone(), self.report.clone());
        let session = self.session()?;
        let origin = session.origin.consume();
        session.tasks.spawn(async move {
            if let Err(error) = follow(&origin, &flags, from_start.then_some(0), &report).await {
                let _ = report.send(MediaEvent::Refused(format!("{error:#}")));
            }
        });
        Ok(())
    }
}

async fn follow(
    origin: &origin::Consumer,
    flags: &AudioFlags,
    mut start: Option<u64>,
    report: &MediaReporter,
) -> Result<()> {
    loop {
        let broadcast = origin.routed_broadcast(flags.broadcast.as_str()).await?;
        let mut heard = false;
        let ended = listen(&broadcast, flags, &mut start, &mut heard, report).await;
        // A track that ends after it has flowed means that its publisher went; another may come.
        if !heard {
            ended?;
        }
        broadcast.closed().await;
    }
}

async fn listen(
    broadcast: &broadcast::Consumer,
    flags: &AudioFlags,
    start: &mut Option<u64>,
    heard: &mut bool,
    report: &MediaReporter,
) -> Result<()> {
    let mut listing =
        broadcast.track(hang::Catalog::DEFAULT_NAME)?.subscribe(hang::Catalog::default_subscription()).await?;
    let catalog = listing
        .recv_group()
        .await?
        .context("the catalog ended")?
        .read_frame()
        .await?
        .context("the catalog is empty")?;
    let _ = report.send(MediaEvent::Catalog(serde_json::from_slice(&catalog.payload)?));

    let audio = broadcast.track(&flags.track)?;
    // The default subscription starts at the newest group, but drops any that a later one overtakes.
    let mut live = None;
    let first = match *start {
        Some(first) => first,
        None => live.insert(audio.subscribe(None).await?).recv_group().await?.context("the track ended")?.sequence,
    };
    let mut groups =
        audio.subscribe(Subscription::default().with_max_age(MAX_AGE).with_start(Position::group(first))).await?;
    drop(live);
    let _ = report.send(MediaEvent::Subscribed);
    *start = Some(first);
    while let Some(group) = groups.recv_group().await? {
        (*heard, *start) = (true, (*start).max(Some(group.sequence)));
        tokio::spawn(read_group(group, report.clone()));
    }
    Ok(())
}

async fn read_group(mut group: group::Consumer, report: MediaReporter) -> Result<()> {
    let mut frames = Vec::new();
    while let Some(frame) = group.read_frame().await? {
        let frame = hang::container::Frame::decode(frame.payload)?;
        frames.push(Frame { timestamp_us: frame.timestamp.as_micros() as u64, packet: frame.payload.into() });
    }
    let _ = report.send(MediaEvent::Group { sequence: group.sequence, frames });
    Ok(())
}
