//! The tones that are sent, and the spectra of what is heard. Pure.

use std::f32::consts::TAU;
use std::sync::LazyLock;

use anyhow::Result;

use super::contract::{FRAME_SAMPLES, SAMPLE_RATE};
use super::wav::Pcm;

pub(super) const AMPLITUDE: f32 = 0.5;
/// A third of a second: bins 2.9 Hz apart, between which a peak is placed to a tenth of a hertz.
pub(super) const WINDOW: usize = 16_384;

/// Frames of one tone for each channel, then of the next, and so on.
pub(super) fn tones(parts: &[(u64, &[u32])]) -> Pcm {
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
pub(super) struct Peak {
    pub hertz: f32,
    pub amplitude: f32,
    /// Against all else, in decibels.
    pub signal_to_noise: f32,
}

fn hann<const N: usize>() -> Vec<f32> {
    (0..N).map(|at| 0.5 - 0.5 * (TAU * at as f32 / N as f32).cos()).collect()
}

fn windowed<const N: usize>(samples: impl Iterator<Item = f32>, shape: &[f32]) -> Box<[f32; N]> {
    let mut buffer: Vec<f32> = samples.zip(shape).map(|(sample, weight)| sample * weight).collect();
    buffer.resize(N, 0.0);
    buffer.try_into().expect("resized above")
}

pub(super) fn peak(samples: impl Iterator<Item = f32>) -> Peak {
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

/// A PNG with time across and 0 to 1.5 kHz upwards, one strip for each channel.
pub(super) fn spectrogram(pcm: &Pcm) -> Result<Vec<u8>> {
    const WIDTH: usize = 800;
    const BINS: usize = 128;
    let (shape, length) = (hann::<4096>(), pcm.samples.len() / pcm.channels);
    let mut pixels = vec![0u8; WIDTH * BINS * pcm.channels];
    for (channel, column) in (0..pcm.channels).flat_map(|channel| (0..WIDTH).map(move |column| (channel, column))) {
        let mut window = windowed(pcm.channel(channel, column * length / WIDTH), &shape);
        for (bin, value) in microfft::real::rfft_4096(&mut window).iter().take(BINS).enumerate() {
            let decibels = 10.0 * (value.norm_sqr() / (1024.0 * 1024.0)).log10();
            pixels[(channel * BINS + BINS - 1 - bin) * WIDTH + column] = ((decibels + 80.0) * 3.2) as u8;
        }
    }
    let mut picture = Vec::new();
    png::Encoder::new(&mut picture, WIDTH as u32, (BINS * pcm.channels) as u32)
        .write_header()?
        .write_image_data(&pixels)?;
    Ok(picture)
}

#[cfg(test)]
mod tests {
    use super::*;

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
