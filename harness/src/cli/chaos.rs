//! `crosswire chaos` and `crosswire replay`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anstream::{print, println};
use anyhow::{Context, Result};
use clap::ValueEnum;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio_util::task::AbortOnDropHandle;

use super::runner::{RunOptions, Runner, Sharing};
use super::usage_error::{Usage, shell_words};
use crate::chaos::batch::Batch;
use crate::chaos::{Leave, Plan, Replay, SHRINK_RUNS, STEP_LIMIT, Scenario};
use crate::config::{Config, parse_duration};
use crate::journal::{CellResult, Verdict, one_line};
use crate::lab::{Launch, PortBorrower, is_portable_chosen};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ScenarioName {
    /// Steps drawn from the weights.
    Random,
    /// The first device leaves, the others play on, and it returns.
    Away,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  crosswire chaos --for 60s
  crosswire chaos --runs 100
  crosswire chaos --seed 7 --real-time
  crosswire chaos --scenario away --leave freeze --settle 45s")]
pub(super) struct ChaosArguments {
    /// The first seed.
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u64).range(..1 << 53))]
    seed: u64,
    /// Run this many consecutive seeds.
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=100_000))]
    runs: u64,
    /// Try one seed after another, until this much time has passed or one fails.
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration, conflicts_with_all = ["runs", "partition"])]
    time: Option<Duration>,
    /// Steps in each random run [default: 60].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(STEP_LIMIT)))]
    steps: Option<u32>,
    /// What happens before the calm [default: random, or away with --leave].
    #[arg(long, ignore_case = true)]
    scenario: Option<ScenarioName>,
    /// How the first device leaves in `away` [default: seeded].
    #[arg(long, value_name = "HOW", ignore_case = true)]
    leave: Option<Leave>,
    /// How long devices have to agree, in place of the config's `settle`.
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    settle: Option<Duration>,
    /// Don't use the shared clock.
    #[arg(long)]
    real_time: bool,
    /// Don't shrink failures, nor record their messages.
    #[arg(long)]
    no_shrink: bool,
    #[command(flatten)]
    common: RunOptions,
    #[command(flatten)]
    sharing: Sharing,
}

#[derive(clap::Args)]
#[command(after_help = "Example:
  crosswire replay crosswire-out/random-seed-7/shrunk.json")]
pub(super) struct ReplayArguments {
    /// A replay.json or shrunk.json.
    file: PathBuf,
    /// Don't use the shared clock.
    #[arg(long)]
    real_time: bool,
    /// Stop before this step, or at the end, with a DevTools address for each device. Enter goes on.
    #[arg(long, value_name = "STEP")]
    inspect: Option<Option<usize>>,
    #[command(flatten)]
    common: RunOptions,
}

pub(super) fn batch(common: &RunOptions, real_time: bool, jobs: usize) -> Result<Batch> {
    let file = common.config_file();
    let missing = format!("there is no {}; `crosswire init` writes one, or name another with --config", file.display());
    anyhow::ensure!(file.exists(), Usage(missing));
    let config = Config::load(file).and_then(|config| config.app().map(drop).map(|()| config)).map_err(Usage::from)?;
    // Without namespaces, two runs would want the same ports.
    let jobs = if jobs > 1 && is_portable_chosen()? { 1 } else { jobs };
    Batch::new(config, common.out.clone(), jobs, real_time.then(|| "--real-time was given".into()))
}

fn replay_command(file: &Path, common: &RunOptions, real_time: bool) -> String {
    let mut words = vec!["crosswire".into(), "replay".into(), file.display().to_string()];
    words.extend(common.config_flags());
    words.extend(real_time.then(|| "--real-time".into()));
    shell_words(&words)
}

impl ChaosArguments {
    pub async fn run(self) -> Result<i32> {
        let away = self.scenario.map_or(self.leave.is_some(), |kind| kind == ScenarioName::Away);
        anyhow::ensure!(away || self.leave.is_none(), Usage("--leave needs --scenario away".into()));
        anyhow::ensure!(!away || self.steps.is_none(), Usage("--steps needs --scenario random".into()));
        let batch = batch(&self.common, self.real_time, self.sharing.jobs())?;
        let launch = |seed| {
            let leave = self.leave.unwrap_or(Leave::seeded(seed));
            let (name, scenario) = match away {
                true => (
                    format!("away-{}-seed-{seed}", leave.to_possible_value().expect("none is hidden").get_name()),
                    Scenario::Away(Some(leave)),
                ),
                false => (format!("random-seed-{seed}"), Scenario::Random(self.steps.unwrap_or(60))),
            };
            let launch = batch.launch(&name, &Plan { settle: self.settle, ..Plan::new(seed, scenario) })?;
            let labs_at_once = if self.time.is_some() { batch.jobs } else { batch.jobs.min(self.runs as usize) };
            Ok(Launch { labs_at_once, ..launch })
        };
        let launches: Vec<Launch> = (self.seed..self.seed + self.runs).map(launch).collect::<Result<_>>()?;
        let end = self.time.map(|time| Instant::now() + time);
        let again = |file: &str| replay_command(&batch.out.join(file), &self.common, self.real_time);

        let mut runner = Runner::new(&batch.out)?;
        if !runner.prepare(batch.preparation(SystemTime::now())?).await {
            return runner.finish(self.sharing.shard("chaos"));
        }
        let amend = |cell: &mut CellResult| cell.rerun = cell.replay.as_deref().map(again);
        match end {
            Some(end) => runner.search((self.seed..).map_while(|seed| launch(seed).ok()), batch.jobs, end, amend).await,
            None => runner.run_all(self.sharing.share(launches)?, batch.jobs, amend).await,
        }

        let (mut cells, mut kinds) = (std::mem::take(&mut runner.cells), BTreeSet::new());
        for cell in
            cells.iter_mut().filter(|cell| cell.verdict == Verdict::Fail && cell.replay.is_some() && !self.no_shrink)
        {
            if !kinds.insert((cell.failure_kind.clone(), cell.real_time.is_some())) {
                continue;
            }
            if cell.real_time.is_some() {
                println!("{} is not shrunk: on real time that would take hours", cell.name);
                continue;
            }
            let bar = super::runner::progress_bar(SHRINK_RUNS.into(), &format!("shrinking {}", cell.name));
            if bar.is_hidden() {
                println!("shrinking {}", cell.name);
            }
            let story = runner.unless_interrupted(batch.shrink(cell, |runs| bar.set_position(runs.into()))).await;
            bar.finish_and_clear();
            match story.context("the command was interrupted").flatten() {
                Err(error) => {
                    println!("{} is not shrunk: {error:#}", cell.name);
                    cell.notes.push(format!("not shrunk: {error:#}"));
                }
                Ok(story) => {
                    cell.rerun = cell.shrunk_replay.as_deref().map(again);
                    let (count, again) = (story.replay.steps.len(), cell.rerun.as_deref().unwrap_or_default());
                    let plural = if count == 1 { "" } else { "s" };
                    println!("\n{} fails in {count} step{plural}:\n{story}     again: {again}\n", cell.name);
                }
            }
        }
        let covered = (end.is_some() || cells.len() > 1).then(|| coverage(&cells));
        runner.cells = cells;
        runner.finish(self.sharing.shard("chaos")).inspect(|_| covered.iter().for_each(|line| println!("{line}")))
    }
}

fn coverage(cells: &[CellResult]) -> String {
    let hours = cells.iter().filter_map(|cell| cell.app_ms).sum::<u64>() as f64 / 3_600_000.0;
    let mut kinds = BTreeMap::<_, u32>::new();
    cells.iter().flat_map(|cell| &cell.fault_kinds).for_each(|(kind, count)| *kinds.entry(kind).or_default() += count);
    let faults = Vec::from_iter(kinds.iter().map(|(kind, count)| format!("{count} {kind}")));
    let faults = if faults.is_empty() { "none".into() } else { faults.join(", ") };
    format!("covered: {} run(s), {hours:.1} hours of app time, and these faults: {faults}", cells.len())
}

impl ReplayArguments {
    pub async fn run(self) -> Result<i32> {
        let batch = batch(&self.common, self.real_time, 1)?;
        let replay = Replay::load(&self.file).map_err(Usage::from)?;
        batch.check(&replay).with_context(|| self.file.display().to_string()).map_err(Usage::from)?;
        let preparation = batch.preparation(replay.start)?;
        let count = replay.steps.len();
        anyhow::ensure!(
            self.inspect.flatten().is_none_or(|step| (1..=count).contains(&step)),
            Usage(format!("--inspect: {} has {count} steps; name one of them, from 1", self.file.display()))
        );
        let (name, plan) = (format!("replay-seed-{}", replay.seed), replay.into());
        let (mut launch, _inspector) = match self.inspect {
            Some(step) => {
                let (launch, ports) = batch.inspection(&name, &plan, step)?;
                (launch, Some(AbortOnDropHandle::new(tokio::spawn(inspect(ports)))))
            }
            None => (batch.launch(&name, &plan)?, None),
        };
        // A cell starts by clearing its folder.
        if launch
            .evidence()
            .canonicalize()
            .is_ok_and(|folder| self.file.canonicalize().is_ok_and(|file| file.starts_with(folder)))
        {
            launch.name += "-again";
        }
        // The file is most likely among the earlier results, so those stay.
        let mut runner = Runner::keeping_evidence(&batch.out)?;
        if !runner.prepare(preparation).await {
            return runner.finish(None);
        }
        runner
            .run_all(vec![launch], 1, |cell| {
                cell.rerun = Some(replay_command(&self.file, &self.common, self.real_time))
            })
            .await;
        let is_worth_recording = |cell: &CellResult| cell.verdict == Verdict::Fail && cell.real_time.is_none();
        if let Some(failed) = runner.cells.last().cloned().filter(is_worth_recording)
            && let Some(Ok(lost)) = runner.unless_interrupted(batch.record(&failed)).await
        {
            print!("{lost}");
        }
        runner.finish(None)
    }
}

/// Tells the user each time that the run has stopped, and lets it go on at Enter.
async fn inspect(ports: PortBorrower) -> Result<()> {
    let mut keyboard = BufReader::new(tokio::io::stdin()).lines();
    loop {
        let borrowed = ports.borrow().await?;
        println!("The run has stopped. In Chrome, open chrome://inspect, and add these under Configure:");
        borrowed.addresses.iter().for_each(|(device, address)| println!("  {}: http://{address}", one_line(device)));
        println!("Press Enter to go on.");
        let _ = keyboard.next_line().await;
    }
}
