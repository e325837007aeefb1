//! Picks HTTP requests and responses out of a connection's bytes. Pure.
//!
//! Browsers don't pipeline, so the two sides take turns and bodies need no parsing.

use super::Direction;

const HEAD_LIMIT: usize = 64 << 10;
const NOTED_HEADERS: [&str; 6] =
    ["if-match", "if-none-match", "if-modified-since", "if-unmodified-since", "etag", "last-event-id"];
/// How the hot-reload clients of Vite, webpack, Next.js and Angular show in a request.
const HOT_RELOAD_MARKS: [&str; 5] = ["vite-hmr", "vite-ping", "/__webpack_hmr", "/_next/webpack-hmr", "/ng-cli-ws"];

#[derive(Debug, PartialEq)]
pub(super) enum Seen {
    Request {
        hot_reload: bool,
    },
    /// The request and its response, in one line.
    Exchange(String),
}

#[derive(Default)]
pub(super) struct Sniffer {
    head: Vec<u8>,
    unanswered: Option<String>,
    /// Upgraded, or never HTTP.
    pub done: bool,
}

impl Sniffer {
    pub fn feed(&mut self, direction: Direction, bytes: &[u8]) -> Option<Seen> {
        if self.done || (direction == Direction::Down) != self.unanswered.is_some() {
            return None;
        }
        self.head.extend(&bytes[..bytes.len().min(HEAD_LIMIT)]);
        let head = std::mem::take(&mut self.head);
        let seen = if direction == Direction::Up { self.request(&head) } else { self.response(&head) };
        match seen {
            Ok(None) if head.len() < HEAD_LIMIT => self.head = head,
            Ok(Some(seen)) => return Some(seen),
            _ => (self.done, self.unanswered) = (true, None),
        }
        None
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
        let protocol = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("sec-websocket-protocol"));
        let hot_reload = HOT_RELOAD_MARKS.iter().any(|mark| {
            path.contains(mark) && mark.starts_with('/')
                || protocol.is_some_and(|header| header.value == mark.as_bytes())
        });
        self.unanswered = Some(format!("{} {path}{}", request.method.unwrap_or_default(), noted(request.headers)));
        Ok(Some(Seen::Request { hot_reload }))
    }

    fn response(&mut self, head: &[u8]) -> Result<Option<Seen>, httparse::Error> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut response = httparse::Response::new(&mut headers);
        if response.parse(head)?.is_partial() {
            return Ok(None);
        }
        let status = response.code.unwrap_or_default();
        self.done = status == 101;
        let request = self.unanswered.take().unwrap_or_default();
        Ok(Some(Seen::Exchange(format!("{request} -> {status}{}", noted(response.headers)))))
    }
}

fn noted(headers: &[httparse::Header]) -> String {
    let noted = headers.iter().filter(|header| NOTED_HEADERS.iter().any(|name| header.name.eq_ignore_ascii_case(name)));
    noted.map(|header| format!(" [{}: {}]", header.name, String::from_utf8_lossy(header.value))).collect()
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
        fn other_protocols_are_left_alone(chunks: Vec<(bool, Vec<u8>)>) {
            let mut sniffer = Sniffer::default();
            for (up, bytes) in chunks {
                assert_eq!(sniffer.feed(if up { Direction::Up } else { Direction::Down }, &bytes), None);
            }
        }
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
