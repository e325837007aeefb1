//! The card game's two servers, neither of which knows the rules: `card-server relay|mailbox PORT`.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::{SinkExt, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::broadcast;
use tokio_tungstenite::tungstenite::Message;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [mode, port] = &arguments[..] else { bail!("usage: card-server relay|mailbox PORT") };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.parse()?)).await?;
    if mode == "mailbox" {
        return Ok(axum::serve(listener, axum::Router::new().fallback(mailbox).with_state(Mailbox::default())).await?);
    }
    let (room, _) = broadcast::channel(1024);
    for member in 0.. {
        tokio::spawn(relay(listener.accept().await?.0, member, room.clone()));
    }
    Ok(())
}

/// Passes each message on to everyone else who is connected just then, and answers pings.
async fn relay(stream: TcpStream, member: u64, room: broadcast::Sender<(u64, Message)>) -> Result<()> {
    let mut others = room.subscribe();
    let mut socket = tokio_tungstenite::accept_async(stream).await?;
    loop {
        tokio::select! {
            message = socket.next() => match message.transpose()? {
                Some(Message::Text(text)) if text == "ping" => socket.send(Message::text("pong")).await?,
                Some(text @ Message::Text(_)) => drop(room.send((member, text))),
                Some(_) => {}
                None => return Ok(()),
            },
            message = others.recv() => match message? {
                (sender, _) if sender == member => {}
                (_, message) => socket.send(message).await?,
            },
        }
    }
}

/// One document, and the number of times that it has been replaced.
type Mailbox = Arc<Mutex<(String, u64)>>;

async fn mailbox(
    State(mailbox): State<Mailbox>,
    method: Method,
    headers: HeaderMap,
    body: String,
) -> impl IntoResponse {
    let (document, version) = &mut *mailbox.lock().expect("no holder panics");
    let is_current = |name| headers.get(name).is_some_and(|tag| *tag == format!("\"{version}\""));
    let (status, body) = match method {
        Method::GET if is_current(header::IF_NONE_MATCH) => (StatusCode::NOT_MODIFIED, String::new()),
        Method::GET => (StatusCode::OK, document.clone()),
        Method::PUT if is_current(header::IF_MATCH) => {
            (*document, *version) = (body, *version + 1);
            (StatusCode::NO_CONTENT, String::new())
        }
        Method::PUT => (StatusCode::PRECONDITION_FAILED, String::new()),
        _ => (StatusCode::NO_CONTENT, String::new()),
    };
    let cross_origin = [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, PUT"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "If-Match, If-None-Match"),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, "ETag"),
        (header::ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    (status, cross_origin, [(header::ETAG, format!("\"{version}\""))], body)
}
