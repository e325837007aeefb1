//! One tab of a device: the scripts that go into it and its workers, and what it is seen to do.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use headless_chrome::protocol::cdp::{Fetch, Inspector, Page as PageDomain, Runtime, Target};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::call::Call;
use super::device_settings::DeviceSettings;
use super::hooks::Hooks;
use super::recording::TabRecorder;
use crate::browser::{Browser, BrowserEvent, DevTools, Page, evaluate};
use crate::journal::{Event, Verdict, excerpt};
use crate::lab::{Lab, Link};
use crate::random::Random;

const SCOPE_SCRIPTS: &str = concat!(include_str!("random.js"), include_str!("skew.js"), include_str!("scope.js"));

const PAGE_SCRIPTS: &str = concat!(
    include_str!("json.js"),
    include_str!("hook_caller.js"),
    include_str!("channel_messages.js"),
    include_str!("page.js")
);

/// What the present tab has been seen to do.
#[derive(Clone, Debug, Default)]
pub(super) struct Seen {
    pub hidden: bool,
    pub frozen: bool,
    pub pagehides: u32,
    pub crashed: bool,
    pub closed: bool,
    /// Documents that have begun, and that have finished loading.
    pub begun: u32,
    pub loaded: u32,
    /// The document, or one of its scripts, did not arrive.
    pub incomplete: bool,
    /// The driver has ordered a navigation or a crash, or runs a hook that may navigate.
    pub ordered: bool,
}

#[derive(Clone, Copy)]
struct DeviceTraits {
    seed: u64,
    skew_ms: i32,
    has_a_driver: bool,
}

/// What a device's tabs and workers share.
pub(super) struct Observer {
    pub lab: Lab,
    pub name: String,
    /// The name of the tab's device.
    pub device: String,
    traits: DeviceTraits,
    pub recorder: TabRecorder,
    pub call: Option<Arc<Call>>,
    /// The run's `shared` object, as the next document will get it.
    shared: Mutex<String>,
    peers_opened: AtomicU64,
    further_tabs: Mutex<Vec<Arc<Self>>>,
    pub seen: watch::Sender<Seen>,
    /// A kind of UDP traffic that a page in a portable lab was seen to use.
    pub udp_use: OnceLock<String>,
    link: Link,
    /// How many random streams have been handed out, for each purpose.
    streams: Mutex<HashMap<String, u32>>,
    /// The target of the present tab, and the number of its script for new documents.
    current: Mutex<(String, u32)>,
}

impl Observer {
    /// Prepares the service workers and shared workers that `browser` will start.
    pub fn attach(
        lab: &Lab,
        name: &str,
        settings: &DeviceSettings,
        link: Link,
        browser: &Browser,
    ) -> Result<Arc<Self>> {
        let (skew_ms, has_a_driver) = (settings.conditions.of(name).skew_ms, settings.config.app()?.driver.is_some());
        let observer = Self::new(
            lab,
            [name; 2],
            DeviceTraits { seed: settings.seed, skew_ms, has_a_driver },
            link,
            settings.call.clone(),
        );
        let first = observer.clone();
        browser.session.on_event(move |event| {
            for tab in first.further_tabs.lock().expect("no holder panics").iter().chain([&first]) {
                if event.method == "Target.detachedFromTarget" && event.params["targetId"] == tab.current().0 {
                    tab.seen.send_modify(|seen| seen.closed = true);
                }
            }
            first.on_any_event(event);
        });
        auto_attach(&browser.session, false);
        Ok(observer)
    }

    fn new(lab: &Lab, names: [&str; 2], traits: DeviceTraits, link: Link, call: Option<Arc<Call>>) -> Arc<Self> {
        let (seen, udp_use, streams, current, peers_opened, further_tabs, recorder, shared) = Default::default();
        let (lab, [name, device]) = (lab.clone(), names.map(String::from));
        Self {
            lab,
            name,
            device,
            traits,
            recorder,
            call,
            shared,
            peers_opened,
            further_tabs,
            seen,
            udp_use,
            link,
            streams,
            current,
        }
        .into()
    }

    pub fn for_further_tab(&self, name: &str) -> Arc<Self> {
        let tab = Self::new(&self.lab, [name, &self.device], self.traits, self.link.clone(), self.call.clone());
        self.further_tabs.lock().expect("no holder panics").push(tab.clone());
        tab
    }

    pub fn peers_opened(&self) -> u64 {
        self.peers_opened.load(Relaxed)
    }

    /// Makes the empty `page` the device's present tab.
    pub async fn open_tab(self: &Arc<Self>, page: Page, hooks: &Arc<Hooks>) -> Result<Page> {
        *self.current() = (page.target.clone(), 0);
        self.seen.send_replace(Seen::default());
        let (observer, shared_hooks) = (self.clone(), hooks.clone());
        page.session.on_event(move |event| observer.on_page_event(event, &shared_hooks));
        page.session.enable_reports();
        page.session.tell::<PageDomain::Enable>(json!({}));
        page.session.tell::<Inspector::Enable>(Value::Null);
        auto_attach(&page.session, true);
        if hooks.init_may_wait {
            page.session.tell::<Fetch::Enable>(json!({ "patterns": [{ "resourceType": "Script" }] }));
        }
        self.prepare_next_document(&page.session, hooks);
        self.recorder.watch(&self.lab, &page);
        // A navigation that overtook these would move to a new renderer without them.
        page.evaluate("0").await?;
        Ok(page)
    }

    fn current(&self) -> std::sync::MutexGuard<'_, (String, u32)> {
        self.current.lock().expect("no holder panics")
    }

    /// Four words that seed the next stream for `purpose`.
    fn stream(&self, purpose: &str) -> Value {
        let mut streams = self.streams.lock().expect("no holder panics");
        let count = streams.entry(purpose.into()).or_default();
        *count += 1;
        seed_words(self.traits.seed, &format!("{} {purpose} {count}", self.name))
    }

    fn scope_script(&self, purpose: &str) -> String {
        format!(
            "{SCOPE_SCRIPTS}\nprepareScope({});",
            json!({ "seed": self.stream(purpose), "portable": self.lab.is_portable(), "isTab": purpose == "load", "skew": self.traits.skew_ms })
        )
    }

    /// Lets the next document's `init` see what the hooks have put in `shared` since the last one loaded.
    pub fn renew_shared(&self, session: &DevTools, hooks: &Hooks) {
        if *self.shared.lock().expect("no holder panics") != hooks.shared() {
            self.prepare_next_document(session, hooks);
        }
    }

    /// Each load gets its own random stream, and so its own copy of the script.
    fn prepare_next_document(&self, session: &DevTools, hooks: &Hooks) {
        let (ours, shared) = (format!("{}\n{PAGE_SCRIPTS}", self.scope_script("load")), hooks.shared());
        let ours = ours + &String::from_iter(self.call.as_ref().map(|call| call.page_script(&self.device)));
        let is_recorded = self.lab.network().recorder().is_on();
        let settings = json!({ "device": self.device, "shared": shared, "isRecorded": is_recorded });
        *self.shared.lock().expect("no holder panics") = shared;
        // The user's code stays outside our function, so that it sees the page's globals and none of ours.
        // It comes first, with no line of ours above it, so that a stack trace has the file's line numbers.
        let theirs = hooks.loader.replacen('\n', " ", 1);
        let source = format!(
            "((hooks, start) => start(hooks))({theirs}, (hooks) => {{ {ours}\npreparePage({settings}, hooks); }});"
        );
        // Chromium numbers a session's scripts from 1, taking one more than the highest that it holds.
        // The first also runs in the empty tab, which stays if the first load never gets an answer.
        let mut current = self.current();
        session.tell::<PageDomain::AddScriptToEvaluateOnNewDocument>(
            json!({ "source": source, "runImmediately": current.1 == 0 }),
        );
        if current.1 > 0 {
            session.tell::<PageDomain::RemoveScriptToEvaluateOnNewDocument>(
                json!({ "identifier": current.1.to_string() }),
            );
        }
        current.1 += 1;
    }

    fn on_page_event(self: &Arc<Self>, event: &BrowserEvent, hooks: &Hooks) {
        let change = |change: &dyn Fn(&mut Seen)| self.seen.send_modify(change);
        match event.report().unwrap_or(&event.method) {
            state @ ("hidden" | "visible") => change(&|seen| seen.hidden = state == "hidden"),
            state @ ("freeze" | "resume") => change(&|seen| seen.frozen = state == "freeze"),
            "pagehide" => change(&|seen| seen.pagehides += 1),
            "script failed" => change(&|seen| seen.incomplete |= seen.loaded != seen.begun),
            "import failed" => change(&|seen| seen.incomplete = true),
            "Page.frameStartedNavigating" => {
                let stays = event.params["navigationType"].as_str().is_some_and(|kind| kind.ends_with("ameDocument"));
                if !stays && event.params["frameId"] == self.current().0 {
                    self.link.drop_dead_sockets();
                }
            }
            "Page.loadEventFired" => change(&|seen| seen.loaded = seen.begun),
            "Page.frameNavigated" if event.params["frame"]["parentId"].is_null() => {
                let frame = &event.params["frame"];
                if !self.seen.borrow().ordered {
                    let news = format!("{} loaded a page by itself, which can heal a sync bug", self.name);
                    self.lab.note(&self.name, format!("{news}: {}", frame["url"]));
                    self.lab.journal().remark(news);
                }
                change(&|seen| (seen.begun, seen.incomplete) = (seen.begun + 1, frame["unreachableUrl"].is_string()));
                self.prepare_next_document(&event.session, hooks);
            }
            "Inspector.targetCrashed" => {
                if !self.seen.borrow().ordered {
                    self.lab.sandbox().raise_alarm(Verdict::Fail.because(format!("{}'s page crashed", self.name)));
                }
                change(&|seen| seen.crashed = true);
            }
            "Fetch.requestPaused" => {
                let (session, request) = (event.session.clone(), json!({ "requestId": event.params["requestId"] }));
                let initialised = evaluate(&session, "globalThis.crosswireHook?.()", false);
                tokio::spawn(async move {
                    let _ = initialised.await;
                    session.tell::<Fetch::ContinueRequest>(request);
                });
            }
            _ => {
                self.recorder.on_event(&self.lab, &self.name, event);
                self.on_any_event(event);
            }
        }
    }

    fn on_any_event(self: &Arc<Self>, event: &BrowserEvent) {
        if let Some(line) = event.console_line() {
            let (text, was_thrown) = (excerpt(&line, 4000), event.method == "Runtime.exceptionThrown");
            let is_problem = was_thrown || event.params["type"] == "error";
            self.lab
                .journal()
                .event(&self.name, if is_problem { Event::Problem { text } } else { Event::Note { text } });
            if was_thrown {
                self.lab.journal().hint(format!("{} had a {}", self.name, line.lines().next().unwrap_or_default()));
            }
        } else if let Some((call, look)) =
            self.call.as_ref().zip(event.report().and_then(|text| text.strip_prefix("call ")))
        {
            let _ = call.on_look(&self.name, &self.device, look);
        } else if event.report() == Some("peer connection") {
            self.peers_opened.fetch_add(1, Relaxed);
        } else if let Some(kind) = event.report().and_then(|report| report.strip_prefix("uses ")) {
            self.udp_use.get_or_init(|| kind.into());
            if kind == "WebTransport" {
                let reason = format!(
                    "{} uses WebTransport, which a lab without namespaces can neither carry nor stop",
                    self.name
                );
                self.lab.sandbox().raise_alarm(Verdict::Inconclusive.because(reason));
            }
        } else if event.method == "Page.javascriptDialogOpening" {
            self.lab.note(&self.name, format!("showed the dialog {}", event.params["message"]));
            // A driver accepts it itself, unless its hooks want to answer.
            if !self.traits.has_a_driver {
                let answer = json!({ "accept": true, "promptText": event.params["defaultPrompt"] });
                event.session.tell::<PageDomain::HandleJavaScriptDialog>(answer);
            }
        } else if event.method == "Target.attachedToTarget" && event.params["targetInfo"]["type"] != "browser" {
            let (target, id) = (&event.params["targetInfo"], &event.params["sessionId"]);
            let session = event.session.child(id.as_str().unwrap_or_default());
            // A page that no other has opened is a tab of ours, which has a session already.
            if target["type"] != "page" || target["openerId"].is_string() {
                self.prepare_child(&session, target);
            } else if event.params["waitingForDebugger"] == true {
                session.tell::<Runtime::RunIfWaitingForDebugger>(Value::Null);
            }
        }
    }

    /// A worker, a worklet, a pop-up, or a frame of another site. It waits for us before it runs any script.
    fn prepare_child(self: &Arc<Self>, session: &DevTools, target: &Value) {
        let (observer, known) = (self.clone(), target.clone());
        session.on_event(move |event| match event.method.as_str() {
            // A service worker that starts again keeps its session.
            "Inspector.targetReloadedAfterCrash" => observer.prepare_child(&event.session, &known),
            _ => observer.on_any_event(event),
        });
        session.enable_reports();
        let url = target["url"].as_str().filter(|url| !url.starts_with("blob:")).unwrap_or_default();
        let script = format!("(() => {{ {} }})()", self.scope_script(&format!("{} {url}", target["type"])));
        if target["type"] == "iframe" || target["type"] == "page" {
            session.tell::<PageDomain::Enable>(json!({}));
            session.tell::<PageDomain::AddScriptToEvaluateOnNewDocument>(json!({ "source": script }));
        } else {
            drop(evaluate(session, &script, false));
        }
        auto_attach(session, true);
        session.tell::<Runtime::RunIfWaitingForDebugger>(Value::Null);
    }
}

/// What `seededRandom` takes.
pub(super) fn seed_words(seed: u64, purpose: &str) -> Value {
    let mut random = Random::new(seed, purpose);
    json!([(); 4].map(|()| random.next() as i32))
}

/// Every new target waits until it is told to run, whatever the filter says. So the browser's filter and a
/// target's must cover all kinds between them.
fn auto_attach(session: &DevTools, is_a_target: bool) {
    let of_the_browser =
        ["page", "service_worker", "shared_worker"].map(|kind| json!({ "type": kind, "exclude": is_a_target }));
    let others = [
        json!({ "type": "tab", "exclude": true }),
        json!({ "type": "browser", "exclude": true }),
        json!({ "exclude": !is_a_target }),
    ];
    let filter = [of_the_browser, others].concat();
    let params = json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": filter });
    drop(session.call_untyped(<Target::SetAutoAttach as headless_chrome::protocol::cdp::types::Method>::NAME, params));
}
