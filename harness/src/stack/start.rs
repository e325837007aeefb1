//! Starts the config's services in order, each copy on a host of its own.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use tokio_util::task::AbortOnDropHandle;

use super::replica::{Replica, shown};
use super::wiring::Wiring;
use crate::browser::serve_folder;
use crate::config::{Config, Service};
use crate::journal::Verdict;
use crate::lab::{Lab, Link, Process};
use crate::net::{Destination, Route};
use crate::sandbox::namespaces;

/// The services of one run.
pub(crate) struct Stack {
    pub(super) lab: Lab,
    /// The config's folder, or what stands in for it.
    pub base: PathBuf,
    /// In the config's order.
    pub(super) replicas: Vec<Replica>,
    /// By name, the copies that are programs and have not been stopped.
    pub(super) running: BTreeMap<String, RunningReplica>,
    pub(super) wiring: Wiring,
    is_set_up: Arc<AtomicBool>,
    _wiring_task: AbortOnDropHandle<()>,
}

pub(super) struct RunningReplica {
    pub process: Process,
    _crash_watch: Option<AbortOnDropHandle<()>>,
}

impl Stack {
    /// Makes the hosts, and starts nothing yet. `seed` decides the order of the traffic between services.
    pub async fn new(lab: &Lab, config: &Config, seed: u64) -> Result<Self> {
        let ports_of = |external| {
            config.services.iter().filter(move |service| service.external == external).flat_map(Service::declared_ports)
        };
        lab.require_machine_ports(ports_of(true).collect())?;
        lab.network().await_ports(ports_of(false).collect()).await?;
        let may_write = config.services.iter().any(|service| service.is_a_program() || !service.prepare.is_empty())
            || config.app.iter().any(|app| app.driver.is_some());
        let root = if may_write { lab.sandbox().make_disposable(&config.working_folders())? } else { "/".into() };
        let base = root.join(config.folder().strip_prefix("/").unwrap_or(config.folder()));

        let mut replicas = Vec::new();
        for service in &config.services {
            if service.replicas > 1 {
                lab.require_namespaces(&format!("running several copies of {}", service.name))?;
            }
            let mut destinations = Vec::new();
            for name in service.replica_names() {
                destinations.push(Destination {
                    name,
                    host: lab.network().add_host().await?,
                    ..Destination::default()
                });
            }
            let route = Route {
                service: service.name.clone(),
                port: 0,
                destinations: destinations.clone(),
                sticky: service.sticky,
                hosts: service.names().collect(),
                spared: !service.faults,
                real_time: !service.clock && service.is_a_program(),
                tls: service.tls,
            };
            replicas.extend(destinations.into_iter().zip(1..).map(|(destination, number)| {
                let link =
                    Link::of_service(lab.network(), &format!("{}-link", destination.name), &destination.host, seed);
                Replica {
                    lab: lab.clone(),
                    service: service.clone(),
                    number,
                    destination,
                    route: route.clone(),
                    link,
                    base: base.clone(),
                }
            }));
        }
        if may_write && !lab.is_portable() {
            let names = config.services.iter().filter_map(|service| url::Host::parse(&service.name).ok());
            let lines: String = names.map(|name| format!("127.0.0.1 {name}\n")).collect();
            namespaces::prepend_to_file(
                Path::new("/etc/hosts"),
                &format!("127.0.0.1 localhost\n{lines}"),
                &lab.folder("etc")?,
            )?;
        }
        let (wiring, _wiring_task) = Wiring::start(lab, &replicas, seed);
        Ok(Self {
            lab: lab.clone(),
            base,
            replicas,
            running: BTreeMap::new(),
            wiring,
            is_set_up: Arc::default(),
            _wiring_task,
        })
    }

    /// Starts each service once the one before it is ready. With `prepare`, its `prepare` commands go first.
    pub async fn start(&mut self, prepare: bool) -> Result<()> {
        self.start_first(self.replicas.len(), prepare).await
    }

    /// Runs every `prepare` command, with as few services as that takes, and leaves those running.
    pub async fn prepare_only(&mut self) -> Result<()> {
        let last = self.replicas.iter().rposition(|replica| replica.number == 1 && !replica.service.prepare.is_empty());
        let Some(last) = last else { return Ok(()) };
        self.start_first(last, true).await?;
        self.replicas[last].prepare().await
    }

    async fn start_first(&mut self, count: usize, prepare: bool) -> Result<()> {
        for replica in self.replicas.clone().into_iter().take(count) {
            let (name, service, host) = (replica.name(), &replica.service, &replica.destination.host);
            if prepare && replica.number == 1 {
                replica.prepare().await?;
            }
            for port in service.declared_ports().filter(|_| !service.external) {
                ensure!(
                    host.dial(port).await.is_err(),
                    "{name} needs port {port}, which is already in use; stop what listens there"
                );
            }
            if service.is_a_program() {
                self.launch(&replica).await?;
                continue;
            }
            for port in service.declared_ports() {
                let listen = || {
                    host.listen((Ipv4Addr::LOCALHOST, port).into())
                        .with_context(|| format!("{name} can't listen on port {port}"))
                };
                match &service.folder {
                    Some(folder) => serve_folder(listen()?, &replica.base.join(folder))?,
                    None => self.lab.bring_in_machine_port(host, port)?,
                }
            }
            replica.until_ready(String::new).await?;
            self.wiring.update().await;
        }
        Ok(())
    }

    pub(super) async fn launch(&mut self, replica: &Replica) -> Result<()> {
        let (_pacing, command, is_set_up) = (replica.pace(), &replica.service.command, self.is_set_up.clone());
        let on_exit = move || if is_set_up.load(Relaxed) { Verdict::Fail } else { Verdict::Error };
        let spawn = replica
            .command(replica.name(), command)?
            .vital(on_exit())
            .explained(format!("Its command is {}", shown(command)));
        let process = spawn.start()?;
        let ready = replica.until_ready(process.log_reader()).await;
        ready.map_err(|error| {
            if error.is::<crate::journal::Stop>() { error } else { on_exit().because(format!("{error:#}")) }
        })?;

        let (watched, id, log) = (replica.clone(), process.id(), process.log_reader());
        #[cfg(target_os = "linux")]
        let _crash_watch = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let ending =
                watched.until_a_crash(id, &log).await.unwrap_or_else(|_| "ended, and did not come back,".into());
            let reason = format!("{}'s server {ending} under its supervisor{}", watched.name(), log());
            watched.lab.sandbox().raise_alarm(on_exit().because(reason));
        })));
        #[cfg(not(target_os = "linux"))]
        let _crash_watch = None;
        replica.destination.is_stopped.store(false, Relaxed);
        self.running.insert(replica.name().into(), RunningReplica { process, _crash_watch });
        self.wiring.update().await;
        Ok(())
    }

    /// From now on a service's exit is the app's failure, and no longer a broken set-up.
    pub fn count_exits_as_failures(&self) {
        self.is_set_up.store(true, Relaxed);
        self.running.values().for_each(|running| running.process.set_vital(Some(Verdict::Fail)));
    }

    /// What pages may reach: the declared ports of each service.
    pub fn routes(&self) -> Vec<Route> {
        let services = self.replicas.iter().filter(|replica| replica.number == 1);
        services
            .flat_map(|replica| replica.service.declared_ports().map(|port| Route { port, ..replica.route.clone() }))
            .collect()
    }

    pub fn udp_servers(&self) -> Vec<(Route, SocketAddr)> {
        self.wiring.udp_servers()
    }
}
