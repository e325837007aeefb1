//! Decides whether what a listener heard is what was sent. Pure.
//!
//! A spectrum stays right with half the frames missing, and a decoder closes up gaps. So frames are
//! counted by their container timestamps first, and only then is the sound examined.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;

use super::contract::{FRAME_MICROS, FRAME_SAMPLES, SAMPLE_RATE};
use crate::journal::require;
use crate::signals::{Pcm, check_sound};

/// After a start, a gap or a change of tone, the decoder needs this many frames to settle.
const WARM_UP_FRAMES: usize = 5;

/// All that one listener reported.
#[derive(Clone)]
pub(super) struct Heard {
    /// In any order.
    pub timestamps_us: Vec<u64>,
    pub pcm: Pcm,
    pub decoder_errors: u32,
    pub codec_data_frames: u32,
}

/// A run of frames that must all be heard, with one tone for each channel.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub frames: Range<u64>,
    pub hertz: &'static [u32],
}

/// The number of the frame nearest to a timestamp.
pub(super) fn frame_at(timestamp_us: u64) -> u64 {
    timestamp_us.saturating_add(FRAME_MICROS / 2) / FRAME_MICROS
}

pub(super) fn check(heard: &Heard, expected: &[Stretch]) -> Result<()> {
    require!(heard.codec_data_frames == 0, "OpusHead travelled as audio in {} frame(s)", heard.codec_data_frames);
    require!(heard.decoder_errors == 0, "the decoder reported {} error(s)", heard.decoder_errors);
    check_frames(&heard.timestamps_us, expected)?;

    let (pcm, channels) = (&heard.pcm, expected[0].hertz.len());
    require!(
        pcm.sample_rate as usize == SAMPLE_RATE,
        "the sample rate is {} Hz instead of {SAMPLE_RATE}",
        pcm.sample_rate
    );
    require!(pcm.channels == channels, "there are {} channel(s) instead of {channels}", pcm.channels);
    let (decoded, due) = (pcm.samples.len() / channels, heard.timestamps_us.len() * FRAME_SAMPLES);
    require!(decoded == due, "{} frames decoded to {decoded} samples instead of {due}", heard.timestamps_us.len());

    let mut start = 0;
    for stretch in expected {
        let end = start + stretch.frames.clone().count() * FRAME_SAMPLES;
        check_sound(pcm, start + WARM_UP_FRAMES * FRAME_SAMPLES..end, stretch.hertz)?;
        start = end;
    }
    Ok(())
}

fn check_frames(timestamps_us: &[u64], expected: &[Stretch]) -> Result<()> {
    let sent: BTreeSet<u64> = expected.iter().flat_map(|stretch| stretch.frames.clone()).collect();
    let got: BTreeSet<u64> = timestamps_us.iter().copied().map(frame_at).collect();
    let (missing, extra) = (spans(sent.difference(&got)), spans(got.difference(&sent)));
    require!(
        missing.is_empty(),
        "{} of {} frames came; missing: {missing}",
        got.intersection(&sent).count(),
        sent.len()
    );
    require!(extra.is_empty(), "frames came that should not have: {extra}");
    require!(got.len() == timestamps_us.len(), "{} frames came twice", timestamps_us.len() - got.len());
    Ok(())
}

/// Such as `3-7, 12`: the first few runs of consecutive frames.
fn spans<'a>(frames: impl Iterator<Item = &'a u64>) -> String {
    let frames: Vec<u64> = frames.copied().collect();
    let runs = frames
        .chunk_by(|a, b| a + 1 == *b)
        .map(|run| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() });
    crate::journal::excerpt(&runs.collect::<Vec<_>>().join(", "), 120)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::Verdict;
    use crate::signals::tones;

    const STEREO: &[u32] = &[440, 660];

    fn judge(spoil: fn(&mut Heard)) -> Result<()> {
        let timestamps_us = (0..100).rev().map(|frame| frame * FRAME_MICROS + 5000 - frame % 2 * 10_000).collect();
        let mut heard = Heard { timestamps_us, pcm: tones(&[(100, STEREO)]), decoder_errors: 0, codec_data_frames: 0 };
        spoil(&mut heard);
        check(&heard, &[Stretch { frames: 0..100, hertz: STEREO }])
    }

    #[test]
    fn whole_audio_passes_in_any_order_of_arrival() {
        judge(|_| {}).unwrap();
    }

    #[test]
    fn the_decoder_gets_its_warm_up() {
        judge(|heard| heard.pcm.samples[..2 * WARM_UP_FRAMES * FRAME_SAMPLES].fill(i16::MAX)).unwrap();
    }

    #[rstest]
    #[case::swapped_channels(|heard: &mut Heard| heard.pcm = tones(&[(100, &[660, 440])]), "instead of 440")]
    #[case::a_downmix(|heard: &mut Heard| heard.pcm.samples.chunks_mut(2).for_each(|pair| pair.fill(pair[0] / 2 + pair[1] / 3)), "signal-to-noise")]
    #[case::a_downmix_to_mono(|heard: &mut Heard| heard.pcm = tones(&[(100, &[440])]), "1 channel(s) instead of 2")]
    #[case::half_the_frames(|heard: &mut Heard| heard.timestamps_us.retain(|time| frame_at(*time) % 10 < 5), "50 of 100 frames came; missing: 5-9, 15-19")]
    #[case::a_frame_twice(|heard: &mut Heard| heard.timestamps_us.push(0), "came twice")]
    #[case::a_muted_frame(|heard: &mut Heard| heard.timestamps_us.push(100 * FRAME_MICROS), "should not have: 100")]
    #[case::silence(|heard: &mut Heard| heard.pcm.samples.fill(0), "is silent")]
    #[case::a_dropout(|heard: &mut Heard| heard.pcm.samples[90_000..92_000].fill(0), "signal-to-noise")]
    #[case::half_the_level(|heard: &mut Heard| heard.pcm.samples.iter_mut().for_each(|sample| *sample /= 2), "amplitude")]
    #[case::another_sample_rate(|heard: &mut Heard| heard.pcm.sample_rate = 44_100, "44100 Hz")]
    #[case::a_mislabelled_sample_rate(|heard: &mut Heard| heard.pcm = tones(&[(100, &[479, 718])]), "peaks at 479")]
    #[case::audio_that_was_not_decoded(|heard: &mut Heard| heard.pcm.samples.truncate(96_000), "decoded to 48000 samples")]
    #[case::codec_data(|heard: &mut Heard| heard.codec_data_frames = 1, "OpusHead")]
    #[case::a_decoder_error(|heard: &mut Heard| heard.decoder_errors = 1, "decoder")]
    #[case::no_publisher(|heard: &mut Heard| (heard.timestamps_us, heard.pcm.samples) = Default::default(), "0 of 100 frames")]
    fn fails_on(#[case] spoil: fn(&mut Heard), #[case] reason: &str) {
        Verdict::Fail.expect(judge(spoil), reason).unwrap();
    }
}
