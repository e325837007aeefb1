//! Splits a connection's bytes into the messages that a person would name. Pure.
//!
//! No header is ever shown but those that decide a conditional request, so cookies and `Authorization` stay out.

mod exchange;
mod http1;
mod http2;
mod stream;
mod websocket;

pub(super) use self::stream::Decoder;
