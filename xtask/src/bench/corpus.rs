//! How soon default search finds the public bugs of `cells-chaos/corpus`.
//!
//! A failure counts as the reported bug only if its replay passes on the fixed form.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Rig, median};
use crate::shell;

const LIMIT: Duration = Duration::from_secs(60);
const FIRST_SEEDS: [u64; 5] = [1, 1001, 2001, 3001, 4001];
const MOST_STEPS: u64 = 8;

struct Bug {
    name: String,
    affected: String,
    fixed: String,
}

struct Finding {
    seed: u64,
    time: Duration,
    /// The runs on the way whose failure the fix does not cure.
    others: Vec<String>,
}

fn bugs(rig: &Rig) -> Result<Vec<Bug>> {
    let corpus = shell::workspace().join("cells-chaos/corpus");
    rig.install_packages(&corpus)?;
    shell::read(Command::new(rig.build.tool("node")?).arg("build.mjs").current_dir(&corpus))?;
    rig.build.tool("redis")?;
    let mut folders: Vec<PathBuf> = std::fs::read_dir(&corpus)?.flatten().map(|entry| entry.path()).collect();
    folders.retain(|folder| folder.join("affected.toml").exists());
    folders.sort();
    let bug = |folder: &PathBuf| {
        let [affected, fixed] = ["affected.toml", "fixed.toml"].map(|file| folder.join(file).display().to_string());
        Bug { name: folder.file_name().unwrap_or_default().display().to_string(), affected, fixed }
    };
    Ok(folders.iter().map(bug).collect())
}

impl Bug {
    fn is_cured(&self, rig: &Rig, replay: &Path) -> Result<bool> {
        let (cells, _) = rig.crosswire("fixed", &["replay", &replay.to_string_lossy(), "--config", &self.fixed])?;
        Ok(cells.last().is_some_and(|cell| cell["verdict"] == "pass"))
    }

    /// After a failure of another cause, the search goes on for the time that is left.
    fn search(&self, rig: &Rig, mut seed: u64) -> Result<Option<Finding>> {
        let (mut time, mut others) = (Duration::ZERO, Vec::new());
        while time < LIMIT {
            let (first, left) = (seed.to_string(), format!("{}s", (LIMIT - time).as_secs().max(1)));
            let arguments = ["chaos", "--seed", &first, "--for", &left, "--no-shrink", "--config", &self.affected];
            let (cells, taken) = rig.crosswire("corpus", &arguments)?;
            (time, seed) = (time + taken, seed + cells.len() as u64);
            for cell in cells.iter().filter(|cell| cell["verdict"] == "fail") {
                let replay = file_of(rig, "corpus", cell, "replay")?;
                if self.is_cured(rig, &replay)? {
                    let saved: Value = serde_json::from_slice(&std::fs::read(replay)?)?;
                    return Ok(saved["seed"].as_u64().map(|seed| Finding { seed, time, others }));
                }
                others.extend(cell["name"].as_str().map(String::from));
            }
        }
        Ok(None)
    }
}

fn file_of(rig: &Rig, out: &str, cell: &Value, field: &str) -> Result<PathBuf> {
    Ok(rig.folder.join(out).join(cell[field].as_str().with_context(|| format!("{} has no {field}", cell["name"]))?))
}

pub fn search(rig: &mut Rig) -> Result<()> {
    let (bugs, mut found) = (bugs(rig)?, 0);
    for bug in &bugs {
        let findings: Vec<_> = FIRST_SEEDS.iter().map(|seed| bug.search(rig, *seed)).collect::<Result<_>>()?;
        let time = median(findings.iter().map(|one| one.as_ref().map_or(Duration::MAX, |one| one.time)).collect());
        let hits = findings.iter().flatten().count();
        let typical = if time == Duration::MAX { "not found".into() } else { format!("{time:.1?}") };
        let others = Vec::from_iter(findings.iter().flatten().flat_map(|one| &one.others));
        found += usize::from(time <= LIMIT);
        rig.note(format!(
            "{}: {typical}; found from {hits} of 5 first seeds, past the other failures of {others:?}",
            bug.name
        ));
    }
    let line = format!("search finds {found} of {} public bugs within {LIMIT:?} (target 90 %)", bugs.len());
    rig.report(found * 10 >= bugs.len() * 9, line);
    Ok(())
}

/// Each must shrink to a few steps that always fail, and that pass on the fixed form.
pub fn shrinking(rig: &mut Rig) -> Result<()> {
    for bug in bugs(rig)? {
        rig.unless_held(&bug.name, |rig| {
            let Some(Finding { seed, .. }) =
                FIRST_SEEDS.iter().find_map(|seed| bug.search(rig, *seed).transpose()).transpose()?
            else {
                rig.report(false, format!("{}: not found", bug.name));
                return Ok(());
            };
            let (cells, _) =
                rig.crosswire(&bug.name, &["chaos", "--seed", &seed.to_string(), "--config", &bug.affected])?;
            let cell = cells.last().context("the run left no result")?;
            let is_cured =
                cell["verdict"] == "fail" && bug.is_cured(rig, &file_of(rig, &bug.name, cell, "shrunk_replay")?)?;
            let [steps, reproduced] =
                ["shrunk_steps", "shrunk_reproduced"].map(|field| cell[field].as_u64().unwrap_or(0));
            let cure = if is_cured { "passes" } else { "does not pass" };
            let line = format!(
                "{}: seed {seed} shrinks to {steps} steps, which fail {reproduced} times of 5; the fixed form {cure}",
                bug.name
            );
            rig.report(is_cured && steps <= MOST_STEPS && reproduced == 5, line);
            Ok(())
        })?;
    }
    Ok(())
}
