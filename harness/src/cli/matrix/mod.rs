//! `crosswire matrix`: which cells a selection stands for. Each suite has a file here.

#[cfg(feature = "moq")]
mod audio;
#[cfg(feature = "webrtc")]
mod channels;
#[cfg(feature = "webrtc")]
mod session;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::runner::{Common, Runner, Sharing};
use super::{Usage, shell_words};
use crate::config::{Config, KnownFailure, Member};
use crate::journal::{Place, Verdict};
use crate::lab::launch::{Briefing, Launch};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    /// Data channels between WebRTC stacks.
    #[cfg(feature = "webrtc")]
    Channels,
    /// Rooms on a Signal Fish server.
    #[cfg(feature = "webrtc")]
    Session,
    /// Opus over Media over QUIC.
    #[cfg(feature = "moq")]
    Audio,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  crosswire matrix
  crosswire matrix --engines all --network all
  crosswire matrix --engines mine,chromium --case sizes --network symmetric-nat
  crosswire matrix --suite audio --case stereo")]
pub(super) struct Matrix {
    /// Which suite to run.
    #[arg(long, ignore_case = true, value_enum, default_value_t = Suite::value_variants()[0])]
    suite: Suite,
    /// Who takes part, or `all` [default for channels: webrtc-rs, chromium and the config's].
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    engines: Vec<String>,
    /// Run only these cases.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    case: Vec<String>,
    /// For channels: lan, lossy, ipv6, cone-nat, symmetric-nat, udp-blocked or all [default: lan].
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    network: Vec<String>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    sharing: Sharing,
}

/// What one lab is to do.
#[derive(Serialize, Deserialize)]
enum Job {
    #[cfg(feature = "webrtc")]
    Channels(channels::Job),
    #[cfg(feature = "webrtc")]
    Session(session::Job),
    #[cfg(feature = "moq")]
    Audio(audio::Job),
}

/// A selection with its config, from which each suite makes its launches.
struct Selection {
    matrix: Matrix,
    config: Config,
}

impl Matrix {
    pub async fn run(self) -> Result<i32> {
        let file = self.common.config_file();
        let config = if self.common.config.is_some() || file.exists() {
            Config::load(file).map_err(Usage::from)?
        } else {
            Config::default()
        };
        let selection = Selection { matrix: self, config };
        let Matrix { suite, network, common, sharing, .. } = &selection.matrix;
        ensure!(
            network.is_empty() || selection.suite_name() == "channels",
            Usage("--network is for the channels suite".into())
        );
        let launches = match suite {
            #[cfg(feature = "webrtc")]
            Suite::Channels => channels::launches(&selection)?,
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

impl Selection {
    fn suite_name(&self) -> String {
        self.matrix.suite.to_possible_value().expect("none is hidden").get_name().into()
    }

    fn cases<'a>(&self, known: &[&'a str]) -> Result<Vec<&'a str>> {
        choose("case", &self.matrix.case, known, known)
    }

    /// The chosen ones of the `built_in` members and the user's `own`. `defaults` are of the built-in ones.
    fn members<T: Clone>(
        &self,
        built_in: &[(&str, T)],
        defaults: &[&str],
        own: &[Member],
        make: impl Fn(&Member) -> T,
    ) -> Result<Vec<(String, T)>> {
        let mut all: Vec<(String, T)> =
            built_in.iter().map(|(name, member)| (name.to_string(), member.clone())).collect();
        for member in own {
            let is_free = member.name != "all" && !all.iter().any(|(name, _)| name.eq_ignore_ascii_case(&member.name));
            ensure!(
                is_free,
                Usage(format!("{}: the name {:?} is taken; choose another", self.config.file.display(), member.name))
            );
            all.push((member.name.clone(), make(member)));
        }
        let names: Vec<_> = all.iter().map(|(name, _)| name.as_str()).collect();
        let chosen = choose("engine", &self.matrix.engines, &names, &[defaults, &names[built_in.len()..]].concat())?;
        Ok(all.iter().filter(|(name, _)| chosen.contains(&name.as_str())).cloned().collect())
    }

    /// A cell, with the command that runs it and its few neighbours again.
    fn cell(&self, name: String, has_browser: bool, [title, row, column]: [&str; 3], flags: &[&str]) -> Launch {
        let mut words: Vec<String> = ["crosswire", "matrix", "--suite", &self.suite_name()]
            .iter()
            .chain(flags)
            .map(|word| word.to_string())
            .collect();
        words.extend(self.matrix.common.config_flags());
        Launch {
            name,
            axis: if has_browser { "browser" } else { "native" }.into(),
            out: self.matrix.common.out.clone(),
            rerun: Some(shell_words(&words)),
            grid: Some(Place { title: title.into(), row: row.into(), column: column.into() }),
            ..Launch::default()
        }
    }

    fn with_job(&self, cell: Launch, job: Job) -> Result<Launch> {
        let job = serde_json::to_vec(&(job, &self.config.known_failures, std::path::absolute(self.config.folder())?))?;
        let Launch { arguments, job, .. } = Launch::of_command("matrix-cell", job);
        Ok(Launch { arguments, job, ..cell })
    }
}

/// The value of `--engines` that has these two.
fn both(first: &str, second: &str) -> String {
    if first == second { first.into() } else { format!("{first},{second}") }
}

/// Those of `known` that `wanted` names, in their own order.
fn choose<'a>(kind: &str, wanted: &[String], known: &[&'a str], defaults: &[&'a str]) -> Result<Vec<&'a str>> {
    let means = |name: &String, known: &str| [known, "all"].iter().any(|word| word.eq_ignore_ascii_case(name.trim()));
    if let Some(name) = wanted.iter().find(|name| !known.iter().any(|known| means(name, known))) {
        return Err(Usage(format!("there is no {kind} {name:?}; choose from {}", known.join(", "))).into());
    }
    let chosen = known.iter().copied().filter(|known| wanted.iter().any(|name| means(name, known)));
    Ok(if wanted.is_empty() { defaults.into() } else { chosen.collect() })
}

/// The other half, inside the lab.
pub(super) fn perform() -> Result<i32> {
    let (briefing, (job, known, folder)) = Briefing::with_job::<(Job, Vec<KnownFailure>, std::path::PathBuf)>()?;
    briefing.perform(Verdict::Error, async |lab| {
        lab.run_programs_in(folder);
        match job {
            #[cfg(feature = "webrtc")]
            Job::Channels(job) => job.perform(lab, &known).await,
            #[cfg(feature = "webrtc")]
            Job::Session(job) => job.perform(lab, &known).await,
            #[cfg(feature = "moq")]
            Job::Audio(job) => job.perform(lab, &known).await,
        }
    })
}
