//! The owner's half of a launch, outside the lab: starts it, and takes its result.
//!
//! A lab has no network, and its clock must be chosen before anything starts. So when the cell finds
//! that it lacks a tool, or that a process does not follow the clock, it says so and ends; the owner
//! removes the obstacle and starts it afresh.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Once;
use std::time::Instant;

use anstream::eprintln;
use anyhow::{Context, Result, anyhow, bail, ensure};

use super::briefing::{BRIEFING_VARIABLE, Briefing, ENDING_FILE, Ending, JOB_FILE, MEMO_FILE};
use super::machine_ports::PortRelay;
use crate::journal::{CellResult, Folder, GridPlace, JOURNAL_FILE, RESULT_FILE, Verdict, file_name, one_line};
use crate::sandbox::{
    CELL_VARIABLE, NAMESPACES_REMEDY, SCRATCH_VARIABLE, Scratch, mark, namespaces, own_command, process_tree,
};

const OUTPUT_FILE: &str = "harness.txt";

/// A cell as its owner sees it.
#[derive(Clone, Default)]
pub(crate) struct Launch {
    pub name: String,
    pub axis: String,
    /// The output folder; the evidence goes into a folder inside it.
    pub out: PathBuf,
    /// The arguments with which this executable, inside the lab, reaches [`Briefing::perform`].
    pub arguments: Vec<OsString>,
    /// What [`Briefing::with_job`] reads there.
    pub job: Vec<u8>,
    pub real_time: Option<String>,
    /// How many labs its owner keeps running at a time, if that is known.
    pub labs_at_once: usize,
    /// The folders in which the user's programs work.
    pub project: Vec<PathBuf>,
    /// Folders besides the evidence through which the lab and its owner exchange files.
    pub shared_folders: Vec<PathBuf>,
    /// The command that runs this cell again.
    pub rerun: Option<String>,
    pub grid: Option<GridPlace>,
    /// If there are any, these are the cells, and they share this lab through [`Lab::part`].
    pub parts: Vec<Launch>,
}

impl Launch {
    /// For a cell that is one of the command's own hidden subcommands.
    pub fn of_command(subcommand: &str, job: Vec<u8>) -> Self {
        Self { arguments: mark().into_iter().chain([subcommand]).map(Into::into).collect(), job, ..Self::default() }
    }

    /// Runs the cell. When this returns, or its future is dropped, the lab's processes end.
    pub async fn run(&self) -> CellResult {
        let result = self.try_run().await.unwrap_or_else(|error| CellResult::error(format!("{error:#}")));
        let result = self.label(result);
        match self.store(&Folder::reopen(&self.evidence()), &result) {
            Err(error) if result.verdict != Verdict::Error => self.label(CellResult::error(format!("{error:#}"))),
            _ => result,
        }
    }

    /// Runs the cell, or its parts. A part that was not reached gets the verdict of the lab as a whole.
    pub async fn run_parts(&self) -> Vec<CellResult> {
        let whole = self.run().await;
        if self.parts.is_empty() {
            return vec![whole];
        }
        let _ = std::fs::remove_file(self.evidence().join(RESULT_FILE));
        if whole.verdict == Verdict::Pass {
            let _ = Folder::clear(&self.evidence());
        }
        let result_of = |part: &Launch| {
            // The folder of a part that was not reached is empty.
            let _ = std::fs::remove_dir(part.evidence());
            let own = std::fs::read(part.evidence().join(RESULT_FILE))
                .ok()
                .and_then(|text| serde_json::from_slice(&text).ok());
            match own {
                Some(own) => {
                    let result = part.label(own);
                    let _ = part.store(&Folder::reopen(&part.evidence()), &result);
                    result
                }
                None if whole.verdict == Verdict::Pass => {
                    part.label(CellResult::error("the cell left no result".into()))
                }
                None => {
                    let (journal, grid) = (whole.journal.clone(), part.grid.clone());
                    CellResult { journal, grid, wall_ms: 0, ..part.label(whole.clone()) }
                }
            }
        };
        self.parts.iter().map(result_of).collect()
    }

    pub fn evidence(&self) -> PathBuf {
        self.out.join(file_name(&self.name))
    }

    fn label(&self, result: CellResult) -> CellResult {
        let folder = file_name(&self.name);
        CellResult {
            name: self.name.clone(),
            axis: self.axis.clone(),
            journal: format!("{folder}/{JOURNAL_FILE}"),
            replay: result.replay.as_ref().map(|file| format!("{folder}/{file}")),
            rerun: self.rerun.clone(),
            grid: result.grid.clone().or(self.grid.clone()),
            ..result
        }
    }

    fn store(&self, evidence: &Folder, result: &CellResult) -> Result<()> {
        evidence.write(RESULT_FILE, &serde_json::to_vec_pretty(result)?)
    }

    async fn try_run(&self) -> Result<CellResult> {
        let mut real_time = self.real_time.clone();
        let (mut provided, mut relay, mut memo) = (Vec::new(), None, None::<String>);
        loop {
            let ports = relay.as_ref().map(PortRelay::path);
            let mut ending = self.run_once(real_time.clone(), ports, memo.as_deref()).await?;
            if let Ending::InDoubt(result, memo) = ending {
                let scratch = Scratch::new(&self.name)?;
                let other = Self { out: scratch.path().join("doubt"), ..self.clone() };
                ending = match other.run_once(real_time.clone(), ports, Some(&memo)).await? {
                    Ending::Judged(answer) if answer.verdict == Verdict::Pass => Ending::Judged(result),
                    ending => ending,
                };
            }
            match ending {
                Ending::Judged(result) => return Ok(*result),
                Ending::InDoubt(..) => bail!("the lab that was to settle a doubt has raised another"),
                Ending::NeedsRealTime(reason) => {
                    ensure!(real_time.is_none(), "inside the lab, {reason}");
                    // Now, since the verdict may be minutes away.
                    static SAID: Once = Once::new();
                    SAID.call_once(|| eprintln!("starting again on real time: {}", one_line(&reason)));
                    real_time = Some(reason);
                }
                Ending::NeedsPorts(ports) => {
                    relay = Some(PortRelay::open(&self.name, &ports).await?);
                    real_time.get_or_insert("an `external` service keeps real time".into());
                }
                Ending::Again(text) => memo = Some(text),
                Ending::Lacks(tool) => {
                    ensure!(!provided.contains(&tool), "inside the lab, {} is not installed", tool.name());
                    tokio::task::spawn_blocking(move || tool.provide()).await??;
                    provided.push(tool);
                }
            }
        }
    }

    async fn run_once(&self, real_time: Option<String>, relay: Option<&Path>, memo: Option<&str>) -> Result<Ending> {
        self.parts.iter().try_for_each(|part| Folder::of_cell(&part.evidence()).map(drop))?;
        let evidence = Folder::of_cell(&self.evidence())?;
        // This stands if the owner is killed.
        self.store(&evidence, &self.label(CellResult::error("the cell did not finish".into())))?;
        evidence.write(JOB_FILE, &self.job)?;
        memo.iter().try_for_each(|memo| evidence.write(MEMO_FILE, memo.as_bytes()))?;
        let started = Instant::now();
        let status = self.attempt(&evidence, real_time, relay).await?;
        [JOB_FILE, MEMO_FILE].iter().for_each(|file| _ = std::fs::remove_file(evidence.path().join(file)));
        let output = std::fs::read(evidence.path().join(OUTPUT_FILE)).unwrap_or_default();
        let output = String::from_utf8_lossy(&output).trim().to_owned();
        ensure!(
            status.code() != Some(namespaces::REFUSED),
            "this machine gives a lab no namespaces: {output}.\n{NAMESPACES_REMEDY}.\n\
                 Or set CROSSWIRE_LAB=portable to run without them. Your programs then have the real network and disk"
        );

        let ending = evidence.path().join(ENDING_FILE);
        let text = std::fs::read(&ending).map_err(|_| anyhow!("the lab ended ({status}) with no verdict: {output}"))?;
        std::fs::remove_file(ending)?;
        let mut ending = serde_json::from_slice(&text)?;
        if let Ending::Judged(result) | Ending::InDoubt(result, _) = &mut ending {
            result.wall_ms = started.elapsed().as_millis() as u64;
        }
        Ok(ending)
    }

    async fn attempt(&self, evidence: &Folder, real_time: Option<String>, relay: Option<&Path>) -> Result<ExitStatus> {
        let (scratch, is_portable) = (Scratch::new(&self.name)?, is_portable_chosen()?);
        let mut init = own_command()?;
        init.arg("lab").args(is_portable.then_some("--portable")).arg(scratch.path());
        let written = self
            .parts
            .iter()
            .chain([self])
            .map(Self::evidence)
            .chain(self.shared_folders.clone())
            .chain(relay.map(Into::into));
        for (flag, folder) in written
            .map(|folder| ("--real", folder))
            .chain(self.project.iter().map(|folder| ("--project", folder.clone())))
        {
            init.arg(flag).arg(std::path::absolute(folder)?);
        }
        #[cfg(target_os = "linux")]
        let core = crate::sandbox::cores::Core::for_one_of(self.labs_at_once);
        let briefing = Briefing {
            evidence: evidence.path().into(),
            scratch: scratch.path().into(),
            is_portable,
            real_time,
            machine_ports: relay.map(Into::into),
            #[cfg(target_os = "linux")]
            core: core.as_ref().map(|core| core.0),
            #[cfg(not(target_os = "linux"))]
            core: None,
        };
        let output = evidence.append(OUTPUT_FILE)?;
        init.arg("--")
            .args(&self.arguments)
            .env(BRIEFING_VARIABLE, serde_json::to_string(&briefing)?)
            .env(SCRATCH_VARIABLE, scratch.path())
            .env(CELL_VARIABLE, &self.name)
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output);
        let mut child = tokio::process::Command::from(init).spawn().context("can't start a lab")?;
        let id = child.id().expect("not yet waited for");
        let mut running = FirstProcess { lifeline: child.stdin.take(), child };
        let status = running.child.wait().await?;
        if status.code().is_none() {
            process_tree::end_all_below(id);
        }
        Ok(status)
    }
}

/// The process that makes a lab, and ends it when its lifeline closes.
struct FirstProcess {
    child: tokio::process::Child,
    lifeline: Option<tokio::process::ChildStdin>,
}

impl Drop for FirstProcess {
    /// Waits for a lab that is cut short, or the audit that follows would take its last moments for a leak.
    fn drop(&mut self) {
        self.lifeline = None;
        process_tree::in_rounds(|| matches!(self.child.try_wait(), Ok(None)));
    }
}

/// Whether the user has chosen labs without namespaces.
pub(crate) fn is_portable_chosen() -> Result<bool> {
    match std::env::var("CROSSWIRE_LAB").unwrap_or_default().to_lowercase().as_str() {
        "" => Ok(false),
        "portable" => Ok(true),
        other => bail!("CROSSWIRE_LAB is {other:?}; set it to `portable`, or unset it"),
    }
}
