//! The sandbox, as the code inside it sees it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::watch;

use crate::journal::{Journal, Stop, Verdict, file_name};
use crate::tools::{MissingTool, Program, Tool};

pub(crate) const NAMESPACES_REMEDY: &str =
    "Use Linux and allow them: on Ubuntu, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`";

/// One cell's files, evidence and alarm. Clones share them.
#[derive(Clone)]
pub(crate) struct Sandbox(Arc<Shared>);

struct Shared {
    journal: Journal,
    scratch: PathBuf,
    is_portable: bool,
    /// Whether a tool can be fetched from here.
    is_online: bool,
    alarm: watch::Sender<Option<Stop>>,
}

impl Sandbox {
    pub fn new(journal: Journal, scratch: &Path, is_portable: bool, is_online: bool) -> Self {
        Self(Arc::new(Shared { journal, scratch: scratch.into(), is_portable, is_online, alarm: Default::default() }))
    }

    pub fn journal(&self) -> &Journal {
        &self.0.journal
    }

    /// Whether there are no namespaces, so that the machine's own files and loopback are used.
    pub fn is_portable(&self) -> bool {
        self.0.is_portable
    }

    /// Ends the cell as `unsupported` in portable mode, which the user has chosen.
    pub fn require_namespaces(&self, purpose: &str) -> Result<()> {
        let reason = || format!("{purpose} needs namespaces, and CROSSWIRE_LAB is `portable`. {NAMESPACES_REMEDY}");
        if self.is_portable() { Err(Verdict::Unsupported.because(reason())) } else { Ok(()) }
    }

    /// A tool from the cache, whose version goes into the results.
    pub fn tool(&self, tool: Tool) -> Result<Program> {
        let program = if self.0.is_online { tool.provide()? } else { tool.find()?.ok_or(MissingTool(tool))? };
        let version = Some(program.version.clone()).filter(|version| !version.is_empty());
        let facts = [(tool.name().to_owned(), version), (format!("{}-origin", tool.name()), program.origin.clone())];
        let known = facts.into_iter().filter_map(|(name, fact)| Some((name, fact?)));
        self.journal().result(|result| result.tools.extend(known));
        Ok(program)
    }

    /// A folder that lasts as long as the sandbox.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.0.scratch.join(file_name(name));
        std::fs::create_dir_all(&folder).with_context(|| format!("can't create {}", folder.display()))?;
        Ok(folder)
    }

    /// A folder that has the same path in every sandbox with namespaces, since saved files may name it.
    pub fn data_folder(&self) -> Result<PathBuf> {
        if self.is_portable() {
            return self.folder("data");
        }
        let folder = PathBuf::from("/crosswire-data");
        Ok(std::fs::create_dir_all(&folder).map(|()| folder)?)
    }

    pub fn scratch(&self) -> &Path {
        &self.0.scratch
    }

    /// Ends every wait, and so the cell, with the verdict of `cause`. The first alarm stands.
    pub fn raise_alarm(&self, cause: anyhow::Error) {
        let (verdict, suspects) = (Verdict::of(&cause), crate::journal::Suspect::all_of(&cause).to_vec());
        let stop = Stop { verdict, reason: format!("{cause:#}"), suspects };
        self.0.alarm.send_if_modified(|alarm| alarm.is_none() && alarm.replace(stop).is_none());
    }

    /// Lets waits go on after an alarm that has been heard.
    pub fn clear_alarm(&self) {
        self.0.alarm.send_replace(None);
    }

    pub async fn unless_alarmed<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut alarm = self.0.alarm.subscribe();
        tokio::select! {
            biased;
            value = work => Ok(value),
            Ok(stop) = alarm.wait_for(Option::is_some) => Err(stop.clone().expect("waited for above").into()),
        }
    }
}
