//! What a lab's owner and the cell inside it tell each other.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::journal::CellResult;
use crate::tools::Tool;

pub(super) const BRIEFING_VARIABLE: &str = "CROSSWIRE_BRIEFING";
pub(super) const JOB_FILE: &str = "job.json";
pub(super) const MEMO_FILE: &str = "memo.json";
pub(super) const ENDING_FILE: &str = "ending.json";

/// What the owner tells the cell.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Briefing {
    pub evidence: PathBuf,
    pub scratch: PathBuf,
    pub is_portable: bool,
    /// Why the shared clock must not be used.
    pub real_time: Option<String>,
    /// The folder of sockets that lead to ports of the machine.
    pub machine_ports: Option<PathBuf>,
    /// A core that the lab has to itself.
    pub core: Option<usize>,
}

/// What the cell tells the owner.
#[derive(Serialize, Deserialize)]
pub(super) enum Ending {
    Judged(Box<CellResult>),
    /// The result stands if the cell also passes in another lab, where it is told this.
    InDoubt(Box<CellResult>, String),
    /// It must start afresh once this tool has been fetched.
    Lacks(Tool),
    /// It must start afresh on real time, for this reason.
    NeedsRealTime(String),
    /// It must start afresh on real time, with a way to these ports of the machine.
    NeedsPorts(Vec<u16>),
    /// It must start afresh, and be told this.
    Again(String),
}

impl Briefing {
    /// The owner's briefing, if this process is a cell inside its lab.
    pub fn received() -> Option<Self> {
        serde_json::from_str(&std::env::var(BRIEFING_VARIABLE).ok()?).ok()
    }

    /// For a hidden subcommand: the briefing, and the job that the owner gave its launch.
    pub fn with_job<T: serde::de::DeserializeOwned>() -> Result<(Self, T)> {
        let briefing = Self::received().context("this subcommand is for Crosswire's own use")?;
        let job = serde_json::from_slice(&std::fs::read(briefing.evidence.join(JOB_FILE))?)?;
        Ok((briefing, job))
    }
}
