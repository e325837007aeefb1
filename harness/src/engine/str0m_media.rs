//! The media sections of a str0m connection. They relay whole frames.

use std::collections::HashSet;

use anyhow::{Context, Result};
use str0m::media::{KeyframeRequestKind, MediaData, Mid, Rid};
use str0m::{Event, Rtc, RtcConfig};

use super::media_protocol::VideoCodec::{self, *};
use super::protocol::Pc;
use super::relays::{Relayed, Relays};

pub(super) static RELAYS: Relays<Box<MediaData>> = Relays::new();

pub(super) fn with_only(config: RtcConfig, codec: VideoCodec) -> RtcConfig {
    let mut config = config.clear_codecs().enable_opus(true, false);
    if codec == H264 {
        config.codec_config().add_h264(108.into(), Some(109.into()), true, 0x42e01f);
    }
    config.enable_vp8(codec == Vp8).enable_vp9(codec == Vp9).enable_av1(codec == Av1)
}

#[derive(Default)]
pub(super) struct Sections {
    mids: Vec<Mid>,
    simulcast: HashSet<Mid>,
    /// The video streams that have lost a frame. What follows is of no use until a key frame comes.
    broken: HashSet<(Mid, Option<Rid>)>,
}

impl Sections {
    pub fn number_of(&mut self, mid: Mid) -> usize {
        self.mids.iter().position(|known| *known == mid).unwrap_or_else(|| {
            self.mids.push(mid);
            self.mids.len() - 1
        })
    }

    pub fn on_event(&mut self, pc: Pc, event: Event) {
        match event {
            Event::MediaAdded(added) => {
                self.number_of(added.mid);
                self.simulcast.extend(added.simulcast.map(|_| added.mid));
            }
            Event::MediaData(data) => {
                let (section, layer) = (self.number_of(data.mid), data.rid);
                if data.is_keyframe() {
                    self.broken.remove(&(data.mid, layer));
                } else if data.params.spec().codec.is_video()
                    && (!data.contiguous || self.broken.contains(&(data.mid, layer)))
                {
                    self.broken.insert((data.mid, layer));
                    return RELAYS.hand_to(pc, Relayed::AskForKeyFrame(section, layer.as_deref().map(Into::into)));
                }
                RELAYS.has_arrived(pc, section, layer.as_deref(), data.into());
            }
            Event::KeyframeRequest(request) => RELAYS.key_frame_is_wanted(pc, self.number_of(request.mid)),
            _ => {}
        }
    }

    /// It fails while the section does not exist, or may not carry that.
    pub fn pass_on(&self, rtc: &mut Rtc, relayed: Relayed<Box<MediaData>>) -> Result<()> {
        let (Relayed::Send(section, _) | Relayed::AskForKeyFrame(section, _)) = &relayed;
        let mid = *self.mids.get(*section).context("there is no such section")?;
        // The stack makes no stream to send on where it receives simulcast.
        let (mut api, receives_simulcast) = (rtc.direct_api(), self.simulcast.contains(&mid));
        if receives_simulcast && api.stream_tx_by_mid(mid, None).is_none() {
            let ssrc = api.new_ssrc();
            api.declare_stream_tx(ssrc, None, mid, None);
        }
        let mut writer = rtc.writer(mid).context("the section is gone")?;
        match relayed {
            Relayed::Send(_, frame) => {
                let payload_type = writer.match_params(frame.params).context("the codec was not negotiated")?;
                writer.write(payload_type, frame.network_time, frame.time, frame.data)?;
            }
            Relayed::AskForKeyFrame(_, layer) => {
                writer.request_keyframe(layer.as_deref().map(Into::into), KeyframeRequestKind::Pli)?
            }
        }
        Ok(())
    }
}
