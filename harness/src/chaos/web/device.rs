//! A device: one browser with its own host, profile and link, and the app's page in it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use headless_chrome::protocol::cdp::Page as PageDomain;
use serde_json::{Value, json};

use super::device_settings::{self, DeviceSettings};
use super::hooks::{self, Hooks};
use super::tab::{Observer, Seen};
use crate::browser::{Browser, BrowserOptions, PATIENCE, Page};
use crate::chaos::targets::tab_name;
use crate::config::{App, FrozenSockets};
use crate::journal::{Verdict, excerpt};
use crate::lab::{Lab, Link};
use crate::net::{Attachment, Host, Wire};

/// How long a hook may take, and a page to load or to become ready.
pub(super) const PAGE_PATIENCE: Duration = Duration::from_secs(30);

/// How long after its load a page is taken to be still fetching its own code.
pub(super) const BOOT_TIME: Duration = Duration::from_millis(200);

/// One user's phone or laptop. Faults are its methods, and each records the effect that it observed.
pub struct Device {
    pub(super) lab: Lab,
    pub(super) name: String,
    pub(super) host: Host,
    pub(super) link: Link,
    pub(super) browser: Arc<Browser>,
    pub(super) shared: Arc<DeviceState>,
    pub(super) observer: Arc<Observer>,
    pub(super) page: Option<Page>,
    pub(super) hooks: Arc<Hooks>,
    app: App,
    pub(super) seed: u64,
}

/// What the tabs of one device share.
#[derive(Default)]
pub(super) struct DeviceState {
    /// Carries its WebRTC, which does not go through its link.
    pub wire: Option<Wire>,
    /// What it opens, which `setup` may change.
    pub url: Mutex<String>,
    /// Where a driver finds its browser.
    pub endpoint: String,
    /// Whether every script of the page arrives when nothing is broken.
    pub loads_whole: AtomicBool,
    pub usual_delay: Mutex<Duration>,
    pub is_offline: AtomicBool,
    pub is_asleep: AtomicBool,
    pub has_second_address: AtomicBool,
}

impl Device {
    pub(super) async fn add_host(lab: &Lab) -> Result<(Host, Option<Wire>)> {
        lab.network().attach(Attachment { wired: true, ..Attachment::default() }).await
    }

    /// Starts the browser, with an empty tab.
    pub(super) async fn launch(
        lab: &Lab,
        name: &str,
        (host, wire): (Host, Option<Wire>),
        settings: &DeviceSettings,
    ) -> Result<Self> {
        let traffic = settings.traffic.clone();
        wire.iter().for_each(|wire| wire.tell_of_frames(traffic.clone()));
        let (app, routes) = (settings.config.app()?, &settings.routes);
        let link = Link::new(lab.network(), name, settings.seed, routes, traffic);
        let mut names: Vec<_> = routes.iter().flat_map(|route| route.hosts.clone()).collect();
        let mut flags = vec![format!("--proxy-server=socks5://{}", link.serve_socks(&host)?)];
        // The link makes up a certificate for each production name, and a dev server makes up its own.
        flags.push("--ignore-certificate-errors".into());
        // Only where the port is on the device's own network, and so out of other users' reach.
        flags.extend((!lab.is_portable()).then(|| "--remote-debugging-port=0".into()));
        names.push("localhost".into());

        // Chromium refuses WebTransport through a proxy, so those ports are met on the device itself.
        let mut bypass = "<-loopback>".to_owned();
        for (route, server) in &settings.udp_servers {
            let port = server.port();
            bypass.extend(
                names
                    .iter()
                    .map(String::as_str)
                    .chain(["127.0.0.1", "[::1]"])
                    .map(|name| format!(";https://{name}:{port}")),
            );
            for loopback in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
                link.relay_udp((&host, SocketAddr::new(loopback, port)), route, *server)?;
                link.forward(host.listen(SocketAddr::new(loopback, port))?, route);
            }
        }
        flags.push(format!("--proxy-bypass-list={bypass}"));

        let keep_frozen_sockets = app.frozen_sockets == FrozenSockets::Keep;
        let mut launch = BrowserOptions {
            host: host.clone(),
            loopback: lab.is_portable(),
            keep_frozen_sockets,
            local_names: names,
            flags,
            is_a_device: true,
            ..BrowserOptions::default()
        };
        settings.call.iter().try_for_each(|call| call.equip(name, &mut launch))?;
        device_settings::describe_to_process(app, &mut launch);
        let browser = Browser::launch(lab, name, launch).await?;
        let observer = Observer::attach(lab, name, settings, link.clone(), &browser)?;
        let prepare = async {
            if lab.is_portable() {
                browser.allow_loopback().await?;
            }
            device_settings::grant_permissions(app, &browser).await?;
            let page = browser.new_page().await?;
            page.session.enable_reports();
            device_settings::check_timezone(app, &page).await?;
            let hooks = settings
                .hooks
                .get_or_try_init(async || hooks::compile(&page, app, settings.config.folder()).await.map(Arc::new))
                .await?;
            let endpoint = if hooks.is_a_driver { browser.serve_second_client().await? } else { String::new() };
            Ok((page, hooks.clone(), endpoint))
        };
        let (page, hooks, endpoint) = lab.wait_for(&format!("{name}'s first tab"), PATIENCE, prepare).await?;
        let (lab, url) = (lab.clone(), Mutex::new(app.url_for(name, &lab.run_name())?.into()));
        let mut device = Self {
            lab,
            name: name.into(),
            host,
            link,
            browser: browser.into(),
            shared: DeviceState { wire, url, endpoint, ..DeviceState::default() }.into(),
            observer,
            page: None,
            hooks,
            app: app.clone(),
            seed: settings.seed,
        };
        device.adopt(page).await?;
        Ok(device)
    }

    /// Makes the empty `page` its tab.
    async fn adopt(&mut self, page: Page) -> Result<()> {
        let prepare = async {
            device_settings::describe_to_page(&self.app, &page).await?;
            self.observer.open_tab(page, &self.hooks).await
        };
        self.page = Some(self.lab.wait_for(&format!("{}'s new tab", self.name), PATIENCE, prepare).await?);
        if self.hooks.is_a_driver {
            self.hook("init", Value::Null).await?;
        }
        Ok(())
    }

    pub(super) fn url(&self) -> String {
        self.shared.url.lock().expect("no holder panics").clone()
    }

    /// Another tab of the same browser, which is not open yet.
    pub(super) fn further_tab(&self, tab: u8) -> Self {
        let name = tab_name(&self.name, tab);
        Self {
            lab: self.lab.clone(),
            host: self.host.clone(),
            link: self.link.clone(),
            browser: self.browser.clone(),
            shared: self.shared.clone(),
            observer: self.observer.for_further_tab(&name),
            name,
            page: None,
            hooks: self.hooks.clone(),
            app: self.app.clone(),
            seed: self.seed,
        }
    }

    pub(super) fn crossings(&self) -> u64 {
        self.link.meter().bursts + self.shared.wire.as_ref().map_or(0, |wire| wire.counts().seen)
    }

    /// Loads the app's URL, or reloads the present page. Returns what went wrong, if anything did.
    pub(super) async fn load(&self, reload: bool) -> Result<Option<String>> {
        let (page, url) = (self.page()?, self.url());
        self.observer.renew_shared(&page.session, &self.hooks);
        self.link.drop_dead_sockets();
        self.link.load_page_until(Duration::MAX);
        let before = self.seen().begun;
        self.observer.seen.send_modify(|seen| seen.ordered = true);
        let load = async {
            // Going to the same address with a fragment would only scroll.
            let same = url.contains('#')
                && page.evaluate("location.href.split('#')[0]").await? == url.split('#').next().unwrap_or_default();
            if same && !reload {
                page.evaluate(&format!("history.replaceState(history.state, '', {})", json!(url))).await?;
            }
            let navigated = match reload && before > 0 || same {
                true => page.session.call::<PageDomain::Reload>(json!({})).await.map(drop),
                false => page.navigate(&url).await,
            };
            let _ = self.observer.seen.subscribe().wait_for(|seen| seen.loaded > before || seen.crashed).await;
            navigated?;
            ensure!(!self.seen().crashed, Verdict::Fail.because(format!("{}'s page crashed as it loaded", self.name)));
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
        self.link.load_page_until(self.lab.clock().now() + BOOT_TIME);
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
        let page = self.lab.wait_for(&format!("{}'s new tab", self.name), PATIENCE, self.browser.new_page()).await?;
        self.adopt(page).await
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

    /// Gives `work` a [`headless_chrome::Tab`] on the page, for its DOM methods.
    ///
    /// That crate blocks and keeps real time, so `work` runs on a thread of its own, and the lab's
    /// clock runs no faster than real time meanwhile.
    pub async fn with_tab<T: Send + 'static>(
        &self,
        work: impl FnOnce(&headless_chrome::Tab) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        const LIMIT: Duration = Duration::from_secs(600);
        self.lab.require_namespaces("a debugging port that no other user can reach")?;
        let (port, path) = self.browser.debugging_address()?;
        let url = format!("ws://127.0.0.1:{port}{path}");
        let (host, target) = (self.host.clone(), self.page()?.target.clone());
        let _pacing = self.lab.clock().pace(LIMIT);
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
        self.lab.wait_for("the work on a Tab", LIMIT, async { done.await? }).await
    }
}
