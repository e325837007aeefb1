//! A web app as the subject of a run: which function carries out each kind of step, and what the checks read.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::app::App;
use super::device::Device;
use super::inspection::Inspection;
use crate::chaos::history::History;
use crate::chaos::judge::StateText;
use crate::chaos::step::{Sockets, Step};
use crate::chaos::subject::Subject;
use crate::chaos::targets::{Cast, Targets};
use crate::chaos::traffic_checks::Reading;

impl Subject for App {
    fn cast(&self) -> Cast {
        self.targets.cast.clone()
    }

    fn targets(&self) -> Targets {
        self.targets.clone()
    }

    fn is_a_web_app(&self) -> bool {
        true
    }

    fn set_delay(&mut self, device: &str, delay: Duration) {
        self.device(device).into_iter().for_each(|device| device.set_usual_delay(delay));
    }

    fn fail_at(&self, storm_rate: u64) {
        self.devices.iter().for_each(|device| device.link.fail_at(storm_rate));
    }

    fn crossings(&self, name: &str) -> u64 {
        self.devices.iter().filter(|device| device.name == name).map(Device::crossings).sum()
    }

    async fn reading(&self, name: &str, ask_pages: bool) -> Result<Reading> {
        let link = &self.devices.iter().find(|device| device.name == name).context("it is a device")?.link;
        let (meter, streams) = (link.meter(), link.live_streams());
        let mut reading =
            Reading { bursts: meter.bursts, peak: meter.peak, opened: meter.streams_opened, streams, peers: 0 };
        for tab in self.tabs().filter(|tab| tab.observer.device == name) {
            reading.opened += tab.observer.peers_opened();
            reading.peers += if ask_pages { tab.connected_peers().await? } else { 0 };
        }
        Ok(reading)
    }

    async fn invariant(&mut self, tab: &str) -> Result<Option<String>> {
        self.device(tab)?.invariant().await
    }

    async fn set_up_again(&mut self, tab: &str) -> Result<()> {
        self.device(tab)?.set_up_again().await
    }

    async fn add_newcomer(&mut self) -> Result<Option<String>> {
        let Some(name) = self.settings.config.app()?.newcomer.clone() else { return Ok(None) };
        self.lab.note("chaos", format!("{name} joins, with an empty profile"));
        let mut device = Device::launch(&self.lab, &name, Device::add_host(&self.lab).await?, &self.settings).await?;
        // If it never becomes ready, it has no state, which is a failure.
        device.load_and_run_setup().await?;
        self.devices.push(device);
        Ok(Some(name))
    }

    async fn call_complaint(&self, limit: Duration) -> Result<Option<String>> {
        let Some(call) = &self.settings.call else { return Ok(None) };
        call.until_whole(self.devices.len(), limit).await
    }

    fn has_hook(&self, hook: &str) -> bool {
        self.devices[0].hooks.has(hook)
    }

    fn expect_health(&self) {
        self.devices[0].hooks.must_act.store(true, Relaxed);
    }

    fn new_picture(&mut self, tab: &str) -> Option<String> {
        self.device(tab).ok()?.observer.recorder.take_picture()
    }

    async fn reach(&mut self, step: Option<usize>) -> Result<()> {
        let is_there = |inspection: &mut Inspection| step.is_none_or(|step| inspection.step == Some(step));
        match self.inspection.take_if(is_there) {
            Some(inspection) => inspection.hold(&self.lab, &self.devices).await,
            None => Ok(()),
        }
    }

    fn obstacle_to(&self, step: &Step) -> Option<String> {
        let Step::Down { service } = step else { return None };
        let clients = self.stack.clients_of(service, false);
        let is_a_backend = !clients.is_empty() && !self.is_used_by_a_device(service);
        let why = format!(
            "only {} connect(s) to {service}, and `down` cuts off only devices and `durable` services",
            clients.join(" and ")
        );
        (is_a_backend && self.stack.clients_of(service, true).is_empty()).then_some(why)
    }

    async fn apply(&mut self, step: &Step) -> Result<()> {
        self.missed = false;
        self.devices[0].hooks.has_met_a_fault.fetch_or(step.rule().is_fault, Relaxed);
        match step {
            Step::Wait { ms } => self.lab.pause(Duration::from_millis((*ms).into())).await?,
            Step::Checkpoint {} => {}
            Step::Act { device, step } => {
                let result = self.device(device)?.act(*step).await?;
                self.acts.push(result);
            }
            Step::Hide { device } => self.device(device)?.hide().await?,
            Step::Show { device } => self.device(device)?.show().await?,
            Step::Pagehide { device } => self.device(device)?.pagehide().await?,
            Step::Freeze { device } => self.device(device)?.freeze().await?,
            Step::Resume { device } => self.device(device)?.resume().await?,
            Step::Offline { device, sockets } => self.device(device)?.offline(*sockets).await?,
            Step::Online { device } => self.device(device)?.online().await?,
            Step::HalfOpen { device } => self.missed = self.device(device)?.half_open() == 0,
            Step::OneWay { device, dropped } => self.missed = self.device(device)?.one_way(*dropped) == 0,
            Step::Cut { device } => self.missed = self.device(device)?.cut().await == 0,
            Step::Close { device } | Step::CloseTab { device } => self.device(device)?.close().await?,
            Step::Crash { device } => self.device(device)?.crash().await?,
            Step::Open { device } | Step::NewTab { device } => self.device(device)?.open().await?,
            Step::Reload { device } => self.device(device)?.reload().await?,
            Step::Down { service } => self.down(service).await,
            Step::Up { service } => self.end_outage(service).await,
            Step::Restart { service } => self.restart(service).await?,
            Step::Stop { service } => self.stack.stop(service, false).await?,
            Step::Kill { service } => self.stack.stop(service, true).await?,
            Step::Start { service } => self.stack.start_again(service).await?,
            Step::Pause { service } => self.stack.set_paused(service, true).await?,
            Step::Unpause { service } => self.stack.set_paused(service, false).await?,
            Step::Sever { from, to, sockets } => {
                self.missed = self.stack.sever(from, to, *sockets == Sockets::Cut).await? == 0
            }
            Step::Mend { from, to } => self.stack.mend(from, to).await,
            Step::Slow { device, delay_ms } => self.device(device)?.slow(Duration::from_millis((*delay_ms).into())),
            Step::Fast { device } => self.device(device)?.fast(),
            Step::Sleep { device } => self.device(device)?.sleep().await?,
            Step::Wake { device } => self.device(device)?.wake().await?,
            Step::Roam { device } => {
                let mut others = Vec::from_iter(self.devices.iter().map(|device| device.host.clone()));
                // A server that forwards media is reached directly too.
                let servers = self.settings.routes.iter().filter(|_| self.settings.call.is_some());
                others.extend(servers.flat_map(|route| &route.destinations).map(|server| server.host.clone()));
                self.device(device)?.roam(&others).await?;
            }
            Step::Refuse { device, service, status } => self.device(device)?.refuse(service, Some(*status)),
            Step::Accept { device, service } => self.device(device)?.refuse(service, None),
        }
        if let Step::Offline { device, .. } | Step::Online { device } = step {
            for tab in self.further_tabs.iter().filter(|tab| tab.observer.device == *device) {
                tab.signal_network().await?;
            }
        }
        if step.rule().undoes.is_some() && !matches!(step, Step::Open { .. }) {
            self.retry_failed_loads().await?;
        }
        Ok(())
    }

    async fn state(&mut self, device: &str) -> Result<Option<Value>> {
        self.device(device)?.state().await
    }

    async fn state_text(&mut self, device: &str) -> Result<Option<StateText>> {
        self.device(device)?.state_text().await
    }

    async fn check(&mut self, state: &Value) -> Result<Option<String>> {
        self.check_text(&StateText::of(state.clone()), &History::default()).await
    }

    async fn check_text(&mut self, state: &StateText, history: &History) -> Result<Option<String>> {
        if !self.devices[0].hooks.has("check") {
            return Ok(None);
        }
        let mut connections = Map::new();
        for name in &self.targets.cast.devices {
            let Reading { opened, streams, peers, .. } = self.reading(name, true).await?;
            connections.insert(name.clone(), json!({ "opened": opened, "open": streams + peers }));
        }
        let acts = Vec::from_iter(self.acts.iter().flatten());
        let at_risk = Vec::from_iter(history.at_risk.iter().filter_map(|place| self.acts.get(*place)?.as_ref()));
        let facts = json!({ "acts": acts, "atRisk": at_risk, "history": history.steps, "connections": connections });
        self.devices[0].check(state, &facts).await
    }

    fn last_fault_missed(&self) -> bool {
        self.missed
    }

    async fn calm(&mut self) -> Result<()> {
        self.retry_failed_loads().await
    }

    async fn activity(&self) {
        self.settings.traffic.notified().await;
    }

    async fn save_evidence(&mut self, failed: bool) {
        for device in self.tabs().filter(|tab| tab.page.is_some()) {
            if let Err(error) = device.save_evidence(failed).await {
                self.lab.note(device.name(), format!("some evidence is missing: {error:#}"));
            }
        }
    }
}
