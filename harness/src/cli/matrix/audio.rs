//! The audio suite: each case, for each publisher and listener.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::selection::Selection;
use crate::audio::{self, Peer};
use crate::config::{KnownFailure, Member};
use crate::lab::Lab;
use crate::lab::Launch;

#[derive(Serialize, Deserialize)]
pub(super) struct AudioJob {
    case: String,
    ends: [(String, Peer); 2],
}

pub(super) fn launches(selection: &Selection) -> Result<Vec<Launch>> {
    let built_in = [("native", Peer::Native), ("chromium", Peer::Chromium)];
    let own = |member: &Member| Peer::Program(member.command.iter().map(Into::into).collect());
    let peers = selection.members(&built_in, &["native", "chromium"], &selection.config.audio_peers, own)?;
    let mut launches = Vec::new();
    for case in selection.cases(&audio::CASES)? {
        let pairs = peers.iter().flat_map(|publisher| peers.iter().map(move |listener| (publisher, listener)));
        for ((from, publisher), (to, listener)) in pairs.filter(|(from, to)| audio::has_publisher(case) || from == to) {
            let (name, ends) = (
                format!("audio-{case}-{from}-to-{to}"),
                [(from.clone(), publisher.clone()), (to.clone(), listener.clone())],
            );
            let flags = ["--case", case, "--engines", &super::selection::both(from, to)];
            let cell = selection.cell(
                name,
                [publisher, listener].contains(&&Peer::Chromium),
                ["audio", case, &format!("{from} > {to}")],
                &flags,
            );
            launches.push(selection.with_job(cell, AudioJob { case: case.into(), ends })?);
        }
    }
    Ok(launches)
}

impl AudioJob {
    pub async fn perform(self, lab: &Lab, known: &[KnownFailure]) -> Result<()> {
        audio::run_as(lab, &self.case, self.ends.each_ref().map(|(name, peer)| (name.as_str(), peer)), known).await
    }
}
