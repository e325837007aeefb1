//! `cargo xtask bench` and `cargo xtask soak`: measurements against their targets, on an optimised build.

mod calls;
mod chaos;
mod corpus;
mod drivers;
mod examples;
mod kills;
mod repeats;
mod scale;
mod stacks;
mod suites;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::flags::{Bench, Soak};
use crate::shell::{self, Build};

type Measurement = (&'static str, fn(&mut Rig) -> Result<()>);

const BENCHMARKS: [Measurement; 14] = [
    ("session", suites::mixed_mesh),
    ("hello", suites::hello),
    ("audio", suites::audio),
    ("minute", calls::minute),
    ("half-open", chaos::half_open),
    ("batches", chaos::batches),
    ("default-run", examples::default_run),
    ("sleep", examples::sleep),
    ("languages", stacks::languages),
    ("editor", drivers::editor),
    ("corpus", corpus::search),
    ("scale", scale::run),
    ("interfaces", suites::interfaces),
    ("interop", suites::interop),
];

const SOAKS: [Measurement; 13] = [
    ("verdicts", chaos::same_verdicts),
    ("replays", examples::replays),
    ("shrinking", chaos::shrinking),
    ("corpus-shrinking", corpus::shrinking),
    ("seeds", chaos::many_seeds),
    ("healthy", examples::healthy),
    ("board", stacks::board),
    ("pair", calls::pair),
    ("room", calls::room),
    ("kills", kills::run),
    ("fuzz", repeats::fuzz),
    ("flakes", repeats::when_idle),
    ("busy-flakes", repeats::when_busy),
];

/// What measurements share.
pub struct Rig {
    build: Build,
    /// For configs, results and the record of finished soaks.
    folder: PathBuf,
    lines: Vec<String>,
    missed: bool,
}

impl Bench {
    pub fn run(self) -> Result<i32> {
        let chosen = choose(&self.name, &BENCHMARKS)?;
        let mut rig = Rig::new()?;
        chosen.iter().try_for_each(|(_, measure)| measure(&mut rig))?;
        Ok(rig.finish())
    }
}

impl Soak {
    /// A check that held is not repeated until the build changes, so a long soak can be resumed.
    pub fn run(self) -> Result<i32> {
        let chosen = choose(&self.name, &SOAKS)?;
        let mut rig = Rig::new()?;
        chosen.iter().try_for_each(|(name, check)| rig.unless_held(name, check))?;
        Ok(rig.finish())
    }
}

fn choose(names: &[String], defaults: &[Measurement]) -> Result<Vec<Measurement>> {
    let all = [&BENCHMARKS[..], &SOAKS].concat();
    let find = |name: &String| match all.iter().find(|(known, _)| known == name) {
        Some(found) => Ok(*found),
        None => bail!(
            "there is no `{name}`; choose from {}",
            all.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
        ),
    };
    if names.is_empty() { Ok(defaults.into()) } else { names.iter().map(find).collect() }
}

impl Rig {
    fn new() -> Result<Self> {
        let build = Build::release()?;
        let folder = build.0.with_file_name("bench");
        std::fs::create_dir_all(&folder)?;
        build.tool("chromium")?;
        Ok(Self { build, folder, lines: Vec::new(), missed: false })
    }

    /// Runs the command with its results in `out`, and returns its cells and how long it took.
    fn crosswire(&self, out: &str, arguments: &[&str]) -> Result<(Vec<Value>, Duration)> {
        let out = self.folder.join(out);
        // A run that is refused leaves the last one's.
        let _ = std::fs::remove_file(out.join("results.json"));
        let mut command = self.build.crosswire();
        // The example apps find `card-server` there.
        let path = format!("{}:{}", self.build.0.display(), std::env::var("PATH")?);
        let ((code, said), time) =
            timed(|| shell::capture(command.args(arguments).arg("--out").arg(&out).env("PATH", path)))?;
        Ok((cells_in(&out).with_context(|| format!("{command:?} exited with {code}\n{said}"))?, time))
    }

    /// Runs `check`, or repeats what it reported if it has held on this build.
    fn unless_held(&mut self, name: &str, check: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let built = std::fs::metadata(self.build.0.join("crosswire"))?.modified()?;
        let record = self.folder.join(format!("{name}.held"));
        if std::fs::metadata(&record).and_then(|record| record.modified()).is_ok_and(|held| held > built) {
            self.lines.push(std::fs::read_to_string(record)?);
            return Ok(());
        }
        let (first, missed_before) = (self.lines.len(), std::mem::take(&mut self.missed));
        check(self)?;
        if !self.missed {
            std::fs::write(record, self.lines[first..].join("\n"))?;
        }
        self.missed |= missed_before;
        Ok(())
    }

    fn report(&mut self, held: bool, line: String) {
        let line = format!("{} {line}", if held { "ok    " } else { "MISSED" });
        eprintln!("{line}");
        self.missed |= !held;
        self.lines.push(line);
    }

    /// For a figure that has no target of its own.
    fn note(&mut self, line: String) {
        eprintln!("       {line}");
        self.lines.push(format!("       {line}"));
    }

    fn ratio(&mut self, what: &str, theirs: Duration, ours: Duration, target: f64) {
        let ratio = theirs.div_duration_f64(ours);
        self.report(
            ratio >= target,
            format!("{what}: {ours:.2?} against {theirs:.2?}, {ratio:.1} times faster (target {target})"),
        );
    }

    fn finish(self) -> i32 {
        println!("\n{}", self.lines.join("\n"));
        self.missed.into()
    }

    fn install_packages(&self, folder: &Path) -> Result<()> {
        shell::read(self.build.crosswire().arg("npm-install").arg(folder)).map(drop)
    }
}

fn cells_in(out: &Path) -> Result<Vec<Value>> {
    let mut results: Value = serde_json::from_slice(&std::fs::read(out.join("results.json"))?)?;
    Ok(serde_json::from_value(results["cells"].take())?)
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let started = Instant::now();
    Ok((work()?, started.elapsed()))
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn millis(cell: &Value, field: &str) -> Duration {
    Duration::from_millis(cell[field].as_u64().unwrap_or_default())
}

fn count(cells: &[Value], verdict: &str) -> usize {
    cells.iter().filter(|cell| cell["verdict"] == verdict).count()
}

/// Runs `work` while other threads keep every core busy.
fn under_load<T>(work: impl FnOnce() -> T) -> T {
    let done = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(2, usize::from) {
            scope.spawn(|| {
                while !done.load(std::sync::atomic::Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let outcome = work();
        done.store(true, std::sync::atomic::Ordering::Relaxed);
        outcome
    })
}

fn own_xtask() -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?))
}
