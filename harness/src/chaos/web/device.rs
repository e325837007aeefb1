//! A device: one browser with its own host, profile and link, and the app's page in it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use headless_chrome::protocol::cdp::Page as PageDomain;
use serde_json::{Value, json};
use tokio::sync::{Notify, OnceCell};

use super::hooks::{self, Hooks};
use super::services::routes;
use super::tab::{Observer, Seen};
use crate::browser::{Browser, Launch, PATIENCE, Page, Thrown};
use crate::config::{Config, FrozenSockets};
use crate::journal::excerpt;
use crate::lab::{Host, Lab, Link, UdpLink};

/// How long a hook may take, and a page to load or to become ready.
pub(super) const PAGE_PATIENCE: Duration = Duration::from_secs(30);
const STATE_LIMIT: usize = 16 << 20;

/// One user's phone or laptop. Faults are its methods, and each records the effect that it observed.
pub struct Device {
    pub(super) lab: Lab,
    pub(super) name: String,
    pub(super) host: Host,
    pub(super) link: Link,
    pub(super) browser: Browser,
    pub(super) observer: Arc<Observer>,
    pub(super) page: Option<Page>,
    pub(super) offline: bool,
    pub(super) udp: Vec<UdpLink>,
    hooks: Arc<Hooks>,
    url: String,
    seed: u64,
}

/// What the devices of one run share.
pub(super) struct Common<'a> {
    pub config: &'a Config,
    pub seed: u64,
    pub traffic: Arc<Notify>,
    pub hooks: OnceCell<Arc<Hooks>>,
    /// The services' UDP sockets, which WebTransport reaches without the proxy.
    pub udp_servers: Vec<SocketAddr>,
}

impl Device {
    /// Starts the browser, with an empty tab.
    pub(super) async fn launch(lab: &Lab, name: &str, host: Host, common: &Common<'_>) -> Result<Self> {
        let (app, routes) = (common.config.app()?, routes(common.config));
        let link = Link::new(lab, name, common.seed, &routes, common.traffic.clone());
        let mut names: Vec<_> = routes.iter().flat_map(|route| route.hosts.clone()).collect();
        let mut flags = vec![format!("--proxy-server=socks5://{}", link.serve_socks(&host)?)];
        // The link makes up a certificate for each production name.
        flags.extend((!names.is_empty()).then(|| "--ignore-certificate-errors".into()));
        // Only where the port is on the device's own network, and so out of other users' reach.
        flags.extend((!lab.is_portable()).then(|| "--remote-debugging-port=0".into()));
        names.push("localhost".into());

        // Chromium refuses WebTransport through a proxy, so those ports are met on the device itself.
        let (mut bypass, mut udp) = ("<-loopback>".to_owned(), Vec::new());
        for server in &common.udp_servers {
            let port = server.port();
            bypass.extend(
                names
                    .iter()
                    .map(String::as_str)
                    .chain(["127.0.0.1", "[::1]"])
                    .map(|name| format!(";https://{name}:{port}")),
            );
            for loopback in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
                udp.push(UdpLink::new(lab, &host, SocketAddr::new(loopback, port), *server)?);
                link.forward(host.listen(SocketAddr::new(loopback, port))?, port)?;
            }
        }
        flags.push(format!("--proxy-bypass-list={bypass}"));

        let keep_frozen_sockets = app.frozen_sockets == FrozenSockets::Keep;
        let launch = Launch {
            host: host.clone(),
            loopback: lab.is_portable(),
            keep_frozen_sockets,
            local_names: names,
            flags,
            mdns: false,
        };
        let browser = Browser::launch(lab, name, launch).await?;
        let observer = Observer::attach(lab, name, common.seed, link.clone(), &browser);
        let prepare = async {
            if lab.is_portable() {
                browser.allow_loopback().await?;
            }
            let page = browser.new_page().await?;
            page.session.enable_reports();
            let file = common.config.folder().join(&app.hooks);
            let hooks = common.hooks.get_or_try_init(async || hooks::compile(&page, &file).await.map(Arc::new)).await?;
            Ok((observer.open_tab(page, hooks).await?, hooks.clone()))
        };
        let (page, hooks) = lab.wait_for(&format!("{name}'s first tab"), PATIENCE, prepare).await?;
        let (lab, url) = (lab.clone(), app.url_for(name)?.into());
        Ok(Self {
            lab,
            name: name.into(),
            host,
            link,
            browser,
            observer,
            page: Some(page),
            offline: false,
            udp,
            hooks,
            url,
            seed: common.seed,
        })
    }

    /// Loads the app for the first time, and runs `setup`. Anything amiss is an error.
    pub(super) async fn set_up(&mut self) -> Result<()> {
        self.load_for_certain().await?;
        if self.hooks.may_export("setup") {
            self.observer.seen.send_modify(|seen| seen.ordered = true);
            self.hook("setup", json!({ "device": self.name })).await?;
            // A form that the hook submitted is still on its way.
            self.lab.clock().sleep(Duration::from_secs(1)).await;
            self.load_for_certain().await?;
        }
        Ok(())
    }

    async fn load_for_certain(&self) -> Result<()> {
        let (name, url) = (&self.name, &self.url);
        if let Some(problem) = self.load(false).await? {
            bail!(
                "{name} could not load {url}: {problem}; the last answer was [{}]. Check `url` in [app]",
                self.link.last_exchange()
            );
        }
        let is_ready = self.until_ready(PAGE_PATIENCE).await?;
        ensure!(is_ready, "{name}'s ready() hook was still not true {} s after {url} loaded", PAGE_PATIENCE.as_secs());
        Ok(())
    }

    /// Loads the app's URL, or reloads the present page. Returns what went wrong, if anything did.
    pub(super) async fn load(&self, reload: bool) -> Result<Option<String>> {
        let page = self.page()?;
        self.link.drop_dead_sockets();
        let before = self.seen().begun;
        self.observer.seen.send_modify(|seen| seen.ordered = true);
        let load = async {
            // Going to the same address with a fragment would only scroll.
            let same = self.url.contains('#')
                && page.evaluate("location.href.split('#')[0]").await?
                    == self.url.split('#').next().unwrap_or_default();
            let navigated = match reload || same {
                true => page.session.call::<PageDomain::Reload>(json!({})).await.map(drop),
                false => page.navigate(&self.url).await,
            };
            let _ = self.observer.seen.subscribe().wait_for(|seen| seen.loaded > before || seen.crashed).await;
            navigated?;
            ensure!(
                !self.seen().crashed,
                crate::Verdict::Fail.because(format!("{}'s page crashed as it loaded", self.name))
            );
            let status = page
                .evaluate("performance.getEntriesByType('navigation')[0]?.responseStatus")
                .await
                .unwrap_or_default();
            ensure!(status.as_u64().is_none_or(|status| status < 400), "the status is {status}");
            Ok(())
        };
        let outcome = self
            .lab
            .within(PAGE_PATIENCE, load)
            .await
            .with_context(|| format!("while {} loaded its page", self.name))?;
        let problem = match outcome {
            Some(Err(error)) if error.is::<crate::journal::Stop>() => return Err(error),
            Some(Err(error)) => Some(format!("{error:#}")),
            // A page whose images never arrive is usable all the same.
            None if self.seen().begun == before => {
                // The page answers no call for as long as a navigation is pending.
                page.session.tell::<PageDomain::StopLoading>(Value::Null);
                Some(format!("nothing came within {} s", PAGE_PATIENCE.as_secs()))
            }
            _ => None,
        };
        self.observer
            .seen
            .send_modify(|seen| (seen.ordered, seen.incomplete) = (false, seen.incomplete || problem.is_some()));
        Ok(problem)
    }

    pub(super) async fn open_tab(&mut self) -> Result<()> {
        let open = async { self.observer.open_tab(self.browser.new_page().await?, &self.hooks).await };
        self.page = Some(self.lab.wait_for(&format!("{}'s new tab", self.name), PATIENCE, open).await?);
        Ok(())
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn page(&self) -> Result<&Page> {
        self.page.as_ref().with_context(|| format!("{} is closed", self.name))
    }

    pub(super) fn seen(&self) -> Seen {
        self.observer.seen.borrow().clone()
    }

    /// Runs JavaScript in the page, and returns its value, awaited if it is a promise.
    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        let what = format!("{} to evaluate {}", self.name, excerpt(expression, 80));
        self.lab.wait_for(&what, PAGE_PATIENCE, self.page()?.evaluate(expression)).await
    }

    /// The hook's result as JSON text; `null` if it was undefined, and `false` if it could not run.
    async fn hook(&self, hook: &str, argument: Value) -> Result<Value> {
        let call = self
            .page()?
            .evaluate(&format!("globalThis.crosswireHook ? crosswireHook({}, {argument}) : false", json!(hook)));
        let what = format!("{}'s {hook}() hook", self.name);
        match self.lab.within(PAGE_PATIENCE, call).await.with_context(|| format!("in {what}"))? {
            None => bail!("{what} did not return within {} s", PAGE_PATIENCE.as_secs()),
            Some(Err(error)) if error.is::<Thrown>() => {
                let thrown = excerpt(&error.to_string(), 1000).replace("<anonymous>:", "hooks, line ");
                let is_theirs = |line: &&str| {
                    !["at call ", "at async call ", "at preparePage "].iter().any(|frame| line.contains(frame))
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

    async fn json_hook(&self, hook: &str, argument: Value) -> Result<Option<Value>> {
        let result = self.hook(hook, argument).await?;
        ensure!(
            hook != "state" || !result.is_null(),
            "{}'s state() hook returned undefined; it must return a JSON value",
            self.name
        );
        let Some(text) = result.as_str() else { return Ok(None) };
        ensure!(
            text.len() <= STATE_LIMIT,
            "{}'s {hook}() hook returned over {} MiB; return a digest instead",
            self.name,
            STATE_LIMIT >> 20
        );
        serde_json::from_str(text)
            .map(Some)
            .with_context(|| format!("{}'s {hook}() hook returned a value nested over 128 deep", self.name))
    }

    /// Waits until the `ready` hook is true. Returns whether that happened within `limit`.
    /// Under 30 s, a page that failed to load is not waited for.
    pub async fn until_ready(&self, limit: Duration) -> Result<bool> {
        let began = self.lab.clock().now();
        loop {
            let seen = self.seen();
            let waited = self.lab.clock().now() - began;
            let is_ready = self.hook("ready", Value::Null).await? == "true";
            if is_ready || waited >= limit || (seen.incomplete && limit < PAGE_PATIENCE) {
                return Ok(is_ready);
            }
            self.lab.pause((waited / 2).clamp(Duration::from_millis(10), Duration::from_secs(1))).await?;
        }
    }

    /// Calls the `act` hook once the page is ready, and returns its result.
    /// `None` if it gave none, or the page never was ready.
    pub async fn act(&self, step: u32) -> Result<Option<Value>> {
        if !self.until_ready(Duration::from_secs(2)).await? {
            self.lab.note(&self.name, "effect: none, as the page is not ready");
            self.lab.hint(format!("{} was not ready for some acts, which were skipped", self.name));
            return Ok(None);
        }
        let random = super::tab::seed_words(self.seed, &format!("act {step}"));
        let result = self.json_hook("act", json!({ "device": self.name, "step": step, "random": random })).await?;
        self.lab.note(
            &self.name,
            format!(
                "effect: act() returned {}",
                excerpt(&result.as_ref().map_or("nothing".into(), Value::to_string), 400)
            ),
        );
        Ok(result)
    }

    /// What the `state` hook returns; `None` while the page is not ready.
    pub async fn state(&self) -> Result<Option<Value>> {
        let result = self.json_hook("state", Value::Null).await?;
        Ok(result.map(|mut state| {
            state.sort_all_objects();
            state
        }))
    }

    pub(super) async fn check(&self, state: &Value, acts: &[Value]) -> Result<Option<String>> {
        let argument = json!({ "state": state, "acts": acts });
        let result = self.hook("check", argument).await?;
        ensure!(result != false, "{}'s page left while its check() hook ran", self.name);
        Ok(match serde_json::from_str(result.as_str().unwrap_or("null"))? {
            Value::Null | Value::Bool(true) => None,
            Value::String(complaint) => Some(complaint).filter(|complaint| !complaint.is_empty()),
            other => Some(format!("check() returned {other}")),
        })
    }

    pub(super) async fn save_evidence(&self, failed: bool) -> Result<()> {
        if self.seen().crashed || self.seen().frozen {
            return Ok(());
        }
        if let Some(log) = if self.hooks.may_export("log") { self.json_hook("log", Value::Null).await? } else { None } {
            let text = log.as_str().map_or_else(|| format!("{log:#}"), String::from);
            self.lab.journal().save(&format!("{}-app.log", self.name), text.as_bytes())?;
        }
        if failed && !self.seen().hidden {
            let picture = self.lab.wait_for("a screenshot", PAGE_PATIENCE, self.page()?.screenshot()).await?;
            self.lab.journal().save(&format!("{}.png", self.name), &picture)?;
        }
        Ok(())
    }

    /// Gives `work` a [`headless_chrome::Tab`] on the page, for its DOM methods.
    ///
    /// That crate blocks and keeps real time, so `work` runs on a thread of its own, and the lab's
    /// clock runs no faster than real time meanwhile.
    pub async fn with_tab<T: Send + 'static>(
        &self,
        work: impl FnOnce(&headless_chrome::Tab) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.lab.require_namespaces("a debugging port that no other user can reach")?;
        let address = std::fs::read_to_string(self.browser.profile.join("DevToolsActivePort"))?;
        let url = format!("ws://127.0.0.1:{}", address.trim().replace('\n', ""));
        let (host, target) = (self.host.clone(), self.page()?.target.clone());
        let _pacing = self.lab.clock().pace();
        let done = tokio::task::spawn_blocking(move || {
            let browser = host.run(|| headless_chrome::Browser::connect(url).map_err(std::io::Error::other))?;
            browser.register_missing_tabs();
            let tab = browser
                .get_tabs()
                .lock()
                .expect("no holder panics")
                .iter()
                .find(|tab| *tab.get_target_id() == target)
                .cloned();
            work(&*tab.context("headless_chrome did not find the page")?)
        });
        self.lab.wait_for("the work on a Tab", Duration::from_secs(600), async { done.await? }).await
    }
}
