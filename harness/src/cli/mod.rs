//! The `crosswire` command: its arguments, and which code each subcommand runs.
//!
//! It prints through anstream, whose macros ignore a closed pipe: a run must outlive `| head`.

mod chaos;
mod doctor;
mod init;
#[cfg(any(feature = "webrtc", feature = "moq"))]
mod matrix;
mod runner;

use std::ffi::OsString;
use std::path::PathBuf;

use anstream::{eprintln, println};
use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::lab::audit::audit;
use crate::lab::{self, launch};
use crate::report;
use crate::tools::Tool;

/// Tests real-time software with native peers, real browsers, real servers and bad networks.
#[derive(Parser)]
#[command(
    name = "crosswire",
    version,
    after_help = "Examples:
  crosswire init && crosswire chaos     break a tiny web app, then make it yours
  crosswire matrix                      webrtc-rs against Chromium
  crosswire doctor                      see what this machine can do"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a suite of native peers and browsers against each other.
    #[cfg(any(feature = "webrtc", feature = "moq"))]
    Matrix(matrix::Matrix),
    /// Break a web app the way phones do, and see whether its devices still agree.
    Chaos(chaos::Chaos),
    /// Run the steps of a replay file again.
    Replay(chaos::ReplayFile),
    /// Write a config, hooks and a tiny app into this folder. Nothing is overwritten.
    Init,
    /// Check the browser, namespaces, the clock and the helpers, and say how to mend them.
    Doctor,
    /// Merge the results of several shards. Fails if one is missing, or a cell ran twice.
    #[command(after_help = "Example:\n  crosswire report shard-1 shard-2 shard-3")]
    Report {
        /// The shards' output folders.
        #[arg(required = true, value_name = "DIR")]
        folders: Vec<PathBuf>,
        /// Where the merged results go.
        #[arg(long, default_value = "crosswire-out", value_name = "DIR")]
        out: PathBuf,
    },
    /// Run a reference client for Signal Fish. It prints one JSON event on each line.
    #[cfg(feature = "webrtc")]
    Peer(Box<crate::session::Flags>),
    /// Run a built-in WebRTC stack as a program that speaks the engine protocol.
    #[cfg(feature = "webrtc")]
    Engine {
        name: crate::engine::BuiltIn,
        /// Have Chromium gather loopback candidates.
        #[arg(long)]
        loopback: bool,
    },
    /// Run a reference publisher or listener for Media over QUIC audio.
    #[cfg(feature = "moq")]
    Audio(Box<crate::audio::Flags>),
    /// Run the built-in moq-relay, with the arguments after `--`.
    #[cfg(feature = "moq")]
    MoqRelay {
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    /// Find and remove the processes and folders that finished runs have left.
    Audit,
    /// Fetch a tool into the cache if need be, and print its path.
    Tool { tool: Tool },
    /// Print a JSON Schema.
    Schema { of: Schema },
    /// Print a shell's completions.
    #[command(after_help = "Example:\n  source <(crosswire completions bash)")]
    Completions { shell: clap_complete::Shell },

    /// The first process of a lab.
    #[command(hide = true)]
    Lab {
        #[arg(long)]
        isolate: bool,
        scratch: PathBuf,
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    /// One chaos run, inside its lab.
    #[command(hide = true)]
    ChaosCell,
    /// One cell of the matrix, inside its lab.
    #[cfg(any(feature = "webrtc", feature = "moq"))]
    #[command(hide = true)]
    MatrixCell,
    /// One of the doctor's checks, inside its lab.
    #[command(hide = true)]
    DoctorCell,
    /// For xtask: install a folder's npm packages.
    #[command(hide = true)]
    NpmInstall { folder: PathBuf },
    /// For xtask: empty the output folder before the tests.
    #[command(hide = true)]
    Begin { out: PathBuf },
    /// For xtask: audit, and write the results that the tests left.
    #[command(hide = true)]
    Finish {
        out: PathBuf,
        #[arg(long, value_parser = runner::parse_partition)]
        partition: Option<(usize, usize)>,
        #[arg(long)]
        tests_failed: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Schema {
    /// crosswire.toml.
    Config,
    /// The lines of the engine protocol.
    #[cfg(feature = "webrtc")]
    Engine,
}

/// Runs the command with `arguments`, which don't include its name. Returns the exit code.
pub fn main(arguments: impl Iterator<Item = OsString>) -> i32 {
    let command = Arguments::parse_from(["crosswire".into()].into_iter().chain(arguments)).command;
    run(command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        if error.is::<Usage>() { 2 } else { 3 }
    })
}

/// Marks an error as the user's to fix before anything can run.
#[derive(Debug)]
struct Usage(String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

impl Usage {
    fn from(error: anyhow::Error) -> anyhow::Error {
        Self(format!("{error:#}")).into()
    }
}

fn run(command: Command) -> Result<i32> {
    match command {
        #[cfg(any(feature = "webrtc", feature = "moq"))]
        Command::Matrix(matrix) => lab::block_on(matrix.run())?,
        #[cfg(any(feature = "webrtc", feature = "moq"))]
        Command::MatrixCell => matrix::perform(),
        Command::NpmInstall { folder } => crate::tools::npm_install(&folder).map(|()| 0),
        Command::Chaos(chaos) => lab::block_on(chaos.run())?,
        Command::Replay(replay) => lab::block_on(replay.run())?,
        Command::Init => init::run(),
        Command::Doctor => lab::block_on(doctor::run())?,
        Command::DoctorCell => doctor::perform(),
        Command::Report { folders, out } => lab::block_on(runner::merge(&folders, &out))?,
        Command::Schema { of } => {
            let schema = match of {
                Schema::Config => schemars::schema_for!(crate::config::Config),
                #[cfg(feature = "webrtc")]
                Schema::Engine => schemars::schema_for!(crate::engine::Line),
            };
            println!("{:#}", schema.as_value());
            Ok(0)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "crosswire", &mut script);
            println!("{}", String::from_utf8(script)?.trim_end());
            Ok(0)
        }
        Command::ChaosCell => crate::chaos::batch::perform(),
        #[cfg(feature = "webrtc")]
        Command::Peer(flags) => lab::block_on(crate::session::peer::run(*flags)),
        #[cfg(feature = "webrtc")]
        Command::Engine { name, loopback } => lab::block_on(crate::engine::serve::run(name, loopback))?,
        #[cfg(feature = "moq")]
        Command::Audio(flags) => lab::block_on(crate::audio::peer::run(*flags)),
        #[cfg(feature = "moq")]
        Command::MoqRelay { arguments } => crate::audio::relay::main(arguments),
        Command::Audit => {
            let leaks = audit()?;
            leaks.iter().for_each(|leak| println!("{leak}"));
            println!("{} leaks", leaks.len());
            Ok(i32::from(!leaks.is_empty()))
        }
        Command::Tool { tool } => {
            println!("{}", tool.provide()?.path.display());
            Ok(0)
        }
        Command::Lab { isolate, scratch, arguments } => launch::enter(isolate, &scratch, &arguments),
        Command::Begin { out } => report::clear(&out).map(|()| 0),
        Command::Finish { out, partition, tests_failed } => runner::finish_tests(&out, partition, tests_failed),
    }
}

/// A command as it would be typed.
fn shell_words(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}
