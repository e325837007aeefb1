//! The real relay: moq-relay's own code, unmodified, as its own process.
//!
//! It is linked in rather than installed. Our lockfile then pins it, and it shares most of its
//! crates with the native client.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::watch;

use crate::lab::{Lab, Process, Signal, own_command};
use crate::tools::Tool;

/// `crosswire moq-relay`: what that crate's own `main` does.
pub(crate) fn main(arguments: Vec<OsString>) -> Result<i32> {
    let _ = moq_tokio::crypto::install_default();
    let config = moq_relay::Config::parse_and_merge(["moq-relay".into()].into_iter().chain(arguments))?;
    config.log.init()?;
    tokio::runtime::Runtime::new()?.block_on(async { moq_relay::Relay::load(config).await?.run().await })?;
    Ok(0)
}

pub(super) struct Relay {
    pub address: SocketAddr,
    pub fingerprint: String,
    /// The `version=… transport=…` of each session, as the relay logged it.
    pub sessions: watch::Receiver<Vec<String>>,
    process: Process,
}

impl Relay {
    pub async fn start(lab: &Lab, only_version: Option<&str>) -> Result<Self> {
        let mut command = match Tool::MoqRelay.own_build()? {
            Some(_) => lab.tool(Tool::MoqRelay)?.command(),
            None => built_in(lab)?,
        };
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, lab.network().free_port()?));
        command.args([
            "--listen",
            &address.to_string(),
            "--web-http-listen",
            &address.to_string(),
            "--listen-tls-generate",
            "localhost",
        ]);
        // Without `--connect-bind` it opens a socket on every interface; without a drain it sends no GOAWAY.
        command.args([
            "--auth-public",
            "**",
            "--connect-bind",
            "127.0.0.1:0",
            "--web-ws=false",
            "--drain-timeout",
            "1s",
        ]);
        command.args(only_version.iter().flat_map(|version| ["--listen-version", version])).env("NO_COLOR", "1").env(
            "RUST_LOG",
            format!("info,{},moq_relay::connection=info", std::env::var("RUST_LOG").unwrap_or_default()),
        );

        let (logged, sessions) = watch::channel(Vec::new());
        let on_line = move |line: &str| {
            if let Some((_, session)) = line.split_once("negotiated ") {
                logged.send_modify(|sessions| sessions.push(session.to_owned()));
            }
        };
        let process = lab.process("relay", command).tool(Tool::MoqRelay).quiet().on_each_line(on_line).start()?;
        lab.wait_for_port(&process, address.port()).await?;
        let fetch = async {
            let get = move || {
                ureq::Agent::config_builder()
                    .proxy(None)
                    .build()
                    .new_agent()
                    .get(format!("http://{address}/certificate.sha256"))
                    .call()?
                    .into_body()
                    .read_to_string()
            };
            tokio::task::spawn_blocking(get).await?.context("can't get the relay's fingerprint")
        };
        let fingerprint =
            lab.wait_for("the relay's fingerprint", Duration::from_secs(30), fetch).await?.trim().to_owned();
        Ok(Self { address, fingerprint, sessions, process })
    }

    /// Has it send GOAWAY to every session, and then exit.
    pub fn drain(&self) {
        self.process.set_vital(None);
        self.process.signal(Signal::SIGTERM);
    }
}

fn built_in(lab: &Lab) -> Result<Command> {
    lab.record(|result| {
        result.tools.insert(Tool::MoqRelay.name().into(), Tool::MoqRelay.pinned_version().unwrap_or_default().into())
    });
    let mut command = own_command()?;
    command.args(["moq-relay", "--"]);
    Ok(command)
}
