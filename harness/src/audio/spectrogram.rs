//! Draws what a listener heard.

use anyhow::Result;

use crate::signals::{Pcm, hann, windowed};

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
