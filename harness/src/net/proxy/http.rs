//! Picks HTTP requests and responses out of a connection's bytes, and tells whether an answer is owed. Pure.
//!
//! Browsers don't pipeline, so the two sides take turns, and the body of a request needs no parsing.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::route::Direction;

const HEAD_LIMIT: usize = 64 << 10;
const NOTED_HEADERS: [&str; 6] =
    ["if-match", "if-none-match", "if-modified-since", "if-unmodified-since", "etag", "last-event-id"];
/// How the hot-reload clients of Vite, webpack, Next.js and Angular show in a request.
const HOT_RELOAD_MARKS: [&str; 6] =
    ["vite-hmr", "vite-ping", "/__webpack_hmr", "/_next/hmr", "/_next/webpack-hmr", "/ng-cli-ws"];

#[derive(Debug, PartialEq)]
pub(super) enum Seen {
    Request {
        hot_reload: bool,
    },
    /// The request and its response, in one line.
    Exchange(String),
}

/// What is left of the body of a response.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Body {
    #[default]
    Over,
    Bytes(u64),
    /// Chunks, with the last bytes that were seen.
    Chunks(u64),
    UntilClose,
}

#[derive(Default)]
pub(super) struct Sniffer {
    head: Vec<u8>,
    unanswered: Option<String>,
    body: Body,
    client_spoke_last: bool,
    /// Upgraded, or never HTTP.
    pub done: bool,
    /// The last response began a WebSocket or an event stream.
    is_a_stream: bool,
    /// The last request asked for a WebSocket.
    pub wants_a_socket: bool,
}

/// Tells a request from the others of its instant, in a way that is the same in each replay.
#[derive(Clone, Copy, Default)]
pub(super) struct RequestKey {
    /// Holds even if the request has a token that the server drew at random.
    pub shape: u64,
    pub content: u64,
}

impl RequestKey {
    pub fn new(method: &str, target: &str, body: &[u8]) -> Self {
        let hash = |parts: &[&[u8]]| BuildHasherDefault::<DefaultHasher>::default().hash_one(parts);
        let (method, body) = (method.as_bytes(), &body[..body.len().min(4096)]);
        Self { shape: hash(&[method, &target.len().to_le_bytes()]), content: hash(&[target.as_bytes(), body]) }
    }

    /// Leaves out the headers, as those of a WebSocket are random.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(length) = request.parse(bytes).ok()? else { return None };
        Some(Self::new(request.method?, request.path?, &bytes[length..]))
    }
}

impl Sniffer {
    pub fn feed(&mut self, direction: Direction, bytes: &[u8]) -> Option<Seen> {
        if !bytes.is_empty() {
            self.client_spoke_last = direction == Direction::Up;
        }
        if self.done || (direction == Direction::Down) != self.unanswered.is_some() {
            self.pass_body(if direction == Direction::Down { bytes } else { &[] });
            return None;
        }
        self.head.extend(bytes);
        let head = std::mem::take(&mut self.head);
        let seen = if direction == Direction::Up { self.request(&head) } else { self.response(&head) };
        match seen {
            Ok(None) if head.len() < HEAD_LIMIT => self.head = head,
            Ok(Some(seen)) => return Some(seen),
            _ => (self.done, self.unanswered) = (true, None),
        }
        None
    }

    /// Whether the server has yet to finish a response, or in another protocol to say anything back.
    pub fn is_answer_owed(&self) -> bool {
        let is_unparsed = self.done || !self.head.is_empty();
        let is_unfinished = self.body != Body::Over && !self.is_a_stream;
        self.unanswered.is_some() || if is_unparsed { self.client_spoke_last } else { is_unfinished }
    }

    /// Whether it carries a WebSocket, or an event stream that the server has not ended.
    pub fn is_streaming(&self) -> bool {
        self.is_a_stream && (self.done || self.body != Body::Over)
    }

    fn pass_body(&mut self, bytes: &[u8]) {
        const LAST_CHUNK: u64 = u64::from_be_bytes(*b"\0\r\n0\r\n\r\n");
        self.body = match self.body {
            Body::Bytes(left) if left <= bytes.len() as u64 => Body::Over,
            Body::Bytes(left) => Body::Bytes(left - bytes.len() as u64),
            Body::Chunks(last) => {
                let last =
                    bytes[bytes.len().saturating_sub(8)..].iter().fold(last, |last, byte| last << 8 | u64::from(*byte));
                if last << 8 == LAST_CHUNK << 8 { Body::Over } else { Body::Chunks(last) }
            }
            other => other,
        };
    }

    /// The request that no response has followed.
    pub fn unanswered(&self) -> Option<&str> {
        self.unanswered.as_deref()
    }

    fn request(&mut self, head: &[u8]) -> Result<Option<Seen>, httparse::Error> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(head)?.is_partial() {
            return Ok(None);
        }
        let path = request.path.unwrap_or_default();
        let hot_reload = is_hot_reload(path, value_of(request.headers, "sec-websocket-protocol"));
        self.wants_a_socket = !value_of(request.headers, "sec-websocket-key").is_empty();
        self.unanswered =
            Some(format!("{} {path}{}", request.method.unwrap_or_default(), noted(pairs(request.headers))));
        Ok(Some(Seen::Request { hot_reload }))
    }

    fn response(&mut self, head: &[u8]) -> Result<Option<Seen>, httparse::Error> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(length) = response.parse(head)? else { return Ok(None) };
        let (status, value) = (response.code.unwrap_or_default(), |name| value_of(response.headers, name));
        self.done = status == 101;
        self.is_a_stream = self.done || is_event_stream(value("content-type"));
        let request = self.unanswered.take().unwrap_or_default();
        let has_none = [204, 304].contains(&status) || request.starts_with("HEAD ");
        self.body = match String::from_utf8_lossy(value("content-length")).parse() {
            _ if has_none => Body::Over,
            Ok(length) => Body::Bytes(length),
            Err(_) if value("transfer-encoding").is_empty() => Body::UntilClose,
            Err(_) => Body::Chunks(u16::from_be_bytes(*b"\r\n").into()),
        };
        self.pass_body(&head[length..]);
        Ok(Some(Seen::Exchange(format!("{request} -> {status}{}", noted(pairs(response.headers))))))
    }
}

pub(super) fn is_hot_reload(path: &str, protocol: &[u8]) -> bool {
    HOT_RELOAD_MARKS.iter().any(|mark| path.contains(mark) && mark.starts_with('/') || protocol == mark.as_bytes())
}

/// Such a response may never end, so nothing is owed after its head.
pub(super) fn is_event_stream(content_type: &[u8]) -> bool {
    content_type.starts_with(b"text/event-stream")
}

fn pairs<'a>(headers: &'a [httparse::Header]) -> impl Iterator<Item = (&'a str, &'a [u8])> {
    headers.iter().map(|header| (header.name, header.value))
}

fn value_of<'a>(headers: &'a [httparse::Header], wanted: &str) -> &'a [u8] {
    pairs(headers).find(|(name, _)| name.eq_ignore_ascii_case(wanted)).unwrap_or_default().1
}

/// The headers that the journal shows.
pub(super) fn noted<'a>(headers: impl Iterator<Item = (&'a str, &'a [u8])>) -> String {
    let noted = headers.filter(|(name, _)| NOTED_HEADERS.iter().any(|noted| name.eq_ignore_ascii_case(noted)));
    noted.map(|(name, value)| format!(" [{name}: {}]", String::from_utf8_lossy(value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(256))]
        #[test]
        fn exchanges_are_found_however_the_bytes_are_split(size in 1..80usize) {
            let mut sniffer = Sniffer::default();
            let turns = [
                (Direction::Up, "PUT /box HTTP/1.1\r\nIf-Match: \"1\"\r\n\r\nGET / HTTP/1.1\r\n\r\n"),
                (Direction::Down, "HTTP/1.1 412 No\r\nETag: \"2\"\r\n\r\nHTTP/1.1 200 OK\r\n\r\n"),
            ];
            let mut seen = Vec::new();
            for (direction, text) in turns.iter().cycle().take(4) {
                seen.extend(text.as_bytes().chunks(size).filter_map(|chunk| sniffer.feed(*direction, chunk)));
            }
            let exchange = || Seen::Exchange("PUT /box [If-Match: \"1\"] -> 412 [ETag: \"2\"]".into());
            assert_eq!(seen, [Seen::Request { hot_reload: false }, exchange(), Seen::Request { hot_reload: false }, exchange()]);
        }

        #[test]
        fn an_answer_is_owed_until_its_last_byte(size in 1..80usize, kind in 0..4usize) {
            let response = [
                "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc",
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n10\r\n0\r\n\r\n",
                "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n",
                "HTTP/1.1 204 No Content\r\n\r\n",
            ][kind];
            let mut sniffer = Sniffer::default();
            sniffer.feed(Direction::Up, b"GET / HTTP/1.1\r\n\r\n");
            for chunk in response.as_bytes().chunks(size) {
                assert!(sniffer.is_answer_owed());
                sniffer.feed(Direction::Down, chunk);
            }
            assert!(!sniffer.is_answer_owed());
        }

        #[test]
        fn other_protocols_are_left_alone(chunks: Vec<(bool, Vec<u8>)>) {
            let mut sniffer = Sniffer::default();
            for (up, bytes) in chunks {
                assert_eq!(sniffer.feed(if up { Direction::Up } else { Direction::Down }, &bytes), None);
            }
        }
    }

    #[test]
    fn an_event_stream_that_has_ended_leaves_an_idle_connection() {
        let mut sniffer = Sniffer::default();
        sniffer.feed(Direction::Up, b"GET / HTTP/1.1\r\n\r\n");
        let head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
        let streaming = [&head[..], b"1\r\n:\r\n", b"0\r\n\r\n"].map(|bytes| {
            sniffer.feed(Direction::Down, bytes);
            sniffer.is_streaming()
        });
        assert_eq!(streaming, [true, true, false]);
    }

    #[test]
    fn fuzz_an_exchange() {
        let sample = b"GET / HTTP/1.1\r\nSec-WebSocket-Protocol: vite-hmr\r\n\r\n|HTTP/1.1 101 OK\r\nETag: 1\r\n\r\n|x";
        crate::testing::fuzz(sample, |bytes| {
            let mut sniffer = Sniffer::default();
            let turns = bytes.split(|byte| *byte == b'|').zip([Direction::Up, Direction::Down].into_iter().cycle());
            turns.for_each(|(bytes, direction)| _ = sniffer.feed(direction, bytes));
            assert!(!sniffer.done || sniffer.unanswered().is_none());
        });
    }
}
