//! The two WebSockets that a reference client can have: tokio-tungstenite's, and a page's.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::task::AbortOnDropHandle;

use crate::browser::Page;

/// What a socket reports: its serial number, then `opened`, `frame` or `closed`, then the text.
#[derive(serde::Deserialize)]
pub(super) struct Report {
    pub serial: u32,
    pub kind: String,
    pub text: String,
}

pub(super) enum Socket {
    Native { reports: UnboundedSender<Value>, open: Option<(UnboundedSender<String>, AbortOnDropHandle<()>)> },
    Page(Page),
}

impl Socket {
    pub fn open(&mut self, serial: u32, url: &str) {
        match self {
            Self::Page(page) => drop(page.evaluate(&format!("openSocket({serial}, {})", json!(url)))),
            Self::Native { reports, open } => {
                let (frames, queue) = mpsc::unbounded_channel();
                let (reports, url) = (reports.clone(), url.to_owned());
                let task = tokio::spawn(async move {
                    let report = |kind: &str, text: &str| {
                        drop(reports.send(json!({ "serial": serial, "kind": kind, "text": text })))
                    };
                    let reason = converse(&url, queue, &report).await.unwrap_or_else(|error| error.to_string());
                    report("closed", &reason);
                });
                *open = Some((frames, AbortOnDropHandle::new(task)));
            }
        }
    }

    pub fn send(&self, frame: String) {
        match self {
            Self::Page(page) => drop(page.evaluate(&format!("socket?.send({})", json!(frame)))),
            Self::Native { open, .. } => drop(open.as_ref().map(|(frames, _)| frames.send(frame))),
        }
    }

    pub fn close(&mut self) {
        match self {
            Self::Page(page) => drop(page.evaluate("socket?.close()")),
            Self::Native { open, .. } => *open = None,
        }
    }

    /// Returns once all that was sent has left this process.
    pub async fn flush(self) {
        match self {
            Self::Page(page) => drop(page.evaluate("0").await),
            Self::Native { open: Some((frames, task)), .. } => {
                drop(frames);
                let _ = task.await;
            }
            Self::Native { open: None, .. } => {}
        }
    }
}

async fn converse(
    url: &str,
    mut queue: UnboundedReceiver<String>,
    report: &impl Fn(&str, &str),
) -> anyhow::Result<String> {
    let (mut socket, _) = tokio_tungstenite::connect_async_with_config(url, None, true).await?;
    report("opened", "");
    loop {
        tokio::select! {
            frame = queue.recv() => match frame {
                Some(frame) => socket.send(Message::text(frame)).await?,
                None => return Ok(socket.close(None).await.map(|()| "done".into())?),
            },
            message = socket.next() => match message.transpose()? {
                Some(Message::Text(text)) => report("frame", &text),
                Some(Message::Close(Some(close))) => return Ok(format!("code {}", close.code)),
                Some(Message::Close(None)) | None => return Ok("no code".into()),
                Some(_) => {}
            },
        }
    }
}
