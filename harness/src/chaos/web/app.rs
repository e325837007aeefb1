//! A running web app, and which function carries out each kind of step.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::sync::Notify;

use super::device::{Device, DeviceSettings};
use crate::chaos::judge::StateText;
use crate::chaos::plan::Plan;
use crate::chaos::situation::Cast;
use crate::chaos::step::Step;
use crate::chaos::subject::Subject;
use crate::config::Config;
use crate::lab::Lab;
use crate::net::bound_udp_ports;
use crate::stack::Services;

/// The CPU time that a running app may take without a pause before the clock counts as stalled.
const TOLERATED_WORK: Duration = Duration::from_secs(10);

/// Runs `plan` on the config's app, on the shared clock if it can be used.
pub async fn run(lab: &Lab, config: &Config, plan: &Plan) -> Result<()> {
    lab.fast_forward(plan.start)?;
    let mut app = App::start(lab, config, plan.seed).await?;
    plan.run_on(lab, &mut app, config.app()?.settle, &config.chaos.weights).await
}

/// An app that is up, with each device on a loaded and ready page.
pub struct App {
    cast: Cast,
    devices: Vec<Device>,
    services: Services,
    traffic: Arc<Notify>,
    acts: Vec<Value>,
    missed: bool,
    lab: Lab,
}

impl App {
    /// Starts the config's services and devices. `seed` decides the pages' random numbers.
    pub async fn start(lab: &Lab, config: &Config, seed: u64) -> Result<Self> {
        let cast = cast_of(config)?;
        let make_hosts = async {
            let mut hosts = Vec::new();
            for _ in &cast.devices {
                hosts.push(lab.network().add_host().await?);
            }
            Ok(hosts)
        };
        let (services, hosts) = tokio::try_join!(Services::start(lab, config), make_hosts)?;
        let udp_servers = if lab.is_portable() { Vec::new() } else { bound_udp_ports() };
        let settings = DeviceSettings { config, seed, traffic: Arc::default(), hooks: Default::default(), udp_servers };
        let mut devices =
            try_join_all(cast.devices.iter().zip(hosts).map(|(name, host)| Device::launch(lab, name, host, &settings)))
                .await?;
        // One at a time: the first may have to create what the second joins.
        for device in &mut devices {
            lab.clock().note_activity();
            device.set_up().await?;
        }
        // Connections that the pages have begun to make get the time to open.
        lab.clock().sleep(Duration::from_millis(500)).await;
        services.count_exits_as_failures();
        lab.clock().tolerate_work(TOLERATED_WORK * devices.len() as u32 / 2);
        Ok(Self {
            cast,
            devices,
            services,
            traffic: settings.traffic,
            acts: Vec::new(),
            missed: false,
            lab: lab.clone(),
        })
    }

    /// The device of this name.
    pub fn device(&mut self, name: &str) -> Result<&mut Device> {
        self.devices
            .iter_mut()
            .find(|device| device.name() == name)
            .with_context(|| format!("there is no device {name}"))
    }

    /// Makes a service unreachable for every device, and resets their connections to it.
    pub async fn down(&self, service: &str) {
        for device in &self.devices {
            device.hit(
                device.link.block(service, true).await,
                &format!("to {service} were reset, and new ones are refused"),
            );
        }
    }

    /// Lets a service be reached again.
    pub async fn up(&self, service: &str) {
        for device in &self.devices {
            device.link.block(service, false).await;
        }
        self.lab.effect(service, "connections are let through again");
    }

    /// Ends a service's process and starts it again. Its files stay.
    pub async fn restart(&mut self, service: &str) -> Result<()> {
        self.services.restart(service).await
    }

    async fn retry_failed_loads(&self) -> Result<()> {
        for device in &self.devices {
            device.retry_failed_load().await?;
        }
        Ok(())
    }
}

pub(crate) fn cast_of(config: &Config) -> Result<Cast> {
    let breakable = config.services.iter().filter(|service| service.faults && service.folder.is_none());
    Ok(Cast {
        devices: config.app()?.devices.clone(),
        services: breakable.map(|service| service.name.clone()).collect(),
    })
}

impl Subject for App {
    fn cast(&self) -> Cast {
        self.cast.clone()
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
            Step::Up { service } => self.up(service).await,
            Step::Restart { service } => self.restart(service).await?,
        }
        if matches!(step, Step::Online { .. } | Step::Up { .. } | Step::Show { .. }) {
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
