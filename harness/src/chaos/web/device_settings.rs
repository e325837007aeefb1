//! What the devices of one run share, and how the config's description of them reaches a browser.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::sync::{Notify, OnceCell};

use super::call::Call;
use super::hooks::Hooks;
use crate::browser::{Browser, BrowserOptions, Page};
use crate::chaos::conditions::Conditions;
use crate::config::{App, Config};
use crate::lab::{Lab, Process};
use crate::net::Route;
use crate::stack::{TURN_PORT, start_turn};

pub(super) struct DeviceSettings {
    pub config: Config,
    pub seed: u64,
    pub conditions: Conditions,
    pub traffic: Arc<Notify>,
    pub hooks: OnceCell<Arc<Hooks>>,
    pub call: Option<Arc<Call>>,
    pub routes: Vec<Route>,
    /// The services' UDP sockets, which WebTransport reaches without the proxy.
    pub udp_servers: Vec<(Route, SocketAddr)>,
}

/// Starts a STUN and TURN server, if the config names any. It accepts every user.
pub(super) async fn start_ice_server(lab: &Lab, app: &App) -> Result<Option<Process>> {
    let servers = app.ice_servers()?;
    if servers.is_empty() {
        return Ok(None);
    }
    lab.require_namespaces("`ice_hosts`")?;
    let ports = BTreeSet::from_iter(servers.iter().filter_map(|(_, port)| port.filter(|port| *port != TURN_PORT)));
    let flags = ports.iter().map(|port| format!("--aux-server={}:{port}", lab.network().address()));
    start_turn(lab, &Vec::from_iter(flags.chain(["--no-auth".into()]))).await.map(Some)
}

/// Through the process, so that workers and requests have the language and the zone too.
pub(super) fn describe_to_process(app: &App, options: &mut BrowserOptions) {
    options.lab_names = app.ice_servers().into_iter().flatten().map(|(name, _)| name).collect();
    if let Some(locale) = &app.locale {
        options.flags.extend([format!("--lang={locale}"), format!("--accept-lang={locale}")]);
    }
    options.variables.extend(app.timezone.clone().map(|zone| ("TZ", zone)));
}

pub(super) async fn grant_permissions(app: &App, browser: &Browser) -> Result<()> {
    for name in &app.permissions {
        // A page asks for the clipboard in two ways, and Playwright's name stands for both.
        for without_sanitizing in [false, true] {
            let permission = json!({ "name": name, "allowWithoutSanitization": without_sanitizing });
            let granted = json!({ "permission": permission, "setting": "granted" });
            let call = browser.session.call_untyped("Browser.setPermission", granted).await;
            call.with_context(|| format!("[app] `permissions`: {name:?} should be a name such as \"notifications\""))?;
        }
    }
    Ok(())
}

pub(super) async fn describe_to_page(app: &App, page: &Page) -> Result<()> {
    if let Some(size) = app.viewport {
        let metrics = json!({ "width": size.width, "height": size.height, "deviceScaleFactor": 1, "mobile": false });
        page.session.call_untyped("Emulation.setDeviceMetricsOverride", metrics).await?;
    }
    if let Some(locale) = &app.locale {
        // Tabs that share a process refuse a second override, and already have the first.
        let _ = page.session.call_untyped("Emulation.setLocaleOverride", json!({ "locale": locale })).await;
    }
    Ok(())
}

/// A process takes a zone that it does not know for UTC, without a word.
pub(super) async fn check_timezone(app: &App, page: &Page) -> Result<()> {
    let Some(zone) = &app.timezone else { return Ok(()) };
    let known = page.evaluate(&format!("void new Intl.DateTimeFormat('en', {{ timeZone: {} }})", json!(zone))).await;
    known
        .ok()
        .map(drop)
        .with_context(|| format!("[app] `timezone`: {zone:?} should be a name such as \"Europe/Berlin\""))
}
