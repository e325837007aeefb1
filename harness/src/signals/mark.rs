//! The mark in a video frame that says who sent it, and which frame it is.
//!
//! It is five by five black or white blocks in the middle of the frame, so it survives codecs, scaling and cropping.

/// Draws and reads the same blocks in a page.
pub(crate) const MARK_SCRIPT: &str = include_str!("mark.js");

const SIDE: usize = 5;
/// Of the frame's height, in hundredths.
const SIZE: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mark {
    /// Under 64.
    pub sender: u8,
    /// Under [`Mark::NUMBERS`].
    pub number: u16,
}

impl Mark {
    pub const NUMBERS: u16 = 1024;

    /// A bit for each block, row by row. The last nine check the others, and are never all alike.
    pub fn bits(self) -> u32 {
        let content = u32::from(self.sender) | u32::from(self.number) << 6;
        content | (1 + ((content + 1).wrapping_mul(0x9e37_79b1) >> 16) % 510) << 16
    }

    /// `None` for any other picture, such as a black one.
    pub fn from_bits(bits: u32) -> Option<Self> {
        Some(Self { sender: bits as u8 & 63, number: (bits >> 6) as u16 % Self::NUMBERS })
            .filter(|mark| mark.bits() == bits)
    }
}

/// A Y4M file of 640 by 360 pixels and 10 frames a second, for a camera to play in a loop.
pub(crate) fn camera_film(sender: u8) -> Vec<u8> {
    const WIDTH: usize = 640;
    const HEIGHT: usize = 360;
    /// A prime, so that no rate of looking keeps meeting the same frame.
    const FRAMES: u16 = 17;
    let block = HEIGHT * SIZE / 100 / SIDE;
    let (left, top) = ((WIDTH - block * SIDE) / 2, (HEIGHT - block * SIDE) / 2);
    let mut film = format!("YUV4MPEG2 W{WIDTH} H{HEIGHT} F10:1 Ip A1:1 C420jpeg\n").into_bytes();
    for bits in (0..FRAMES).map(|number| Mark { sender, number }.bits()) {
        let mut frame = vec![128; WIDTH * HEIGHT * 3 / 2];
        for (place, line) in (0..SIDE * SIDE).flat_map(|place| (0..block).map(move |line| (place, line))) {
            let start = (top + place / SIDE * block + line) * WIDTH + left + place % SIDE * block;
            frame[start..start + block].fill(if bits >> place & 1 == 1 { 235 } else { 16 });
        }
        film.extend_from_slice(b"FRAME\n");
        film.append(&mut frame);
    }
    film
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(512))]
        #[test]
        fn a_mark_reads_back(sender in 0..64u8, number in 0..Mark::NUMBERS) {
            let mark = Mark { sender, number };
            assert_eq!((Mark::from_bits(mark.bits()), mark.bits() >> (SIDE * SIDE)), (Some(mark), 0));
        }
    }

    #[test]
    fn a_plain_picture_has_none() {
        assert_eq!([0, (1 << 25) - 1].map(Mark::from_bits), [None; 2]);
    }
}
