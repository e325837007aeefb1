//! The `str0m` crate as an engine. It does no I/O, so the socket and the timers are here.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use str0m::change::{SdpAnswer, SdpOffer, SdpPendingOffer};
use str0m::channel::{ChannelConfig, ChannelId, Reliability};
use str0m::net::{Protocol, Receive};
use str0m::{Candidate, IceConnectionState, Input, Output, Rtc};
use tokio::net::UdpSocket;
use tokio::sync::mpsc::UnboundedReceiver;

use super::media_protocol::MediaKind;
use super::protocol::{EngineCommand, EngineEvent, Payload, SdpKind, Settings};
use super::running::{ConnectionSettings, Reporter, RunningEngine};
use super::str0m_media::{RELAYS, Sections, with_only};

/// The default, 128 KiB, could never take a message of the size that str0m advertises.
const SEND_BUFFER: usize = 2 << 20;

pub(super) fn start() -> RunningEngine {
    RunningEngine::with_a_task_for_each_connection(|reporter, settings, commands| async move {
        if let Err(error) = Connection::serve(reporter.clone(), settings, commands).await {
            reporter.error(error);
        }
    })
}

struct Connection {
    rtc: Rtc,
    socket: UdpSocket,
    reporter: Reporter,
    pending: Option<SdpPendingOffer>,
    negotiated: bool,
    /// Channels that wait for the first offer or answer.
    planned: Vec<ChannelConfig>,
    channels: HashMap<String, ChannelId>,
    first_messages: HashMap<String, String>,
    /// Messages that the send buffer has no room for yet.
    backlog: VecDeque<(String, bool, Vec<u8>)>,
    /// The remote addresses that were signalled, and the one that data goes to.
    signalled: Vec<(SocketAddr, String)>,
    destination: Option<SocketAddr>,
    planned_sections: Vec<MediaKind>,
    sections: Sections,
}

impl Connection {
    async fn serve(
        reporter: Reporter,
        settings: ConnectionSettings,
        mut commands: UnboundedReceiver<EngineCommand>,
    ) -> Result<()> {
        let mut relayed = RELAYS.inbox(reporter.pc);
        let socket = UdpSocket::bind((settings.address, 0)).await?;
        let config = settings.video_codec.into_iter().fold(Rtc::builder(), with_only);
        let (local, mut rtc) =
            (socket.local_addr()?, config.set_sctp_max_buffered_amount(SEND_BUFFER).build(Instant::now()));
        rtc.add_local_candidate(Candidate::host(local, "udp")?);
        let (planned, channels, first_messages, backlog, signalled, planned_sections, sections) = Default::default();
        let mut this = Self {
            rtc,
            socket,
            reporter,
            pending: None,
            negotiated: false,
            planned,
            channels,
            first_messages,
            backlog,
            signalled,
            destination: None,
            planned_sections,
            sections,
        };
        let mut buffer = vec![0; 2000];
        while this.rtc.is_alive() {
            let wake_at = this.drain().await?.min(Instant::now() + Duration::from_secs(60));
            tokio::select! {
                command = commands.recv() => match command {
                    Some(command) => this.obey(command).unwrap_or_else(|error| this.reporter.error(error)),
                    None => return Ok(()),
                },
                Ok((length, source)) = this.socket.recv_from(&mut buffer) => {
                    if let Ok(datagram) = Receive::new(Protocol::Udp, source, local, &buffer[..length]) {
                        this.rtc.handle_input(Input::Receive(Instant::now(), datagram))?;
                    }
                }
                Some(media) = relayed.recv() => drop(this.sections.pass_on(&mut this.rtc, media)),
                () = tokio::time::sleep_until(wake_at.into()) => {}
            }
            this.rtc.handle_input(Input::Timeout(Instant::now()))?;
        }
        this.reporter.report(|pc| EngineEvent::State { pc, state: "closed".into() });
        Ok(())
    }

    /// Carries out all that the stack wants done, and returns when it next wants the time.
    async fn drain(&mut self) -> Result<Instant> {
        loop {
            match self.rtc.poll_output()? {
                Output::Transmit(datagram) => {
                    // Anything but STUN goes over the selected pair.
                    self.destination =
                        if datagram.contents[0] > 3 { Some(datagram.destination) } else { self.destination };
                    let _ = self.socket.send_to(&datagram.contents, datagram.destination).await;
                }
                Output::Event(event) => self.on_event(event),
                Output::Timeout(time) if !self.write_one() => return Ok(time),
                Output::Timeout(_) => {}
            }
        }
    }

    /// Returns whether the backlog got shorter.
    fn write_one(&mut self) -> bool {
        let Some((label, binary, bytes)) = self.backlog.front() else { return false };
        let channel = self
            .channels
            .get(label)
            .and_then(|id| self.rtc.channel(*id))
            .with_context(|| format!("{label} is not open"));
        let written = channel.and_then(|mut channel| match channel.write(*binary, bytes)? {
            false if channel.buffered_amount() == 0 && bytes.len() > SEND_BUFFER => {
                bail!("the message is larger than the send buffer")
            }
            accepted => Ok(accepted),
        });
        let is_done = written.unwrap_or_else(|error| {
            self.reporter.error(error);
            true
        });
        is_done && self.backlog.pop_front().is_some()
    }

    fn on_event(&mut self, event: str0m::Event) {
        let label_of = |id| {
            self.channels.iter().find(|(_, known)| **known == id).map(|(label, _)| label.clone()).unwrap_or_default()
        };
        match event {
            str0m::Event::Connected => self.reporter.report(|pc| EngineEvent::State { pc, state: "connected".into() }),
            str0m::Event::IceConnectionStateChange(state) => {
                self.reporter.report(|pc| EngineEvent::Ice { pc, state: format!("{state:?}").to_lowercase() });
                if state == IceConnectionState::Disconnected {
                    self.reporter.report(|pc| EngineEvent::State { pc, state: "disconnected".into() });
                }
            }
            str0m::Event::ChannelOpen(id, label) => {
                let config = self.rtc.channel(id).and_then(|channel| channel.config().cloned()).unwrap_or_default();
                let mut settings = Settings { ordered: config.ordered, ..Settings::RELIABLE };
                match config.reliability {
                    Reliability::MaxRetransmits { retransmits } => settings.max_retransmits = Some(retransmits),
                    Reliability::MaxPacketLifetime { lifetime } => settings.max_packet_life_time = Some(lifetime),
                    Reliability::Reliable => {}
                }
                self.backlog.extend(self.first_messages.remove(&label).map(|text| (label.clone(), false, text.into())));
                self.channels.insert(label.clone(), id);
                self.reporter.report(|pc| EngineEvent::Open { pc, label, settings: Some(settings) });
            }
            str0m::Event::ChannelData(data) => {
                self.reporter.report(|pc| EngineEvent::Message {
                    pc,
                    label: label_of(data.id),
                    payload: Payload::new(data.binary, &data.data),
                });
            }
            str0m::Event::ChannelClose(id) => {
                self.reporter.report(|pc| EngineEvent::Closed { pc, label: label_of(id) })
            }
            other => self.sections.on_event(self.reporter.pc, other),
        }
    }

    fn obey(&mut self, command: EngineCommand) -> Result<()> {
        match command {
            EngineCommand::Channel { label, settings, negotiated, first_message, .. } => {
                let reliability = match (settings.max_retransmits, settings.max_packet_life_time) {
                    (Some(retransmits), _) => Reliability::MaxRetransmits { retransmits },
                    (_, Some(lifetime)) => Reliability::MaxPacketLifetime { lifetime },
                    _ => Reliability::Reliable,
                };
                self.first_messages.extend(first_message.map(|text| (label.clone(), text)));
                self.planned.push(ChannelConfig {
                    label,
                    ordered: settings.ordered,
                    reliability,
                    negotiated,
                    protocol: String::new(),
                });
                if self.negotiated {
                    self.change(false);
                }
            }
            EngineCommand::Offer { ice_restart, .. } => {
                let (offer, pending) = self.change(ice_restart).context("there is nothing to offer")?;
                self.pending = Some(pending);
                self.describe(SdpKind::Offer, offer.to_sdp_string());
            }
            EngineCommand::Accept { kind, sdp, .. } => {
                sdp.lines()
                    .filter_map(|line| Candidate::from_sdp_string(line.strip_prefix("a=")?).ok())
                    .for_each(|candidate| self.remember(&candidate));
                if kind == SdpKind::Offer {
                    let answer = self.rtc.sdp_api().accept_offer(SdpOffer::from_sdp_string(&sdp)?)?;
                    self.describe(SdpKind::Answer, answer.to_sdp_string());
                    self.change(false);
                } else {
                    self.rtc.sdp_api().accept_answer(
                        self.pending.take().context("no offer is pending")?,
                        SdpAnswer::from_sdp_string(&sdp)?,
                    )?;
                }
                self.negotiated = true;
            }
            // str0m has no notion of an end marker, and leaves resolving names to its user.
            EngineCommand::Candidate { candidate: Some(given), .. } if given.address().parse::<IpAddr>().is_ok() => {
                let candidate = Candidate::from_sdp_string(&given.candidate)?;
                self.remember(&candidate);
                self.rtc.add_remote_candidate(candidate);
            }
            EngineCommand::Candidate { .. } => {}
            EngineCommand::Send { label, payload, .. } => {
                self.backlog.push_back((label, matches!(payload, Payload::Base64(_)), payload.into_bytes()?))
            }
            EngineCommand::CloseChannel { label, .. } => {
                self.rtc.direct_api().close_data_channel(*self.channels.get(&label).context("no such channel")?)
            }
            EngineCommand::Path { .. } => {
                let destination = self.destination.context("no pair is selected")?;
                let known = self.signalled.iter().find(|(address, _)| *address == destination);
                self.reporter.report(|pc| EngineEvent::Path {
                    pc,
                    local: "host".into(),
                    remote: known.map_or("prflx".into(), |(_, kind)| kind.clone()),
                });
            }
            EngineCommand::AddSection { kind, .. } => self.planned_sections.push(kind),
            EngineCommand::Relay { pc, from, layers } => RELAYS.connect(from, pc, layers),
            _ => bail!("str0m can't do that"),
        }
        Ok(())
    }

    /// Adds the planned channels. Gives an offer if that, or a restart, needs one.
    fn change(&mut self, ice_restart: bool) -> Option<(SdpOffer, SdpPendingOffer)> {
        let mut change = self.rtc.sdp_api();
        self.channels.extend(
            self.planned.drain(..).map(|config| (config.label.clone(), change.add_channel_with_config(config))),
        );
        for kind in self.planned_sections.drain(..) {
            let kind =
                if kind == MediaKind::Audio { str0m::media::MediaKind::Audio } else { str0m::media::MediaKind::Video };
            self.sections.number_of(change.add_media(kind, str0m::media::Direction::SendRecv, None, None, None));
        }
        if ice_restart {
            change.ice_restart(true);
        }
        change.apply()
    }

    fn remember(&mut self, candidate: &Candidate) {
        self.signalled.push((candidate.addr(), candidate.kind().to_string()));
    }

    /// Its one candidate is inside the description.
    fn describe(&self, kind: SdpKind, sdp: String) {
        self.reporter.report(|pc| EngineEvent::Description { pc, kind, sdp });
        self.reporter.report(|pc| EngineEvent::Candidate { pc, candidate: None });
    }
}
