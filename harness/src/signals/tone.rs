//! The tones that are sent, and the spectra of what is heard. Pure.

use std::f32::consts::TAU;
use std::ops::Range;
use std::sync::LazyLock;

use anyhow::Result;

use super::wav::Pcm;
use crate::journal::require;

pub(crate) const SAMPLE_RATE: usize = 48_000;
/// 20 ms.
pub(crate) const FRAME_SAMPLES: usize = 960;
const PITCH_TOLERANCE: f32 = 2.0;
const LEAST_SIGNAL_TO_NOISE: f32 = 20.0;
pub(crate) const AMPLITUDE: f32 = 0.5;
/// A third of a second: bins 2.9 Hz apart, between which a peak is placed to a tenth of a hertz.
pub(crate) const WINDOW: usize = 16_384;

/// Frames of one tone for each channel, then of the next, and so on.
pub(crate) fn tones(parts: &[(u64, &[u32])]) -> Pcm {
    let mut samples = Vec::new();
    for (frames, hertz) in parts {
        // Whole hertz repeat every second.
        let sample = |at: usize, hertz: u32| {
            ((TAU * (at * hertz as usize % SAMPLE_RATE) as f32 / SAMPLE_RATE as f32).sin() * AMPLITUDE * 32767.0) as i16
        };
        let second: Vec<i16> =
            (0..SAMPLE_RATE).flat_map(|at| hertz.iter().map(move |hertz| sample(at, *hertz))).collect();
        let length = *frames as usize * FRAME_SAMPLES * hertz.len();
        samples.extend_from_slice(&second.repeat(length.div_ceil(second.len()))[..length]);
    }
    Pcm { sample_rate: SAMPLE_RATE as u32, channels: parts[0].1.len(), samples }
}

/// The strongest tone in a window.
#[derive(Debug)]
pub(crate) struct Peak {
    pub hertz: f32,
    pub amplitude: f32,
    /// Against all else, in decibels.
    pub signal_to_noise: f32,
}

pub(crate) fn hann<const N: usize>() -> Vec<f32> {
    (0..N).map(|at| 0.5 - 0.5 * (TAU * at as f32 / N as f32).cos()).collect()
}

pub(crate) fn windowed<const N: usize>(samples: impl Iterator<Item = f32>, shape: &[f32]) -> Box<[f32; N]> {
    let mut buffer: Vec<f32> = samples.zip(shape).map(|(sample, weight)| sample * weight).collect();
    buffer.resize(N, 0.0);
    buffer.try_into().expect("resized above")
}

pub(crate) fn peak(samples: impl Iterator<Item = f32>) -> Peak {
    static SHAPE: LazyLock<Vec<f32>> = LazyLock::new(hann::<WINDOW>);
    /// The bins on each side that a steady tone spills into.
    const SPILL: usize = 4;
    let power: Vec<f32> = microfft::real::rfft_16384(&mut windowed(samples, &SHAPE))
        .iter()
        .map(|bin| bin.norm_sqr().max(1e-20))
        .collect();
    let top = (SPILL..power.len() - SPILL).max_by(|a, b| power[*a].total_cmp(&power[*b])).expect("there are bins");
    let [before, at, after] = [top - 1, top, top + 1].map(|bin| power[bin].ln());
    let offset = 0.5 * (before - after) / (before - 2.0 * at + after);
    let signal: f32 = power[top - SPILL..=top + SPILL].iter().sum();
    let noise: f32 = power[..top - SPILL].iter().chain(&power[top + SPILL + 1..]).sum();
    Peak {
        hertz: (top as f32 + offset) * SAMPLE_RATE as f32 / WINDOW as f32,
        // By Parseval's theorem; a Hann window passes 3/8 of the power.
        amplitude: (signal * 32.0 / 3.0).sqrt() / WINDOW as f32,
        signal_to_noise: 10.0 * (signal / noise).log10(),
    }
}

/// Requires that each channel has its tone, clean and at full level, throughout these `samples`.
pub(crate) fn check_sound(pcm: &Pcm, samples: Range<usize>, hertz: &[u32]) -> Result<()> {
    anyhow::ensure!(samples.len() >= WINDOW, "a stretch of audio is too short to examine");
    let last = samples.end - WINDOW;
    for start in (samples.start..last).step_by(WINDOW).chain([last]) {
        for (channel, tone) in hertz.iter().enumerate() {
            let found = peak(pcm.channel(channel, start));
            let place =
                || format!("channel {channel}, {:.1} s into what was heard,", start as f32 / SAMPLE_RATE as f32);
            require!(found.amplitude > AMPLITUDE / 10.0, "{} is silent", place());
            require!(
                (found.hertz - *tone as f32).abs() <= PITCH_TOLERANCE,
                "{} peaks at {:.1} Hz instead of {tone}",
                place(),
                found.hertz
            );
            let ratio = found.signal_to_noise;
            require!(
                ratio >= LEAST_SIGNAL_TO_NOISE,
                "{} has a signal-to-noise ratio of {ratio:.1} dB, under {LEAST_SIGNAL_TO_NOISE}",
                place()
            );
            require!(
                (found.amplitude / AMPLITUDE - 1.0).abs() < 0.25,
                "{} has the amplitude {:.2} instead of {AMPLITUDE}",
                place(),
                found.amplitude
            );
        }
    }
    Ok(())
}

/// The tone of a call's sender. They lie far enough apart to be told from each other in 10 ms.
pub(crate) fn hertz_of(sender: u8) -> u32 {
    500 + 200 * u32::from(sender)
}

/// Which of the first `count` senders stand out in a short piece of sound. It may be faint, or a mix of several.
pub(crate) fn senders_in(pcm: &Pcm, count: u8) -> Vec<u8> {
    const FAINTEST: f32 = 0.001;
    let samples = Vec::from_iter(pcm.channel(0, 0));
    let length = samples.len() as f32;
    let power = samples.iter().map(|sample| sample * sample).sum::<f32>() / length;
    let is_heard = |sender: &u8| {
        // Goertzel's algorithm, which gives one bin of a spectrum.
        let factor = 2.0 * (TAU * hertz_of(*sender) as f32 / pcm.sample_rate as f32).cos();
        let (last, before) =
            samples.iter().fold((0.0, 0.0), |(last, before), sample| (sample + factor * last - before, last));
        let amplitude = 2.0 * (last * last + before * before - factor * last * before).sqrt() / length;
        amplitude > FAINTEST && amplitude * amplitude / 2.0 > power / (2.0 * f32::from(count.min(4)))
    };
    (0..count).filter(is_heard).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn senders_are_heard_alone_and_mixed_and_not_in_silence_or_noise() {
        let piece = |sample: &mut dyn FnMut(usize) -> i16| Pcm {
            sample_rate: 48_000,
            channels: 1,
            samples: (0..480).map(sample).collect(),
        };
        let [first, third] = [0, 2].map(|sender| tones(&[(1, &[hertz_of(sender)])]).samples);
        let mut random = crate::random::Random::new(1, "noise");
        assert_eq!(senders_in(&piece(&mut |at| third[at] / 100), 3), [2]);
        assert_eq!(senders_in(&piece(&mut |at| first[at] / 2 + third[at] / 2), 3), [0, 2]);
        assert_eq!(senders_in(&piece(&mut |_| 0), 3), [0; 0]);
        assert_eq!(senders_in(&piece(&mut |_| random.next() as i16), 3), [0; 0]);
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(16))]
        #[test]
        fn a_tone_is_measured_closely(hertz in 100..4000u32) {
            let found = peak(tones(&[(20, &[hertz])]).channel(0, 0));
            assert!((found.hertz - hertz as f32).abs() < 0.2 && (found.amplitude - AMPLITUDE).abs() < 0.01, "{found:?}");
            assert!(found.signal_to_noise > 40.0, "{found:?}");
        }
    }
}
