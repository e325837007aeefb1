//! The `webrtc` crate as an engine.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rtc::ice::mdns::MulticastDnsMode;
use rtc::peer_connection::configuration::RTCOfferOptions;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use webrtc::data_channel::{DataChannel, DataChannelEvent, RTCDataChannelInit};
use webrtc::media_stream::track_remote::TrackRemote;
use webrtc::peer_connection::{
    PeerConnection, PeerConnectionBuilder, PeerConnectionEventHandler, RTCConfigurationBuilder, RTCIceCandidateInit,
    RTCIceConnectionState, RTCIceGatheringState, RTCIceServer, RTCPeerConnectionIceEvent, RTCPeerConnectionState,
    RTCSessionDescription, SettingEngineBuilder,
};

use super::protocol::{Candidate, EngineCommand, EngineEvent, IceServer, Payload, SdpKind, Settings};
use super::running::{ConnectionSettings, Reporter, RunningEngine};
use super::webrtc_rs_media::{RELAYS, Sections, codecs_and_interceptors};

const SEND_BUFFER: usize = 1 << 20;

pub(crate) fn start() -> RunningEngine {
    RunningEngine::with_a_task_for_each_connection(|reporter, settings, commands| {
        let (tracks, new_tracks) = mpsc::unbounded_channel();
        Handler { reporter, channels: Arc::default(), tracks }.serve(settings, commands, new_tracks)
    })
}

#[derive(Clone)]
struct Handler {
    reporter: Reporter,
    channels: Arc<Mutex<HashMap<String, Arc<dyn DataChannel>>>>,
    tracks: UnboundedSender<Arc<dyn TrackRemote>>,
}

impl Handler {
    async fn serve(
        self,
        settings: ConnectionSettings,
        mut commands: UnboundedReceiver<EngineCommand>,
        mut new_tracks: UnboundedReceiver<Arc<dyn TrackRemote>>,
    ) {
        let (pc, mut relayed) = (self.reporter.pc, RELAYS.inbox(self.reporter.pc));
        let sections = settings.video_codec.map(|video_codec| Sections {
            pc,
            video_codec,
            incoming: Arc::default(),
            listeners: Default::default(),
        });
        let connection = match self.connect(settings).await {
            Ok(connection) => connection,
            Err(error) => return self.reporter.error(error),
        };
        loop {
            let outcome = tokio::select! {
                command = commands.recv() => match command {
                    Some(command) => self.obey(&connection, sections.as_ref(), command).await,
                    None => break,
                },
                Some((track, sections)) = async { new_tracks.recv().await.zip(sections.as_ref()) } => {
                    sections.receive(&connection, track).await
                }
                Some((media, sections)) = async { relayed.recv().await.zip(sections.as_ref()) } => {
                    sections.pass_on(&connection, media).await.or(Ok(()))
                }
            };
            outcome.unwrap_or_else(|error| self.reporter.error(error));
        }
        let _ = connection.close().await;
        self.channels.lock().expect("no holder panics").clear();
    }

    async fn connect(&self, wanted: ConnectionSettings) -> Result<impl PeerConnection + use<>> {
        let ConnectionSettings { address, ice_servers, video_codec } = wanted;
        let servers = ice_servers.into_iter().map(|IceServer { urls, username, credential }| RTCIceServer {
            urls,
            username,
            credential,
        });
        let settings = SettingEngineBuilder::new()
            // On loopback there is nobody to ask, and a query would leave by a real interface.
            .with_multicast_dns_mode(if address.is_loopback() {
                MulticastDnsMode::Disabled
            } else {
                MulticastDnsMode::QueryOnly
            })
            // By default it gives up on a pair after 1.4 s, which a busy machine's signaling can take.
            .with_ice_connection_attempts(Some(Duration::from_millis(50)), Some(600))
            // By default it sits out a second in the hope of a better pair, which a lab never has.
            .with_prflx_acceptance_min_wait(Some(Duration::ZERO));
        let mut builder = PeerConnectionBuilder::new()
            .with_configuration(RTCConfigurationBuilder::new().with_ice_servers(servers.collect()).build())
            .with_setting_engine(settings.build())
            .with_data_channel_send_buffer_limit(SEND_BUFFER)
            .with_handler(Arc::new(self.clone()))
            .with_udp_addrs(vec![SocketAddr::new(address, 0)]);
        if let Some((codecs, interceptors)) = video_codec.map(codecs_and_interceptors).transpose()? {
            builder = builder.with_media_engine(codecs).with_interceptor_registry(interceptors);
        }
        Ok(builder.build().await?)
    }

    async fn obey(
        &self,
        connection: &impl PeerConnection,
        sections: Option<&Sections>,
        command: EngineCommand,
    ) -> Result<()> {
        let describe = async |kind, description: RTCSessionDescription| {
            // Reported first, because setting it starts the gathering.
            self.reporter.report(|pc| EngineEvent::Description { pc, kind, sdp: description.sdp.clone() });
            connection.set_local_description(description).await
        };
        match command {
            EngineCommand::Channel {
                label,
                settings: Settings { ordered, max_retransmits, max_packet_life_time },
                negotiated,
                first_message,
                ..
            } => {
                let init = RTCDataChannelInit {
                    ordered,
                    max_retransmits,
                    max_packet_life_time,
                    negotiated,
                    protocol: String::new(),
                };
                self.watch(connection.create_data_channel(&label, Some(init)).await?, first_message).await?;
            }
            EngineCommand::Offer { ice_restart, .. } => {
                describe(SdpKind::Offer, connection.create_offer(Some(RTCOfferOptions { ice_restart })).await?).await?;
            }
            EngineCommand::Accept { kind: SdpKind::Offer, sdp, .. } => {
                connection.set_remote_description(RTCSessionDescription::offer(sdp.clone())?).await?;
                if let Some(sections) = sections {
                    sections.answer(connection, &sdp).await?;
                }
                describe(SdpKind::Answer, connection.create_answer(None).await?).await?;
            }
            EngineCommand::Accept { kind: SdpKind::Answer, sdp, .. } => {
                connection.set_remote_description(RTCSessionDescription::answer(sdp)?).await?;
            }
            EngineCommand::Candidate { candidate, .. } => {
                let Candidate { candidate, sdp_mid, sdp_m_line_index, username_fragment } =
                    candidate.unwrap_or_default();
                let init = RTCIceCandidateInit {
                    candidate,
                    sdp_mid,
                    sdp_mline_index: sdp_m_line_index,
                    username_fragment,
                    url: None,
                };
                connection.add_ice_candidate(init).await?;
            }
            EngineCommand::Send { label, payload: Payload::Text(text), .. } => {
                self.channel(&label)?.send_text(&text).await?
            }
            EngineCommand::Send { label, payload, .. } => {
                self.channel(&label)?.send(payload.into_bytes()?[..].into()).await?
            }
            EngineCommand::CloseChannel { label, .. } => self.channel(&label)?.close().await?,
            EngineCommand::Rollback { .. } => {
                connection.set_local_description(RTCSessionDescription::rollback(None)?).await?
            }
            EngineCommand::Path { .. } => {
                let sctp = connection.sctp().await.context("there is no SCTP transport")?;
                let pair = sctp
                    .transport()
                    .ice_transport()
                    .get_selected_candidate_pair()
                    .await?
                    .context("no pair is selected")?;
                self.reporter.report(|pc| EngineEvent::Path {
                    pc,
                    local: pair.local().typ.to_string(),
                    remote: pair.remote().typ.to_string(),
                });
            }
            EngineCommand::AddSection { kind, .. } => {
                sections.context("it has no media")?.add(connection, kind).await?
            }
            EngineCommand::Relay { pc, from, layers } => RELAYS.connect(from, pc, layers),
            _ => bail!("webrtc-rs can't do that"),
        }
        Ok(())
    }

    fn channel(&self, label: &str) -> Result<Arc<dyn DataChannel>> {
        self.channels
            .lock()
            .expect("no holder panics")
            .get(label)
            .cloned()
            .with_context(|| format!("there is no channel {label}"))
    }

    async fn watch(&self, channel: Arc<dyn DataChannel>, mut first_message: Option<String>) -> Result<()> {
        let label = channel.label().await?;
        let settings = Some(Settings {
            ordered: channel.ordered().await?,
            max_retransmits: channel.max_retransmits().await?,
            max_packet_life_time: channel.max_packet_life_time().await?,
        });
        self.channels.lock().expect("no holder panics").insert(label.clone(), channel.clone());
        let reporter = self.reporter.clone();
        tokio::spawn(async move {
            while let Some(event) = channel.poll().await {
                let label = label.clone();
                match event {
                    DataChannelEvent::OnOpen => {
                        if let Some(text) = first_message.take() {
                            channel.send_text(&text).await.unwrap_or_else(|error| reporter.error(error.into()));
                        }
                        reporter.report(|pc| EngineEvent::Open { pc, label, settings });
                    }
                    DataChannelEvent::OnMessage(message) => {
                        reporter.report(|pc| EngineEvent::Message {
                            pc,
                            label,
                            payload: Payload::new(!message.is_string, &message.data),
                        });
                    }
                    DataChannelEvent::OnClose => return reporter.report(|pc| EngineEvent::Closed { pc, label }),
                    _ => {}
                }
            }
        });
        Ok(())
    }
}

#[async_trait::async_trait]
impl PeerConnectionEventHandler for Handler {
    async fn on_ice_candidate(&self, event: RTCPeerConnectionIceEvent) {
        match event.candidate.to_json() {
            Ok(RTCIceCandidateInit { candidate, username_fragment, .. }) => {
                // It gives an empty `sdpMid`, which names no section. All sections share the first's transport.
                let candidate =
                    Some(Candidate { candidate, sdp_mid: None, sdp_m_line_index: Some(0), username_fragment });
                self.reporter.report(|pc| EngineEvent::Candidate { pc, candidate });
            }
            Err(error) => self.reporter.error(error.into()),
        }
    }

    async fn on_ice_gathering_state_change(&self, state: RTCIceGatheringState) {
        if state == RTCIceGatheringState::Complete {
            self.reporter.report(|pc| EngineEvent::Candidate { pc, candidate: None });
        }
    }

    async fn on_ice_connection_state_change(&self, state: RTCIceConnectionState) {
        self.reporter.report(|pc| EngineEvent::Ice { pc, state: state.to_string() });
    }

    async fn on_connection_state_change(&self, state: RTCPeerConnectionState) {
        self.reporter.report(|pc| EngineEvent::State { pc, state: state.to_string() });
    }

    async fn on_track(&self, track: Arc<dyn TrackRemote>) {
        let _ = self.tracks.send(track);
    }

    async fn on_data_channel(&self, channel: Arc<dyn DataChannel>) {
        self.watch(channel, None).await.unwrap_or_else(|error| self.reporter.error(error));
    }
}
