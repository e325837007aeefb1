//! Firefox's own `RTCPeerConnection` as an engine. It runs the same page script as Chromium, over a
//! WebSocket: Firefox's remote protocol would double its start-up time.

use std::net::Ipv4Addr;

use anyhow::Result;
use futures_util::{SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::Message;

use super::protocol::EngineCommand;
use super::running::RunningEngine;
use crate::browser::{PATIENCE, serve_page};
use crate::lab::Lab;
use crate::net::Host;
use crate::tools::Tool;

const PREFERENCES: &str = r#"
user_pref("media.peerconnection.ice.obfuscate_host_addresses", false);
user_pref("media.peerconnection.ice.loopback", false);
// Without this permission it gathers only in the address family that the page came by.
user_pref("permissions.default.microphone", 1);
// Nothing but our page is to be fetched.
user_pref("network.dns.disabled", true);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("network.manage-offline-status", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("browser.shell.checkDefaultBrowser", false);
user_pref("browser.aboutwelcome.enabled", false);
user_pref("browser.newtabpage.enabled", false);
user_pref("browser.startup.homepage_override.mstone", "ignore");
// Fewer processes start sooner.
user_pref("dom.ipc.processPrelaunch.enabled", false);
user_pref("extensions.enabledScopes", 0);
"#;

pub(super) async fn start(lab: &Lab) -> Result<RunningEngine> {
    let listener = Host::default().listen((Ipv4Addr::LOCALHOST, 0).into())?;
    let glue = format!(
        "const socket = new WebSocket('ws://{}');
         const obey = crosswireEngine((event) => socket.send(JSON.stringify(event)));
         socket.onmessage = ({{ data }}) => obey(JSON.parse(data));",
        listener.local_addr()?
    );
    let site = serve_page(&Host::default(), &format!("<script>{}{glue}</script>", super::chromium::page_script()))?;

    let profile = lab.folder("firefox-profile")?;
    std::fs::write(profile.join("user.js"), PREFERENCES)?;
    let mut command = lab.tool(Tool::Firefox)?.command();
    command.args(["--headless", "--no-remote", "--profile"]).arg(&profile).arg(format!("http://{site}/"));
    command.env("HOME", &profile).env("MOZ_CRASHREPORTER_DISABLE", "1").env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
    if lab.clock().reaches_children() {
        command.envs(
            ["CONTENT", "SOCKET_PROCESS", "RDD", "UTILITY", "GMP"]
                .map(|kind| (format!("MOZ_DISABLE_{kind}_SANDBOX"), "1")),
        );
    }
    let process = lab.process("firefox", command).tool(Tool::Firefox).quiet().start()?;
    let accept = async {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        Ok(tokio_tungstenite::accept_async(stream).await?)
    };
    let (mut to_page, mut from_page) = lab.wait_for("Firefox to open its page", PATIENCE, accept).await?.split();

    let ((commands, mut queue), (events, received)) =
        (mpsc::unbounded_channel::<EngineCommand>(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Some(command) = queue.recv().await {
            let _ = to_page.send(Message::text(serde_json::json!(command).to_string())).await;
        }
    });
    tokio::spawn(async move {
        let _running = process;
        while let Some(Ok(message)) = from_page.next().await {
            let _ = serde_json::from_slice(&message.into_data()).map(|event| events.send(event));
        }
    });
    Ok(RunningEngine { send: Box::new(move |command| _ = commands.send(command)), events: received })
}
