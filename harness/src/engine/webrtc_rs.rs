//! The `webrtc` crate as an engine.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use rtc::ice::mdns::MulticastDnsMode;
use rtc::peer_connection::configuration::RTCOfferOptions;
use tokio::sync::mpsc::UnboundedReceiver;
use webrtc::data_channel::{DataChannel, DataChannelEvent, RTCDataChannelInit};
use webrtc::peer_connection::{
    PeerConnection, PeerConnectionBuilder, PeerConnectionEventHandler, RTCConfigurationBuilder, RTCIceCandidateInit,
    RTCIceConnectionState, RTCIceGatheringState, RTCIceServer, RTCPeerConnectionIceEvent, RTCPeerConnectionState,
    RTCSessionDescription, SettingEngineBuilder,
};

use super::protocol::{Candidate, EngineCommand, EngineEvent, IceServer, Payload, SdpKind, Settings};
use super::running::{Reporter, RunningEngine};

const SEND_BUFFER: usize = 1 << 20;

pub(crate) fn start() -> RunningEngine {
    RunningEngine::with_a_task_for_each_connection(|reporter, address, ice_servers, commands| {
        Handler { reporter, channels: Arc::default() }.serve(address, ice_servers, commands)
    })
}

#[derive(Clone)]
struct Handler {
    reporter: Reporter,
    channels: Arc<Mutex<HashMap<String, Arc<dyn DataChannel>>>>,
}

impl Handler {
    async fn serve(self, address: IpAddr, ice_servers: Vec<IceServer>, mut commands: UnboundedReceiver<EngineCommand>) {
        let connection = match self.connect(address, ice_servers).await {
            Ok(connection) => connection,
            Err(error) => return self.reporter.error(error),
        };
        while let Some(command) = commands.recv().await {
            self.obey(&connection, command).await.unwrap_or_else(|error| self.reporter.error(error));
        }
        let _ = connection.close().await;
        self.channels.lock().expect("no holder panics").clear();
    }

    async fn connect(&self, address: IpAddr, ice_servers: Vec<IceServer>) -> Result<impl PeerConnection + use<>> {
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
        let builder = PeerConnectionBuilder::new()
            .with_configuration(RTCConfigurationBuilder::new().with_ice_servers(servers.collect()).build())
            .with_setting_engine(settings.build())
            .with_data_channel_send_buffer_limit(SEND_BUFFER)
            .with_handler(Arc::new(self.clone()))
            .with_udp_addrs(vec![SocketAddr::new(address, 0)]);
        Ok(builder.build().await?)
    }

    async fn obey(&self, connection: &impl PeerConnection, command: EngineCommand) -> Result<()> {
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
                connection.set_remote_description(RTCSessionDescription::offer(sdp)?).await?;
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
            EngineCommand::Create { .. } | EngineCommand::Close { .. } => unreachable!("these start and end the queue"),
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
                // It gives an empty `sdpMid`, which names no section. A data-only session has just one.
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

    async fn on_data_channel(&self, channel: Arc<dyn DataChannel>) {
        self.watch(channel, None).await.unwrap_or_else(|error| self.reporter.error(error));
    }
}
