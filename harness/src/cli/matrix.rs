//! `crosswire matrix`: which cells a selection stands for.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::runner::{Common, Runner, Sharing};
use super::{Usage, shell_words};
use crate::journal::Verdict;
use crate::lab::launch::{Briefing, Launch};
use crate::session;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Suite {
    /// Rooms on a Signal Fish server.
    Session,
}

#[derive(clap::Args)]
pub(super) struct Matrix {
    /// Which suite to run.
    #[arg(long, ignore_case = true)]
    suite: Suite,
    /// Run only these cases.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    case: Vec<String>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    sharing: Sharing,
}

/// One cell, as its lab is told of it.
#[derive(Serialize, Deserialize)]
enum Job {
    Session { case: String, subject: session::Client },
}

impl Matrix {
    pub async fn run(self) -> Result<i32> {
        let mut launches = Vec::new();
        for case in choose("case", &self.case, &session::cases::NAMES)? {
            let job = Job::Session { case: case.into(), subject: session::Client::Browser };
            let rerun = shell_words(&["crosswire", "matrix", "--suite", "session", "--case", case].map(String::from));
            launches.push(Launch {
                name: format!("session-{case}"),
                axis: "browser".into(),
                out: self.common.out.clone(),
                rerun: Some(rerun),
                ..Launch::of_command("matrix-cell", serde_json::to_vec(&job)?)
            });
        }
        let mut runner = Runner::new(&self.common.out)?;
        runner.run_all(self.sharing.share(launches)?, self.sharing.jobs(), |_| {}).await;
        runner.finish()
    }
}

/// Those of `known` that `wanted` names, in their own order; all of them if it names none.
fn choose<'a>(kind: &str, wanted: &[String], known: &[&'a str]) -> Result<Vec<&'a str>> {
    for name in wanted {
        let is_known = known.iter().any(|known| known.eq_ignore_ascii_case(name));
        ensure!(is_known, Usage(format!("there is no {kind} {name:?}; choose from {}", known.join(", "))));
    }
    Ok(known
        .iter()
        .copied()
        .filter(|known| wanted.is_empty() || wanted.iter().any(|name| known.eq_ignore_ascii_case(name)))
        .collect())
}

/// The other half, inside the lab.
pub(super) fn perform() -> Result<i32> {
    let briefing = Briefing::received().context("this subcommand is for Crosswire's own use")?;
    let job = briefing.job()?;
    briefing.perform(Verdict::Error, async |lab| match job {
        Job::Session { case, subject } => session::cases::run(lab, &case, subject).await,
    })
}
