//! Calls the user's hooks on a device.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::device::{Device, PAGE_PATIENCE};
use super::hook_runner::{HookReply, HookRequest};
use super::tab::seed_words;
use crate::chaos::judge::StateText;
use crate::journal::{Event, excerpt, file_name};

const STATE_LIMIT: usize = 16 << 20;
const SHARED_LIMIT: usize = 1 << 20;
const READY_BEFORE_SETUP: Duration = Duration::from_secs(10);

impl Device {
    /// Loads the app for the first time, and runs `setup`. Anything amiss is an error.
    pub(super) async fn set_up(&mut self) -> Result<()> {
        self.load_and_run_setup().await?;
        self.shared.loads_whole.store(!self.seen().incomplete, Relaxed);
        ensure!(
            self.until_ready(PAGE_PATIENCE).await?,
            "{}'s ready() hook was still not true {} s after {} loaded{}",
            self.name,
            PAGE_PATIENCE.as_secs(),
            self.url(),
            self.picture_for_an_error().await
        );
        Ok(())
    }

    pub(super) async fn load_and_run_setup(&mut self) -> Result<()> {
        self.load_for_certain().await?;
        if self.hooks.has("setup") {
            // A login page is never ready.
            self.until_ready(READY_BEFORE_SETUP).await?;
            self.run_setup().await?;
        }
        Ok(())
    }

    pub(super) async fn set_up_again(&self) -> Result<()> {
        if !self.hooks.has("setup") {
            return Ok(());
        }
        let news = format!("{} was not ready after a long time away, and got `setup` once more", self.name);
        self.lab.note(&self.name, &news);
        self.lab.journal().remark(news);
        self.run_setup().await
    }

    async fn run_setup(&self) -> Result<()> {
        self.link.drop_dead_sockets();
        self.link.load_page_until(Duration::MAX);
        self.observer.seen.send_modify(|seen| seen.ordered = true);
        let returned = self.json_hook("setup", Value::Null).await?.unwrap_or_default();
        let is_a_url =
            |text: &&str| ["http://", "https://", "/", "./", "?", "#"].iter().any(|start| text.starts_with(start));
        if let Some(url) = returned.as_str().filter(is_a_url) {
            let whole = url::Url::parse(&self.url())?.join(url);
            let whole = whole.with_context(|| format!("{}'s setup() hook returned {url:?}", self.name))?;
            *self.shared.url.lock().expect("no holder panics") = whole.into();
        }
        // A form that the hook submitted is still on its way.
        self.lab.clock().sleep(Duration::from_secs(1)).await;
        self.load_for_certain().await
    }

    async fn load_for_certain(&self) -> Result<()> {
        let (name, url) = (&self.name, self.url());
        if let Some(problem) = self.load(false).await? {
            bail!(
                "{name} could not load {url}: {problem}; the last answer was [{}]. Check `url` in [app]",
                self.link.last_exchange()
            );
        }
        self.find_hooks().await
    }

    /// What a module exports is only known once it has run.
    async fn find_hooks(&self) -> Result<()> {
        let (mut exports, name) = (None, &self.name);
        let asked = self.lab.poll(PAGE_PATIENCE, async || {
            exports = self.text_hook("exports", Value::Null).await?;
            Ok(exports.is_some())
        });
        ensure!(asked.await?, "{name}'s page never stayed long enough to run the hooks");
        let found = self.hooks.accept(serde_json::from_str(&exports.unwrap_or_default())?)?;
        if !found.is_empty() && self.lab.record(|result| std::mem::replace(&mut result.hooks, found.into()).is_empty())
        {
            self.lab.note("chaos", format!("hooks: {}", found.join(", ")));
        }
        Ok(())
    }

    /// The hook's result as JSON text; `null` if it was undefined, and `false` if it could not run.
    pub(super) async fn hook(&self, hook: &str, argument: Value) -> Result<Value> {
        let (page, hooks, base) = (self.page()?, &self.hooks, self.url());
        let (device, endpoint) = (&self.observer.device, &self.shared.endpoint);
        let request =
            HookRequest { hook, argument, device, shared: hooks.shared(), endpoint, target: &page.target, base: &base };
        let what = format!("{}'s {hook}() hook", self.name);
        // An act may wait for a few round trips.
        let patience = hooks.patience + self.link.delay() * 20;
        let call = self.lab.within(patience, hooks.runner.call(page, request));
        let Some(reply) = call.await.with_context(|| format!("in {what}"))? else {
            bail!("{what} did not return within {} s{}", patience.as_secs(), self.picture_for_an_error().await)
        };
        let HookReply { result, shared, thrown, has_left, is_time_out } = reply?;
        if let Some(shared) = shared {
            ensure!(shared.len() <= SHARED_LIMIT, "{what} left over {} MiB in `shared`", SHARED_LIMIT >> 20);
            *hooks.shared.lock().expect("no holder panics") = shared;
        }
        let may_give_up = hooks.has_met_a_fault.load(Relaxed) && !(hook == "act" && hooks.must_act.load(Relaxed));
        match thrown {
            // A driver outlives the page, so it can go on with what it has begun.
            _ if has_left && !(hooks.is_a_driver && ["setup", "init"].contains(&hook)) => Ok(false.into()),
            None => Ok(result),
            Some(thrown) if is_time_out && may_give_up && ["act", "ready", "state", "invariant"].contains(&hook) => {
                self.lab.journal().event(&self.name, Event::Problem { text: format!("{hook}() gave up: {thrown}") });
                self.lab.journal().hint(format!("{what} gave up after a fault: {thrown}"));
                Ok(false.into())
            }
            Some(thrown) => {
                bail!("{what}, or the hooks' own start, threw {thrown}{}", self.picture_for_an_error().await)
            }
        }
    }

    /// Saves a picture of the page, and returns a line that says where.
    async fn picture_for_an_error(&self) -> String {
        let folder = self.lab.journal().folder().unwrap_or_default();
        let saved = self.save_picture().await.ok().flatten();
        saved.map(|file| format!("\nThe page then: {}", folder.join(file).display())).unwrap_or_default()
    }

    /// Returns the file's name, if the page can be drawn.
    async fn save_picture(&self) -> Result<Option<String>> {
        if self.seen().hidden || self.seen().crashed || self.seen().begun == 0 || self.is_asleep() {
            return Ok(None);
        }
        let file = file_name(&format!("{}.png", self.name));
        let picture = self.lab.wait_for("a screenshot", PAGE_PATIENCE, self.page()?.screenshot()).await?;
        self.lab.journal().save(&file, &picture).map(|()| Some(file))
    }

    async fn text_hook(&self, hook: &str, argument: Value) -> Result<Option<String>> {
        let (result, name) = (self.hook(hook, argument).await?, &self.name);
        ensure!(
            hook != "state" || !result.is_null(),
            "{name}'s state() hook returned undefined; it must return a JSON value"
        );
        let Value::String(text) = result else { return Ok(None) };
        ensure!(
            text.len() <= STATE_LIMIT,
            "{name}'s {hook}() hook returned over {} MiB; return a digest instead",
            STATE_LIMIT >> 20
        );
        if text.len() > STATE_LIMIT / 16 {
            // Several such calls with no rest between them would look like a page that never rests.
            self.lab.pause(Duration::ZERO).await?;
        }
        Ok(Some(text))
    }

    pub(super) async fn json_hook(&self, hook: &str, argument: Value) -> Result<Option<Value>> {
        Ok(self.text_hook(hook, argument).await?.map(|text| serde_json::from_str(&text)).transpose()?)
    }

    /// Waits until the `ready` hook is true. Returns whether that happened within `limit`.
    /// Under 30 s, a page that failed to load is not waited for.
    pub async fn until_ready(&self, limit: Duration) -> Result<bool> {
        let mut is_ready = false;
        let is_settled = async || {
            let is_hopeless = self.seen().incomplete && limit < PAGE_PATIENCE;
            is_ready = self.hook("ready", Value::Null).await? == "true";
            Ok(is_ready || is_hopeless)
        };
        self.lab.poll(limit, is_settled).await?;
        Ok(is_ready)
    }

    /// Calls the `act` hook once the page is ready, and returns its result.
    /// `None` if it gave none, or the page never was ready.
    pub async fn act(&self, step: u32) -> Result<Option<Value>> {
        if !self.until_ready(Duration::from_secs(2)).await? {
            self.lab.effect(&self.name, "none, as the page is not ready");
            self.lab.journal().hint(format!("{} was not ready for some acts, which were skipped", self.name));
            return Ok(None);
        }
        let random = seed_words(self.seed, &format!("act {step}"));
        let result = self.json_hook("act", json!({ "step": step, "random": random })).await?;
        let shown = excerpt(&result.as_ref().map_or("nothing".into(), Value::to_string), 400);
        self.lab.journal().event(&self.name, Event::Acted { result: shown });
        Ok(result)
    }

    /// What the `state` hook returns; `None` while the page is not ready.
    /// A value that JSON lacks stands as an object, such as `{"$js": "NaN"}`.
    pub async fn state(&self) -> Result<Option<Value>> {
        self.json_hook("state", Value::Null).await
    }

    pub(super) async fn state_text(&self) -> Result<Option<StateText>> {
        Ok(self.text_hook("state", Value::Null).await?.map(StateText::from_canonical).transpose()?)
    }

    pub(super) async fn invariant(&self) -> Result<Option<String>> {
        if self.hooks.has("invariant") { self.text_hook("invariant", Value::Null).await } else { Ok(None) }
    }

    pub(super) async fn connected_peers(&self) -> Result<u64> {
        let may_have_any = self.page.is_some() && self.observer.peers_opened() > 0;
        let count = if may_have_any { self.evaluate("globalThis.crosswirePeers?.()").await.ok() } else { None };
        Ok(count.and_then(|count| count.as_u64()).unwrap_or(0))
    }

    /// `facts` has the hook's other arguments.
    pub(super) async fn check(&self, state: &StateText, facts: &Value) -> Result<Option<String>> {
        let outcome = format!(r#"{{"state":{},{}"#, state.get(), &facts.to_string()[1..]);
        let result = self.hook("check", outcome.into()).await?;
        ensure!(result != false, "{}'s page left while its check() hook ran", self.name);
        Ok(result.as_str().map(String::from))
    }

    pub(super) async fn save_evidence(&self, failed: bool) -> Result<()> {
        if self.seen().crashed || self.seen().frozen || self.is_asleep() {
            return Ok(());
        }
        if let Some(log) = if self.hooks.has("log") { self.json_hook("log", Value::Null).await? } else { None } {
            let text = log.as_str().map_or_else(|| format!("{log:#}"), String::from);
            self.lab.journal().save(&format!("{}-app.log", self.name), text.as_bytes())?;
        }
        if let Some(call) = &self.observer.call {
            self.lab
                .wait_for("the last frames", PAGE_PATIENCE, call.save_last_frames(&self.name, self.page()?))
                .await?;
        }
        if failed {
            self.save_picture().await?;
        }
        Ok(())
    }
}
