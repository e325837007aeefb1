//! Starts Chromium, with the flags that a lab needs.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use headless_chrome::protocol::cdp::{Browser as BrowserDomain, Target};
use serde_json::json;

use super::cdp::DevTools;
use super::page::Page;
use crate::clock::Timers;
use crate::lab::{Lab, Process, is_portable_chosen};
use crate::net::Host;
use crate::sandbox::{SCRATCH_VARIABLE, namespaces};
use crate::tools::Tool;

/// How long the browser may take over anything that involves no page script.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

const FLAGS: [&str; 14] = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-field-trial-config",
    "--mute-audio",
    "--password-store=basic",
    "--use-mock-keychain",
    // Without a GPU, a process of its own only adds to the start-up time.
    "--disable-gpu",
    "--in-process-gpu",
    // Only that process would be forked from it.
    "--no-unsandboxed-zygote",
];

/// How to launch a browser.
#[derive(Default)]
pub(crate) struct BrowserOptions {
    pub host: Host,
    /// Offer `.local` names in place of addresses, as Chromium does by default.
    pub mdns: bool,
    /// Gather loopback candidates. Pages also need [`Browser::allow_loopback`].
    pub loopback: bool,
    /// Keep a frozen page's WebSockets open.
    pub keep_frozen_sockets: bool,
    /// It runs an app, whose timers must be exact and which may want WebGL. That is a little slower.
    pub is_a_device: bool,
    /// It has a made-up camera and microphone, and any page may use them.
    pub has_camera: bool,
    /// Names that resolve to the lab's own address.
    pub lab_names: Vec<String>,
    /// Names that resolve to the host's loopback. No other name resolves at all.
    pub local_names: Vec<String>,
    pub flags: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
}

pub(crate) struct Browser {
    pub session: DevTools,
    pub profile: PathBuf,
    process: Process,
}

impl Browser {
    pub async fn launch(lab: &Lab, name: &str, launch: BrowserOptions) -> Result<Self> {
        let profile = lab.folder(&format!("{name}-profile"))?;
        let mut command = lab.tool(Tool::Chromium)?.command();
        command.args(FLAGS).arg(format!("--user-data-dir={}", profile.display())).args(launch.flags(lab));
        // Keeps caches of fonts and certificates, and the user's own settings, apart.
        command
            .env("XDG_CONFIG_HOME", &profile)
            .env("XDG_DATA_HOME", &profile)
            .env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
        // The GPU thread sets this as it starts. Adding it would move the list of variables while other threads read it.
        command.env("VK_ICD_FILENAMES", "/dev/null");

        let session = DevTools::over_pipes_to(command.envs(launch.variables))?;
        let spawn = lab.process(&format!("{name}-chromium"), command).on(&launch.host).quiet().tool(Tool::Chromium);
        let spawn = spawn.timers(if launch.is_a_device { Timers::ExactInPages } else { Timers::Coarse });
        let browser = Self { process: spawn.start()?, session, profile };

        let answer = async {
            match browser.session.call::<BrowserDomain::GetVersion>(json!(null)).await {
                Ok(version) => Ok(version.product),
                // It has closed the pipe. Its exit raises the alarm, with its last words.
                Err(_) => std::future::pending().await,
            }
        };
        let product = lab.wait_for("Chromium to start", PATIENCE, answer).await?;
        let version = product.rsplit('/').next().unwrap_or_default().to_owned();
        lab.record(|result| result.tools.insert(Tool::Chromium.name().into(), version));
        Ok(browser)
    }

    /// Opens an empty page in a window of its own.
    pub async fn new_page(&self) -> Result<Page> {
        let target = self
            .session
            .call::<Target::CreateTarget>(json!({ "url": "about:blank", "newWindow": true }))
            .await?
            .target_id;
        let attached =
            self.session.call::<Target::AttachToTarget>(json!({ "targetId": target, "flatten": true })).await?;
        Ok(Page::new(self.session.clone(), target, &attached.session_id))
    }

    /// Chromium gathers loopback candidates only for pages that may use the camera and microphone.
    pub async fn allow_loopback(&self) -> Result<()> {
        self.session
            .call::<BrowserDomain::GrantPermissions>(json!({ "permissions": ["audioCapture", "videoCapture"] }))
            .await
            .map(drop)
    }

    /// The port on its host that `--remote-debugging-port=0` has opened, and the path of its own WebSocket there.
    pub fn debugging_address(&self) -> Result<(u16, String)> {
        let text = std::fs::read_to_string(self.profile.join("DevToolsActivePort"))?;
        let (port, path) = text.trim().split_once('\n').context("the browser has no debugging port")?;
        Ok((port.parse()?, path.into()))
    }

    /// Stops all its processes where they are, or lets them go on. Returns how many there are.
    pub async fn set_stopped(&self, lab: &Lab, stopped: bool) -> Result<usize> {
        lab.set_stopped(&self.process, stopped).await
    }

    /// Kills the browser, and waits until its profile can be removed.
    pub async fn kill(self) {
        let exited = self.process.exited();
        drop(self);
        exited.await;
    }
}

impl BrowserOptions {
    fn flags(&self, lab: &Lab) -> Vec<String> {
        let disabled = [
            (!self.mdns, "WebRtcHideLocalIpsWithMdns"),
            (self.keep_frozen_sockets, "DisconnectWebSocketOnBFCache"),
            // A lab's addresses and mapped names would count as another network than the page's.
            (true, "LocalNetworkAccessChecks"),
            // One process fewer to start and to trace.
            (self.has_camera, "AudioServiceOutOfProcess"),
            (true, "SpareRendererForSitePerProcess"),
            // The network service is in the browser's process, for a quick start. It stays on an I/O thread, as
            // in a process of its own: on another, a busy machine now and then stalls a WebTransport stream for good.
            (true, "NetworkServiceDedicatedThread"),
        ];
        let disabled: Vec<_> = disabled.iter().filter(|(chosen, _)| *chosen).map(|(_, feature)| *feature).collect();
        // WebRTC looks a name up with a dot at its end.
        let of_the_lab = self.lab_names.iter().map(|name| format!("MAP {name}. {},", lab.network().address()));
        let mapped: String =
            of_the_lab.chain(self.local_names.iter().map(|name| format!("MAP {name} 127.0.0.1,"))).collect();
        let mut flags = vec![
            format!("--disable-features={}", disabled.join(",")),
            "--enable-features=NetworkServiceInProcess2,RunVideoCaptureServiceInBrowserProcess".into(),
        ];
        if !self.local_names.is_empty() {
            flags.push(format!("--host-resolver-rules={mapped}MAP * ~NOTFOUND,EXCLUDE 127.0.0.1,EXCLUDE ::1"));
        }
        let optional = [
            (self.is_a_device, "--enable-unsafe-swiftshader"),
            (!self.is_a_device, "--disable-software-rasterizer"),
            (self.has_camera, "--use-fake-device-for-media-stream"),
            (self.has_camera, "--use-fake-ui-for-media-stream"),
            (self.has_camera, "--autoplay-policy=no-user-gesture-required"),
            (self.loopback, "--allow-loopback-in-peer-connection"),
            // In a lab /dev/shm is private and large; a container's may be too small for a renderer.
            (lab.is_portable(), "--disable-dev-shm-usage"),
            (!can_sandbox(lab), "--no-sandbox"),
        ];
        flags.extend(optional.iter().filter(|(chosen, _)| *chosen).map(|(_, flag)| flag.to_string()));
        flags.extend(self.flags.iter().cloned());
        flags
    }
}

/// The sandbox refuses root. It needs the user namespaces that a portable lab on Linux was denied.
/// And its own filter of system calls would kill a renderer for the calls that the shared clock puts in their place.
fn can_sandbox(lab: &Lab) -> bool {
    // A built-in member's lab calls itself portable, also inside one that has namespaces.
    let has_namespaces = std::env::var_os(SCRATCH_VARIABLE).is_some() && is_portable_chosen().is_ok_and(|is| !is);
    !(nix::unistd::geteuid().is_root()
        || lab.clock().reaches_children()
        || !has_namespaces && namespaces::are_refused())
}
