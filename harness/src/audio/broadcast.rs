//! A relay with publisher and listener processes, and the waits that audio scenarios are made of.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::contract::AudioEvent;
use super::oracle::{self, Heard, Stretch, frame_at};
use super::relay::Relay;
use super::spectrogram::spectrogram;
use crate::journal::{Blame, Verdict, require};
use crate::lab::{Lab, ProcessGroup, own_command};
use crate::signals::Pcm;
use crate::tools::Tool;

/// The longest wait for any one event, beyond the time that the audio itself takes.
const PATIENCE: Duration = Duration::from_secs(30);

/// Who publishes or listens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Peer {
    /// The moq crates and libopus.
    Native,
    /// WebTransport, `@moq/net` and WebCodecs.
    Chromium,
    /// Any program, with its first arguments, that keeps the audio contract.
    Program(Vec<OsString>),
}

/// How one member differs from the usual.
#[derive(Clone, Default)]
pub(super) struct MemberOptions {
    pub flags: Vec<String>,
    /// Where it finds the relay, if not at the relay's own address.
    pub through: Option<SocketAddr>,
    pub fingerprint: Option<String>,
}

impl MemberOptions {
    pub fn flags(flags: &[&str]) -> Self {
        Self { flags: flags.iter().map(|flag| flag.to_string()).collect(), ..Self::default() }
    }
}

pub(super) struct Broadcast {
    lab: Lab,
    pub relay: Relay,
    members: ProcessGroup<AudioEvent>,
    wavs: Vec<PathBuf>,
    roles: Vec<&'static str>,
}

pub(super) fn frames(events: &[AudioEvent]) -> impl Iterator<Item = u64> {
    events
        .iter()
        .flat_map(|event| if let AudioEvent::Frames { timestamps_us } = event { &timestamps_us[..] } else { &[] })
        .copied()
}

impl Broadcast {
    pub async fn open(lab: &Lab, only_version: Option<&str>) -> Result<Self> {
        Ok(Self {
            lab: lab.clone(),
            relay: Relay::start(lab, only_version).await?,
            members: ProcessGroup::new(lab, "docs/audio.md"),
            wavs: Vec::new(),
            roles: Vec::new(),
        })
    }

    pub fn publisher(&mut self, peer: &Peer, pcm: &Pcm, options: &MemberOptions) -> Result<usize> {
        std::fs::write(self.next_wav()?, pcm.to_wav()?)?;
        self.spawn(peer, "publisher", "publish", options)
    }

    pub fn listener(&mut self, peer: &Peer, options: &MemberOptions) -> Result<usize> {
        self.spawn(peer, "listener", "listen", options)
    }

    fn next_wav(&self) -> Result<PathBuf> {
        Ok(self.lab.folder("audio")?.join(format!("{}.wav", self.wavs.len())))
    }

    fn spawn(&mut self, peer: &Peer, kind: &'static str, role: &str, options: &MemberOptions) -> Result<usize> {
        let mut command = if let Peer::Program(words) = peer { self.lab.program(words)? } else { own_command()? };
        if *peer == Peer::Chromium {
            self.lab.tool(Tool::Chromium)?;
            self.lab.tool(Tool::MoqLibrary)?;
            command.args(["audio", "browser"]);
        } else if *peer == Peer::Native {
            command.args(["audio", "native"]);
        }
        let url = format!("https://{}/", options.through.unwrap_or(self.relay.address));
        let fingerprint = options.fingerprint.as_ref().unwrap_or(&self.relay.fingerprint);
        self.wavs.push(self.next_wav()?);
        command
            .args([role, "--url", &url, "--fingerprint", fingerprint, "--broadcast", "show"])
            .args(&options.flags)
            .arg("--wav")
            .args(self.wavs.last());
        self.roles.push(kind);
        let name = format!("{kind}-{}", self.wavs.len());
        self.members.add(self.lab.process(&name, command))
    }

    pub async fn tell(&mut self, member: usize, order: impl AsRef<str>) {
        self.members.tell(member, order.as_ref()).await;
    }

    pub fn events(&self, member: usize) -> &[AudioEvent] {
        self.members.events(member)
    }

    /// Waits until `member` has said what `condition` looks for, or else for `limit`. Any member's
    /// `error` ends the wait, as does an exit.
    async fn within(
        &mut self,
        member: usize,
        limit: Duration,
        condition: impl Fn(&[AudioEvent]) -> bool,
    ) -> Result<bool> {
        let is_error = |event: &AudioEvent| matches!(event, AudioEvent::Error { .. });
        let has_stopped = |members: &ProcessGroup<AudioEvent>, index| {
            members.events(index).last().is_some_and(is_error)
                || members.unbidden_exit(index).is_some()
                || index == member && members.exit(index).is_some()
        };
        let done = |members: &ProcessGroup<AudioEvent>| {
            condition(members.events(member)) || (0..members.len()).any(|index| has_stopped(members, index))
        };
        self.members.listen(limit, done).await?;
        if condition(self.events(member)) {
            return Ok(true);
        }
        let Some(index) = (0..self.members.len()).find(|index| has_stopped(&self.members, *index)) else {
            return Ok(false);
        };
        let role = self.roles[index];
        match self.events(index).last() {
            Some(AudioEvent::Error { stage, message }) => {
                let verdict = if stage == "local" { Verdict::Error } else { Verdict::Fail };
                let failure = verdict.because(format!("{} failed at {stage}: {message}", self.members.name(index)));
                // A listener also tells of what a publisher has sent wrongly.
                let suspects = [(role, "no-error"), ("publisher", "valid-media")];
                Err(failure.blame(&suspects[..if role == "listener" && stage != "connect" { 2 } else { 1 }]))
            }
            _ => Err(Verdict::Fail.because(self.members.describe_exit(index)).blame(&[(role, "no-crash")])),
        }
    }

    pub async fn until(&mut self, member: usize, what: &str, condition: impl Fn(&[AudioEvent]) -> bool) -> Result<()> {
        let waiting = format!("waiting for {what} from {}", self.members.name(member));
        let happened = self.within(member, PATIENCE, condition).await.with_context(|| format!("while {waiting}"))?;
        require!(happened, "{} s of {waiting}; instead {}", PATIENCE.as_secs(), self.members.recent(member));
        Ok(())
    }

    /// Waits for `member`'s `count`th connection, checks that it is WebTransport, and returns its version.
    pub async fn connected(&mut self, member: usize, count: usize) -> Result<String> {
        let nth = |events: &[AudioEvent]| {
            events.iter().filter(|event| matches!(event, AudioEvent::Connected { .. })).nth(count - 1).cloned()
        };
        self.until(member, "`connected`", |events| nth(events).is_some()).await?;
        let Some(AudioEvent::Connected { version, transport }) = nth(self.events(member)) else {
            unreachable!("waited for above")
        };
        require!(
            transport == "webtransport",
            "{} connected over {transport}, not WebTransport",
            self.members.name(member)
        );
        Ok(version)
    }

    /// Waits until `member` has said `subscribed` since it last connected.
    pub async fn subscribed(&mut self, member: usize) -> Result<()> {
        let since_connected = |events: &[AudioEvent]| {
            events
                .iter()
                .rev()
                .take_while(|event| !matches!(event, AudioEvent::Connected { .. }))
                .any(|event| *event == AudioEvent::Subscribed)
        };
        self.until(member, "`subscribed`", since_connected).await
    }

    /// Has the listeners subscribe from the start, and waits until the publisher can begin.
    pub async fn line_up(&mut self, publisher: usize, listeners: &[usize]) -> Result<()> {
        for &member in [publisher].iter().chain(listeners) {
            self.connected(member, 1).await?;
        }
        for &listener in listeners {
            self.tell(listener, "subscribe start").await;
        }
        for &member in listeners.iter().chain([&publisher]) {
            self.subscribed(member).await?;
        }
        Ok(())
    }

    /// Has `publisher` send `count` frames, and waits until it has.
    pub async fn send(&mut self, publisher: usize, count: u64) -> Result<()> {
        let target = frames(self.events(publisher)).count() + count as usize;
        self.tell(publisher, format!("send {count}")).await;
        let limit = PATIENCE + Duration::from_millis(20 * count);
        let sent = self.within(publisher, limit, |events| frames(events).count() >= target).await?;
        require!(
            sent,
            "{} did not send {count} frames; {}",
            self.members.name(publisher),
            self.members.recent(publisher)
        );
        Ok(())
    }

    /// Waits until `listener` has each frame of `expected`. If some never come, the oracle says which.
    pub async fn deliver(&mut self, listener: usize, expected: &[Stretch]) -> Result<()> {
        let is_due = |frame: &u64| expected.iter().any(|stretch| stretch.frames.contains(frame));
        let count: usize = expected.iter().map(|stretch| stretch.frames.clone().count()).sum();
        self.within(listener, PATIENCE, |events| frames(events).map(frame_at).filter(is_due).count() >= count)
            .await
            .map(drop)
    }

    /// Ends a member, as closing its stdin does.
    pub fn dismiss(&mut self, member: usize) {
        self.members.dismiss(member);
    }

    /// Has `listener` decode, and checks that it heard exactly `expected`.
    pub async fn judge(&mut self, listener: usize, expected: &[Stretch]) -> Result<()> {
        self.deliver(listener, expected).await?;
        self.dismiss(listener);
        let decoded = |events: &[AudioEvent]| {
            events.iter().find_map(|event| {
                if let AudioEvent::Decoded { errors, codec_data_frames } = event {
                    Some((*errors, *codec_data_frames))
                } else {
                    None
                }
            })
        };
        self.until(listener, "`decoded`", |events| decoded(events).is_some()).await?;
        let (decoder_errors, codec_data_frames) = decoded(self.events(listener)).expect("waited for above");
        let pcm = Pcm::read(&self.wavs[listener]).map_err(|error| Verdict::Fail.because(format!("{error:#}")))?;
        let heard =
            Heard { timestamps_us: frames(self.events(listener)).collect(), pcm, decoder_errors, codec_data_frames };

        let name = self.members.name(listener);
        let suspects = [("publisher", "sends"), ("listener", "receives")];
        let outcome = oracle::check(&heard, expected).blame(&suspects).with_context(|| name.to_owned());
        if outcome.is_err() {
            self.lab.journal().save(&format!("{name}.wav"), &heard.pcm.to_wav()?)?;
            self.lab.journal().save(&format!("{name}-spectrogram.png"), &spectrogram(&heard.pcm)?)?;
        } else {
            self.lab
                .note("oracle", format!("{name} heard all {} frames, with the right tones", heard.timestamps_us.len()));
        }
        outcome
    }

    /// Waits for `member` to fail at `stage`, with a message that has one of `words`.
    pub async fn refused(&mut self, member: usize, stage: &str, words: &[&str]) -> Result<()> {
        let error =
            |events: &[AudioEvent]| events.iter().find(|event| matches!(event, AudioEvent::Error { .. })).cloned();
        self.until(member, "an `error`", |events| error(events).is_some()).await?;
        let Some(AudioEvent::Error { stage: at, message }) = error(self.events(member)) else {
            unreachable!("waited for above")
        };
        let is_named = at == stage && words.iter().any(|word| message.to_lowercase().contains(word));
        require!(
            is_named,
            "{} should fail at {stage}, naming one of {words:?}, but did at {at}: {message}",
            self.members.name(member)
        );
        require!(frames(self.events(member)).count() == 0, "{} got audio all the same", self.members.name(member));
        Ok(())
    }
}
