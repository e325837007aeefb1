//! Chromium's WebTransport and WebCodecs, with `@moq/net`, as a media stack.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::media::{Frame, MAX_AGE, Media, MediaEvent, MediaReporter};
use crate::audio::contract::AudioFlags;
use crate::browser::{self, BrowserOptions, Page, ScriptPage};
use crate::lab::Lab;
use crate::signals::Pcm;
use crate::tools::Tool;

pub(super) struct BrowserMedia {
    flags: AudioFlags,
    page: Page,
    site: String,
    script: String,
    /// What the console said of a failed handshake. Script is not told the cause.
    network_error: Arc<Mutex<String>>,
    has_connected: bool,
}

impl BrowserMedia {
    pub async fn start(
        lab: &Lab,
        slot: &mut Option<browser::Browser>,
        flags: &AudioFlags,
        report: MediaReporter,
    ) -> Result<Self> {
        let script = std::fs::read_to_string(lab.tool(Tool::MoqLibrary)?.path)? + include_str!("page.js");
        let ScriptPage { browser, page, mut reports, site } =
            ScriptPage::start(lab, "peer", BrowserOptions::default()).await?;
        *slot = Some(browser);
        let network_error = Arc::<Mutex<String>>::default();
        let last_error = network_error.clone();
        tokio::spawn(async move {
            while let Some(said) = reports.recv().await {
                let line = said["console"].as_str().unwrap_or_default();
                if line.contains("net::ERR") {
                    *last_error.lock().expect("no holder panics") = line.into();
                } else if line.contains("negotiated ALPN: (none)") {
                    *last_error.lock().expect("no holder panics") =
                        "The relay chose none of the versions that were offered".into();
                }
                // The library tells of a GOAWAY in no other way.
                let news = if line.contains("received goaway") {
                    Some(MediaEvent::Goaway)
                } else {
                    MediaEvent::deserialize(&said).ok()
                };
                match news {
                    Some(news) => _ = report.send(news),
                    None => eprintln!("{line}"),
                }
            }
        });
        let stack = Self { flags: flags.clone(), page, site, script, network_error, has_connected: false };
        stack.load().await?;
        Ok(stack)
    }

    async fn load(&self) -> Result<()> {
        self.page.navigate(&self.site).await?;
        self.page.evaluate(&self.script).await.map(drop)
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, argument: Value) -> Result<T> {
        Ok(serde_json::from_value(self.page.evaluate(&format!("media.{method}({argument})")).await?)?)
    }
}

impl Media for BrowserMedia {
    async fn connect(&mut self) -> Result<(String, String)> {
        // As a user does it: the old page goes without a word.
        if std::mem::replace(&mut self.has_connected, true) {
            self.load().await?;
        }
        let AudioFlags { url, fingerprint, broadcast, track, moq_version, .. } = &self.flags;
        let protocol = moq_version.map(|version| version.alpn());
        let settings = json!({ "url": url.as_str(), "fingerprint": fingerprint, "broadcast": broadcast, "track": track, "protocol": protocol, "maxAge": MAX_AGE.as_millis() });
        let connected = self.call("connect", settings).await;
        // Lets the task above catch up with the console.
        tokio::task::yield_now().await;
        let network_error = self.network_error.lock().expect("no holder panics").clone();
        connected.context(format!("can't connect. {network_error}").trim_end_matches(['.', ' ']).to_owned())
    }

    async fn encode(&mut self, pcm: &Pcm) -> Result<Vec<Vec<u8>>> {
        let samples = BASE64_STANDARD.encode(bytemuck::cast_slice(&pcm.samples));
        let packets: Vec<String> =
            self.call("encode", json!({ "samples": samples, "numberOfChannels": pcm.channels })).await?;
        Ok(packets.iter().map(hex::decode).collect::<Result<_, _>>()?)
    }

    async fn decode(&mut self, packets: Vec<&[u8]>, channels: usize) -> Result<(Pcm, u32)> {
        #[derive(Deserialize)]
        struct Decoded {
            sample_rate: u32,
            channels: usize,
            errors: u32,
            samples: String,
        }
        let packets: Vec<_> = packets.iter().map(hex::encode).collect();
        let Decoded { sample_rate, channels, errors, samples } =
            self.call("decode", json!({ "packets": packets, "numberOfChannels": channels })).await?;
        Ok((
            Pcm { sample_rate, channels, samples: bytemuck::pod_collect_to_vec(&BASE64_STANDARD.decode(samples)?) },
            errors,
        ))
    }

    async fn announce(&mut self, catalog: &Value) -> Result<()> {
        self.call("announce", catalog.clone()).await
    }

    async fn write(&mut self, sequence: u64, frames: &[Frame], last: bool) -> Result<()> {
        self.call("write", json!({ "sequence": sequence, "frames": frames, "last": last })).await
    }

    async fn subscribe(&mut self, from_start: bool) -> Result<()> {
        self.call("subscribe", json!(from_start)).await
    }
}
