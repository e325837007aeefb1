//! A running web app: its services and its devices.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::call::Call;
use super::device::Device;
use super::device_settings::{DeviceSettings, start_ice_server};
use super::driver::Driver;
use super::hooks::Hooks;
use super::inspection::Inspection;
use crate::chaos::conditions::Conditions;
use crate::chaos::control::Control;
use crate::chaos::plan::Plan;
use crate::chaos::targets::Targets;
use crate::config::Config;
use crate::lab::{Lab, Process};
use crate::stack::Stack;

/// The CPU time that a running app may take without a pause before the clock counts as stalled.
const TOLERATED_WORK: Duration = Duration::from_secs(10);

/// Runs `plan` on the config's app, on the shared clock if it can be used.
pub async fn run(lab: &Lab, config: &Config, plan: &Plan) -> Result<()> {
    let control = Control::recall(lab, None, false)?;
    run_prepared(lab, config, plan, RunSetting { prepared: None, control, inspection: None }).await
}

/// What a command adds to a plan.
pub(crate) struct RunSetting<'a> {
    /// A folder in which the files that the `prepare` commands left have been saved.
    pub prepared: Option<&'a Path>,
    pub control: Control,
    pub inspection: Option<Inspection>,
}

pub(crate) async fn run_prepared(lab: &Lab, config: &Config, plan: &Plan, setting: RunSetting<'_>) -> Result<()> {
    let RunSetting { prepared, control, inspection } = setting;
    inspection.iter().try_for_each(|_| lab.require_namespaces("--inspect"))?;
    lab.record(|result| result.app = config.app.as_ref().map(|app| app.url.clone()));
    prepared.map_or(Ok(()), |folder| lab.sandbox().restore_changes(folder))?;
    lab.fast_forward(plan.start)?;
    let is_control = control.plan().is_some();
    let conditions = plan.conditions_for(&config.app()?.devices, &config.chaos);
    let conditions = if is_control { Conditions::default() } else { conditions };
    let mut app = App::start_with(lab, config, plan.seed, prepared.is_none(), conditions).await?;
    app.inspection = inspection.filter(|_| !is_control);
    plan.run_with(lab, &mut app, config.app()?.settle, &config.chaos, control).await
}

/// An app that is up, with each device on a loaded and ready page.
pub struct App {
    pub(super) targets: Targets,
    /// Each device's first tab.
    pub(super) devices: Vec<Device>,
    pub(super) further_tabs: Vec<Device>,
    pub(super) stack: Stack,
    pub(super) settings: DeviceSettings,
    /// What each act returned, if anything.
    pub(super) acts: Vec<Option<Value>>,
    pub(super) missed: bool,
    pub(super) inspection: Option<Inspection>,
    /// For each service that is down, the services that were cut off from it.
    cut_off: Mutex<BTreeMap<String, Vec<String>>>,
    _ice_server: Option<Process>,
    pub(super) lab: Lab,
}

impl App {
    /// Prepares and starts the config's services, and then its devices. `seed` decides the pages' random numbers.
    pub async fn start(lab: &Lab, config: &Config, seed: u64) -> Result<Self> {
        Self::start_with(lab, config, seed, true, Conditions::default()).await
    }

    async fn start_with(lab: &Lab, config: &Config, seed: u64, prepare: bool, conditions: Conditions) -> Result<Self> {
        let (mut targets, mut stack) = (Targets::of(config)?, Stack::new(lab, config, seed).await?);
        let names = &targets.cast.devices;
        let make_hosts = async {
            let mut hosts = Vec::new();
            for _ in names {
                hosts.push(Device::add_host(lab).await?);
            }
            Ok(hosts)
        };
        let ((), hosts) = tokio::try_join!(stack.start(prepare), make_hosts)?;
        let start_driver =
            |file| anyhow::Ok(Arc::new(Hooks::of_driver(Driver::start(lab, &stack.base, file)?, config.app()?)));
        let hooks = OnceCell::new_with(config.app()?.driver.as_deref().map(start_driver).transpose()?);
        let (routes, udp_servers, traffic) = (stack.routes(), stack.udp_servers(), Arc::default());
        let (call, _ice_server) =
            (Call::of(lab, config.app()?).map(Arc::new), start_ice_server(lab, config.app()?).await?);
        let settings =
            DeviceSettings { config: config.clone(), seed, conditions, traffic, hooks, call, routes, udp_servers };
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
        let tabs = config.app()?.tabs;
        lab.clock().tolerate_work(TOLERATED_WORK * devices.len() as u32 * u32::from(tabs) / 2);
        for replica in &mut targets.replicas {
            let is_used = |service: &&String| stack.clients_of(service, false).contains(&replica.service);
            replica.uses = targets.cast.services.iter().filter(is_used).cloned().collect();
            replica.serves_devices = devices.iter().any(|device| device.link.attempts(&replica.service) > 0)
                || stack.clients_of(&replica.service, false).is_empty();
        }
        let further_tabs = devices.iter().flat_map(|device| (2..=tabs).map(|tab| device.further_tab(tab))).collect();
        let (acts, missed, inspection, cut_off) = Default::default();
        Ok(Self {
            targets,
            devices,
            further_tabs,
            stack,
            settings,
            acts,
            missed,
            inspection,
            cut_off,
            _ice_server,
            lab: lab.clone(),
        })
    }

    /// The device of this name.
    pub fn device(&mut self, name: &str) -> Result<&mut Device> {
        let mut tabs = self.devices.iter_mut().chain(&mut self.further_tabs);
        tabs.find(|device| device.name() == name).with_context(|| format!("there is no device {name}"))
    }

    pub(super) fn tabs(&self) -> impl Iterator<Item = &Device> {
        self.devices.iter().chain(&self.further_tabs)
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

    pub(super) fn is_used_by_a_device(&self, service: &str) -> bool {
        self.devices.iter().any(|device| device.link.attempts(service) > 0)
    }

    /// An outage that nobody met proves nothing, and only its end tells.
    pub(super) async fn end_outage(&mut self, service: &str) {
        self.missed = !self.is_used_by_a_device(service) && self.stack.clients_of(service, true).is_empty();
        if self.missed {
            self.lab
                .journal()
                .remark(format!("`down` on {service} was skipped, as no device or `durable` service connected to it"));
        }
        self.up(service).await;
    }

    pub(super) async fn retry_failed_loads(&self) -> Result<()> {
        for device in self.tabs() {
            device.retry_failed_load().await?;
        }
        Ok(())
    }
}
