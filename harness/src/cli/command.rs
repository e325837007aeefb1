//! The command's arguments, and which code each subcommand runs.

use std::ffi::OsString;
use std::path::PathBuf;

use anstream::{eprintln, println};
use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

#[cfg(any(feature = "webrtc", feature = "moq"))]
use super::matrix;
use super::usage_error::Usage;
use super::{chaos, doctor, init, runner, test_run};
use crate::lab;
use crate::sandbox::{self, audit};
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
    command: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Run a suite of native peers and browsers against each other.
    #[cfg(any(feature = "webrtc", feature = "moq"))]
    Matrix(matrix::MatrixArguments),
    /// Break a web app the way phones do, and see whether its devices still agree.
    Chaos(chaos::ChaosArguments),
    /// Run the steps of a replay file again.
    Replay(chaos::ReplayArguments),
    /// Write a config and a driver for the app in this folder, or a tiny app if there is none. Nothing is overwritten.
    Init,
    /// Check the browser, namespaces, the clock and the helpers, and call each of the app's hooks once.
    Doctor(runner::RunOptions),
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
    Peer(Box<crate::session::PeerFlags>),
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
    Audio(Box<crate::audio::AudioFlags>),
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
        portable: bool,
        #[command(flatten)]
        layout: sandbox::namespaces::Layout,
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    /// The process that keeps a lab's shared clock.
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Tracer,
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
    /// For xtask: install a folder's Python packages.
    #[command(hide = true)]
    PipInstall { folder: PathBuf },
    /// For xtask: run nextest, audit, and write the results that the tests left.
    #[command(hide = true)]
    RunTests(test_run::TestRun),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Schema {
    /// crosswire.toml.
    Config,
    /// The lines of the engine protocol.
    #[cfg(feature = "webrtc")]
    Engine,
}

/// The `main` of the `crosswire` command. Returns the exit code.
pub fn main() -> i32 {
    sandbox::skip_the_mark();
    run(std::env::args_os().skip(1))
}

/// Runs the command with `arguments`, which don't include its name. Returns the exit code.
pub(crate) fn run(arguments: impl Iterator<Item = OsString>) -> i32 {
    let command = Arguments::parse_from(["crosswire".into()].into_iter().chain(arguments)).command;
    dispatch(command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        if error.is::<Usage>() { 2 } else { 3 }
    })
}

fn dispatch(command: Task) -> Result<i32> {
    match command {
        #[cfg(any(feature = "webrtc", feature = "moq"))]
        Task::Matrix(matrix) => lab::block_on(matrix.run())?,
        #[cfg(any(feature = "webrtc", feature = "moq"))]
        Task::MatrixCell => matrix::perform(),
        Task::NpmInstall { folder } => crate::tools::npm_install(&folder).map(|()| 0),
        Task::PipInstall { folder } => crate::tools::pip_install(&folder).map(|_| 0),
        Task::Chaos(chaos) => lab::block_on(chaos.run())?,
        Task::Replay(replay) => lab::block_on(replay.run())?,
        Task::Init => init::run(),
        Task::Doctor(options) => lab::block_on(doctor::run(options))?,
        Task::DoctorCell => doctor::perform(),
        Task::Report { folders, out } => lab::block_on(runner::merge(&folders, &out))?,
        Task::Schema { of } => {
            let schema = match of {
                Schema::Config => schemars::schema_for!(crate::config::Config),
                #[cfg(feature = "webrtc")]
                Schema::Engine => schemars::schema_for!(crate::engine::Line),
            };
            println!("{:#}", schema.as_value());
            Ok(0)
        }
        Task::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "crosswire", &mut script);
            println!("{}", String::from_utf8(script)?.trim_end());
            Ok(0)
        }
        Task::ChaosCell => crate::chaos::batch::perform(),
        #[cfg(feature = "webrtc")]
        Task::Peer(flags) => lab::block_on(crate::session::peer::run(*flags)),
        #[cfg(feature = "webrtc")]
        Task::Engine { name, loopback } => lab::block_on(crate::engine::serve::run(name, loopback))?,
        #[cfg(feature = "moq")]
        Task::Audio(flags) => lab::block_on(crate::audio::peer::run(*flags)),
        #[cfg(feature = "moq")]
        Task::MoqRelay { arguments } => crate::audio::relay::main(arguments),
        Task::Audit => {
            let leaks = audit()?;
            leaks.iter().for_each(|leak| println!("{leak}"));
            println!("{} leaks", leaks.len());
            Ok(i32::from(!leaks.is_empty()))
        }
        Task::Tool { tool } => {
            println!("{}", tool.provide_for_a_shell()?.display());
            Ok(0)
        }
        Task::Lab { portable, layout, arguments } => sandbox::init::run(portable, &layout, &arguments),
        #[cfg(target_os = "linux")]
        Task::Tracer => crate::clock::tracer::run(),
        Task::RunTests(tests) => tests.run(),
    }
}
