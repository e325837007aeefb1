//! A running web app, and which function carries out each kind of step.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::sync::Notify;

use super::device::{Device, DeviceSettings};
use crate::chaos::judge::StateText;
use crate::chaos::plan::Plan;
use crate::chaos::step::{Sockets, Step};
use crate::chaos::subject::Subject;
use crate::chaos::targets::{Cast, Targets};
use crate::config::Config;
use crate::lab::Lab;
use crate::stack::Stack;

/// The CPU time that a running app may take without a pause before the clock counts as stalled.
const TOLERATED_WORK: Duration = Duration::from_secs(10);

/// Runs `plan` on the config's app, on the shared clock if it can be used.
pub async fn run(lab: &Lab, config: &Config, plan: &Plan) -> Result<()> {
    run_prepared(lab, config, plan, None).await
}

/// Like [`run`]. `prepared` is a folder in which the files that the `prepare` commands left have been saved.
pub(crate) async fn run_prepared(lab: &Lab, config: &Config, plan: &Plan, prepared: Option<&Path>) -> Result<()> {
    prepared.map_or(Ok(()), |folder| lab.sandbox().restore_changes(folder))?;
    lab.fast_forward(plan.start)?;
    let mut app = App::start_with(lab, config, plan.seed, prepared.is_none()).await?;
    plan.run_on(lab, &mut app, config.app()?.settle, &config.chaos.weights).await
}

/// An app that is up, with each device on a loaded and ready page.
pub struct App {
    targets: Targets,
    devices: Vec<Device>,
    stack: Stack,
    traffic: Arc<Notify>,
    acts: Vec<Value>,
    missed: bool,
    /// For each service that is down, the services that were cut off from it.
    cut_off: Mutex<BTreeMap<String, Vec<String>>>,
    lab: Lab,
}

impl App {
    /// Prepares and starts the config's services, and then its devices. `seed` decides the pages' random numbers.
    pub async fn start(lab: &Lab, config: &Config, seed: u64) -> Result<Self> {
        Self::start_with(lab, config, seed, true).await
    }

    async fn start_with(lab: &Lab, config: &Config, seed: u64, prepare: bool) -> Result<Self> {
        let (mut targets, mut stack) = (Targets::of(config)?, Stack::new(lab, config, seed).await?);
        let names = &targets.cast.devices;
        let make_hosts = async {
            let mut hosts = Vec::new();
            for _ in names {
                hosts.push(lab.network().add_host().await?);
            }
            Ok(hosts)
        };
        let ((), hosts) = tokio::try_join!(stack.start(prepare), make_hosts)?;
        let (routes, udp_servers) = (stack.routes(), stack.udp_servers());
        let settings =
            DeviceSettings { config, seed, traffic: Arc::default(), hooks: Default::default(), routes, udp_servers };
        let mut devices =
            try_join_all(names.iter().zip(hosts).map(|(name, host)| Device::launch(lab, name, host, &settings)))
                .await?;
        // One at a time: the first may have to create what the second joins.
        for device in &mut devices {
            lab.clock().note_activity();
            device.set_up().await?;
        }
        // Connections that the pages have begun to make get the time to open.
        lab.pause(Duration::from_millis(500)).await?;
        stack.count_exits_as_failures();
        lab.clock().tolerate_work(TOLERATED_WORK * devices.len() as u32 / 2);
        for replica in &mut targets.replicas {
            let is_used = |service: &&String| stack.clients_of(service, false).contains(&replica.service);
            replica.uses = targets.cast.services.iter().filter(is_used).cloned().collect();
        }
        let (acts, missed, cut_off) = Default::default();
        Ok(Self { targets, devices, stack, traffic: settings.traffic, acts, missed, cut_off, lab: lab.clone() })
    }

    /// The device of this name.
    pub fn device(&mut self, name: &str) -> Result<&mut Device> {
        self.devices
            .iter_mut()
            .find(|device| device.name() == name)
            .with_context(|| format!("there is no device {name}"))
    }

    /// Makes a service unreachable for every device and every `durable` client, and resets their connections to it.
    pub async fn down(&self, service: &str) {
        for device in &self.devices {
            device.link.block(service, true);
            device.hit(
                device.link.reset(Some(service)).await,
                &format!("to {service} were reset, and new ones are refused"),
            );
        }
        let clients = self.stack.clients_of(service, true);
        for client in &clients {
            // It fails only in portable mode, where no client is known.
            let _ = self.stack.sever(client, service, true).await;
        }
        self.cut_off.lock().expect("no holder panics").entry(service.into()).or_default().extend(clients);
    }

    /// Lets a service be reached again.
    pub async fn up(&self, service: &str) {
        self.devices.iter().for_each(|device| device.link.block(service, false));
        let clients = self.cut_off.lock().expect("no holder panics").remove(service);
        for client in clients.unwrap_or_default() {
            self.stack.mend(&client, service).await;
        }
        self.lab.effect(service, "connections are let through again");
    }

    /// Ends a service's process and starts it again. Its files stay.
    pub async fn restart(&mut self, service: &str) -> Result<()> {
        self.stack.stop(service, false).await?;
        self.stack.start_again(service).await
    }

    fn is_used_by_a_device(&self, service: &str) -> bool {
        self.devices.iter().any(|device| device.link.attempts(service) > 0)
    }

    /// An outage that nobody met proves nothing, and only its end tells.
    async fn end_outage(&mut self, service: &str) {
        self.missed = !self.is_used_by_a_device(service) && self.stack.clients_of(service, true).is_empty();
        if self.missed {
            self.lab
                .journal()
                .remark(format!("`down` on {service} was skipped, as no device or `durable` service connected to it"));
        }
        self.up(service).await;
    }

    async fn retry_failed_loads(&self) -> Result<()> {
        for device in &self.devices {
            device.retry_failed_load().await?;
        }
        Ok(())
    }
}

impl Subject for App {
    fn cast(&self) -> Cast {
        self.targets.cast.clone()
    }

    fn targets(&self) -> Targets {
        self.targets.clone()
    }

    fn can_pause(&self) -> bool {
        true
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
        match step {
            Step::Wait { ms } => self.lab.pause(Duration::from_millis((*ms).into())).await?,
            Step::Act { device, step } => {
                let result = self.device(device)?.act(*step).await?;
                self.acts.extend(result);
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
            Step::Close { device } => self.device(device)?.close().await?,
            Step::Crash { device } => self.device(device)?.crash().await?,
            Step::Open { device } => self.device(device)?.open().await?,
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
        self.check_text(&StateText::of(state.clone())).await
    }

    async fn check_text(&mut self, state: &StateText) -> Result<Option<String>> {
        self.devices[0].check(state, &self.acts).await
    }

    fn last_fault_missed(&self) -> bool {
        self.missed
    }

    async fn calm(&mut self) -> Result<()> {
        self.retry_failed_loads().await
    }

    async fn activity(&self) {
        self.traffic.notified().await;
    }

    async fn save_evidence(&mut self, failed: bool) {
        for device in self.devices.iter().filter(|device| device.page.is_some()) {
            if let Err(error) = device.save_evidence(failed).await {
                self.lab.note(device.name(), format!("some evidence is missing: {error:#}"));
            }
        }
    }
}
