//! `crosswire engine`: a built-in engine as a program that speaks the engine protocol.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::protocol::Capability::{self, *};
use super::protocol::{EngineEvent, PROTOCOL_VERSION};
use super::running::RunningEngine;
use super::{chromium, firefox, str0m, webrtc_rs};
use crate::browser::{Browser, BrowserOptions, ScriptPage, as_program};
use crate::lab::Lab;
use crate::lab::emit;
use crate::tools::Tool;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum BuiltIn {
    WebrtcRs,
    Chromium,
    Firefox,
    #[value(name = "str0m")]
    Str0m,
}

const USUAL: [Capability; 13] =
    [Stun, Turn, TurnTcp, Ipv6, IceRestart, Rollback, PartialReliability, Negotiated, Path, Media, Vp9, H264, Av1];

/// Returns the exit code.
pub(crate) async fn run(which: BuiltIn, loopback: bool) -> Result<i32> {
    as_program(Duration::from_secs(1 << 30), async |lab, slot| serve(lab, slot, which, loopback).await.map(|()| 0))
        .await
        .unwrap_or_else(Ok)
}

async fn serve(lab: &Lab, slot: &mut Option<Browser>, which: BuiltIn, loopback: bool) -> Result<()> {
    let mut capabilities = BTreeSet::from(USUAL);
    capabilities.insert(if matches!(which, BuiltIn::Chromium | BuiltIn::Firefox) { MediaSource } else { Simulcast });
    let locked = |name| crate::tools::locked_version(name).to_owned();
    let (RunningEngine { send, mut events }, version) = match which {
        BuiltIn::WebrtcRs => (webrtc_rs::start(), locked("webrtc")),
        BuiltIn::Str0m => {
            // It leaves gathering to its user.
            capabilities.retain(|capability| ![Stun, Turn, TurnTcp, Rollback].contains(capability));
            (str0m::start(), locked("str0m"))
        }
        BuiltIn::Firefox => {
            // A page can't read every decoded frame there, and H.264 is a plug-in that it would have to download.
            capabilities.retain(|capability| ![MediaSource, H264].contains(capability));
            (firefox::start(lab).await?, lab.tool(Tool::Firefox)?.version)
        }
        BuiltIn::Chromium => {
            let flags = vec!["--autoplay-policy=no-user-gesture-required".into()];
            let ScriptPage { browser, page, reports, .. } =
                ScriptPage::start(lab, "engine", BrowserOptions { loopback, flags, ..BrowserOptions::default() })
                    .await?;
            *slot = Some(browser);
            (chromium::start(&page, reports).await?.0, lab.record(|result| result.tools[Tool::Chromium.name()].clone()))
        }
    };

    emit(&EngineEvent::Hello { protocol: PROTOCOL_VERSION, version, capabilities })?;
    let mut commands = BufReader::with_capacity(1 << 16, tokio::io::stdin()).lines();
    loop {
        tokio::select! {
            event = events.recv() => emit(&event.context("the engine has stopped")?)?,
            line = commands.next_line() => match line? {
                Some(line) => send(serde_json::from_str(&line).with_context(|| format!("{line:?} is not a command"))?),
                None => return Ok(()),
            },
        }
    }
}
