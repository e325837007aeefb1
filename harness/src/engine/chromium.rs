//! Chromium's own `RTCPeerConnection` as an engine.

use anyhow::Result;
use serde_json::Value;
use tokio::sync::mpsc;

use super::Engine;
use crate::browser::{self, Browser, Launch, PATIENCE, Page};
use crate::journal::Verdict;
use crate::lab::Lab;

/// A browser with a page that runs the engine.
pub(crate) struct Chromium {
    pub browser: Browser,
    pub page: Page,
    pub engine: Engine,
    /// What other scripts in the page report.
    pub other_reports: mpsc::UnboundedReceiver<Value>,
}

pub(crate) async fn start(lab: &Lab, name: &str, launch: Launch) -> Result<Chromium> {
    let (loopback, site) = (launch.loopback, browser::serve_blank_page(&launch.host)?);
    let browser = Browser::launch(lab, name, launch).await?;
    let (events, received) = mpsc::unbounded_channel();
    let (others, other_reports) = mpsc::unbounded_channel();
    let open = async {
        let page = browser.new_page().await?;
        let (lab, name) = (lab.clone(), name.to_owned());
        page.session.on_event(move |event| {
            if let Some(report) = event.report() {
                match serde_json::from_str(report) {
                    Ok(event) => drop(events.send(event)),
                    Err(_) => drop(others.send(serde_json::from_str(report).unwrap_or_default())),
                }
            } else if let Some(line) = event.console_line() {
                lab.note(&name, line);
            } else if event.method == "Inspector.targetCrashed" {
                lab.alarm(Verdict::Error, format!("{name}'s page crashed"));
            }
        });
        if loopback {
            browser.allow_loopback().await?;
            page.navigate(&format!("http://{site}/")).await?;
        }
        page.session.enable_reports();
        let script = include_str!("page.js");
        page.evaluate(&format!(
            "{script}\nconst obey = crosswireEngine((event) => crosswireReport(JSON.stringify(event)));"
        ))
        .await?;
        Ok(page)
    };
    let page = lab.wait_for("the engine's page", PATIENCE, open).await?;
    let remote = page.clone();
    let send = move |command| drop(remote.evaluate(&format!("obey({})", serde_json::json!(command))));
    Ok(Chromium { browser, page, engine: Engine { send: Box::new(send), events: received }, other_reports })
}
