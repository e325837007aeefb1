//! What can be done to a device. Each fault waits for proof that it took effect.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use headless_chrome::protocol::cdp::Network;
use serde_json::json;

use super::device::{BOOT_TIME, Device, PAGE_PATIENCE};
use super::tab::Seen;
use crate::chaos::step::Sockets;
use crate::journal::Verdict;
use crate::lab::Direction;
use crate::net::{Host, Impairment};

impl Device {
    /// Carries out `order`, and waits until the page has been seen to be as `effect` says.
    async fn prove(
        &self,
        effect: &str,
        order: impl Future<Output = Result<()>>,
        happened: impl Fn(&Seen) -> bool,
    ) -> Result<()> {
        let mut seen = self.observer.seen.subscribe();
        let proof = async {
            order.await?;
            anyhow::Ok(seen.wait_for(happened).await.map(drop)?)
        };
        let proved = self
            .lab
            .within(PAGE_PATIENCE, proof)
            .await
            .with_context(|| format!("while waiting until {effect} on {}", self.name))?;
        ensure!(
            proved.transpose()?.is_some(),
            Verdict::Inconclusive.because(format!("a fault had no effect on {}: expected that {effect}", self.name))
        );
        self.effect(effect);
        Ok(())
    }

    fn effect(&self, effect: impl std::fmt::Display) {
        self.lab.effect(&self.name, effect);
    }

    /// Minimises the window. Animation frames stop, and timers are throttled.
    pub async fn hide(&self) -> Result<()> {
        self.prove("the page saw itself hidden", self.page()?.set_hidden(true), |seen| seen.hidden).await
    }

    /// Restores the window.
    pub async fn show(&self) -> Result<()> {
        self.prove("the page saw itself visible", self.page()?.set_hidden(false), |seen| !seen.hidden).await
    }

    /// Hides the page and sends it a `pagehide` that is not persisted, although it lives on.
    pub async fn pagehide(&self) -> Result<()> {
        self.hide().await?;
        let (before, event) =
            (self.seen().pagehides, "dispatchEvent(new PageTransitionEvent('pagehide', { persisted: false }))");
        self.prove("the page saw pagehide", async { self.page()?.evaluate(event).await.map(drop) }, |seen| {
            seen.pagehides > before
        })
        .await
    }

    /// Stops a hidden page's timers, workers and message delivery.
    pub async fn freeze(&self) -> Result<()> {
        self.prove("the page saw freeze", self.page()?.set_frozen(true), |seen| seen.frozen).await
    }

    /// Lets a frozen page run again. It stays hidden.
    pub async fn resume(&self) -> Result<()> {
        self.prove("the page saw resume", self.page()?.set_frozen(false), |seen| !seen.frozen).await
    }

    /// Closes the tab as a user does, with `beforeunload` and `pagehide`. Storage stays.
    pub async fn close(&mut self) -> Result<()> {
        self.observer.seen.send_modify(|seen| seen.ordered = true);
        // A page that can't run gets no last word, as when a phone discards it.
        let may_run = !self.seen().crashed && !self.seen().frozen;
        self.prove("the tab is gone", self.page()?.close(may_run), |seen| seen.closed).await?;
        self.page = None;
        Ok(())
    }

    /// Kills the renderer, so that no handler runs, and closes the tab.
    pub async fn crash(&mut self) -> Result<()> {
        self.observer.seen.send_modify(|seen| seen.ordered = true);
        self.page()?.crash();
        self.prove("the renderer crashed", async { Ok(()) }, |seen| seen.crashed).await?;
        self.close().await
    }

    /// Opens the app in a new tab.
    pub async fn open(&mut self) -> Result<()> {
        self.open_tab().await?;
        if self.is_offline() {
            self.signal_network().await?;
        }
        self.load_and_note(false).await
    }

    /// Reloads the page.
    pub async fn reload(&self) -> Result<()> {
        self.load_and_note(true).await
    }

    async fn load_and_note(&self, reload: bool) -> Result<()> {
        let problem =
            self.load(reload).await?.or(self.seen().incomplete.then(|| "the page or a script did not arrive".into()));
        self.effect(problem.map_or("the page loaded".into(), |problem| format!("the page could not load: {problem}")));
        Ok(())
    }

    /// Does what a user would about a page that could not load, if it is in front of them.
    pub(super) async fn retry_failed_load(&self) -> Result<()> {
        let seen = self.seen();
        if self.page.is_some()
            && seen.incomplete
            && !seen.hidden
            && !self.is_asleep()
            && !self.is_offline()
            && (self.shared.loads_whole.load(Relaxed) && !self.hooks.has("ready")
                || !self.until_ready(Duration::ZERO).await?)
        {
            self.load_and_note(true).await?;
            self.lab.pause(BOOT_TIME).await?;
        }
        Ok(())
    }

    /// Takes the device off the network: TCP, WebRTC, WebTransport and `navigator.onLine`.
    pub async fn offline(&mut self, sockets: Sockets) -> Result<()> {
        self.set_offline(true).await?;
        match sockets {
            Sockets::Cut => self.cut().await,
            Sockets::HalfOpen => self.half_open(),
        };
        self.signal_network().await
    }

    /// Brings the network back. Dead sockets stay dead.
    pub async fn online(&mut self) -> Result<()> {
        self.set_offline(false).await?;
        self.signal_network().await
    }

    async fn set_offline(&mut self, offline: bool) -> Result<()> {
        self.shared.is_offline.store(offline, Relaxed);
        self.link.refuse(offline);
        if !self.lab.is_portable() {
            self.lab.network().isolate(&self.host, offline).await?;
            self.effect(if offline { "it is unplugged, so no packet passes" } else { "it is plugged in again" });
        } else if let Some(kind) = self.observer.udp_use.get() {
            let reason = format!(
                "{} uses {kind}, which `offline` can't stop in a lab without namespaces; use Linux, or set its weight to 0",
                self.name
            );
            return Err(Verdict::Inconclusive.because(reason));
        }
        Ok(())
    }

    pub(super) async fn signal_network(&self) -> Result<()> {
        let Some(page) = &self.page else { return Ok(()) };
        let tell = async {
            // The override outlives a navigation only while the domain is on, which is costly.
            page.session.tell::<Network::Enable>(json!({}));
            let state =
                json!({ "offline": self.is_offline(), "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1 });
            page.session.call_untyped("Network.overrideNetworkState", state).await?;
            if !self.is_offline() {
                page.session.tell::<Network::Disable>(json!(null));
            }
            page.evaluate("navigator.onLine").await
        };
        let online = self.lab.wait_for(&format!("{}'s navigator.onLine", self.name), PAGE_PATIENCE, tell).await?;
        ensure!(
            online == !self.is_offline(),
            Verdict::Inconclusive.because(format!("navigator.onLine stayed {online} on {}", self.name))
        );
        self.effect(format!("navigator.onLine is {online}"));
        Ok(())
    }

    fn is_offline(&self) -> bool {
        self.shared.is_offline.load(Relaxed)
    }

    pub(super) fn is_asleep(&self) -> bool {
        self.shared.is_asleep.load(Relaxed)
    }

    fn set_delay(&self, delay: Duration) {
        self.link.set_delay(delay);
        self.shared.wire.iter().for_each(|wire| wire.impair(Impairment::delayed_by(delay)));
    }

    pub(super) fn set_usual_delay(&self, delay: Duration) {
        *self.shared.usual_delay.lock().expect("no holder panics") = delay;
        self.set_delay(delay);
    }

    /// Makes all that the device sends or is sent take `delay`, and up to a quarter more.
    pub fn slow(&self, delay: Duration) {
        self.set_delay(delay);
        self.effect(format!("its link takes {} ms each way", self.link.delay().as_millis().max(1)));
    }

    /// Undoes [`Device::slow`]. What is on its way stays so.
    pub fn fast(&self) {
        let usual = *self.shared.usual_delay.lock().expect("no holder panics");
        self.slow(usual);
    }

    /// Stops the whole browser, as under a closed lid. Its connections go silent for good.
    pub async fn sleep(&self) -> Result<()> {
        self.half_open();
        self.shared.is_asleep.store(true, Relaxed);
        self.effect(format!("{} process(es) are stopped", self.browser.set_stopped(&self.lab, true).await?));
        Ok(())
    }

    /// Lets the browser run again. Its clock has moved on, so its timers are overdue.
    pub async fn wake(&self) -> Result<()> {
        // A connection may have been about to open as it fell asleep.
        self.link.half_open();
        self.link.drop_idle_sockets();
        self.effect(format!("{} process(es) are running", self.browser.set_stopped(&self.lab, false).await?));
        self.shared.is_asleep.store(false, Relaxed);
        Ok(())
    }

    /// `others` are the hosts of the devices that it may call.
    pub(super) async fn roam(&self, others: &[Host]) -> Result<()> {
        self.half_open();
        self.link.drop_idle_sockets();
        if !self.lab.is_portable() {
            let is_away = !self.shared.has_second_address.fetch_not(Relaxed);
            self.effect(format!("its address is {}", self.lab.network().roam(&self.host, is_away, others).await?));
        }
        Ok(())
    }

    /// Has the device's new requests to `service` answered with `status`, or with `None` by the service again.
    pub fn refuse(&self, service: &str, status: Option<u16>) {
        self.link.answer_for(service, status);
        self.effect(match status {
            Some(status) => format!("its new requests to {service} get {status}"),
            None => format!("its requests reach {service} again"),
        });
    }

    /// Silences the open connections for good, both ways. Returns how many there were.
    pub fn half_open(&self) -> usize {
        self.hit(self.link.half_open(), "now carry nothing")
    }

    /// Silences one direction of the open connections for good. Returns how many there were.
    pub fn one_way(&self, dropped: Direction) -> usize {
        self.hit(self.link.one_way(dropped), "now carry one way only")
    }

    /// Resets the open connections. Returns how many there were.
    pub async fn cut(&self) -> usize {
        self.hit(self.link.cut().await, "were reset")
    }

    pub(super) fn hit(&self, count: usize, fate: &str) -> usize {
        if count > 0 {
            self.effect(format!("{count} connection(s) {fate}"));
        }
        count
    }
}
