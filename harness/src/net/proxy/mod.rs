//! The fault proxy: one [`Link`] carries all traffic of one device or service, and breaks it on request.
//!
//! A link knows bytes and routes. It reads HTTP heads for the journal, to spare hot reloading, and to know
//! when a response is owed.

mod connection;
mod decode;
mod http;
mod http2;
mod link;
mod meter;
mod open_connection;
mod pump;
mod recording;
mod route;
mod socks;
mod time_outs;
mod timing;
mod tls;

pub use self::link::Link;
pub use self::route::Direction;
pub(crate) use self::route::{Destination, Route};
