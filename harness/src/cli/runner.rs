//! What the commands that run cells share: options, parallel labs, progress and Ctrl-C.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anstream::println;
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::output::{finish, publish, take_over};
use super::usage_error::Usage;
use crate::journal::{CellResult, Verdict, one_line};
use crate::lab::Launch;
use crate::report::{self, Shard};

#[derive(clap::Args)]
pub(super) struct RunOptions {
    /// The config [default: crosswire.toml].
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where results and evidence go.
    #[arg(long, default_value = "crosswire-out", value_name = "DIR")]
    pub out: PathBuf,
}

impl RunOptions {
    /// For a command that repeats this one.
    pub fn config_flags(&self) -> Vec<String> {
        self.config.iter().flat_map(|config| ["--config".into(), config.display().to_string()]).collect()
    }

    pub fn config_file(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new("crosswire.toml"))
    }
}

#[derive(clap::Args)]
pub(super) struct Sharing {
    /// Cells to run at a time [default: one for each core].
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run share M of N of the cells.
    #[arg(long, value_name = "slice:M/N", value_parser = parse_partition)]
    partition: Option<(usize, usize)>,
}

pub(super) fn parse_partition(text: &str) -> Result<(usize, usize)> {
    let numbers = text.strip_prefix("slice:").and_then(|rest| rest.split_once('/'));
    let share = numbers.and_then(|(share, of)| Some((share.parse().ok()?, of.parse().ok()?)));
    share.filter(|(share, of)| (1..=*of).contains(share)).context("write it like slice:1/3, with M from 1 to N")
}

impl Sharing {
    pub fn jobs(&self) -> usize {
        self.jobs.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }

    pub fn shard(&self, suite: &str) -> Option<Shard> {
        self.partition.map(|(share, of)| Shard { suite: suite.into(), share, of })
    }

    pub fn share<T>(&self, all: Vec<T>) -> Result<Vec<T>> {
        let ((share, of), count) = (self.partition.unwrap_or((1, 1)), all.len());
        ensure!(share <= count, Usage(format!("the selection has {count} cells, which leaves none for this run")));
        Ok(all.into_iter().skip(share - 1).step_by(of).collect())
    }
}

/// Shown only on a terminal.
pub(super) fn progress_bar(length: u64, label: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {elapsed}").expect("the template is valid");
    let bar = ProgressBar::new(length).with_style(style).with_message(label.to_owned());
    bar.enable_steady_tick(Duration::from_millis(500));
    bar
}

pub(super) struct Runner {
    pub cells: Vec<CellResult>,
    out: PathBuf,
    signals: [Signal; 2],
    interrupted: bool,
    _lock: File,
}

impl Runner {
    /// Takes over `out`, and clears it of earlier results.
    pub fn new(out: &Path) -> Result<Self> {
        let runner = Self::keeping_evidence(out)?;
        report::clear(out)?;
        Ok(runner)
    }

    pub fn keeping_evidence(out: &Path) -> Result<Self> {
        let lock = take_over(out)?;
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        Ok(Self { cells: Vec::new(), out: out.into(), signals, interrupted: false, _lock: lock })
    }

    /// `None` after Ctrl-C or SIGTERM.
    pub async fn unless_interrupted<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let [interrupt, terminate] = &mut self.signals;
        let outcome = tokio::select! {
            biased;
            () = async {}, if self.interrupted => None,
            _ = interrupt.recv() => None,
            _ = terminate.recv() => None,
            value = work => Some(value),
        };
        self.interrupted = outcome.is_none();
        outcome
    }

    /// Runs a lab that the cells depend on, and returns whether they can run. Only if not does it count as a cell.
    pub async fn prepare(&mut self, launch: Option<Launch>) -> bool {
        let Some(launch) = launch else { return true };
        let Some(result) = self.unless_interrupted(launch.run()).await else { return true };
        if result.verdict == Verdict::Pass {
            println!("prepared the services ({:.1} s)", result.wall_ms as f64 / 1000.0);
            return true;
        }
        println!("{}", report::cell_line(&result));
        self.cells.push(result);
        false
    }

    /// Prints each verdict as it comes, after `amend` has seen it.
    pub async fn run_all(&mut self, launches: Vec<Launch>, jobs: usize, amend: impl Fn(&mut CellResult)) {
        let total: usize = launches.iter().map(|launch| launch.parts.len().max(1)).sum();
        let (bar, mut said, mut results) = (progress_bar(total as u64, "cells"), BTreeSet::new(), BTreeMap::new());
        let start = async |(index, launch): (usize, &Launch)| (index, launch.run_parts().await);
        let mut running = stream::iter(launches.iter().enumerate()).map(start).buffer_unordered(jobs);
        while let Some(Some((index, mut cells))) = self.unless_interrupted(running.next()).await {
            for cell in &mut cells {
                amend(cell);
                say_once(cell, &mut said, &bar);
                // The closing grid shows the rest.
                if cell.grid.is_none() || total <= 20 || is_remarkable(cell) {
                    bar.suspend(|| println!("{}", report::cell_line(cell)));
                }
                bar.inc(1);
            }
            results.insert(index, cells);
        }
        bar.finish_and_clear();
        self.cells.extend(results.into_values().flatten());
        if self.cells.len() < total {
            let (axis, reason) = (
                launches[0].axis.clone(),
                format!("the run was interrupted with {} cells to go", total - self.cells.len()),
            );
            self.cells.push(CellResult { name: "interrupted".into(), axis, ..CellResult::error(reason) });
            self.cells.last().iter().for_each(|cell| println!("{}", report::cell_line(cell)));
        }
    }

    /// Runs one launch after another until `end`, or until one goes wrong. Those that have begun may finish.
    pub async fn search(
        &mut self,
        launches: impl Iterator<Item = Launch>,
        jobs: usize,
        end: Instant,
        amend: impl Fn(&mut CellResult),
    ) {
        let style =
            ProgressStyle::with_template("{spinner} {pos} seeds tried in {elapsed}").expect("the template is valid");
        let (bar, mut said, is_over) = (ProgressBar::no_length().with_style(style), BTreeSet::new(), Cell::new(false));
        bar.enable_steady_tick(Duration::from_millis(500));
        let wanted =
            launches.enumerate().take_while(|(index, _)| *index == 0 || !is_over.get() && Instant::now() < end);
        let mut running = stream::iter(wanted).map(async |(_, launch)| launch.run().await).buffer_unordered(jobs);
        while let Some(Some(mut cell)) = self.unless_interrupted(running.next()).await {
            amend(&mut cell);
            say_once(&cell, &mut said, &bar);
            if !cell.verdict.is_acceptable() {
                bar.suspend(|| println!("{}", report::cell_line(&cell)));
            }
            is_over.set(is_over.get() || [Verdict::Fail, Verdict::Error].contains(&cell.verdict));
            bar.inc(1);
            self.cells.push(cell);
        }
        bar.finish_and_clear();
    }

    pub fn finish(self, shard: Option<Shard>) -> Result<i32> {
        finish(self.cells, shard, &self.out)
    }
}

/// Prints what is the same for most cells of a command, unless it is in `said`.
fn say_once(cell: &CellResult, said: &mut BTreeSet<String>, bar: &ProgressBar) {
    let real_time = cell.real_time.as_ref().map(|reason| format!("on real time: {}", one_line(reason)));
    let hooks = (!cell.hooks.is_empty()).then(|| format!("hooks: {}", cell.hooks.join(", ")));
    for line in real_time.into_iter().chain(hooks).filter(|line| said.insert(line.clone())) {
        bar.suspend(|| println!("{line}"));
    }
}

/// Whether the totals and the grids would leave something unsaid about it.
fn is_remarkable(cell: &CellResult) -> bool {
    !cell.verdict.is_acceptable() || cell.verdict != Verdict::Pass && cell.grid.is_none() || !cell.notes.is_empty()
}

/// For cells whose verdicts were not printed as they came.
pub(super) fn print_remarkable(cells: &[CellResult]) {
    cells.iter().filter(|cell| is_remarkable(cell)).for_each(|cell| println!("{}", report::cell_line(cell)));
}

/// `crosswire report`.
pub(super) async fn merge(folders: &[PathBuf], out: &Path) -> Result<i32> {
    let is_out =
        |folder: &PathBuf| folder.canonicalize().is_ok_and(|folder| out.canonicalize().is_ok_and(|out| out == folder));
    let clash = format!("{} is one of the folders to merge; name another for the result with --out", out.display());
    ensure!(!folders.iter().any(is_out), Usage(clash));
    let _owner = Runner::new(out)?;
    let results = report::merge(folders, out)?;
    print_remarkable(&results.cells);
    publish(results, out)
}
