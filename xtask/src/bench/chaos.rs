//! The shared clock: how fast it is, and whether it can be trusted.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Rig, count, median, millis, under_load};
use crate::shell::workspace;

pub(super) const RELAY: &str = "cards/crosswire.toml";
const MAILBOX: &str = "cards/mailbox.toml";
pub(super) const YJS: &str = "yjs/crosswire.toml";
const SHAREDB: &str = "sharedb/crosswire.toml";
const NOTES: &str = "notes/crosswire.toml";
const PEERJS: &str = "peerjs/crosswire.toml";
pub(super) const BOARD: &str = "board/crosswire.toml";
pub(super) const EDITOR: &str = "editor/crosswire.toml";
/// The healthy sync apps, the quickest first.
pub(super) const EXAMPLES: [&str; 8] = [RELAY, MAILBOX, SHAREDB, YJS, PEERJS, NOTES, BOARD, EDITOR];

/// The path of an example's config, or of a copy with `old` replaced by `new` that uses the example's files.
pub(super) fn config(rig: &Rig, example: &str, change: Option<(&str, &str)>) -> Result<String> {
    let file = workspace().join("cells-chaos/apps").join(example);
    let folder = file.with_file_name("");
    if folder.join("package-lock.json").exists() {
        rig.install_packages(&folder)?;
    }
    let Some((old, new)) = change else { return Ok(file.display().to_string()) };
    let text = std::fs::read_to_string(&file)?.replace(old, new);
    let text = text
        .replace("\"public\"", &json!(folder.join("public")).to_string())
        .replace("\ncommand =", &format!("\ncwd = {}\ncommand =", json!(folder)));
    let copy = rig.folder.join("configs").join(format!("{example}-{new}.toml").replace(['/', '?', '&'], "-"));
    std::fs::create_dir_all(rig.folder.join("configs"))?;
    let hooks = Some(folder.join("hooks.js")).filter(|hooks| hooks.exists());
    let heading = hooks.map_or("[app]".into(), |hooks| format!("[app]\nhooks = {}", json!(hooks)));
    std::fs::write(&copy, text.replace("hooks = \"hooks.js\"", "").replace("[app]", &heading))?;
    Ok(copy.display().to_string())
}

/// Writes a replay file, and returns its path.
pub(super) fn replay_of(rig: &Rig, settle: &str, steps: Value) -> Result<String> {
    let file = rig.folder.join("replay.json");
    let replay = json!({ "version": 1, "seed": 1, "start": "2027-01-01T00:00:00Z", "settle": settle, "steps": steps });
    std::fs::write(&file, replay.to_string())?;
    Ok(file.display().to_string())
}

fn buggy(rig: &Rig, example: &str, bug: &str) -> Result<String> {
    config(rig, example, Some(("/?", &format!("/?bug={bug}&"))))
}

pub fn half_open(rig: &mut Rig) -> Result<()> {
    let config = config(rig, YJS, Some(("client=2.1.0", "client=2.0.4")))?;
    let steps = json!([{ "do": "half-open", "device": "A" }, { "do": "act", "device": "B", "step": 1 }]);
    let replay = replay_of(rig, "100s", steps)?;
    let recovery = |flags: &[&str]| {
        let (cells, _) = rig.crosswire("half-open", &[&["replay", &replay, "--config", &config], flags].concat())?;
        ensure!(count(&cells, "pass") == 1, "the run did not pass: {cells:?}");
        Ok(millis(&cells[0], "agreed_wall_ms"))
    };
    let (real, fast) = (recovery(&["--real-time"])?, median((0..9).map(|_| recovery(&[])).collect::<Result<_>>()?));
    rig.ratio("y-websocket 2.0.4, from half-open to agreement, against real time", real, fast, 100.0);
    Ok(())
}

pub fn batches(rig: &mut Rig) -> Result<()> {
    [RELAY, MAILBOX, YJS, SHAREDB, NOTES].iter().try_for_each(|example| batch(rig, example, 20, 50.0))
}

/// Every run must pass, and all together be `target` times faster than their app time.
pub(super) fn batch(rig: &mut Rig, example: &str, runs: usize, target: f64) -> Result<()> {
    let arguments = ["chaos", "--no-shrink", "--runs", &runs.to_string(), "--config", &config(rig, example, None)?];
    let (mut cells, time) = rig.crosswire("batch", &arguments)?;
    cells.retain(|cell| cell["name"] != "prepare");
    ensure!(
        count(&cells, "pass") == runs,
        "not every run of {example} passed; see {}",
        rig.folder.join("batch").display()
    );
    let app_time: Duration = cells.iter().map(|cell| millis(cell, "awake_ms")).sum();
    rig.ratio(&format!("{runs} runs of {example}, whole command, against their app time"), app_time, time, target);
    Ok(())
}

pub fn same_verdicts(rig: &mut Rig) -> Result<()> {
    let away = ["--leave", "half-open", "--settle", "45s"];
    let mut groups: Vec<(String, &[&str])> = Vec::new();
    for example in [RELAY, MAILBOX, YJS, SHAREDB, NOTES, PEERJS] {
        groups.push((config(rig, example, None)?, &[]));
    }
    groups.extend([
        (buggy(rig, RELAY, "lost-move")?, &[][..]),
        (buggy(rig, RELAY, "pagehide")?, &[]),
        (buggy(rig, MAILBOX, "no-liveness")?, &[]),
    ]);
    groups.push((config(rig, YJS, Some(("client=2.1.0", "client=2.0.4")))?, &away));

    // Real time gets the three shortest of each group's runs, as the others may take hours.
    let mut chosen = Vec::new();
    for (index, (config, flags)) in groups.iter().enumerate() {
        let (out, arguments) =
            (format!("verdicts-{index}"), ["chaos", "--runs", "12", "--no-shrink", "--config", config]);
        let (mut cells, _) = rig.crosswire(&out, &[&arguments, *flags].concat())?;
        cells.sort_by_key(|cell| millis(cell, "app_ms"));
        let file = |cell: &Value| rig.folder.join(&out).join(cell["replay"].as_str().unwrap_or_default());
        chosen.extend(cells.iter().take(3).map(|cell| (config, file(cell), cell["verdict"].clone())));
    }
    let on_real_time = |index: usize| {
        let (config, file, fast) = &chosen[index];
        let arguments = ["replay", &file.to_string_lossy(), "--real-time", "--config", config];
        anyhow::Ok((rig.crosswire(&format!("real-{index}"), &arguments)?.0.remove(0)["verdict"].take(), fast.clone()))
    };
    // They mostly wait, so they overlap. Staggered, because starting a browser does not.
    let pairs: Vec<_> = std::thread::scope(|scope| {
        let start = |index| {
            std::thread::sleep(Duration::from_secs(4));
            scope.spawn(move || on_real_time(index))
        };
        let running: Vec<_> = (0..chosen.len()).map(start).collect();
        running.into_iter().map(|run| run.join().expect("a run does not panic")).collect::<Result<_>>()
    })?;
    let same = |verdict: &str| pairs.iter().filter(|(real, fast)| real == verdict && fast == verdict).count();
    let (passes, failures) = (same("pass"), same("fail"));
    let line = format!(
        "fast and real time agree on {} of {} runs: {passes} pass, {failures} fail",
        passes + failures,
        pairs.len()
    );
    rig.report(passes + failures == pairs.len() && failures > 0, line);
    Ok(())
}

pub fn many_seeds(rig: &mut Rig) -> Result<()> {
    let config = config(rig, RELAY, None)?;
    let passes = |first: &str| {
        anyhow::Ok(count(
            &rig.crosswire(
                &format!("seeds-{first}"),
                &["chaos", "--seed", first, "--runs", "250", "--no-shrink", "--config", &config],
            )?
            .0,
            "pass",
        ))
    };
    let (idle, loaded) = (passes("1")?, under_load(|| passes("251"))?);
    rig.report(
        idle + loaded == 500,
        format!("the healthy game passes {idle} of 250 seeds when idle, and {loaded} of 250 with every core busy"),
    );
    Ok(())
}

pub fn shrinking(rig: &mut Rig) -> Result<()> {
    let mut subjects = vec![("ShareDB beta.29", config(rig, SHAREDB, Some(("beta.31", "beta.29")))?, SHAREDB, 8)];
    for bug in ["no-liveness", "pagehide", "no-catch-up", "lost-move"] {
        subjects.push((bug, buggy(rig, RELAY, bug)?, RELAY, 6));
    }
    subjects.iter().try_for_each(|(name, broken, fixed, limit)| shrinks(rig, name, broken, fixed, (200, *limit)))
}

/// Search must find the bug in `broken` within so many seeds, and shrink it to so many steps, which pass on `fixed`.
pub(super) fn shrinks(rig: &mut Rig, name: &str, broken: &str, fixed: &str, (seeds, limit): (u32, u64)) -> Result<()> {
    let search = |seed: u32| {
        let run = rig.crosswire(name, &["chaos", "--seed", &seed.to_string(), "--runs", "2", "--config", broken]);
        run.map(|(cells, _)| cells.into_iter().find(|cell| cell["verdict"] == "fail")).transpose()
    };
    let Some(failed) = (1..seeds).step_by(2).find_map(search).transpose()? else {
        rig.report(false, format!("{name}: not found in {seeds} seeds"));
        return Ok(());
    };
    let shrunk = rig.folder.join(name).join(failed["shrunk_replay"].as_str().context("the failure was not shrunk")?);
    let fixed = config(rig, fixed, None)?;
    let (after_fix, _) = rig.crosswire("fixed", &["replay", &shrunk.to_string_lossy(), "--config", &fixed])?;
    let steps = failed["shrunk_steps"].as_u64().unwrap_or(u64::MAX);
    let verdict = &after_fix.last().context("the replay left no result")?["verdict"];
    let line = format!(
        "{name}: found by {}, shrunk to {steps} steps (target {limit}); once fixed, the replay gives {verdict}",
        failed["name"]
    );
    rig.report(steps <= limit && verdict == "pass", line);
    Ok(())
}
