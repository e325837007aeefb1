//! The arguments of `crosswire matrix`, and the members and cases that they choose.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::Serialize;

use crate::cli::runner::{RunOptions, Sharing};
use crate::cli::usage_error::{Usage, shell_words};
use crate::config::{Config, Member};
use crate::journal::GridPlace;
use crate::lab::Launch;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, serde::Deserialize)]
pub(super) enum Suite {
    /// Data channels between WebRTC stacks.
    #[cfg(feature = "webrtc")]
    Channels,
    /// Audio and video between WebRTC stacks.
    #[cfg(feature = "webrtc")]
    Media,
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
pub(crate) struct MatrixArguments {
    /// Which suite to run.
    #[arg(long, ignore_case = true, value_enum, default_value_t = Suite::value_variants()[0])]
    pub(super) suite: Suite,
    /// Who takes part, or `all` [default: the config's own, with webrtc-rs and chromium for channels and media,
    /// browser for session, or native and chromium for audio].
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    engines: Vec<String>,
    /// Run only these cases.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    case: Vec<String>,
    /// For channels and media: lan, lossy, ipv6, cone-nat, symmetric-nat, udp-blocked or all [default: lan].
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) network: Vec<String>,
    #[command(flatten)]
    pub(super) common: RunOptions,
    #[command(flatten)]
    pub(super) sharing: Sharing,
}

/// A selection with its config, from which each suite makes its launches.
pub(super) struct Selection {
    pub(super) matrix: MatrixArguments,
    pub(super) config: Config,
}

impl Selection {
    pub fn suite_name(&self) -> String {
        self.matrix.suite.to_possible_value().expect("none is hidden").get_name().into()
    }

    pub fn cases<'a>(&self, known: &[&'a str]) -> Result<Vec<&'a str>> {
        choose("case", &self.matrix.case, known, known)
    }

    /// The chosen ones of the `built_in` members and the user's `own`. `defaults` are of the built-in ones.
    pub fn members<T: Clone>(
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
    pub fn cell(&self, name: String, has_browser: bool, [title, row, column]: [&str; 3], flags: &[&str]) -> Launch {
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
            grid: Some(GridPlace { title: title.into(), row: row.into(), column: column.into() }),
            ..Launch::default()
        }
    }

    pub fn with_job(&self, cell: Launch, job: impl Serialize) -> Result<Launch> {
        let job = serde_json::to_vec(&(
            self.matrix.suite,
            job,
            &self.config.known_failures,
            std::path::absolute(self.config.folder())?,
        ))?;
        let Launch { arguments, job, .. } = Launch::of_command("matrix-cell", job);
        Ok(Launch { arguments, job, project: self.config.working_folders(), ..cell })
    }
}

/// The value of `--engines` that has these two.
pub(super) fn both(first: &str, second: &str) -> String {
    if first == second { first.into() } else { format!("{first},{second}") }
}

/// Those of `known` that `wanted` names, in their own order.
pub(super) fn choose<'a>(
    kind: &str,
    wanted: &[String],
    known: &[&'a str],
    defaults: &[&'a str],
) -> Result<Vec<&'a str>> {
    let means = |name: &String, known: &str| [known, "all"].iter().any(|word| word.eq_ignore_ascii_case(name.trim()));
    if let Some(name) = wanted.iter().find(|name| !known.iter().any(|known| means(name, known))) {
        return Err(Usage(format!("there is no {kind} {name:?}; choose from {}", known.join(", "))).into());
    }
    let chosen = known.iter().copied().filter(|known| wanted.iter().any(|name| means(name, known)));
    Ok(if wanted.is_empty() { defaults.into() } else { chosen.collect() })
}
