//! The servers that the app needs.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::browser::serve_folder;
use crate::clock::Timers;
use crate::config::{Config, Service};
use crate::journal::Verdict;
use crate::lab::{Lab, Process, Signal};
use crate::net::Host;
use crate::net::{Route, dial};

/// From SIGTERM to SIGKILL, in a restart.
const GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Services {
    lab: Lab,
    /// The config's folder, or what stands in for it.
    base: PathBuf,
    running: Vec<(Service, Process)>,
}

pub(crate) fn routes(config: &Config) -> Vec<Route> {
    let route = |service: &Service| Route {
        service: service.name.clone(),
        port: service.port,
        hosts: service.names().collect(),
        spared: !service.faults,
        real_time: !service.clock && service.folder.is_none(),
        tls: service.tls,
    };
    config.services.iter().map(route).collect()
}

impl Services {
    /// Starts each once the one before it listens.
    pub async fn start(lab: &Lab, config: &Config) -> Result<Self> {
        lab.network().await_ports(config.services.iter().map(|service| service.port).collect()).await?;
        let may_write = config.services.iter().any(|service| service.folder.is_none());
        let root = if may_write { lab.sandbox().make_disposable(&config.working_folders(), &[])? } else { "/".into() };
        let base = root.join(config.folder().strip_prefix("/")?);
        let mut services = Self { lab: lab.clone(), base, running: Vec::new() };
        for service in &config.services {
            let (name, port) = (&service.name, service.port);
            ensure!(
                dial(port).await.is_err(),
                "{name} needs port {port}, which is already in use; stop what listens there"
            );
            if let Some(folder) = &service.folder {
                let listener = Host::default().listen((Ipv4Addr::LOCALHOST, port).into());
                serve_folder(
                    listener.with_context(|| format!("{name} can't listen on port {port}"))?,
                    &services.base.join(folder),
                )?;
            } else {
                let process = services.spawn(service, Verdict::Error).await?;
                services.running.push((service.clone(), process));
            }
        }
        Ok(services)
    }

    /// From now on a service's exit is the app's failure, and no longer a broken set-up.
    pub fn count_exits_as_failures(&self) {
        self.running.iter().for_each(|(_, process)| process.set_vital(Some(Verdict::Fail)));
    }

    pub async fn restart(&mut self, name: &str) -> Result<()> {
        let index = self.running.iter().position(|(service, _)| service.name == name);
        let (service, old) = self.running.remove(index.with_context(|| format!("{name} is not a command"))?);
        old.set_vital(None);
        let _pacing = (!service.clock).then(|| self.lab.clock().pace(Duration::from_secs(600)));
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            old.signal(signal);
            self.lab.within(GRACE, old.exited()).await?;
        }
        // Its children got the signal too, but the kernel may still be closing their sockets.
        let is_free = self.lab.poll(GRACE, async || Ok(dial(service.port).await.is_err())).await?;
        ensure!(
            is_free,
            Verdict::Inconclusive.because(format!("{name} was ended, but a daemon of its own still holds its port"))
        );
        let new = self.spawn(&service, Verdict::Fail).await?;
        self.lab.effect(name, format!("process {} has replaced process {}", new.id(), old.id()));
        self.running.push((service, new));
        Ok(())
    }

    async fn spawn(&self, service: &Service, on_exit: Verdict) -> Result<Process> {
        let (lab, name) = (&self.lab, &service.name);
        let data = lab.folder("data")?;
        let expand = |text: &String| text.replace("{data}", &data.to_string_lossy());
        let mut command = lab.program(&service.command.iter().map(|word| expand(word).into()).collect::<Vec<_>>())?;
        command.current_dir(self.base.join(&service.cwd)).env("PWD", self.base.join(&service.cwd));
        command.env("NO_COLOR", "1").envs(service.env.iter().map(|(variable, value)| (variable, expand(value))));

        let _pacing = (!service.clock).then(|| lab.clock().pace(Duration::from_secs(600)));
        let process = lab
            .process(name, command)
            .timers(if service.clock { Timers::Exact } else { Timers::Real })
            .vital(on_exit)
            .start()?;
        lab.wait_for_port(&process, service.port).await?;
        Ok(process)
    }
}
