//! Where each tool is looked for, in order.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use super::download::WrongHash;
use super::entry::{Entry, cache_root};
use super::pins::PINS;
use super::program::Program;
use super::tool::Tool;
use super::{apt, npm, progress};
use crate::journal::write_atomically;

const DEBIAN_SHELL: &str = "usr/lib/chromium/chromium-headless-shell";

impl Tool {
    /// The user's own build, the machine's where any will do, or an intact copy in the cache.
    /// It only reads, so it works inside a lab.
    pub(crate) fn find(self) -> Result<Option<Program>> {
        let entry = self.entry()?;
        Ok(self.own_build()?.or_else(|| on_this_machine(self)).or_else(|| entry.read()))
    }

    /// The program, fetched into the cache first if need be. Needs no root.
    pub(crate) fn provide(self) -> Result<Program> {
        match self.find()? {
            Some(program) => Ok(program),
            None => self.entry()?.fill(|folder| install(self, folder)),
        }
    }

    /// A path that runs the program with nothing else set: its own, or that of a script beside its entry in the cache.
    pub(crate) fn provide_for_a_shell(self) -> Result<PathBuf> {
        let program = self.provide()?;
        let command = program.command();
        let setting = |(name, value): (&OsStr, Option<&OsStr>)| {
            format!("{}={}", name.display(), value.unwrap_or_default().display())
        };
        let words = Vec::from_iter(command.get_envs().map(setting).chain([program.path.display().to_string()]));
        if words.len() == 1 {
            return Ok(program.path);
        }
        let script = format!("#!/bin/sh\nexec env {} \"$@\"\n", shlex::try_join(words.iter().map(String::as_str))?);
        let path = cache_root()?.join(self.name());
        if std::fs::read_to_string(&path).ok().as_ref() != Some(&script) {
            write_atomically(&path, script.as_bytes())?;
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755))?;
        }
        Ok(path)
    }

    fn entry(self) -> Result<Entry> {
        let version = self.pinned_version().unwrap_or("system");
        Ok(Entry::new(&cache_root()?, &format!("{}-{version}", self.name().trim_start_matches('@').replace('/', "-"))))
    }
}

/// Runs `npm ci` and any `build` script in `folder`, unless that was done for this lockfile.
///
/// Call it before a cell: a lab has no network. Processes may call it at the same time.
pub fn npm_install(folder: &Path) -> Result<()> {
    npm::install(folder, || Tool::Node.provide())
}

/// The machine's own copy, for the tools whose exact version does not decide a verdict.
fn on_this_machine(tool: Tool) -> Option<Program> {
    let unversioned = |path| Program { path, ..Program::default() };
    match tool {
        Tool::Chromium | Tool::SignalFish | Tool::MoqRelay | Tool::MoqLibrary | Tool::Tsx => None,
        Tool::Firefox
        | Tool::Coturn
        | Tool::Postgres
        | Tool::Redis
        | Tool::Go
        | Tool::Java
        | Tool::Erlang
        | Tool::Janus => None,
        // An ordinary user's PATH lacks the folders that these live in.
        Tool::Ip | Tool::Nft => which::which(tool.name())
            .or_else(|_| which::which_in(tool.name(), Some("/usr/sbin:/sbin"), "/"))
            .ok()
            .map(unversioned),
        Tool::Node | Tool::Nextest => {
            let program = Program::probe(which::which(tool.name()).ok()?, Vec::new()).ok()?;
            let numbers = |version: &str| version.split('.').flat_map(str::parse).collect::<Vec<u32>>();
            (numbers(&program.version) >= numbers(tool.pinned_version()?)).then_some(program)
        }
    }
}

/// Installs `tool` into the empty `folder`.
fn install(tool: Tool, folder: &Path) -> Result<Program> {
    let name = tool.name();
    match tool {
        Tool::Chromium => chromium(folder),
        Tool::MoqRelay => Err(anyhow!("moq-relay is built in: `crosswire moq-relay` runs it")),
        Tool::MoqLibrary => {
            moq_library(folder).context("can't bundle @moq/net, which needs Node.js and the npm registry")
        }
        Tool::Tsx => tsx(folder).context("can't install tsx, which needs Node.js and the npm registry"),
        Tool::Node => (PINS.node.fetch(folder))
            .and_then(|path| Program::probe(path, Vec::new()))
            .with_context(|| format!("no Node.js; put version {} or later on PATH", PINS.node.version)),
        Tool::Ip => from_apt("iproute2", &["bin/ip", "usr/bin/ip"], folder)
            .context("no `ip` command; install iproute2, or set CROSSWIRE_LAB=portable"),
        Tool::Nft => from_apt("nftables", &["usr/sbin/nft"], folder).context("no `nft` command; install nftables"),
        Tool::Postgres => from_apt("postgresql", &["usr/lib/postgresql/*/bin/postgres"], folder)
            .context("no PostgreSQL; put its programs on PATH"),
        Tool::Redis => {
            from_apt("redis-server", &["usr/bin/redis-server"], folder).context("no Redis; put `redis-server` on PATH")
        }
        Tool::Go => from_apt("golang-go", &["usr/lib/go-*/bin/go"], folder).context("no Go; put `go` on PATH"),
        Tool::Java => from_apt("default-jdk-headless", &["usr/lib/jvm/java-*/bin/java"], folder)
            .context("no Java; put `java` and `javac` on PATH"),
        Tool::Janus => from_apt("janus", &["usr/bin/janus"], folder).context("no Janus; put `janus` on PATH"),
        Tool::Erlang => erlang(folder).context("no Erlang; put `erl` on PATH"),
        Tool::Coturn => from_apt("coturn", &["usr/bin/turnserver"], folder)
            .or_else(|error| on_path("turnserver", error))
            .context("no coturn; install it"),
        Tool::Firefox => from_apt("firefox-esr", &["usr/lib/firefox-esr/firefox-esr"], folder)
            .or_else(|error| on_path("firefox", error))
            .context("no Firefox; install it, or name one in CROSSWIRE_FIREFOX"),
        Tool::SignalFish | Tool::Nextest => from_crates(name, folder).with_context(|| match tool.variable() {
            Some(variable) => format!("can't build {name}; fix the cause, or name your own build in {variable}"),
            None => format!("can't build {name}; fix the cause, or put it on PATH"),
        }),
    }
}

fn chromium(folder: &Path) -> Result<Program> {
    let mut tried = String::new();
    let mut passed_over = |source: &str, error: anyhow::Error| {
        progress::say(&format!("no browser from {source}: {error:#}"));
        tried += &format!("\n  {source}: {error:#}");
    };
    match chrome_for_testing(&folder.join("pinned")) {
        Err(error) if !error.is::<WrongHash>() => passed_over("Chrome for Testing", error),
        outcome => return outcome,
    }
    let _ = std::fs::remove_dir_all(folder.join("pinned"));
    let packaged = from_apt("chromium-headless-shell", &[DEBIAN_SHELL], &folder.join("apt"));
    let from = |origin: &'static str| move |program| Program { origin: Some(origin.into()), ..program };
    let program = packaged.map(from("the distribution's packages")).or_else(|error| {
        passed_over("the distribution's packages", error);
        let names =
            ["chrome-headless-shell", "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"];
        let path = names
            .into_iter()
            .find_map(outside_any_snap)
            .context("none of its usual names is there, except as a snap")?;
        Program::probe(path, Vec::new()).map(from("PATH"))
    });
    let program = program.map_err(|error| {
        anyhow!("no Chromium could be found or fetched. Install it, or name one in CROSSWIRE_CHROMIUM. Tried:{tried}\n  PATH: {error:#}")
    })?;
    progress::say(&format!(
        "using Chromium {} from {}, not the pinned Chrome for Testing {}",
        program.version,
        program.origin.as_deref().unwrap_or_default(),
        PINS.chromium.version
    ));
    Ok(program)
}

fn chrome_for_testing(folder: &Path) -> Result<Program> {
    std::fs::create_dir(folder)?;
    let path = PINS.chromium.fetch(folder)?;
    Program::probe(path.clone(), Vec::new()).or_else(|error| {
        progress::say(&format!("the browser needs system libraries: {error:#}"));
        let libraries = apt::unpack(PINS.chromium.libraries.as_deref().unwrap_or_default(), &folder.join("apt"))?;
        Program::probe(path, libraries)
    })
}

/// The package's `erl` is a script that names its usual folder. `dyn_erl` does the same job from any folder.
fn erlang(folder: &Path) -> Result<Program> {
    let mut program = from_apt("erlang-base", &["usr/lib/erlang/erts-*/bin/dyn_erl"], folder)?;
    let erl = program.path.with_file_name("erl");
    if erl.starts_with(folder) {
        std::fs::copy(&program.path, &erl)?;
    }
    program.path = erl;
    Ok(program)
}

fn moq_library(folder: &Path) -> Result<Program> {
    let files = [
        ("package.json", include_str!("moq-library/package.json")),
        ("package-lock.json", include_str!("moq-library/package-lock.json")),
        ("library.js", include_str!("moq-library/library.js")),
    ];
    files.iter().try_for_each(|(name, text)| std::fs::write(folder.join(name), text))?;
    npm_install(folder)?;
    std::fs::remove_dir_all(folder.join("node_modules"))?;
    let version = Tool::MoqLibrary.pinned_version().unwrap_or_default().into();
    Ok(Program { path: folder.join("bundle.js"), version, ..Program::default() })
}

/// Its path is that of the module which `node --import` takes.
fn tsx(folder: &Path) -> Result<Program> {
    std::fs::write(folder.join("package.json"), include_str!("tsx/package.json"))?;
    std::fs::write(folder.join("package-lock.json"), include_str!("tsx/package-lock.json"))?;
    npm_install(folder)?;
    let version = Tool::Tsx.pinned_version().unwrap_or_default().into();
    Ok(Program { path: folder.join("node_modules/tsx/dist/loader.mjs"), version, ..Program::default() })
}

/// A snap can't start in a lab, nor read a profile there. Ubuntu's packages of browsers are scripts that run one.
fn outside_any_snap(name: &str) -> Option<PathBuf> {
    let is_snap = |path: &PathBuf| {
        let start = crate::journal::read_start(path, 8192);
        path.canonicalize().is_ok_and(|real| real.ends_with("snap") || real.starts_with("/snap"))
            || start.starts_with(b"#!") && String::from_utf8_lossy(&start).contains("/snap/")
    };
    which::which_all(name).ok()?.find(|path| !is_snap(path))
}

fn on_path(name: &str, earlier: anyhow::Error) -> Result<Program> {
    Program::probe(outside_any_snap(name).ok_or(earlier)?, Vec::new())
}

fn from_apt(package: &str, places: &[&str], folder: &Path) -> Result<Program> {
    let libraries = apt::unpack(package, folder)?;
    // apt fetches nothing for a package that the machine has.
    let roots = [folder, Path::new("/")];
    let patterns = roots.iter().flat_map(|root| {
        places.iter().map(|place| Path::new(&glob::Pattern::escape(&root.to_string_lossy())).join(place))
    });
    let mut paths = patterns.flat_map(|pattern| glob::glob(&pattern.to_string_lossy())).flatten().flatten();
    let path: PathBuf = paths.find(|path| path.is_file()).with_context(|| format!("{package} has no {}", places[0]))?;
    Program::probe(path, libraries)
}

fn from_crates(name: &str, folder: &Path) -> Result<Program> {
    let version = &PINS.crates[name];
    progress::say(&format!("building {name} {version}; this takes a few minutes, once"));
    let build = folder.join("build");
    // Unoptimised: it builds in a third of the time, and neither tool is short of CPU.
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["install", "--locked", "--debug", "--no-track", "--color=never", "--bin", name])
        .arg(format!("{name}@{version}"))
        .args([Path::new("--root"), folder, Path::new("--target-dir"), &build])
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .context("can't run cargo")?;
    let (mut compiled, mut complaints) = (0, String::new());
    for line in BufReader::new(cargo.stderr.take().expect("piped above")).lines().map_while(Result::ok) {
        if line.trim_start().starts_with("Compiling") {
            compiled += 1;
            if compiled % 25 == 0 {
                progress::say(&format!("  {name}: {compiled} crates compiled"));
            }
        } else if line.starts_with("error") || !complaints.is_empty() {
            complaints += &format!("\n{line}");
        }
    }
    ensure!(cargo.wait()?.success(), "cargo install failed:{complaints}");
    std::fs::remove_dir_all(build)?;
    Ok(Program { path: folder.join("bin").join(name), version: version.clone(), ..Program::default() })
}
