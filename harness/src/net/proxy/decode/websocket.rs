//! The frames of a WebSocket, in one direction, compressed or not (RFC 6455 and RFC 7692).

use std::io::{Cursor, Write};

use flate2::write::DeflateDecoder;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::exchange::Decoded;
use crate::journal::readable;

/// What the sender leaves out at the end of each compressed message.
const DEFLATE_TAIL: [u8; 4] = [0, 0, 0xff, 0xff];

#[derive(Default)]
pub(super) struct Frames {
    /// The fragments so far.
    message: Vec<u8>,
    is_compressed: bool,
    inflater: Option<DeflateDecoder<Vec<u8>>>,
}

impl Frames {
    /// Takes every whole frame from the front of `bytes`.
    pub fn take(&mut self, bytes: &mut Vec<u8>) -> Vec<Decoded> {
        let (mut messages, mut taken) = (Vec::new(), 0);
        loop {
            let mut cursor = Cursor::new(&bytes[taken..]);
            let Ok(Some((header, length))) = FrameHeader::parse(&mut cursor) else { break };
            let start = taken + cursor.position() as usize;
            let Some(masked) = bytes.get(start..start.saturating_add(length as usize)) else { break };
            taken = start + masked.len();
            let mask = header.mask.unwrap_or_default().into_iter().cycle();
            let payload = Vec::from_iter(masked.iter().zip(mask).map(|(byte, key)| byte ^ key));
            match header.opcode {
                OpCode::Control(Control::Close) => {
                    let code =
                        payload.first_chunk().map(|code| u16::from_be_bytes(*code).to_string()).unwrap_or_default();
                    let reason = readable(payload.get(2..).unwrap_or_default());
                    messages.push(Decoded::new("WebSocket close", format!("{code} {reason}").trim().into()));
                }
                OpCode::Control(Control::Ping) => messages.push(Decoded::new("WebSocket ping", readable(&payload))),
                OpCode::Control(_) => messages.push(Decoded::new("WebSocket pong", readable(&payload))),
                OpCode::Data(data) => {
                    self.is_compressed = if data == Data::Continue { self.is_compressed } else { header.rsv1 };
                    self.message.extend(payload);
                    messages.extend(header.is_final.then(|| Decoded::new("WebSocket", readable(&self.finish()))));
                }
            }
        }
        bytes.drain(..taken);
        messages
    }

    fn finish(&mut self) -> Vec<u8> {
        let message = std::mem::take(&mut self.message);
        if !self.is_compressed {
            return message;
        }
        let inflater = self.inflater.get_or_insert_with(|| DeflateDecoder::new(Vec::new()));
        let inflated = inflater.write_all(&[&message[..], &DEFLATE_TAIL].concat()).and_then(|()| inflater.flush());
        inflated.map_or(message, |()| std::mem::take(inflater.get_mut()))
    }
}
