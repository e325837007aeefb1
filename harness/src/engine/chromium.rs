//! Chromium's own `RTCPeerConnection` as an engine.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::protocol::EngineEvent;
use super::running::RunningEngine;
use crate::browser::Page;
use crate::signals::MARK_SCRIPT;

/// Defines `crosswireEngine`, in any browser.
pub(super) fn page_script() -> String {
    [MARK_SCRIPT, include_str!("media.js"), include_str!("page.js")].concat()
}

/// Starts the engine in `page`. Also returns those of its `reports` that are not the engine's.
pub(crate) async fn start(
    page: &Page,
    mut reports: UnboundedReceiver<Value>,
) -> Result<(RunningEngine, UnboundedReceiver<Value>)> {
    let script = page_script();
    page.evaluate(&format!(
        "{script}\nconst obey = crosswireEngine((event) => crosswireReport(JSON.stringify(event)));"
    ))
    .await?;
    let ((events, received), (others, other_reports)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Some(report) = reports.recv().await {
            match EngineEvent::deserialize(&report) {
                Ok(event) => _ = events.send(event),
                Err(_) => _ = others.send(report),
            }
        }
    });
    let page = page.clone();
    let send = move |command| drop(page.evaluate(&format!("obey({})", serde_json::json!(command))));
    Ok((RunningEngine { send: Box::new(send), events: received }, other_reports))
}
