//! One copy of a service: its host, and the commands that run there.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::clock::{Pacing, Timers};
use crate::config::Service;
use crate::lab::{Lab, Link, Spawn};
use crate::net::{Destination, Route};

/// How long a `prepare` command may take.
const PREPARE_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(super) struct Replica {
    pub lab: Lab,
    pub service: Service,
    /// From 1.
    pub number: usize,
    pub destination: Destination,
    /// A route to the service, with every copy as a destination and no port yet.
    pub route: Route,
    /// Carries its connections to the other services.
    pub link: Link,
    /// The config's folder, or what stands in for it.
    pub base: PathBuf,
}

impl Replica {
    pub fn name(&self) -> &str {
        &self.destination.name
    }

    /// Prepares to run one of the service's commands, as `name` in the journal.
    pub fn command(&self, name: &str, words: &[String]) -> Result<Spawn> {
        let (lab, service) = (&self.lab, &self.service);
        let data = lab.sandbox().data_folder()?;
        let values =
            [("{data}", data.display().to_string()), ("{replica}", self.number.to_string()), ("{run}", lab.run_name())];
        let expand = |text: &String| values.iter().fold(text.clone(), |text, (mark, value)| text.replace(mark, value));
        let mut command = lab.program(&Vec::from_iter(words.iter().map(|word| expand(word).into())))?;
        // A script that prepares a service may need the service's own program.
        service.command.iter().take(1).try_for_each(|program| lab.put_within_reach(program.as_ref(), &mut command))?;
        let folder = self.base.join(&service.cwd).canonicalize()?;
        command.current_dir(&folder).env("PWD", &folder).env("NO_COLOR", "1");
        command.envs(service.env.iter().map(|(variable, value)| (variable, expand(value))));
        Ok(lab.process(name, command).on(&self.destination.host).timers(if service.clock {
            Timers::Exact
        } else {
            Timers::Real
        }))
    }

    /// While a service on real time starts or stops, lab time must not run ahead of it.
    pub fn pace(&self) -> Option<Pacing> {
        (!self.service.clock).then(|| self.lab.clock().pace(PREPARE_LIMIT))
    }

    pub async fn prepare(&self) -> Result<()> {
        let name = &self.service.name;
        for words in &self.service.prepare {
            let (shown, _pacing) = (shown(words), self.pace());
            self.lab.note(name, format!("preparing: {shown}"));
            let process = self.command(name, words)?.start()?;
            let status = self.lab.within(PREPARE_LIMIT, process.exited()).await?;
            let status = status.with_context(|| {
                format!(
                    "{name} could not be prepared: {shown} did not end within {} s{}",
                    PREPARE_LIMIT.as_secs(),
                    process.last_words()
                )
            })?;
            ensure!(
                status.success(),
                "{name} could not be prepared: {shown} ended with {status}{}",
                process.last_words()
            );
        }
        Ok(())
    }
}

/// A command as it would be typed.
pub(super) fn shown(words: &[String]) -> String {
    format!("`{}`", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
}
