//! What can be done to a service. Each fault waits for proof that it took effect.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::replica::Replica;
use super::start::Stack;
use crate::journal::Verdict;
use crate::lab::Signal;
use crate::sandbox::Descendants;

/// From SIGTERM to SIGKILL, in a run.
const GRACE: Duration = Duration::from_secs(5);
/// The same after `prepare`, when a database has much to write out.
const LONG_GRACE: Duration = Duration::from_secs(60);

impl Stack {
    fn replica(&self, name: &str) -> Result<Replica> {
        let found = self.replicas.iter().find(|replica| replica.name() == name && replica.service.is_a_program());
        found.cloned().with_context(|| format!("{name} is not a copy of a service with a `command`"))
    }

    /// Ends a copy by SIGTERM, or with `at_once` by SIGKILL. Its files stay.
    pub async fn stop(&mut self, name: &str, at_once: bool) -> Result<()> {
        self.stop_within(name, if at_once { None } else { Some(GRACE) }).await
    }

    /// Ends all cleanly, clients first.
    pub async fn stop_all(&mut self) -> Result<()> {
        for replica in self.replicas.clone().iter().rev() {
            if self.running.contains_key(replica.name()) {
                self.stop_within(replica.name(), Some(LONG_GRACE)).await?;
            }
        }
        Ok(())
    }

    async fn stop_within(&mut self, name: &str, grace: Option<Duration>) -> Result<()> {
        let replica = self.replica(name)?;
        let process = self.running.remove(name).with_context(|| format!("{name} is not running"))?.process;
        let (family, _pacing) = (Descendants::family_of(process.id()), replica.pace());
        process.set_vital(None);
        replica.destination.is_stopped.store(true, Relaxed);
        self.wiring.update().await;
        if let Some(grace) = grace {
            process.signal(Signal::SIGTERM);
            self.lab.within(grace, process.exited()).await?;
        }
        // Some servers put each child in a group of its own.
        process.signal(Signal::SIGKILL);
        let port = replica.service.port;
        let is_gone =
            async || Ok(family.signal(Signal::SIGKILL) == 0 && replica.destination.host.dial(port).await.is_err());
        let stray = format!("{name} was ended, but a daemon of its own still holds its port");
        ensure!(self.lab.poll(GRACE, is_gone).await?, Verdict::Inconclusive.because(stray));
        let status = self.lab.wait_for(&format!("{name} to end"), GRACE, async { Ok(process.exited().await) }).await?;
        self.lab.effect(name, format!("its process has ended with {status}"));
        Ok(())
    }

    /// Starts a copy that was stopped, and waits until it is ready.
    pub async fn start_again(&mut self, name: &str) -> Result<()> {
        ensure!(!self.running.contains_key(name), "{name} is running");
        self.launch(&self.replica(name)?).await?;
        self.lab.effect(name, "a new process is ready");
        Ok(())
    }

    /// Stops every process of a copy where it is, or lets them go on.
    pub async fn set_paused(&self, name: &str, paused: bool) -> Result<()> {
        let process = &self.running.get(name).with_context(|| format!("{name} is not running"))?.process;
        let count = self.lab.set_stopped(process, paused).await?;
        self.lab.effect(name, format!("{count} process(es) are {}", if paused { "stopped" } else { "running" }));
        Ok(())
    }

    /// Keeps the copies of the service or the one copy `from` away from `to`, which is also either.
    /// Their open connections are reset, or else go silent. Returns how many there were.
    pub async fn sever(&self, from: &str, to: &str, reset: bool) -> Result<usize> {
        self.lab.require_namespaces("breaking a link between services")?;
        let mut count = 0;
        for replica in self.named(from) {
            replica.link.block(to, true);
            count += if reset { replica.link.reset(Some(to)).await } else { replica.link.silence(Some(to), [true; 2]) };
        }
        self.wiring.update().await;
        let fate = if reset { "were reset" } else { "now carry nothing" };
        self.lab.effect(from, format!("{count} connection(s) to {to} {fate}, and new ones are refused"));
        Ok(count)
    }

    /// Undoes one [`Stack::sever`]. Dead connections stay dead.
    pub async fn mend(&self, from: &str, to: &str) {
        self.named(from).for_each(|replica| replica.link.block(to, false));
        self.wiring.update().await;
        self.lab.effect(from, format!("connections to {to} are let through again"));
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(move |replica| replica.name() == name || replica.service.name == name)
    }

    /// The other services that have connected to `service`, or those of them that are `durable`.
    pub fn clients_of(&self, service: &str, only_durable: bool) -> Vec<String> {
        let is_meant = |replica: &&Replica| !only_durable || replica.service.durable && replica.service.faults;
        let clients = self.replicas.iter().filter(is_meant).filter(|replica| replica.link.attempts(service) > 0);
        let mut names = Vec::from_iter(clients.map(|replica| replica.service.name.clone()));
        names.dedup();
        names
    }
}
