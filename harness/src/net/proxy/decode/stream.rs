//! Follows a connection from one protocol to the next.

use std::collections::BTreeSet;

use super::exchange::{Decoded, Exchange, collect_secrets};
use super::http1::{Body, take_head};
use super::http2::{Http2, PREFACE};
use super::websocket::Frames;
use crate::journal::readable;
use crate::net::proxy::route::Direction;

/// A connection that has this much of one head or frame is not followed any further.
const BUFFER_LIMIT: usize = 64 << 20;

#[derive(Default)]
enum Protocol {
    /// Nothing has been parsed yet.
    #[default]
    Unknown,
    Http1(Exchange, [Body; 2]),
    Http2(Box<Http2>),
    WebSocket(Box<[Frames; 2]>),
    /// Such as a database's.
    Other,
    /// HTTP that could not be parsed. Its bytes may have cookies, and are not shown.
    Broken,
}

#[derive(Default)]
pub struct Decoder {
    protocol: Protocol,
    buffers: [Vec<u8>; 2],
    secrets: BTreeSet<String>,
    told: BTreeSet<String>,
}

impl Decoder {
    /// It must get every byte that was sent, also those that never arrive.
    pub fn feed(&mut self, direction: Direction, bytes: &[u8]) -> Vec<Decoded> {
        let (way, is_request, mut messages) = (direction as usize, direction == Direction::Up, Vec::new());
        self.buffers[way].extend(bytes);
        while !self.buffers[way].is_empty() {
            let buffer = &mut self.buffers[way];
            let before = buffer.len();
            match &mut self.protocol {
                Protocol::Unknown if buffer.starts_with(PREFACE) => {
                    buffer.drain(..PREFACE.len());
                    self.protocol = Protocol::Http2(Box::new(Http2::new()));
                }
                // A server of HTTP/2 speaks before it has heard the preface, with a frame of settings.
                Protocol::Unknown if !is_request && matches!(buffer[..], [0, 0, _, 4, ..]) => {}
                Protocol::Unknown => match take_head(&mut buffer.clone(), is_request) {
                    Ok(None) => {}
                    Ok(Some(_))
                    | Err(
                        httparse::Error::TooManyHeaders | httparse::Error::HeaderName | httparse::Error::HeaderValue,
                    ) => {
                        self.protocol = Protocol::Http1(Exchange::default(), Default::default());
                        continue;
                    }
                    Err(_) => {
                        self.protocol = Protocol::Other;
                        continue;
                    }
                },
                Protocol::Http1(exchange, bodies) if bodies[way] != Body::Over => {
                    messages.extend(exchange.messages(is_request, None, &bodies[way].take(buffer)));
                }
                Protocol::Http1(exchange, bodies) => match take_head(buffer, is_request) {
                    Ok(None) => {}
                    Ok(Some(head)) => {
                        collect_secrets(&head.headers, &mut self.secrets);
                        bodies[way] = Body::after(&head, is_request, exchange.request.starts_with("HEAD "));
                        let line;
                        if is_request {
                            (*exchange, line) = Exchange::begin(head.start.clone(), &head.headers);
                        } else {
                            line = exchange.answer(&head.start, &head.headers);
                        }
                        messages.extend(exchange.messages(is_request, Some(line), &bodies[way].take(buffer)));
                        if head.start == "101" {
                            self.protocol = Protocol::WebSocket(Box::default());
                        }
                    }
                    Err(_) => {
                        self.protocol = Protocol::Broken;
                        continue;
                    }
                },
                Protocol::Http2(http2) => messages.extend(http2.take(buffer, is_request, &mut self.secrets)),
                Protocol::WebSocket(frames) => messages.extend(frames[way].take(buffer)),
                Protocol::Other => messages.push(Decoded::new("TCP", readable(&std::mem::take(buffer)))),
                Protocol::Broken => {
                    messages.push(Decoded::new("TCP", format!("{} bytes", std::mem::take(buffer).len())))
                }
            }
            if buffer.len() > BUFFER_LIMIT {
                self.protocol = Protocol::Broken;
            } else if buffer.len() == before {
                break;
            }
        }
        messages
    }

    /// The values of cookies and of `Authorization` that it has not given before.
    pub fn new_secrets(&mut self) -> impl Iterator<Item = String> {
        std::mem::take(&mut self.secrets).into_iter().filter(|secret| self.told.insert(secret.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::Direction::{Down, Up};
    use super::*;

    fn decoded(turns: &[(Direction, &[u8])], size: usize) -> (Vec<String>, Vec<String>) {
        let mut decoder = Decoder::default();
        let pieces = turns.iter().flat_map(|(direction, bytes)| bytes.chunks(size).map(|piece| (*direction, piece)));
        let messages = Vec::from_iter(pieces.flat_map(|(direction, piece)| decoder.feed(direction, piece)));
        let lines = messages.iter().map(|message| format!("{}: {}", message.kind, message.content));
        (lines.collect(), decoder.new_secrets().collect())
    }

    const UPGRADE: &[u8] = b"GET /room HTTP/1.1\r\nCookie: theme=dark; id=0123456789abcdef\r\n\r\n";
    /// The examples of RFC 6455, section 5.7, and of RFC 7692, section 7.2.3.2.
    const FRAMES: [(Direction, &[u8]); 4] = [
        (Up, UPGRADE),
        (Down, b"HTTP/1.1 101 OK\r\n\r\n\x01\x03Hel\x80\x02lo"),
        (Up, b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58"),
        (Down, b"\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00\xc1\x05\xf2\x00\x11\x00\x00"),
    ];
    const BODIES: [(Direction, &[u8]); 5] = [
        (Up, b"POST /add HTTP/1.1\r\nContent-Length: 3\r\n\r\nA-1"),
        (Down, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"),
        (Up, b"GET /events HTTP/1.1\r\n\r\n"),
        (Down, b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"),
        (Down, b"10\r\ndata:1\n\ndata:2\n\n\r\n"),
    ];
    const HTTP2: [(Direction, &[u8]); 4] = [
        (Down, b"\0\0\0\x04\0\0\0\0\0"),
        (Up, PREFACE),
        (Up, b"\0\0\x03\x01\x04\0\0\0\x01\x83\x86\x84\0\0\x02\0\x01\0\0\0\x01hi"),
        (Down, b"\0\0\x01\x01\x05\0\0\0\x01\x88"),
    ];

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(64))]
        #[test]
        fn frames_are_found_however_the_bytes_are_split(size in 1..80usize) {
            let (messages, secrets) = decoded(&FRAMES, size);
            assert_eq!(messages[..2], ["HTTP request: GET /room", "HTTP response: 101 for GET /room"]);
            assert_eq!(messages[2..], ["WebSocket: Hello"; 4]);
            assert_eq!(secrets, ["0123456789abcdef"]);
        }
    }

    #[test]
    fn bodies_and_events_are_shown_without_their_framing() {
        let (messages, _) = decoded(&BODIES, 999);
        assert_eq!(messages[..2], ["HTTP request: POST /add\nA-1", "HTTP response: 200 for POST /add\nok"]);
        assert_eq!(messages[4..], ["server-sent event: data:1", "server-sent event: data:2"]);
    }

    #[test]
    fn http2_is_read_through_its_table_of_headers() {
        assert_eq!(
            decoded(&HTTP2, 999).0,
            ["HTTP request: POST /", "HTTP request: more of POST /\nhi", "HTTP response: 200 for POST /"]
        );
    }

    #[rstest::rstest]
    #[case::websocket(&FRAMES)]
    #[case::http1(&BODIES)]
    #[case::http2(&HTTP2)]
    fn fuzz_a_connection(#[case] sample: &[(Direction, &[u8])]) {
        let (directions, sample): (Vec<_>, Vec<_>) = sample.iter().copied().unzip();
        crate::testing::fuzz(&sample.join(&b'|'), |bytes| {
            let turns = Vec::from_iter(directions.iter().copied().cycle().zip(bytes.split(|byte| *byte == b'|')));
            assert!(decoded(&turns, 999).0.len() <= bytes.len());
        });
    }
}
