//! The session suite: each case, for each client under test.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::selection::Selection;
use crate::config::KnownFailure;
use crate::lab::Lab;
use crate::lab::Launch;
use crate::session::{Client, cases};

#[derive(Serialize, Deserialize)]
pub(super) struct SessionJob {
    name: String,
    case: String,
    client: String,
    subject: Client,
}

pub(super) fn launches(selection: &Selection) -> Result<Vec<Launch>> {
    let built_in = [("native", Client::Native), ("browser", Client::Browser)];
    let own = |member: &crate::config::Member| Client::Program(member.command.iter().map(Into::into).collect());
    let clients = selection.members(&built_in, &["browser"], &selection.config.clients, own)?;
    let mut launches = Vec::new();
    for case in selection.cases(&cases::CASES)? {
        for (name, subject) in &clients {
            let cell = selection.cell(
                format!("session-{case}-{name}"),
                true,
                ["session", case, name],
                &["--case", case, "--engines", name],
            );
            let job = SessionJob {
                name: cell.name.clone(),
                case: case.into(),
                client: name.clone(),
                subject: subject.clone(),
            };
            launches.push(selection.with_job(cell, job)?);
        }
    }
    Ok(launches)
}

impl SessionJob {
    pub async fn perform(self, lab: &Lab, known: &[KnownFailure]) -> Result<()> {
        cases::run(lab, &self.case, (&self.client, self.subject), (&self.name, known)).await
    }
}
