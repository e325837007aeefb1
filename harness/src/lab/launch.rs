//! Runs a cell in a lab of its own: the owner's half, outside, and the cell's half, inside.
//!
//! A lab has no network, and its clock must be chosen before anything starts. So when the cell finds
//! that it lacks a tool, or that a process does not follow the clock, it says so and ends; the owner
//! removes the obstacle and starts it afresh.

use std::ffi::OsString;
use std::fmt;
use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use anstream::eprintln;
use anyhow::{Context, Result, anyhow, bail};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use super::scratch::{CELL_VARIABLE, SCRATCH_VARIABLE, Scratch};
use super::{Lab, init, keeper, own_command};
use crate::journal::{CellResult, Folder, JOURNAL_FILE, Journal, Place, Verdict, file_name, one_line};
use crate::tools::Tool;

pub(super) const BRIEFING_VARIABLE: &str = "CROSSWIRE_BRIEFING";
/// A cell's entry of the results, in its folder of evidence.
pub(crate) const RESULT_FILE: &str = "cell.json";
/// Passes a refusal on to every process of a portable lab.
const REFUSED_VARIABLE: &str = "CROSSWIRE_NO_NAMESPACES";
const ENDING_FILE: &str = "ending.json";
const JOB_FILE: &str = "job.json";
const OUTPUT_FILE: &str = "harness.txt";

/// Why this machine has no namespaces, once a lab has found that out.
static REFUSAL: OnceLock<String> = OnceLock::new();

/// What the owner tells the cell.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Briefing {
    pub evidence: PathBuf,
    pub scratch: PathBuf,
    /// Where all labs of this user keep their scratch folders.
    pub scratch_root: PathBuf,
    /// Why the lab has no namespaces.
    pub portable: Option<String>,
    /// Why the shared clock must not be used.
    pub real_time: Option<String>,
}

/// The error with which a cell asks to be started afresh.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Obstacle {
    Missing(Tool),
    NotOnTheClock(String),
}

#[derive(Serialize, Deserialize)]
enum Ending {
    Judged(Box<CellResult>),
    Stopped(Obstacle),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(tool) => write!(f, "{} is not installed", tool.name()),
            Self::NotOnTheClock(reason) => f.write_str(reason),
        }
    }
}

impl std::error::Error for Obstacle {}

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
    /// What the user can do about a process that is off the clock, as a sentence to append.
    pub clock_advice: &'static str,
    /// The command that runs this cell again.
    pub rerun: Option<String>,
    pub grid: Option<Place>,
    /// If there are any, these are the cells, and they share this lab through [`Lab::part`].
    pub parts: Vec<Launch>,
}

impl Launch {
    /// For a cell that is one of the command's own hidden subcommands.
    pub fn of_command(subcommand: &str, job: Vec<u8>) -> Self {
        Self { arguments: vec![super::SELF_MARK.into(), subcommand.into()], job, ..Self::default() }
    }

    /// Runs the cell. When this returns, or its future is dropped, the lab's processes end.
    pub async fn run(&self) -> CellResult {
        let result = self.try_run().await.unwrap_or_else(|error| unproved(format!("{error:#}")));
        let result = self.label(result);
        match self.store(&Folder::reopen(&self.evidence()), &result) {
            Err(error) if result.verdict != Verdict::Error => self.label(unproved(format!("{error:#}"))),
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
            let own = std::fs::read(part.evidence().join(RESULT_FILE))
                .ok()
                .and_then(|text| serde_json::from_slice(&text).ok());
            match own {
                Some(own) => {
                    let result = part.label(own);
                    let _ = part.store(&Folder::reopen(&part.evidence()), &result);
                    result
                }
                None if whole.verdict == Verdict::Pass => part.label(unproved("the cell left no result".into())),
                None => CellResult { journal: whole.journal.clone(), wall_ms: 0, ..part.label(whole.clone()) },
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
            grid: self.grid.clone(),
            ..result
        }
    }

    fn store(&self, evidence: &Folder, result: &CellResult) -> Result<()> {
        evidence.write(RESULT_FILE, &serde_json::to_vec_pretty(result)?)
    }

    async fn try_run(&self) -> Result<CellResult> {
        let mut real_time = self.real_time.clone();
        let mut provided = Vec::new();
        loop {
            self.parts.iter().try_for_each(|part| Folder::clear(&part.evidence()))?;
            let evidence = Folder::fresh(&self.evidence())?;
            // This stands if the owner is killed.
            self.store(&evidence, &self.label(unproved("the cell did not finish".into())))?;
            evidence.write(JOB_FILE, &self.job)?;
            let started = Instant::now();
            let portable = portable_reason()?;
            let status = self.attempt(&evidence, portable.clone(), real_time.clone()).await?;
            let _ = std::fs::remove_file(evidence.path().join(JOB_FILE));
            let output = std::fs::read(evidence.path().join(OUTPUT_FILE)).unwrap_or_default();
            let output = String::from_utf8_lossy(&output).trim().to_owned();
            if portable.is_none() && status.code() == Some(init::NO_NAMESPACES) {
                REFUSAL.get_or_init(|| output);
                continue;
            }

            let ending = evidence.path().join(ENDING_FILE);
            let text =
                std::fs::read(&ending).map_err(|_| anyhow!("the lab ended ({status}) with no verdict: {output}"))?;
            std::fs::remove_file(ending)?;
            match serde_json::from_slice(&text)? {
                Ending::Judged(result) => {
                    return Ok(CellResult { wall_ms: started.elapsed().as_millis() as u64, ..*result });
                }
                Ending::Stopped(Obstacle::NotOnTheClock(reason)) if real_time.is_none() => {
                    // Now, since the verdict may be minutes away.
                    static SAID: Once = Once::new();
                    SAID.call_once(|| {
                        eprintln!("starting again on real time: {}{}", one_line(&reason), self.clock_advice)
                    });
                    real_time = Some(reason);
                }
                Ending::Stopped(Obstacle::Missing(tool)) if !provided.contains(&tool) => {
                    tokio::task::spawn_blocking(move || tool.provide()).await??;
                    provided.push(tool);
                }
                Ending::Stopped(obstacle) => bail!("inside the lab, {obstacle}"),
            }
        }
    }

    async fn attempt(
        &self,
        evidence: &Folder,
        portable: Option<String>,
        real_time: Option<String>,
    ) -> Result<ExitStatus> {
        let scratch = Scratch::new(&self.name)?;
        let mut init = own_command()?;
        init.arg("lab")
            .args(portable.is_none().then_some("--isolate"))
            .arg(scratch.path())
            .arg("--")
            .args(&self.arguments);
        let briefing = Briefing {
            evidence: evidence.path().to_owned(),
            scratch: scratch.path().to_owned(),
            scratch_root: super::scratch::root()?,
            portable,
            real_time,
        };
        let output = evidence.append(OUTPUT_FILE)?;
        init.env(BRIEFING_VARIABLE, serde_json::to_string(&briefing)?)
            .env(SCRATCH_VARIABLE, scratch.path())
            .env(CELL_VARIABLE, &self.name)
            .envs(REFUSAL.get().filter(|_| cfg!(target_os = "linux")).map(|reason| (REFUSED_VARIABLE, reason)))
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output);
        let mut child = tokio::process::Command::from(init).spawn().context("can't start a lab")?;
        let id = child.id().expect("not yet waited for");
        let mut running = Running { lifeline: child.stdin.take(), child };
        let status = running.child.wait().await?;
        if status.code().is_none() {
            keeper::end_all_kept_by(id);
        }
        Ok(status)
    }
}

/// A lab's first process.
struct Running {
    child: tokio::process::Child,
    lifeline: Option<tokio::process::ChildStdin>,
}

impl Drop for Running {
    /// Waits for a lab that is cut short, or the audit that follows would take its last moments for a leak.
    fn drop(&mut self) {
        self.lifeline = None;
        let began = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && began.elapsed() < Duration::from_secs(5) {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

fn unproved(reason: String) -> CellResult {
    CellResult { verdict: Verdict::Error, reason, ..CellResult::default() }
}

/// Why labs are portable here, as far as is known yet.
pub(crate) fn portable_reason() -> Result<Option<String>> {
    match std::env::var("CROSSWIRE_LAB").unwrap_or_default().to_lowercase().as_str() {
        "" => Ok(REFUSAL.get().cloned()),
        "portable" => Ok(Some("CROSSWIRE_LAB is `portable`".into())),
        other => bail!("CROSSWIRE_LAB is {other:?}; set it to `portable`, or unset it"),
    }
}

/// Finds out whether labs get namespaces here, by making an empty one.
pub(crate) fn probe_portable() -> Result<Option<String>> {
    if portable_reason()?.is_none() {
        let scratch = Scratch::new("probe")?;
        let mut init = own_command()?;
        init.args(["lab", "--isolate"]).arg(scratch.path()).args(["--", super::SELF_MARK, "--version"]);
        let mut init = init.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let _lifeline = init.stdin.take();
        let output = init.wait_with_output()?;
        if !output.status.success() {
            REFUSAL.get_or_init(|| String::from_utf8_lossy(&output.stderr).trim().to_owned());
        }
    }
    portable_reason()
}

/// Whether this is a Linux that denies unprivileged user namespaces.
pub(crate) fn namespaces_refused() -> bool {
    let setting = |path: &str| std::fs::read_to_string(Path::new("/proc/sys").join(path)).unwrap_or_default();
    std::env::var_os(REFUSED_VARIABLE).is_some()
        || setting("kernel/apparmor_restrict_unprivileged_userns").trim() == "1"
        || setting("user/max_user_namespaces").trim() == "0"
}

/// The `lab` subcommand: runs this executable with `arguments` inside a new lab.
pub(crate) fn enter(isolate: bool, scratch: &Path, arguments: &[OsString]) -> Result<i32> {
    let mut body = Command::new(std::env::current_exe()?);
    body.args(arguments);
    init::run(isolate, scratch, body)
}

impl Briefing {
    /// The owner's briefing, if this process is a cell inside its lab.
    pub fn received() -> Option<Self> {
        serde_json::from_str(&std::env::var(BRIEFING_VARIABLE).ok()?).ok()
    }

    /// For a hidden subcommand: the briefing, and what the owner put in [`Launch::job`].
    pub fn with_job<T: serde::de::DeserializeOwned>() -> Result<(Self, T)> {
        let briefing = Self::received().context("this subcommand is for Crosswire's own use")?;
        let job = serde_json::from_slice(&std::fs::read(briefing.evidence.join(JOB_FILE))?)?;
        Ok((briefing, job))
    }

    /// Runs `body`, reports to the owner and exits. A panic has the verdict `on_panic`.
    pub fn perform(self, on_panic: Verdict, body: impl AsyncFnOnce(&Lab) -> Result<()>) -> ! {
        let evidence = Folder::reopen(&self.evidence);
        let report = || -> Result<()> {
            let journal = Journal::create(evidence.clone())?;
            let ending = super::block_on(async {
                let lab = Lab::new(self, journal, false)?;
                let judged = AssertUnwindSafe(async {
                    lab.raise_network().await?;
                    body(&lab).await
                })
                .catch_unwind()
                .map(|outcome| {
                    outcome.unwrap_or_else(|panic| {
                        let text = panic
                            .downcast_ref::<String>()
                            .map(String::as_str)
                            .or(panic.downcast_ref::<&str>().copied());
                        Err(on_panic.because(format!("panicked: {}", text.unwrap_or("no message"))))
                    })
                });
                let outcome = lab.unless_alarmed(judged).await.and_then(|outcome| outcome);
                anyhow::Ok(conclude(&lab, outcome))
            })??;
            evidence.write(ENDING_FILE, &serde_json::to_vec(&ending)?)
        };
        if let Err(error) = report() {
            let _ = writeln!(std::io::stderr(), "{error:#}");
        }
        std::process::exit(0)
    }
}

/// Ends the journal, and takes the result that the lab has gathered.
fn conclude(lab: &Lab, outcome: Result<()>) -> Ending {
    // A clock that was not followed voids even a verdict that was reached.
    let obstacle = lab.clock().obstacle().or_else(|| outcome.as_ref().err()?.downcast_ref::<Obstacle>().cloned());
    if let Some(obstacle) = obstacle {
        return Ending::Stopped(obstacle);
    }
    let mut result = lab.record(|result| {
        let lasting =
            CellResult { tools: result.tools.clone(), real_time: result.real_time.clone(), ..CellResult::default() };
        std::mem::replace(result, lasting)
    });
    match outcome {
        Ok(()) => result.verdict = Verdict::Pass,
        Err(error) => (result.verdict, result.reason) = (Verdict::of(&error), format!("{error:#}")),
    }
    if !result.verdict.is_acceptable() {
        result.notes.append(&mut result.hints);
    }
    let verdict = result.verdict.to_string().to_uppercase();
    let last_line = [verdict.as_str(), &result.reason, &result.closing];
    let closed =
        lab.journal().close(&last_line.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "));
    Ending::Judged(Box::new(closed.map_or_else(|error| unproved(format!("{error:#}")), |()| result)))
}

impl Lab {
    /// Runs one of the cells that share this lab, with evidence and a verdict of its own.
    /// An error means that the lab itself can't go on.
    pub(crate) async fn part(&self, name: &str, body: impl Future<Output = Result<()>>) -> Result<()> {
        self.unless_alarmed(tokio::task::yield_now()).await?;
        let (own, started) = (&self.0.briefing.evidence, Instant::now());
        let evidence = Folder::fresh(&own.with_file_name(file_name(name)))?;
        self.journal().move_to(evidence.clone())?;
        let ending = conclude(self, body.await);
        self.journal().move_to(Folder::reopen(own))?;
        match ending {
            Ending::Stopped(obstacle) => Err(obstacle.into()),
            Ending::Judged(result) => {
                let result = CellResult { wall_ms: started.elapsed().as_millis() as u64, ..*result };
                evidence.write(RESULT_FILE, &serde_json::to_vec_pretty(&result)?)
            }
        }
    }
}

/// Resolves once this process's parent has died. No portable event tells of that.
pub(crate) async fn orphaned() {
    let parent = std::os::unix::process::parent_id();
    while std::os::unix::process::parent_id() == parent {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
