//! The frames of HTTP/2 that carry heads and bodies (RFC 9113).

use std::collections::{BTreeSet, HashMap};

use super::exchange::{Decoded, Exchange, Headers, collect_secrets, header};

/// What a client sends first.
pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

pub(super) struct Http2 {
    /// For each direction: its table of headers, and a block of them that is not whole yet.
    headers: [(loona_hpack::Decoder<'static>, Vec<u8>); 2],
    exchanges: HashMap<u32, Exchange>,
}

impl Http2 {
    pub fn new() -> Self {
        Self { headers: [(); 2].map(|()| (loona_hpack::Decoder::new(), Vec::new())), exchanges: HashMap::new() }
    }

    /// Takes every whole frame from the front of `bytes`.
    pub fn take(&mut self, bytes: &mut Vec<u8>, is_request: bool, secrets: &mut BTreeSet<String>) -> Vec<Decoded> {
        let mut messages = Vec::new();
        while let Some(&[high, middle, low, kind, flags, ref stream @ ..]) = bytes.first_chunk::<9>() {
            let (end, stream) = (9 + u32::from_be_bytes([0, high, middle, low]) as usize, u32::from_be_bytes(*stream));
            let Some(frame) = bytes.get(9..end) else { break };
            let padding =
                frame.first().filter(|_| flags & PADDED != 0 && kind <= HEADERS).map(|length| usize::from(*length));
            let start = usize::from(padding.is_some()) + if kind == HEADERS && flags & PRIORITY != 0 { 5 } else { 0 };
            let payload = frame.get(start..frame.len().saturating_sub(padding.unwrap_or(0))).unwrap_or_default();
            let (exchange, (table, block)) =
                (self.exchanges.entry(stream).or_default(), &mut self.headers[usize::from(is_request)]);
            match kind {
                DATA => messages.extend(exchange.messages(is_request, None, payload)),
                HEADERS | CONTINUATION if flags & END_HEADERS == 0 => block.extend(payload),
                HEADERS | CONTINUATION => {
                    let fields = table.decode(&[&std::mem::take(block), payload].concat()).unwrap_or_default();
                    let headers: Headers = fields
                        .into_iter()
                        .map(|(name, value)| (String::from_utf8_lossy(&name).into(), value))
                        .collect();
                    collect_secrets(&headers, secrets);
                    let text = |name| String::from_utf8_lossy(header(&headers, name));
                    let line;
                    if is_request {
                        (*exchange, line) = Exchange::begin(format!("{} {}", text(":method"), text(":path")), &headers);
                    } else {
                        line = exchange.answer(&text(":status"), &headers);
                    }
                    messages.extend(exchange.messages(is_request, Some(line), &[]));
                }
                _ => {}
            }
            bytes.drain(..end);
        }
        messages
    }
}
