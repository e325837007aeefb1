//! The pictures and sounds that tests send, and how to recognise them after a codec has had them. Pure.
#![cfg_attr(not(all(feature = "moq", feature = "webrtc")), allow(unused, reason = "the suites use the rest"))]

mod mark;
mod tone;
mod wav;

pub(crate) use self::mark::{MARK_SCRIPT, Mark, camera_film};
pub(crate) use self::tone::{
    FRAME_SAMPLES, SAMPLE_RATE, WINDOW, check_sound, hann, hertz_of, senders_in, tones, windowed,
};
pub(crate) use self::wav::Pcm;

/// A browser's media pipeline works in steps of this length. It drops nothing if its timers are no later than that.
pub(crate) const MEDIA_BEAT_MS: u64 = 10;
