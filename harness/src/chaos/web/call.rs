//! Gives each device of a call its camera and microphone, and takes in what its pages play.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use crate::browser::{BrowserOptions, Page};
use crate::chaos::call_watch::{CallWatch, Flow, Medium};
use crate::config::App;
use crate::journal::Event;
use crate::lab::Lab;
use crate::signals::{MARK_SCRIPT, MEDIA_BEAT_MS, Mark, Pcm, camera_film, hertz_of, senders_in};

/// A call is never quiet, so the usual grid would stay fine, and every beat of the media pipeline would be a step.
const GRID_MS: u64 = 200;

pub(super) struct Call {
    lab: Lab,
    /// A device's place here is its number as a sender.
    devices: Vec<String>,
    watch: Mutex<CallWatch>,
}

#[derive(Deserialize)]
struct Look {
    marks: Vec<u32>,
    /// Each piece with its sample rate.
    sounds: Vec<(u32, String)>,
}

impl Call {
    pub fn of(lab: &Lab, app: &App) -> Option<Self> {
        let devices = app.devices.iter().chain(&app.newcomer).cloned().collect();
        if app.call {
            lab.clock().use_even_grid(GRID_MS);
        }
        app.call.then(|| Self { lab: lab.clone(), devices, watch: Mutex::default() })
    }

    fn number_of(&self, device: &str) -> Result<u8> {
        Ok(self.devices.iter().position(|name| name == device).context("it is a device")? as u8)
    }

    pub fn equip(&self, device: &str, options: &mut BrowserOptions) -> Result<()> {
        let (sender, folder) = (self.number_of(device)?, self.lab.folder("media")?);
        let film = folder.join(format!("{sender}.y4m"));
        std::fs::write(&film, camera_film(sender))?;
        options.has_camera = true;
        options.flags.push(format!("--use-file-for-fake-video-capture={}", film.display()));
        Ok(())
    }

    pub fn page_script(&self, device: &str) -> String {
        let hertz = hertz_of(self.number_of(device).expect("only devices have pages"));
        format!("{MARK_SCRIPT}{}watchCall({hertz});", include_str!("call.js"))
    }

    /// `report` is what one look of `tab` has found.
    pub fn on_look(&self, tab: &str, device: &str, report: &str) -> Result<()> {
        let (Look { marks, sounds }, count) = (serde_json::from_str(report)?, self.devices.len() as u8);
        let pieces = sounds.iter().flat_map(|(rate, samples)| Pcm::from_base64(samples, *rate));
        let heard = Vec::from_iter(pieces.flat_map(|piece| senders_in(&piece, count)));
        let shown = marks.into_iter().filter_map(Mark::from_bits).filter(|mark| mark.sender < count).collect();
        let begun = self.watch().look((tab, self.number_of(device)?), self.lab.clock().now(), shown, &heard);
        begun.into_iter().for_each(|flow| self.journal(flow, true));
        Ok(())
    }

    /// With the flows that have ended taken out.
    fn watch(&self) -> std::sync::MutexGuard<'_, CallWatch> {
        let mut watch = self.watch.lock().expect("no holder panics");
        watch.expire(self.lab.clock().now()).into_iter().for_each(|flow| self.journal(flow, false));
        watch
    }

    fn journal(&self, Flow { sender, receiver, medium }: Flow, flows: bool) {
        let pair = format!("{} to {}", self.devices[usize::from(sender)], self.devices[usize::from(receiver)]);
        self.lab.journal().event(&pair, Event::Media { medium: medium.name().into(), flows });
    }

    /// Waits for at most `limit` until the first `count` devices all play each other. Returns what is still missing.
    pub async fn until_whole(&self, count: usize, limit: Duration) -> Result<Option<String>> {
        let is_whole = async || {
            let missing = self.watch().missing(count as u8);
            // On the coarse grid sound moves in slow motion, and may take minutes to leave a jitter buffer.
            let lacks_only_sound = !missing.is_empty() && missing.iter().all(|flow| flow.medium == Medium::Sound);
            self.lab.clock().use_even_grid(if lacks_only_sound { MEDIA_BEAT_MS } else { GRID_MS });
            Ok(missing.is_empty())
        };
        self.lab.poll(limit, is_whole).await?;
        Ok(self.complaint(&self.watch().missing(count as u8)))
    }

    fn complaint(&self, missing: &[Flow]) -> Option<String> {
        let name = |device: u8| &self.devices[usize::from(device)];
        let pairs =
            missing.chunk_by(|first, second| (first.sender, first.receiver) == (second.sender, second.receiver));
        let describe = |flows: &[Flow]| {
            let media = Vec::from_iter(flows.iter().map(|flow| flow.medium.name())).join(" or ");
            format!("{} plays no {media} from {}", name(flows[0].receiver), name(flows[0].sender))
        };
        (!missing.is_empty()).then(|| Vec::from_iter(pairs.take(6).map(describe)).join(", and "))
    }

    pub async fn save_last_frames(&self, tab: &str, page: &Page) -> Result<()> {
        let frames: Vec<(u32, String)> =
            serde_json::from_value(page.evaluate("globalThis.crosswireLastFrames?.() ?? []").await?)?;
        for (mark, picture) in frames {
            let sender = Mark::from_bits(mark).and_then(|mark| self.devices.get(usize::from(mark.sender)));
            if let Some(sender) = sender.filter(|sender| *sender != tab) {
                self.lab
                    .journal()
                    .save(&format!("last-frame-{sender}-to-{tab}.png"), &BASE64_STANDARD.decode(picture)?)?;
            }
        }
        Ok(())
    }
}
