//! Lets a second DevTools client, such as Playwright, use a browser through a WebSocket.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};

use super::cdp::DevTools;
use super::chromium::Browser;
use crate::net::Host;

/// Playwright always sends this. A page could then be neither hidden nor frozen.
const WITHHELD: &str = "Emulation.setFocusEmulationEnabled";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Call {
    id: i64,
    method: String,
    session_id: Option<String>,
}

impl Browser {
    /// Returns the address, on the lab's own loopback.
    pub async fn serve_second_client(&self) -> Result<String> {
        let attached = self.session.call_untyped("Target.attachToBrowserTarget", json!({})).await?;
        let root = attached["sessionId"].as_str().context("the browser gave no session")?.to_owned();
        let (listener, browser) = (Host::default().listen((Ipv4Addr::LOCALHOST, 0).into())?, self.session.clone());
        // In portable mode other users can reach the port, but they can't guess the session's id.
        let address = format!("ws://{}/{root}", listener.local_addr()?);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, browser.clone(), root.clone()));
            }
        });
        Ok(address)
    }
}

/// The client takes the session `root` for the browser's own, which has no id.
#[allow(clippy::result_large_err, reason = "tungstenite fixes the callback's type")]
async fn relay(client: TcpStream, browser: DevTools, root: String) -> Result<()> {
    client.set_nodelay(true)?;
    let admit = |request: &Request, response: Response| match request.uri().path().strip_prefix('/') == Some(&root) {
        true => Ok(response),
        false => Err(ErrorResponse::new(None)),
    };
    let (mut to_client, mut from_client) = tokio_tungstenite::accept_hdr_async(client, admit).await?.split();
    let ((replies, mut from_browser), tag) = (mpsc::unbounded_channel(), format!(r#","sessionId":"{root}"}}"#));
    browser.lend(&root, replies.clone());
    let downwards = async {
        while let Some(message) = from_browser.recv().await {
            let text = String::from_utf8_lossy(&message);
            let untagged = text.strip_suffix(&tag).map(|start| format!("{start}}}"));
            to_client.send(Message::text(untagged.unwrap_or_else(|| text.into()))).await?;
        }
        anyhow::Ok(())
    };
    let upwards = async {
        while let Some(message) = from_client.next().await {
            let Message::Text(text) = message? else { continue };
            let Call { id, method, session_id } = serde_json::from_str(&text)?;
            match text.strip_suffix('}').filter(|_| session_id.is_none()) {
                Some(start) => browser.send_as_it_is(format!("{start}{tag}").into()),
                None if method == WITHHELD => {
                    replies.send(json!({ "id": id, "sessionId": session_id, "result": {} }).to_string().into())?;
                }
                None => browser.send_as_it_is(text.as_bytes().into()),
            }
        }
        anyhow::Ok(())
    };
    tokio::select! {
        outcome = downwards => outcome,
        outcome = upwards => outcome,
    }
}
