//! A program from the cache or the machine, and how to run it.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// A program that is ready to run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    /// The executable.
    pub path: PathBuf,
    /// The version that it reports.
    pub version: String,
    /// Where it came from, if it is not the pinned build.
    pub origin: Option<String>,
    /// Folders of shared libraries that the machine lacks.
    pub(super) libraries: Vec<PathBuf>,
}

impl Program {
    /// A command that runs the program with the libraries that it needs.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        self.lend_libraries_to(&mut command);
        command
    }

    /// For Node: a command that can import TypeScript, through the loader `tsx`.
    pub(crate) fn command_with_loader(&self, tsx: &Self) -> Result<Command> {
        let loader = url::Url::from_file_path(&tsx.path).ok().context("the cache has no absolute path")?;
        let mut command = self.command();
        command.args(["--import", loader.as_str()]).env("NO_COLOR", "1").env("FORCE_COLOR", "0");
        Ok(command)
    }

    /// Lets `command` find this program, and those beside it, by name.
    pub(crate) fn put_within_reach_of(&self, command: &mut Command) {
        prepend_paths(command, "PATH", &[self.path.with_file_name("")]);
        self.lend_libraries_to(command);
    }

    fn lend_libraries_to(&self, command: &mut Command) {
        if !self.libraries.is_empty() {
            prepend_paths(command, "LD_LIBRARY_PATH", &self.libraries);
        }
    }

    /// Checks that `path` runs, by asking for its version.
    pub(super) fn probe(path: PathBuf, libraries: Vec<PathBuf>) -> Result<Self> {
        let mut program = Self { path, libraries, ..Self::default() };
        let odd_ones = [("ip", "-V"), ("go", "version"), ("dyn_erl", "-version"), ("janus", "--help")];
        let flag = odd_ones.iter().find(|(name, _)| program.path.ends_with(name)).map_or("--version", |(_, flag)| flag);
        let output = run(program.command().arg(flag))?;
        let mut words = output.split(|c: char| !c.is_ascii_digit() && c != '.');
        program.version = words.find(|word| word.len() > 2 && word.contains('.')).unwrap_or("unknown").into();
        Ok(program)
    }
}

/// Puts `folders` at the front of the search path that `command` gets in `variable`.
pub(super) fn prepend_paths(command: &mut Command, variable: &str, folders: &[PathBuf]) {
    let given = command.get_envs().find(|(name, _)| *name == variable).map(|(_, value)| value.map(Into::into));
    let inherited = given.unwrap_or_else(|| std::env::var_os(variable)).unwrap_or_default();
    let inherited = std::env::split_paths(&inherited).filter(|folder| !folder.as_os_str().is_empty());
    command.env(variable, std::env::join_paths(folders.iter().cloned().chain(inherited)).unwrap_or_default());
}

/// Runs a short set-up command and returns its stdout.
pub(super) fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("can't run {name}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = stderr.lines().collect();
    let tail = lines[lines.len().saturating_sub(12)..].join("\n");
    ensure!(output.status.success(), "{name} ended with {}: {tail}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
