//! Speaks HTTP/2 to a browser and HTTP/1.1 to a service, as the front of a production site does.
//!
//! It stands on the service's side of the link, so faults hit the one shared connection, as they do in the field.

use std::sync::Arc;

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Either, Empty};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, COOKIE, HOST, HeaderMap, HeaderValue};
use hyper::{Request, Response, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::DuplexStream;
use tokio_util::task::AbortOnDropHandle;

use super::http::{RequestKey, is_event_stream, is_hot_reload, noted};
use super::link::Link;
use super::route::{Direction, Route};

/// Counts among the streams of the connection with this number, until it is dropped.
struct EventStream(Link, u64);

impl EventStream {
    fn count(link: Link, number: u64) -> Self {
        link.count_stream(number);
        Self(link, number)
    }
}

impl Drop for EventStream {
    fn drop(&mut self) {
        self.0.state().open.entry(self.1).and_modify(|open| open.streams = open.streams.saturating_sub(1));
    }
}

/// Serves the requests that come through `browser`, until it closes. `number` is the connection's.
pub(super) async fn serve(browser: DuplexStream, link: Link, route: Arc<Route>, number: u64) {
    let forward = hyper::service::service_fn(move |request| {
        let (link, route) = (link.clone(), route.clone());
        async move {
            let is_spared = is_hot_reload(Request::uri(&request).path(), b"");
            let mut pacing = link.pace_for(&route).filter(|_| !is_spared);
            let (request, line) = for_http1(request)?;
            if let Some(status) = link.refusal(&route).filter(|_| !is_spared) {
                link.note_exchange(number, format!("{line} -> {status}"));
                return Ok(Response::builder().status(status).body(Either::Right(Empty::new()))?);
            }
            // The requests of one burst would race to the service.
            let (key, now) = (RequestKey::new(request.method().as_str(), &line, b""), link.0.network.clock.now());
            link.take_turn(&route, Direction::Up, now, key, 0).await;
            let (_, service) =
                link.dial(&route).await.inspect_err(|_| link.note(format!("#{number} no answer to {line}")))?;
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(service)).await?;
            let connection = AbortOnDropHandle::new(tokio::spawn(connection));
            let response = sender.send_request(request).await?;
            link.note_exchange(
                number,
                format!("{line} -> {}{}", response.status().as_u16(), shown(response.headers())),
            );
            let is_a_stream = response.headers().get(CONTENT_TYPE).is_some_and(|kind| is_event_stream(kind.as_bytes()));
            pacing.take_if(|_| is_a_stream);
            let stream = (is_a_stream && !is_spared).then(|| EventStream::count(link, number));
            // These last for as long as the body does.
            let held = (pacing, connection, stream);
            anyhow::Ok(response.map(|body| Either::Left(body.map_frame(move |frame| (frame, &held).0))))
        }
    });
    let mut server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    // The service's own date follows the lab's clock. The limits are those of common front ends.
    server.auto_date_header(false).max_concurrent_streams(256).max_header_list_size(64 << 10);
    let _ = server.serve_connection(TokioIo::new(browser), forward).await;
}

/// Also returns the request's line for the journal.
fn for_http1(request: Request<Incoming>) -> Result<(Request<Incoming>, String)> {
    let (mut head, body) = request.into_parts();
    let host = head.uri.authority().context("the request names no host")?;
    head.headers.insert(HOST, HeaderValue::from_str(host.as_str())?);
    let cookies = Vec::from_iter(head.headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes)).join(&b"; "[..]);
    if !cookies.is_empty() {
        head.headers.insert(COOKIE, HeaderValue::from_bytes(&cookies)?);
    }
    head.uri = head.uri.path_and_query().map_or("/", |path| path.as_str()).parse()?;
    head.version = Version::HTTP_11;
    let line = format!("{} {}{}", head.method, head.uri, shown(&head.headers));
    Ok((Request::from_parts(head, body), line))
}

fn shown(headers: &HeaderMap) -> String {
    noted(headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())))
}
