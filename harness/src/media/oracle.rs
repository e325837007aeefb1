//! Decides whether what a browser decoded is what was sent. Pure.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

use crate::journal::require;
use crate::signals::{FRAME_SAMPLES, Mark, Pcm, SAMPLE_RATE, WINDOW, check_sound, hertz_of, senders_in};

pub(super) const FRAMES_A_SECOND: f64 = 10.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub at: Duration,
    pub mark: Option<Mark>,
    pub width: u32,
}

/// How much may be missing.
#[derive(Clone, Copy)]
pub(super) struct Standard {
    /// Of the frames, and of the sound.
    pub least_share: f64,
    pub longest_freeze: Duration,
    /// A shorter count could not make up for one freeze that is allowed, or might lose no packet at all.
    pub least_seconds: u64,
    /// The share of the sound that must be a clean tone. A jitter buffer stretches sound while it adapts.
    pub least_clean: f64,
}

impl Standard {
    pub const LOSSLESS: Self =
        Self { least_share: 0.99, longest_freeze: Duration::from_millis(500), least_seconds: 1, least_clean: 0.5 };
    /// Lost sound is not sent again, but made up. A receiver may skip frames that were repaired too late.
    pub const LOSSY: Self =
        Self { least_share: 0.75, longest_freeze: Duration::from_secs(2), least_seconds: 8, least_clean: 0.0 };
}

/// `frames` are those that were decoded during `time`. Returns a line on what was counted.
pub(super) fn check_frames(frames: &[Frame], time: Range<Duration>, sender: u8, standard: Standard) -> Result<String> {
    let mut numbers = Vec::new();
    for Frame { at, mark, .. } in frames {
        let when = at.saturating_sub(time.start).as_secs_f64();
        require!(mark.is_some(), "the frame after {when:.1} s is black or garbled");
        let Mark { sender: from, number } = mark.expect("required above");
        require!(from == sender, "the frame after {when:.1} s is from sender {from}, and not from {sender}");
        if let Some((_, last)) = numbers.last() {
            let step = (number + Mark::NUMBERS - last) % Mark::NUMBERS;
            require!(step < Mark::NUMBERS / 2, "frame {number} came after frame {last}");
        }
        if numbers.last().is_none_or(|(_, last)| *last != number) {
            numbers.push((*at, number));
        }
    }
    let moments = Vec::from_iter([time.start].into_iter().chain(numbers.iter().map(|(at, _)| *at)).chain([time.end]));
    let freeze = moments.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).max().unwrap_or_default();
    require!(freeze <= standard.longest_freeze, "the picture was frozen for {:.1} s", freeze.as_secs_f64());

    let steps = numbers.windows(2).map(|pair| usize::from((pair[1].1 + Mark::NUMBERS - pair[0].1) % Mark::NUMBERS));
    // The time's two ends may each have cut off a frame or two.
    let sent = (1 + steps.sum::<usize>())
        .max((((time.end - time.start).as_secs_f64() * FRAMES_A_SECOND) as usize).saturating_sub(3));
    let counted = format!(
        "{} of {sent} frames came, and the picture was frozen for at most {} ms",
        numbers.len(),
        freeze.as_millis()
    );
    require!(numbers.len() >= (sent as f64 * standard.least_share) as usize, "only {counted}");
    Ok(counted)
}

/// `pcm` is what was played in so much `time`. Returns a line on what was counted.
pub(super) fn check_samples(pcm: &Pcm, time: Duration, sender: u8, standard: Standard) -> Result<String> {
    let pieces = pcm.samples.chunks_exact(FRAME_SAMPLES).map(|piece| Pcm {
        samples: piece.into(),
        sample_rate: pcm.sample_rate,
        channels: 1,
    });
    let heard = pieces.filter(|piece| senders_in(piece, sender + 1).contains(&sender)).count() * FRAME_SAMPLES;
    // Sound is reported in blocks, of which the time's ends may have cut off one.
    let sent = ((time.as_secs_f64() * SAMPLE_RATE as f64) as usize).saturating_sub(WINDOW / 2).max(pcm.samples.len())
        / FRAME_SAMPLES
        * FRAME_SAMPLES;
    let windows =
        (0..pcm.samples.len() / WINDOW).map(|at| check_sound(pcm, at * WINDOW..(at + 1) * WINDOW, &[hertz_of(sender)]));
    let (clean, unclean): (Vec<_>, Vec<_>) = windows.partition(Result::is_ok);
    if (clean.len() as f64) < (clean.len() + unclean.len()) as f64 * standard.least_clean {
        unclean.into_iter().collect::<Result<()>>()?;
    }
    let counted = format!("{heard} of {sent} samples had sender {sender}'s tone");
    require!(
        heard / FRAME_SAMPLES >= ((sent / FRAME_SAMPLES) as f64 * standard.least_share) as usize,
        "only {counted}"
    );
    Ok(counted)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::Verdict;
    use crate::signals::tones;

    fn judge_frames(spoil: fn(&mut Vec<Frame>)) -> Result<String> {
        let frame = |number: u16| Frame {
            at: Duration::from_millis(100) * number.into(),
            mark: Some(Mark { sender: 1, number: (number + 1000) % Mark::NUMBERS }),
            width: 160,
        };
        let mut frames = Vec::from_iter((0..50).map(frame));
        spoil(&mut frames);
        check_frames(&frames, Duration::ZERO..Duration::from_secs(5), 1, Standard::LOSSLESS)
    }

    #[test]
    fn whole_media_passes() {
        assert!(judge_frames(|_| {}).unwrap().starts_with("50 of 50"));
        check_samples(&tones(&[(150, &[hertz_of(1)])]), Duration::from_secs(3), 1, Standard::LOSSLESS).unwrap();
    }

    #[rstest]
    #[case::frozen(|frames: &mut Vec<Frame>| (20..50).for_each(|at| frames[at].mark = frames[19].mark), "frozen for 3.1 s")]
    #[case::nothing(|frames: &mut Vec<Frame>| frames.clear(), "frozen for 5.0 s")]
    #[case::black(|frames: &mut Vec<Frame>| frames[7].mark = Mark::from_bits(0), "black")]
    #[case::swapped(|frames: &mut Vec<Frame>| frames[7].mark = Some(Mark { sender: 2, number: 1007 }), "from sender 2")]
    #[case::reordered(|frames: &mut Vec<Frame>| frames.swap(7, 8), "frame 1007 came after frame 1008")]
    #[case::every_other(|frames: &mut Vec<Frame>| frames.retain(|frame| frame.at.as_millis() % 200 == 0), "25 of 49")]
    fn video_fails_when(#[case] spoil: fn(&mut Vec<Frame>), #[case] reason: &str) {
        Verdict::Fail.expect(judge_frames(spoil).map(drop), reason).unwrap();
    }

    #[rstest]
    #[case::silent(|pcm: &mut Pcm| pcm.samples.fill(0), "is silent")]
    #[case::swapped(|pcm: &mut Pcm| *pcm = tones(&[(150, &[hertz_of(0)])]), "instead of 700")]
    #[case::a_gap(|pcm: &mut Pcm| pcm.samples[48_000..57_600].fill(0), "only 134400 of 144000")]
    #[case::a_tenth(|pcm: &mut Pcm| pcm.samples.truncate(19_200), "only 19200")]
    fn audio_fails_when(#[case] spoil: fn(&mut Pcm), #[case] reason: &str) {
        let mut pcm = tones(&[(150, &[hertz_of(1)])]);
        spoil(&mut pcm);
        Verdict::Fail
            .expect(check_samples(&pcm, Duration::from_secs(3), 1, Standard::LOSSLESS).map(drop), reason)
            .unwrap();
    }
}
