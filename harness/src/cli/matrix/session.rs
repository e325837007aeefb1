//! The session suite: each case, for each client under test.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Selection;
use crate::config::KnownFailure;
use crate::lab::Lab;
use crate::lab::launch::Launch;
use crate::session::{Client, cases};

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    name: String,
    case: String,
    subject: Client,
}

pub(super) fn launches(selection: &Selection) -> Result<Vec<Launch>> {
    let built_in = [("native", Client::Native), ("browser", Client::Browser)];
    let own = |member: &crate::config::Member| Client::Program(member.command.iter().map(Into::into).collect());
    let clients = selection.members(&built_in, &["browser"], &selection.config.clients, own)?;
    let mut launches = Vec::new();
    for case in selection.cases(&cases::NAMES)? {
        for (name, subject) in &clients {
            let cell = selection.cell(
                format!("session-{case}-{name}"),
                true,
                ["session", case, name],
                &["--case", case, "--engines", name],
            );
            let job = Job { name: cell.name.clone(), case: case.into(), subject: subject.clone() };
            launches.push(selection.with_job(cell, super::Job::Session(job))?);
        }
    }
    Ok(launches)
}

impl Job {
    pub async fn perform(self, lab: &Lab, known: &[KnownFailure]) -> Result<()> {
        lab.allow_for_known_failures(&self.name, known, cases::run(lab, &self.case, self.subject).await)
    }
}
