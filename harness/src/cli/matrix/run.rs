//! Runs the cells of a selection, each through its suite.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::{Value, from_value};

#[cfg(feature = "moq")]
use super::audio;
use super::selection::{MatrixArguments, Selection, Suite};
#[cfg(feature = "webrtc")]
use super::{pairs, session};
use crate::cli::runner::Runner;
use crate::cli::usage_error::Usage;
use crate::config::{Config, KnownFailure};
use crate::journal::Verdict;
use crate::lab::Briefing;

impl MatrixArguments {
    pub async fn run(self) -> Result<i32> {
        let file = self.common.config_file();
        let config = if self.common.config.is_some() || file.exists() {
            Config::load(file).map_err(Usage::from)?
        } else {
            Config::default()
        };
        let selection = Selection { matrix: self, config };
        let MatrixArguments { suite, network, common, sharing, .. } = &selection.matrix;
        ensure!(
            network.is_empty() || ["channels", "media"].contains(&&*selection.suite_name()),
            Usage("--network is for the channels and media suites".into())
        );
        let launches = match suite {
            #[cfg(feature = "webrtc")]
            Suite::Channels | Suite::Media => pairs::launches(&selection)?,
            #[cfg(feature = "webrtc")]
            Suite::Session => sharing.share(session::launches(&selection)?)?,
            #[cfg(feature = "moq")]
            Suite::Audio => sharing.share(audio::launches(&selection)?)?,
        };
        let mut runner = Runner::new(&common.out)?;
        runner.run_all(launches, sharing.jobs(), |_| {}).await;
        runner.finish(sharing.shard(&selection.suite_name()))
    }
}

/// The other half, inside the lab.
pub(crate) fn perform() -> Result<i32> {
    let (briefing, (suite, job, known, folder)) = Briefing::with_job::<(Suite, Value, Vec<KnownFailure>, PathBuf)>()?;
    briefing.perform(Verdict::Error, async |lab| {
        lab.programs_folder().get_or_init(|| folder);
        match suite {
            #[cfg(feature = "webrtc")]
            Suite::Channels | Suite::Media => from_value::<pairs::PairsJob>(job)?.perform(lab, &known).await,
            #[cfg(feature = "webrtc")]
            Suite::Session => from_value::<session::SessionJob>(job)?.perform(lab, &known).await,
            #[cfg(feature = "moq")]
            Suite::Audio => from_value::<audio::AudioJob>(job)?.perform(lab, &known).await,
        }
    })
}
