//! The cell's half of a launch, inside the lab: runs the body, and reports how it ended.

use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::time::Instant;

use anyhow::{Result, bail};
use futures_util::FutureExt;

use super::briefing::{Briefing, ENDING_FILE, Ending};
use super::handle::{Lab, block_on};
use super::machine_ports::MissingPorts;
use crate::journal::{CellResult, Folder, Journal, RESULT_FILE, Suspect, Verdict, file_name};
use crate::tools::MissingTool;

impl Briefing {
    /// Runs `body`, reports to the owner and exits. A panic has the verdict `on_panic`.
    pub fn perform(self, on_panic: Verdict, body: impl AsyncFnOnce(&Lab) -> Result<()>) -> ! {
        let evidence = Folder::reopen(&self.evidence);
        let report = || -> Result<()> {
            let lab = Lab::new(self, Journal::create(evidence.clone())?, false);
            let run = AssertUnwindSafe(async {
                lab.network().bring_up().await?;
                body(&lab).await
            });
            let judged = run.catch_unwind().map(|outcome| {
                outcome.unwrap_or_else(|panic| {
                    let text =
                        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                    Err(on_panic.because(format!("panicked: {}", text.unwrap_or("no message"))))
                })
            });
            let ending =
                block_on(lab.sandbox().unless_alarmed(judged).map(|outcome| conclude(&lab, outcome.flatten())))?;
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
    if let Some(reason) = lab.clock().escape() {
        return Ending::NeedsRealTime(reason);
    }
    if let Some(memo) = lab.next_memo().get() {
        return Ending::Again(memo.clone());
    }
    if let Some(MissingTool(tool)) = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref) {
        return Ending::Lacks(*tool);
    }
    if let Some(MissingPorts(ports)) = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref) {
        return Ending::NeedsPorts(ports.clone());
    }
    let mut result = lab.record(|result| {
        let lasting =
            CellResult { tools: result.tools.clone(), real_time: result.real_time.clone(), ..CellResult::default() };
        std::mem::replace(result, lasting)
    });
    result.verdict = Verdict::Pass;
    if let Err(error) = outcome {
        (result.verdict, result.reason) = (Verdict::of(&error), format!("{error:#}"));
        result.suspects = Suspect::all_of(&error).into();
    }
    if !result.verdict.is_acceptable() {
        result.notes.append(&mut result.hints);
    }
    let verdict = result.verdict.to_string().to_uppercase();
    let last_line = [verdict.as_str(), &result.reason, &result.closing];
    let closed =
        lab.journal().close(&last_line.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "));
    let result = Box::new(closed.map_or_else(|error| CellResult::error(format!("{error:#}")), |()| result));
    match lab.doubt().get() {
        Some(memo) => Ending::InDoubt(result, memo.clone()),
        None => Ending::Judged(result),
    }
}

impl Lab {
    /// Runs one of the cells that share this lab, with evidence and a verdict of its own.
    /// An error means that the lab itself can't go on.
    pub(crate) async fn part(&self, name: &str, body: impl Future<Output = Result<()>>) -> Result<()> {
        self.sandbox().unless_alarmed(tokio::task::yield_now()).await?;
        let (own, started) = (&self.briefing().evidence, Instant::now());
        let evidence = Folder::reopen(&own.with_file_name(file_name(name)));
        self.journal().move_to(evidence.clone())?;
        let ending = conclude(self, body.await);
        self.journal().move_to(Folder::reopen(own))?;
        match ending {
            Ending::Lacks(tool) => Err(MissingTool(tool).into()),
            Ending::NeedsPorts(ports) => Err(MissingPorts(ports).into()),
            Ending::NeedsRealTime(reason) | Ending::Again(reason) | Ending::InDoubt(_, reason) => bail!(reason),
            Ending::Judged(result) => {
                let result = CellResult { wall_ms: started.elapsed().as_millis() as u64, ..*result };
                evidence.write(RESULT_FILE, &serde_json::to_vec_pretty(&result)?)
            }
        }
    }
}
