//! The engines of a matrix, as processes that speak the engine protocol.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::protocol::{Capability, EngineCommand, EngineEvent, PROTOCOL_VERSION};
use super::serve::BuiltIn;
use crate::journal::{Event, Verdict, excerpt};
use crate::lab::{Lab, ProcessGroup, own_command};
use crate::net::Host;
use crate::tools::Tool;

/// A source takes part only where neither of the others can make media.
pub(crate) const ROLES: [&str; 3] = ["offerer", "answerer", "source"];

/// A WebRTC stack to put in the matrix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Engine {
    pub(crate) name: String,
    /// Empty for one that is built in.
    command: Vec<OsString>,
}

impl Engine {
    /// The names of the engines that come with Crosswire.
    pub(crate) const BUILT_IN: [&str; 4] = ["webrtc-rs", "chromium", "firefox", "str0m"];

    /// `webrtc-rs`, `chromium`, `firefox` or `str0m`.
    pub fn built_in(name: &str) -> Self {
        Self { name: name.into(), command: Vec::new() }
    }

    /// A program, with its arguments, that speaks the engine protocol.
    pub fn program(name: &str, command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { name: name.into(), command: command.into_iter().map(Into::into).collect() }
    }

    pub(crate) fn is_browser(&self) -> bool {
        self.command.is_empty() && ["chromium", "firefox"].contains(&self.name.as_str())
    }

    fn command(&self, lab: &Lab) -> Result<std::process::Command> {
        if !self.command.is_empty() {
            return lab.program(&self.command);
        }
        match <BuiltIn as clap::ValueEnum>::from_str(&self.name, false).map_err(anyhow::Error::msg)? {
            BuiltIn::Chromium => _ = lab.tool(Tool::Chromium)?,
            BuiltIn::Firefox => {
                _ = lab
                    .require_namespaces("Firefox, which gathers nothing on loopback,")
                    .and_then(|()| lab.tool(Tool::Firefox))?
            }
            BuiltIn::WebrtcRs | BuiltIn::Str0m => {}
        }
        let mut command = own_command()?;
        command.args(["engine", &self.name]).args(lab.is_portable().then_some("--loopback"));
        Ok(command)
    }
}

/// An engine that is running.
#[derive(Clone)]
pub(crate) struct PooledEngine {
    pub engine: Engine,
    pub member: usize,
    pub capabilities: BTreeSet<Capability>,
    version: String,
}

impl PooledEngine {
    /// Ends the cell as `unsupported` unless it has the capability. `name` is what the reason calls it.
    pub fn require(&self, name: &str, capability: Capability) -> Result<()> {
        let lack = || Verdict::Unsupported.because(format!("{name} lacks {}", serde_json::json!(capability)));
        if self.capabilities.contains(&capability) { Ok(()) } else { Err(lack()) }
    }

    pub async fn order(&self, lab: &Lab, group: &mut ProcessGroup<EngineEvent>, command: EngineCommand) {
        let line = serde_json::to_string(&command).expect("commands are plain data");
        lab.journal().event(group.name(self.member), Event::Order { text: excerpt(&line, 1500) });
        lab.clock().note_activity();
        group.tell(self.member, &line).await;
    }
}

/// Keeps engines running on each side's host, so that cells need not wait for them to start.
pub(crate) struct EnginePool {
    pub group: ProcessGroup<EngineEvent>,
    is_quiet: bool,
    sides: [Vec<PooledEngine>; ROLES.len()],
}

impl EnginePool {
    pub fn new(lab: &Lab) -> Self {
        Self { group: ProcessGroup::new(lab, "docs/engine-protocol.md"), is_quiet: false, sides: Default::default() }
    }

    /// Keeps the engines' events out of the journal, which a line for every frame would swamp.
    pub fn quiet(self) -> Self {
        Self { is_quiet: true, ..self }
    }

    /// Has `engines` run on `hosts`, one on each.
    pub async fn provide(&mut self, lab: &Lab, engines: &[&Engine], hosts: &[Host]) -> Result<Vec<PooledEngine>> {
        let first_new = self.group.len();
        let outcome = self.start_missing(lab, engines, hosts).await;
        // After an error, one that was started but not yet greeted would run on unused.
        for member in first_new..self.group.len() {
            if !self.sides.iter().flatten().any(|running| running.member == member) {
                self.group.retire(member);
            }
        }
        outcome?;
        let chosen = self
            .sides
            .iter()
            .zip(engines)
            .flat_map(|(side, engine)| side.iter().find(|running| running.engine == **engine));
        let running: Vec<_> = chosen.cloned().collect();
        lab.record(|result| {
            result.tools.extend(running.iter().map(|one| (one.engine.name.clone(), one.version.clone())))
        });
        Ok(running)
    }

    async fn start_missing(&mut self, lab: &Lab, engines: &[&Engine], hosts: &[Host]) -> Result<()> {
        let mut started = Vec::new();
        for (side, (engine, host)) in engines.iter().zip(hosts).enumerate() {
            // On the shared clock, an idle engine's timers would slow every later cell.
            let is_stale = |running: &mut PooledEngine| {
                self.group.exit(running.member).is_some() || running.engine != **engine && lab.clock().is_shared()
            };
            for stale in Vec::from_iter(self.sides[side].extract_if(.., is_stale)) {
                self.group.retire(stale.member);
            }
            if !self.sides[side].iter().any(|running| running.engine == **engine) {
                let name = format!("{}-{}", ROLES[side], engine.name);
                let process = lab.process(&name, engine.command(lab)?).on(host);
                started.push((side, self.group.add(if self.is_quiet { process.quiet() } else { process })?));
            }
        }
        for (side, member) in started {
            let running = self.greeting(engines[side], member).await?;
            self.sides[side].push(running);
        }
        Ok(())
    }

    async fn greeting(&mut self, engine: &Engine, member: usize) -> Result<PooledEngine> {
        const LIMIT: Duration = Duration::from_secs(60);
        let has_spoken =
            |group: &ProcessGroup<EngineEvent>| !group.events(member).is_empty() || group.exit(member).is_some();
        let spoke = self
            .group
            .listen(LIMIT, has_spoken)
            .await
            .with_context(|| format!("while waiting for {}'s greeting", engine.name))?;
        let hint = "An engine first prints {\"event\":\"hello\",…} and flushes stdout: see docs/engine-protocol.md";
        ensure!(
            spoke,
            "{} printed nothing for {} s. {hint}{}",
            engine.name,
            LIMIT.as_secs(),
            self.group.process(member).last_words()
        );
        let Some(EngineEvent::Hello { protocol, version, capabilities }) = self.group.events(member).first().cloned()
        else {
            ensure!(
                self.group.events(member).is_empty(),
                "{} did not greet: {}. {hint}",
                engine.name,
                self.group.recent(member)
            );
            anyhow::bail!("{}", self.group.describe_exit(member))
        };
        let reason = format!(
            "{} speaks version {protocol} of the engine protocol, and this Crosswire speaks {PROTOCOL_VERSION}",
            engine.name
        );
        ensure!(protocol == PROTOCOL_VERSION, Verdict::Error.because(reason));
        Ok(PooledEngine { engine: engine.clone(), member, capabilities, version })
    }

    /// After a failure, an engine may be stuck. A browser's connections are independent, and it is slow to start.
    pub fn note_outcome(&mut self, outcome: &Result<()>) {
        let has_failed = outcome.as_ref().is_err_and(|error| Verdict::of(error) != Verdict::Unsupported);
        for side in self.sides.iter_mut().filter(|_| has_failed) {
            for running in side.extract_if(.., |running| !running.engine.is_browser()) {
                self.group.retire(running.member);
            }
        }
    }
}
