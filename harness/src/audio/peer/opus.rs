//! libopus, through its translation to Rust. The safe wrappers need a C build or fix the grouping.

use anyhow::{Result, ensure};

use crate::audio::contract::{FRAME_SAMPLES, SAMPLE_RATE};
use crate::signals::Pcm;

const LARGEST_PACKET: usize = 1275;
/// 120 ms, the most that one packet can hold.
const LONGEST_FRAME: usize = 5760;

pub(super) fn encode(pcm: &Pcm) -> Result<Vec<Vec<u8>>> {
    let mut status = 0;
    // SAFETY: the encoder is checked before use and destroyed once. Each call gets a whole frame,
    // and the true length of its output buffer.
    unsafe {
        let encoder = unsafe_libopus::opus_encoder_create(
            SAMPLE_RATE as i32,
            pcm.channels as i32,
            unsafe_libopus::OPUS_APPLICATION_AUDIO,
            &mut status,
        );
        ensure!(!encoder.is_null(), "can't make an Opus encoder: error {status}");
        let encode = |frame: &[i16]| {
            let mut packet = vec![0; LARGEST_PACKET];
            let length = unsafe_libopus::opus_encode(
                encoder,
                frame.as_ptr(),
                FRAME_SAMPLES as i32,
                packet.as_mut_ptr(),
                LARGEST_PACKET as i32,
            );
            ensure!(length > 0, "the Opus encoder failed: error {length}");
            packet.truncate(length as usize);
            Ok(packet)
        };
        let packets = pcm.samples.chunks_exact(FRAME_SAMPLES * pcm.channels).map(encode).collect();
        unsafe_libopus::opus_encoder_destroy(encoder);
        packets
    }
}

/// Also returns how many packets could not be decoded.
pub(super) fn decode(packets: &[&[u8]], channels: usize) -> Result<(Pcm, u32)> {
    let (mut status, mut errors, mut samples) = (0, 0, Vec::new());
    // SAFETY: as above. Creation fails for more than two channels, and `frame` has room for two.
    unsafe {
        let decoder = unsafe_libopus::opus_decoder_create(SAMPLE_RATE as i32, channels as i32, &mut status);
        ensure!(!decoder.is_null(), "can't make an Opus decoder: error {status}");
        let mut frame = vec![0; LONGEST_FRAME * 2];
        for packet in packets {
            match unsafe_libopus::opus_decode(
                decoder,
                packet.as_ptr(),
                packet.len() as i32,
                frame.as_mut_ptr(),
                LONGEST_FRAME as i32,
                0,
            ) {
                count @ 0.. => samples.extend_from_slice(&frame[..count as usize * channels]),
                _ => errors += 1,
            }
        }
        unsafe_libopus::opus_decoder_destroy(decoder);
    }
    Ok((Pcm { sample_rate: SAMPLE_RATE as u32, channels, samples }, errors))
}
