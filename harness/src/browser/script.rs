//! A browser with one page, whose script is a remote control that reports JSON.

use std::time::Duration;

use anyhow::Result;
use headless_chrome::protocol::cdp::Log;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::chromium::{Browser, BrowserOptions, PATIENCE};
use super::page::Page;
use super::site::serve_page;
use crate::journal::Verdict;
use crate::lab::Lab;

pub(crate) struct ScriptPage {
    pub browser: Browser,
    pub page: Page,
    /// What scripts pass to `crosswireReport`. Console lines come too, as `{"console": text}`.
    pub reports: UnboundedReceiver<Value>,
    /// A secure origin that the page can move to.
    pub site: String,
}

impl ScriptPage {
    /// Returns with the page on `about:blank`, or on `site` if it is to gather loopback candidates.
    pub async fn start(lab: &Lab, name: &str, launch: BrowserOptions) -> Result<Self> {
        let (loopback, site) = (launch.loopback, format!("http://{}/", serve_page(&launch.host, "")?));
        let browser = Browser::launch(lab, name, launch).await?;
        let (report, reports) = mpsc::unbounded_channel();
        let open = async {
            let page = browser.new_page().await?;
            let (lab, name) = (lab.clone(), name.to_owned());
            page.session.on_event(move |event| {
                if let Some(text) = event.report() {
                    let _ = report.send(serde_json::from_str(text).unwrap_or_default());
                } else if let Some(line) = event.console_line() {
                    lab.note(&name, &line);
                    let _ = report.send(json!({ "console": line }));
                } else if event.method == "Inspector.targetCrashed" {
                    lab.sandbox().raise_alarm(Verdict::Error.because(format!("{name}'s page crashed")));
                }
            });
            if loopback {
                browser.allow_loopback().await?;
                page.navigate(&site).await?;
            }
            page.session.enable_reports();
            page.session.tell::<Log::Enable>(Value::Null);
            Ok(page)
        };
        let page = lab.wait_for("the browser's page", PATIENCE, open).await?;
        Ok(Self { browser, page, reports, site })
    }
}

/// Runs `work` as a program of its own, outside any cell, for at most `limit`.
///
/// A browser that `work` leaves in its slot is gone, with its profile, when this returns. After
/// SIGTERM, SIGINT or SIGHUP, the outcome is `Err` with the exit code that a shell would show.
pub(crate) async fn as_program<T>(
    limit: Duration,
    work: impl AsyncFnOnce(&Lab, &mut Option<Browser>) -> Result<T>,
) -> Result<Result<T>, i32> {
    let prepare = || {
        let signals =
            [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
        anyhow::Ok((signals, Lab::standalone("peer")?))
    };
    let ([mut terminate, mut interrupt, mut hang_up], (lab, _scratch)) = match prepare() {
        Ok(prepared) => prepared,
        Err(error) => return Ok(Err(error)),
    };
    let mut browser = None;
    let outcome = tokio::select! {
        _ = terminate.recv() => Err(143),
        _ = interrupt.recv() => Err(130),
        _ = hang_up.recv() => Err(129),
        outcome = lab.wait_for("the run to end", limit, work(&lab, &mut browser)) => Ok(outcome),
    };
    if let Some(browser) = browser {
        browser.kill().await;
    }
    outcome
}
