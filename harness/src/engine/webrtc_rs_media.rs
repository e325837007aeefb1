//! The media sections of a connection of the `webrtc` crate. They relay RTP packets.

use std::collections::{BTreeMap, VecDeque};
use std::io::Cursor;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use rtc::interceptor::{Attribute, Interceptor, Packet, Registry, Slot, StreamInfo, TaggedPacket};
use rtc::media_stream::MediaStreamTrack;
use rtc::peer_connection::configuration::interceptor_registry::register_default_interceptors;
use rtc::peer_connection::configuration::media_engine::MediaEngine;
use rtc::rtcp::payload_feedbacks::picture_loss_indication::PictureLossIndication;
use rtc::rtp_transceiver::rtp_sender::{
    RTCPFeedback, RTCRtpCodec, RTCRtpCodecParameters, RTCRtpCodingParameters, RTCRtpEncodingParameters, RtpCodecKind,
};
use rtc::sdp::description::session::SessionDescription;
use tokio::task::JoinHandle;
use webrtc::media_stream::track_local::TrackLocal;
use webrtc::media_stream::track_local::static_rtp::TrackLocalStaticRTP;
use webrtc::media_stream::track_remote::{TrackRemote, TrackRemoteEvent};
use webrtc::peer_connection::PeerConnection;
use webrtc::rtp_transceiver::{RTCRtpTransceiverDirection, RTCRtpTransceiverInit, RtpTransceiver};

use super::media_protocol::{MediaKind, VideoCodec};
use super::protocol::Pc;
use super::relays::{Relayed, Relays};

pub(super) static RELAYS: Relays<rtc::rtp::Packet> = Relays::new();

/// After the stack's own interceptors.
const LAST_SLOT: usize = 14_000;

fn codec_of(kind: MediaKind, video: VideoCodec) -> (RtpCodecKind, RTCRtpCodec) {
    let profile = match video {
        VideoCodec::H264 => "level-asymmetry-allowed=1;packetization-mode=1;profile-level-id=42e01f",
        VideoCodec::Vp9 => "profile-id=0",
        VideoCodec::Vp8 | VideoCodec::Av1 => "",
    };
    let key_frames = RTCPFeedback { typ: "nack".into(), parameter: "pli".into() };
    let (kind, mime_type, clock_rate, channels, profile, rtcp_feedback) = match kind {
        MediaKind::Audio => {
            (RtpCodecKind::Audio, "audio/opus".into(), 48_000, 2, "minptime=10;useinbandfec=1", Vec::new())
        }
        MediaKind::Video => {
            (RtpCodecKind::Video, format!("video/{}", video.name()), 90_000, 0, profile, vec![key_frames])
        }
    };
    (kind, RTCRtpCodec { mime_type, clock_rate, channels, sdp_fmtp_line: profile.into(), rtcp_feedback })
}

pub(super) fn codecs_and_interceptors(video: VideoCodec) -> Result<(MediaEngine, Registry)> {
    let mut codecs = MediaEngine::default();
    for (kind, payload_type) in [(MediaKind::Audio, 111), (MediaKind::Video, 96)] {
        let (kind, rtp_codec) = codec_of(kind, video);
        codecs.register_codec(RTCRtpCodecParameters { rtp_codec, payload_type }, kind)?;
    }
    // str0m sends a lost packet again only on a stream of its own.
    let (mime_type, sdp_fmtp_line) = ("video/rtx".into(), "apt=96".into());
    let rtp_codec = RTCRtpCodec { mime_type, clock_rate: 90_000, sdp_fmtp_line, ..Default::default() };
    codecs.register_codec(RTCRtpCodecParameters { rtp_codec, payload_type: 97 }, RtpCodecKind::Video)?;
    let interceptors = register_default_interceptors(Registry::new(), &mut codecs)?;
    Ok((codecs, interceptors.with(Slot::from(LAST_SLOT), KeyFrameRequests::default())))
}

/// Each stream that arrives, by its section and its layer: its track and its SSRC.
type Incoming = BTreeMap<(usize, Option<String>), (Arc<dyn TrackRemote>, u32)>;

pub(super) struct Sections {
    pub pc: Pc,
    pub video_codec: VideoCodec,
    pub incoming: Arc<Mutex<Incoming>>,
    pub listeners: Mutex<BTreeMap<usize, JoinHandle<()>>>,
}

/// The stack lists them in any order, and numbers them as they are made.
async fn in_order(connection: &impl PeerConnection) -> Vec<Arc<dyn RtpTransceiver>> {
    let mut transceivers = connection.get_transceivers().await;
    transceivers.sort_by_key(|transceiver| transceiver.id());
    transceivers
}

impl Sections {
    fn new_track(&self, section: usize, kind: MediaKind) -> Arc<dyn TrackLocal> {
        let ((kind, codec), name) = (codec_of(kind, self.video_codec), format!("section-{section}"));
        let rtp_coding_parameters =
            RTCRtpCodingParameters { ssrc: Some(self.pc << 8 | section as u32), ..Default::default() };
        let encodings = vec![RTCRtpEncodingParameters { rtp_coding_parameters, codec, ..Default::default() }];
        Arc::new(TrackLocalStaticRTP::new(MediaStreamTrack::new(name.clone(), name.clone(), name, kind, encodings)))
    }

    /// A track has events only once it sends.
    fn pass_requests_on(&self, section: usize, track: Arc<dyn TrackLocal>) {
        let (pc, mut listeners) = (self.pc, self.listeners.lock().expect("no holder panics"));
        if listeners.get(&section).is_none_or(JoinHandle::is_finished) {
            let listen = async move {
                while track.poll().await.is_some() {
                    RELAYS.key_frame_is_wanted(pc, section);
                }
            };
            listeners.insert(section, tokio::spawn(listen));
        }
    }

    pub async fn add(&self, connection: &impl PeerConnection, kind: MediaKind) -> Result<()> {
        let section = connection.get_transceivers().await.len();
        let track = self.new_track(section, kind);
        let both_ways = RTCRtpTransceiverInit { direction: RTCRtpTransceiverDirection::Sendrecv, ..Default::default() };
        connection.add_transceiver_from_track(track, Some(both_ways)).await?;
        Ok(())
    }

    /// Lets each section that the remote `offer` has added send too.
    pub async fn answer(&self, connection: &impl PeerConnection, offer: &str) -> Result<()> {
        let offer = SessionDescription::unmarshal(&mut Cursor::new(offer))?;
        for (section, transceiver) in in_order(connection).await.into_iter().enumerate() {
            let mid = transceiver.mid().await?;
            let offered = offer.media_descriptions.iter().find(|media| media.attribute("mid") == Some(mid.as_deref()));
            if let Some(offered) = offered.filter(|_| mid.is_some())
                && transceiver.sender().await?.is_none()
            {
                let track = self.new_track(section, serde_json::from_value(offered.media_name.media.clone().into())?);
                connection.add_track(track).await?;
            }
        }
        Ok(())
    }

    pub async fn receive(&self, connection: &impl PeerConnection, track: Arc<dyn TrackRemote>) -> Result<()> {
        let mut found = None;
        for (section, transceiver) in in_order(connection).await.into_iter().enumerate() {
            let receiver = transceiver.receiver().await?;
            found = found.or(receiver.filter(|receiver| Arc::ptr_eq(receiver.track(), &track)).map(|_| section));
        }
        let (section, pc, incoming) = (found.context("a track has no section")?, self.pc, self.incoming.clone());
        tokio::spawn(async move {
            while let Some(event) = track.poll().await {
                // A request lands here if the peer's track has the same name as this end's.
                if matches!(event, TrackRemoteEvent::OnRtcpPacket(_)) {
                    RELAYS.key_frame_is_wanted(pc, section);
                }
                let TrackRemoteEvent::OnRtpPacket(packet) = event else { continue };
                let layer = track.rid(packet.header.ssrc).await.filter(|layer| !layer.is_empty());
                incoming
                    .lock()
                    .expect("no holder panics")
                    .insert((section, layer.clone()), (track.clone(), packet.header.ssrc));
                RELAYS.has_arrived(pc, section, layer.as_deref(), packet);
            }
        });
        Ok(())
    }

    /// It fails while the section does not exist, or may not carry that.
    pub async fn pass_on(&self, connection: &impl PeerConnection, relayed: Relayed<rtc::rtp::Packet>) -> Result<()> {
        match relayed {
            Relayed::Send(section, mut packet) => {
                let transceiver = in_order(connection).await.into_iter().nth(section);
                let sender =
                    transceiver.context("there is no such section")?.sender().await?.context("it does not send")?;
                let (codecs, header) = (sender.get_parameters().await?.rtp_parameters.codecs, &mut packet.header);
                header.payload_type = codecs.first().context("no codec was negotiated")?.payload_type;
                header.ssrc = *sender.track().ssrcs().await.first().context("it has no SSRC")?;
                // Their numbers hold only on the connection that they came by.
                (header.extension, header.extensions, header.padding) = Default::default();
                sender.track().write_rtp(packet).await?;
                self.pass_requests_on(section, sender.track().clone());
            }
            Relayed::AskForKeyFrame(section, layer) => {
                let stream = self.incoming.lock().expect("no holder panics").get(&(section, layer)).cloned();
                let (track, media_ssrc) = stream.context("nothing has arrived there")?;
                track.write_rtcp(vec![Box::new(PictureLossIndication { sender_ssrc: 0, media_ssrc })]).await?;
            }
        }
        Ok(())
    }
}

/// The stack hands RTCP to its user only if an interceptor marks it. This marks the requests for a key frame.
#[derive(Default)]
struct KeyFrameRequests {
    read: VecDeque<TaggedPacket>,
    written: VecDeque<TaggedPacket>,
}

impl rtc::sansio::Protocol<TaggedPacket, TaggedPacket, ()> for KeyFrameRequests {
    type Rout = TaggedPacket;
    type Wout = TaggedPacket;
    type Eout = ();
    type Error = rtc::shared::error::Error;
    type Time = std::time::Instant;

    fn handle_read(&mut self, mut tagged: TaggedPacket) -> Result<(), Self::Error> {
        if let Packet::Rtcp(parts) = &mut tagged.message.packet
            && parts.iter().any(|part| part.as_any().is::<PictureLossIndication>())
        {
            parts.retain(|part| part.as_any().is::<PictureLossIndication>());
            tagged.message.add(Attribute::DeliverToApplication);
        }
        self.read.push_back(tagged);
        Ok(())
    }

    fn handle_write(&mut self, tagged: TaggedPacket) -> Result<(), Self::Error> {
        self.written.push_back(tagged);
        Ok(())
    }

    fn poll_read(&mut self) -> Option<TaggedPacket> {
        self.read.pop_front()
    }

    fn poll_write(&mut self) -> Option<TaggedPacket> {
        self.written.pop_front()
    }
}

impl Interceptor for KeyFrameRequests {
    fn bind_local_stream(&mut self, _: &StreamInfo) {}
    fn unbind_local_stream(&mut self, _: &StreamInfo) {}
    fn bind_remote_stream(&mut self, _: &StreamInfo) {}
    fn unbind_remote_stream(&mut self, _: &StreamInfo) {}
}
