//! Calls the user's hooks on a device.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::device::{Device, PAGE_PATIENCE};
use super::tab::seed_words;
use crate::browser::Thrown;
use crate::chaos::judge::StateText;
use crate::journal::{Event, excerpt};

const STATE_LIMIT: usize = 16 << 20;
const READY_BEFORE_SETUP: Duration = Duration::from_secs(10);

impl Device {
    /// Loads the app for the first time, and runs `setup`. Anything amiss is an error.
    pub(super) async fn set_up(&mut self) -> Result<()> {
        self.load_and_run_setup().await?;
        let (name, url, is_ready) = (&self.name, &self.url, self.until_ready(PAGE_PATIENCE).await?);
        ensure!(is_ready, "{name}'s ready() hook was still not true {} s after {url} loaded", PAGE_PATIENCE.as_secs());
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
        self.hook("setup", json!({ "device": self.observer.device })).await?;
        // A form that the hook submitted is still on its way.
        self.lab.clock().sleep(Duration::from_secs(1)).await;
        self.load_for_certain().await
    }

    async fn load_for_certain(&self) -> Result<()> {
        let (name, url) = (&self.name, &self.url);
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
        if self.lab.record(|result| std::mem::replace(&mut result.hooks, found.into()).is_empty()) {
            self.lab.note("chaos", format!("hooks: {}", found.join(", ")));
        }
        Ok(())
    }

    /// The hook's result as JSON text; `null` if it was undefined, and `false` if it could not run.
    async fn hook(&self, hook: &str, argument: Value) -> Result<Value> {
        let script = format!("globalThis.crosswireHook ? crosswireHook({}, {argument}) : false", json!(hook));
        let call = self.page()?.evaluate_as(&script, ["act", "setup"].contains(&hook));
        let what = format!("{}'s {hook}() hook", self.name);
        // An act may wait for a few round trips.
        let patience = PAGE_PATIENCE + self.link.delay() * 20;
        match self.lab.within(patience, call).await.with_context(|| format!("in {what}"))? {
            None => bail!("{what} did not return within {} s", patience.as_secs()),
            Some(Err(error)) if error.is::<Thrown>() => {
                let thrown = excerpt(&error.to_string(), 1000).replace("<anonymous>:", "hooks, line ");
                let is_theirs = |line: &&str| {
                    !["at call ", "at async call ", "at preparePage ", "at encode ", "at toJson "]
                        .iter()
                        .any(|frame| line.contains(frame))
                };
                let hint = match thrown.starts_with("ReferenceError") {
                    true => "\nHooks see the DOM and `window`, but not the variables of the app's modules",
                    false => "",
                };
                bail!(
                    "{what}, or the hooks' own start, threw {}{hint}",
                    Vec::from_iter(thrown.lines().take_while(is_theirs)).join("\n")
                )
            }
            // The page left in mid-call. If it crashed, the next wait says so.
            Some(Err(_)) => Ok(false.into()),
            Some(Ok(result)) => Ok(result),
        }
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

    async fn json_hook(&self, hook: &str, argument: Value) -> Result<Option<Value>> {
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
        let result =
            self.json_hook("act", json!({ "device": self.observer.device, "step": step, "random": random })).await?;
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
        Ok(if may_have_any { self.hook("peers", Value::Null).await?.as_u64().unwrap_or(0) } else { 0 })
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
        if failed && !self.seen().hidden {
            let picture = self.lab.wait_for("a screenshot", PAGE_PATIENCE, self.page()?.screenshot()).await?;
            self.lab.journal().save(&format!("{}.png", self.name), &picture)?;
        }
        Ok(())
    }
}
