//! 16-bit audio, in memory and in WAV files.

use std::io::Cursor;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pcm {
    pub sample_rate: u32,
    pub channels: usize,
    /// Interleaved.
    pub samples: Vec<i16>,
}

impl Pcm {
    #[cfg(feature = "moq")]
    pub fn read(file: &std::path::Path) -> Result<Self> {
        use anyhow::Context;
        let read = || {
            let mut reader = hound::WavReader::new(Cursor::new(std::fs::read(file)?))?;
            let (sample_rate, channels) = (reader.spec().sample_rate, reader.spec().channels.into());
            anyhow::Ok(Self { sample_rate, channels, samples: reader.samples().collect::<Result<_, _>>()? })
        };
        read().with_context(|| format!("can't read {} as a 16-bit WAV file", file.display()))
    }

    /// One channel, from little-endian samples in Base64.
    pub fn from_base64(text: &str, sample_rate: u32) -> Result<Self> {
        Ok(Self { sample_rate, channels: 1, samples: bytemuck::pod_collect_to_vec(&BASE64_STANDARD.decode(text)?) })
    }

    pub fn to_wav(&self) -> Result<Vec<u8>> {
        let format = hound::WavSpec {
            channels: self.channels as u16,
            sample_rate: self.sample_rate,
            bits_per_sample: 16,
            sample_format: hound::SampleFormat::Int,
        };
        let mut bytes = Cursor::new(Vec::new());
        let mut file = hound::WavWriter::new(&mut bytes, format)?;
        let mut samples = file.get_i16_writer(self.samples.len() as u32);
        self.samples.iter().for_each(|sample| samples.write_sample(*sample));
        samples.flush()?;
        file.finalize()?;
        Ok(bytes.into_inner())
    }

    /// One channel's samples, from -1 to 1, starting at sample `from`.
    pub fn channel(&self, channel: usize, from: usize) -> impl Iterator<Item = f32> {
        let rest = self.samples.get(from * self.channels + channel..).unwrap_or_default();
        rest.iter().step_by(self.channels).map(|sample| f32::from(*sample) / 32768.0)
    }
}
