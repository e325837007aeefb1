//! The `webrtc` crate as an engine.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use rtc::ice::mdns::MulticastDnsMode;
use rtc::peer_connection::configuration::RTCOfferOptions;
use tokio::sync::mpsc::{self, UnboundedSender};
use webrtc::data_channel::{DataChannel, DataChannelEvent, RTCDataChannelInit};
use webrtc::peer_connection::{
    PeerConnection, PeerConnectionBuilder, PeerConnectionEventHandler, RTCConfigurationBuilder, RTCIceCandidateInit,
    RTCIceGatheringState, RTCIceServer, RTCPeerConnectionIceEvent, RTCPeerConnectionState, RTCSessionDescription,
    SettingEngineBuilder,
};

use super::{Candidate, Command, Engine, Event, IceServer, Payload, Pc, SdpKind, Settings};

pub(crate) fn start() -> Engine {
    let (events, received) = mpsc::unbounded_channel();
    let queues = Mutex::new(HashMap::<Pc, UnboundedSender<Command>>::new());
    let send = move |command: Command| {
        let mut queues = queues.lock().expect("no holder panics");
        let pc = command.pc();
        match command {
            Command::Create { address, ice_servers, .. } => {
                let (queue, commands) = mpsc::unbounded_channel();
                let reporter = Reporter { pc, events: events.clone(), channels: Arc::default() };
                queues.insert(pc, queue);
                tokio::spawn(reporter.serve(address, ice_servers, commands));
            }
            Command::Close { .. } => drop(queues.remove(&pc)),
            command => drop(queues.get(&pc).map(|queue| queue.send(command))),
        }
    };
    Engine { send: Box::new(send), events: received }
}

#[derive(Clone)]
struct Reporter {
    pc: Pc,
    events: UnboundedSender<Event>,
    channels: Arc<Mutex<HashMap<String, Arc<dyn DataChannel>>>>,
}

impl Reporter {
    fn report(&self, event: Event) {
        let _ = self.events.send(event);
    }

    fn report_error(&self, error: anyhow::Error) {
        self.report(Event::Error { pc: self.pc, message: format!("{error:#}") });
    }

    async fn serve(self, address: IpAddr, ice_servers: Vec<IceServer>, mut commands: mpsc::UnboundedReceiver<Command>) {
        let connection = match self.connect(address, ice_servers).await {
            Ok(connection) => connection,
            Err(error) => return self.report_error(error),
        };
        while let Some(command) = commands.recv().await {
            self.obey(&connection, command).await.unwrap_or_else(|error| self.report_error(error));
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
            .with_handler(Arc::new(self.clone()))
            .with_udp_addrs(vec![SocketAddr::new(address, 0)]);
        Ok(builder.build().await?)
    }

    async fn obey(&self, connection: &impl PeerConnection, command: Command) -> Result<()> {
        let pc = self.pc;
        let describe = async |kind, description: RTCSessionDescription| {
            // Reported first, because setting it starts the gathering.
            self.report(Event::Description { pc, kind, sdp: description.sdp.clone() });
            connection.set_local_description(description).await
        };
        match command {
            Command::Channel {
                label,
                settings: Settings { ordered, max_retransmits, max_packet_life_time },
                negotiated,
                ..
            } => {
                let init = RTCDataChannelInit {
                    ordered,
                    max_retransmits,
                    max_packet_life_time,
                    negotiated,
                    protocol: String::new(),
                };
                self.on_data_channel(connection.create_data_channel(&label, Some(init)).await?).await;
            }
            Command::Offer { ice_restart, .. } => {
                describe(SdpKind::Offer, connection.create_offer(Some(RTCOfferOptions { ice_restart })).await?).await?;
            }
            Command::Accept { kind: SdpKind::Offer, sdp, .. } => {
                connection.set_remote_description(RTCSessionDescription::offer(sdp)?).await?;
                describe(SdpKind::Answer, connection.create_answer(None).await?).await?;
            }
            Command::Accept { kind: SdpKind::Answer, sdp, .. } => {
                connection.set_remote_description(RTCSessionDescription::answer(sdp)?).await?;
            }
            Command::Candidate { candidate, .. } => {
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
            Command::Send { label, payload: Payload::Text(text), .. } => self.channel(&label)?.send_text(&text).await?,
            Command::Send { label, payload: Payload::Base64(text), .. } => {
                self.channel(&label)?.send(BASE64_STANDARD.decode(text)?[..].into()).await?;
            }
            Command::Path { .. } => {
                let sctp = connection.sctp().await.context("there is no SCTP transport")?;
                let pair = sctp
                    .transport()
                    .ice_transport()
                    .get_selected_candidate_pair()
                    .await?
                    .context("no pair is selected")?;
                self.report(Event::Path {
                    pc,
                    local: pair.local().typ.to_string(),
                    remote: pair.remote().typ.to_string(),
                });
            }
            Command::Create { .. } | Command::Close { .. } => unreachable!("these start and end the queue"),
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

    async fn watch(&self, channel: Arc<dyn DataChannel>) -> Result<()> {
        let (pc, label) = (self.pc, channel.label().await?);
        let settings = Settings {
            ordered: channel.ordered().await?,
            max_retransmits: channel.max_retransmits().await?,
            max_packet_life_time: channel.max_packet_life_time().await?,
        };
        self.channels.lock().expect("no holder panics").insert(label.clone(), channel.clone());
        let reporter = self.clone();
        tokio::spawn(async move {
            while let Some(event) = channel.poll().await {
                let label = label.clone();
                reporter.report(match event {
                    DataChannelEvent::OnOpen => Event::Open { pc, label, settings },
                    DataChannelEvent::OnMessage(message) if message.is_string => Event::Message {
                        pc,
                        label,
                        payload: Payload::Text(String::from_utf8_lossy(&message.data).into()),
                    },
                    DataChannelEvent::OnMessage(message) => {
                        Event::Message { pc, label, payload: Payload::Base64(BASE64_STANDARD.encode(message.data)) }
                    }
                    DataChannelEvent::OnClose => return reporter.report(Event::Closed { pc, label }),
                    _ => continue,
                });
            }
        });
        Ok(())
    }
}

#[async_trait::async_trait]
impl PeerConnectionEventHandler for Reporter {
    async fn on_ice_candidate(&self, event: RTCPeerConnectionIceEvent) {
        match event.candidate.to_json() {
            Ok(RTCIceCandidateInit { candidate, username_fragment, .. }) => {
                // It gives an empty `sdpMid`, which names no section. A data-only session has just one.
                let candidate = Candidate { candidate, sdp_mid: None, sdp_m_line_index: Some(0), username_fragment };
                self.report(Event::Candidate { pc: self.pc, candidate: Some(candidate) });
            }
            Err(error) => self.report_error(error.into()),
        }
    }

    async fn on_ice_gathering_state_change(&self, state: RTCIceGatheringState) {
        if state == RTCIceGatheringState::Complete {
            self.report(Event::Candidate { pc: self.pc, candidate: None });
        }
    }

    async fn on_connection_state_change(&self, state: RTCPeerConnectionState) {
        self.report(Event::State { pc: self.pc, state: state.to_string() });
    }

    async fn on_data_channel(&self, channel: Arc<dyn DataChannel>) {
        self.watch(channel).await.unwrap_or_else(|error| self.report_error(error));
    }
}
