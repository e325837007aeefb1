//! The heads and bodies of HTTP/1.1.

use httparse::Status::{Complete, Partial};

use super::exchange::{Headers, header};

pub(super) struct Head {
    /// The method and the path, or the status.
    pub start: String,
    pub headers: Headers,
}

/// What is left of a body.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Body {
    #[default]
    Over,
    Bytes(usize),
    /// Chunks, with what is left of the present one, its line end included.
    Chunks(usize),
    UntilClose,
}

/// Takes a head from the front of `bytes`, once it is whole.
pub(super) fn take_head(bytes: &mut Vec<u8>, is_request: bool) -> Result<Option<Head>, httparse::Error> {
    let mut fields = [httparse::EMPTY_HEADER; 256];
    let (parsed, start, fields) = if is_request {
        let mut request = httparse::Request::new(&mut fields);
        let parsed = request.parse(bytes)?;
        (
            parsed,
            format!("{} {}", request.method.unwrap_or_default(), request.path.unwrap_or_default()),
            request.headers,
        )
    } else {
        let mut response = httparse::Response::new(&mut fields);
        (response.parse(bytes)?, response.code.unwrap_or_default().to_string(), response.headers)
    };
    let Complete(length) = parsed else { return Ok(None) };
    let headers = fields.iter().map(|field| (field.name.to_lowercase(), field.value.into())).collect();
    bytes.drain(..length);
    Ok(Some(Head { start, headers }))
}

impl Body {
    pub fn after(Head { start, headers }: &Head, is_request: bool, is_for_head: bool) -> Self {
        let has_none = !is_request && (is_for_head || start.starts_with('1') || ["204", "304"].contains(&&**start));
        match String::from_utf8_lossy(header(headers, "content-length")).parse() {
            _ if has_none => Self::Over,
            Ok(length) => Self::Bytes(length),
            Err(_) if !header(headers, "transfer-encoding").is_empty() => Self::Chunks(0),
            Err(_) if is_request => Self::Over,
            Err(_) => Self::UntilClose,
        }
    }

    /// Takes as much of the body as there is from the front of `bytes`.
    pub fn take(&mut self, bytes: &mut Vec<u8>) -> Vec<u8> {
        let mut taken = Vec::new();
        loop {
            match *self {
                Self::Over => return taken,
                Self::UntilClose => return [taken, std::mem::take(bytes)].concat(),
                Self::Bytes(left) => {
                    taken.extend(bytes.drain(..left.min(bytes.len())));
                    *self = if taken.len() == left { Self::Over } else { Self::Bytes(left - taken.len()) };
                    return taken;
                }
                Self::Chunks(0) => match httparse::parse_chunk_size(bytes) {
                    Ok(Complete((length, 0))) if bytes.len() >= length + 2 => {
                        bytes.drain(..length + 2);
                        *self = Self::Over;
                    }
                    Ok(Complete((_, 0)) | Partial) => return taken,
                    Ok(Complete((length, size))) => {
                        bytes.drain(..length);
                        *self = Self::Chunks((size as usize).saturating_add(2));
                    }
                    Err(_) => *self = Self::UntilClose,
                },
                Self::Chunks(_) if bytes.is_empty() => return taken,
                Self::Chunks(left) => {
                    let count = left.min(bytes.len());
                    taken.extend(bytes.drain(..count).take(left.saturating_sub(2)));
                    *self = Self::Chunks(left - count);
                }
            }
        }
    }
}
