//! What is shown of an HTTP request and its response, in any version of the protocol.

use std::collections::BTreeSet;
use std::io::Read;

use crate::journal::readable;
use crate::net::proxy::http::{is_event_stream, noted};

/// Shorter values, such as a language, would blot out harmless text.
const SHORTEST_SECRET: usize = 12;

#[derive(Debug, PartialEq)]
pub struct Decoded {
    pub kind: &'static str,
    pub content: String,
    /// A script, a style, a picture or a font.
    pub is_a_page_file: bool,
}

impl Decoded {
    pub(super) fn new(kind: &'static str, content: String) -> Self {
        Self { kind, content, is_a_page_file: false }
    }
}

/// With names in lower case.
pub(super) type Headers = Vec<(String, Vec<u8>)>;

pub(super) fn header<'a>(headers: &'a Headers, wanted: &str) -> &'a [u8] {
    headers.iter().find(|(name, _)| name == wanted).map_or(&[], |(_, value)| value)
}

pub(super) fn collect_secrets(headers: &Headers, secrets: &mut BTreeSet<String>) {
    for (name, value) in headers {
        let value = String::from_utf8_lossy(value);
        let cookies = value.split(';').filter_map(|pair| Some(pair.split_once('=')?.1.trim()));
        let values = match name.as_str() {
            "cookie" => Vec::from_iter(cookies),
            "set-cookie" => Vec::from_iter(cookies.take(1)),
            "authorization" | "proxy-authorization" => Vec::from_iter(value.split(' ').next_back()),
            _ => continue,
        };
        secrets.extend(values.into_iter().filter(|value| value.len() >= SHORTEST_SECRET).map(String::from));
    }
}

#[derive(Default)]
pub(super) struct Exchange {
    /// The method and the path.
    pub request: String,
    is_a_page_file: bool,
    is_an_event_stream: bool,
    is_gzip: bool,
}

fn shown(headers: &Headers) -> String {
    noted(headers.iter().map(|(name, value)| (name.as_str(), value.as_slice())))
}

impl Exchange {
    /// Also gives the line that begins the request's message.
    pub fn begin(request: String, headers: &Headers) -> (Self, String) {
        let is_a_page_file = !matches!(header(headers, "sec-fetch-dest"), b"" | b"empty" | b"websocket" | b"document");
        let line = format!("{request}{}", shown(headers));
        (Self { request, is_a_page_file, ..Self::default() }, line)
    }

    /// Gives the line that begins the response's message.
    pub fn answer(&mut self, status: &str, headers: &Headers) -> String {
        self.is_an_event_stream = is_event_stream(header(headers, "content-type"));
        self.is_gzip = header(headers, "content-encoding") == b"gzip";
        format!("{status} for {}{}", self.request, shown(headers))
    }

    /// The messages for a head's `line`, if it has just come, and for as much of the `body` as has.
    pub fn messages(&self, is_request: bool, line: Option<String>, body: &[u8]) -> Vec<Decoded> {
        let kind = if is_request { "HTTP request" } else { "HTTP response" };
        if self.is_an_event_stream && !is_request {
            let text = String::from_utf8_lossy(body).replace("\r\n", "\n");
            let events = text.split("\n\n").filter(|event| !event.trim().is_empty());
            let events = events.map(|event| Decoded::new("server-sent event", readable(event.as_bytes())));
            return line.map(|line| Decoded::new(kind, line)).into_iter().chain(events).collect();
        }
        let Some(line) = line.or_else(|| (!body.is_empty()).then(|| format!("more of {}", self.request))) else {
            return Vec::new();
        };
        let mut unpacked = Vec::new();
        if self.is_gzip && !is_request {
            let _ = flate2::read::GzDecoder::new(body).take(1 << 20).read_to_end(&mut unpacked);
        }
        let body = if self.is_a_page_file {
            &[]
        } else if unpacked.is_empty() {
            body
        } else {
            &unpacked
        };
        let content = format!("{line}\n{}", readable(body)).trim_end().into();
        vec![Decoded { kind, content, is_a_page_file: self.is_a_page_file }]
    }
}
