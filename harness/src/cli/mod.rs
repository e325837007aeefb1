//! The `crosswire` command: its arguments, and which code each subcommand runs.

mod chaos;
#[cfg(feature = "webrtc")]
mod matrix;
mod runner;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::lab::audit::audit;
use crate::lab::{self, launch};
use crate::report;
use crate::tools::Tool;

/// Tests real-time software with native peers, real browsers, real servers and bad networks.
#[derive(Parser)]
#[command(name = "crosswire", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a suite of native peers and browsers against each other.
    #[cfg(feature = "webrtc")]
    Matrix(matrix::Matrix),
    /// Break a web app the way phones do, and see whether its devices still agree.
    Chaos(chaos::Chaos),
    /// Run the steps of a replay file again.
    Replay(chaos::ReplayFile),
    /// Run a reference client for Signal Fish. It prints one JSON event on each line.
    #[cfg(feature = "webrtc")]
    Peer(Box<crate::session::Flags>),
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
    #[cfg(feature = "webrtc")]
    #[command(hide = true)]
    MatrixCell,
    /// For xtask: install a folder's npm packages.
    #[command(hide = true)]
    NpmInstall { folder: PathBuf },
    /// For xtask: empty the output folder before the tests.
    #[command(hide = true)]
    Begin { out: PathBuf },
    /// For xtask: audit, and write the results that the tests left.
    #[command(hide = true)]
    Finish { out: PathBuf },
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
        #[cfg(feature = "webrtc")]
        Command::Matrix(matrix) => lab::block_on(matrix.run())?,
        #[cfg(feature = "webrtc")]
        Command::MatrixCell => matrix::perform(),
        Command::NpmInstall { folder } => crate::tools::npm_install(&folder).map(|()| 0),
        Command::Chaos(chaos) => lab::block_on(chaos.run())?,
        Command::Replay(replay) => lab::block_on(replay.run())?,
        Command::ChaosCell => crate::chaos::batch::perform(),
        #[cfg(feature = "webrtc")]
        Command::Peer(flags) => lab::block_on(crate::session::peer::run(*flags)),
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
        Command::Finish { out } => {
            let cells = report::collect(&out)?;
            let remarkable = cells.iter().filter(|cell| cell.verdict != crate::Verdict::Pass);
            remarkable.for_each(|cell| println!("{}", report::cell_line(cell)));
            runner::finish(cells, &out)
        }
    }
}

/// A command as it would be typed.
fn shell_words(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}
