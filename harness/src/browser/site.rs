//! The built-in web servers.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::Result;
use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse};
use tokio::net::TcpListener;
use tower_http::services::ServeDir;

use crate::net::Host;

/// Serves one page on `host`'s loopback, which gives a page an origin and a secure context.
pub(crate) fn serve_page(host: &Host, body: &str) -> Result<SocketAddr> {
    let listener = host.listen((Ipv4Addr::LOCALHOST, 0).into())?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, Router::new().fallback(Html(format!("<!doctype html>{body}")))).into_future());
    Ok(address)
}

/// Serves the files in `folder`, and nothing that a link inside it leads to outside.
pub(crate) fn serve_folder(listener: TcpListener, folder: &Path) -> Result<()> {
    let folder = folder.canonicalize()?;
    let files = Router::new().fallback_service(ServeDir::new(&folder));
    let guard = middleware::from_fn(move |mut request: Request, next: Next| {
        if is_route(&folder, &request) {
            *request.uri_mut() = Uri::from_static("/");
        }
        let escapes = escapes(&folder, request.uri().path());
        async move {
            let mut response = if escapes { StatusCode::NOT_FOUND.into_response() } else { next.run(request).await };
            let headers = response.headers_mut();
            headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
            // No idle socket is left for a fault to hit, and no small write waits for an acknowledgement.
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
            let kind = headers
                .get(header::CONTENT_TYPE)
                .and_then(|kind| kind.to_str().ok())
                .filter(|kind| kind.starts_with("text/"));
            if let Some(Ok(kind)) = kind.map(|kind| format!("{kind}; charset=utf-8").parse()) {
                headers.insert(header::CONTENT_TYPE, kind);
            }
            response
        }
    });
    tokio::spawn(axum::serve(listener, files.layer(guard)).into_future());
    Ok(())
}

/// Whether the browser is loading a page that only a single-page app's own router knows.
fn is_route(folder: &Path, request: &Request) -> bool {
    let (path, accepted) = (request.uri().path(), request.headers().get(header::ACCEPT));
    accepted.is_some_and(|kinds| kinds.as_bytes().starts_with(b"text/html"))
        && !path.ends_with(".html")
        && escapes(folder, path)
}

/// Whether `url_path` names no file inside `folder`.
fn escapes(folder: &Path, url_path: &str) -> bool {
    let file =
        folder.join(&*percent_encoding::percent_decode_str(url_path.trim_start_matches('/')).decode_utf8_lossy());
    let file = if file.is_dir() { file.join("index.html") } else { file };
    !file.canonicalize().is_ok_and(|file| file.starts_with(folder))
}
