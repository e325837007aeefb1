//! Time and the harness's own memory, at the usual size of a job and at ten times that.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::kills::descendants;
use super::{Rig, cells_in, count, millis, own_xtask};
use crate::shell;

/// The proportional set size, in MB, of Crosswire's own processes. Browsers and services don't count.
fn memory(rig: &Rig) -> f64 {
    let own = rig.build.0.join("crosswire").display().to_string();
    let processes = descendants().into_iter().filter(|(_, command)| command.starts_with(&own));
    let kilobytes = processes.filter_map(|(id, _)| {
        let summary = std::fs::read_to_string(format!("/proc/{id}/smaps_rollup")).ok()?;
        summary.split_once("Pss:")?.1.split_whitespace().next()?.parse::<f64>().ok()
    });
    kilobytes.sum::<f64>() / 1000.0
}

/// The time and the peak memory of a command whose cells must all pass.
fn measure(rig: &Rig, arguments: &[String]) -> Result<(Duration, f64)> {
    std::thread::scope(|scope| {
        let run = scope.spawn(|| rig.crosswire("scale", &Vec::from_iter(arguments.iter().map(String::as_str))));
        let mut peak = 0f64;
        while !run.is_finished() {
            peak = peak.max(memory(rig));
            std::thread::sleep(Duration::from_millis(50));
        }
        let (cells, time) = run.join().expect("a run does not panic")?;
        ensure!(count(&cells, "pass") == cells.len(), "not every cell of {arguments:?} passed");
        Ok((time, peak))
    })
}

/// `crosswire chaos` on the app that `init` writes, with this many devices and bytes of state.
fn starter_app(rig: &Rig, devices: usize, state: usize, flags: &str) -> Result<Vec<String>> {
    let folder = rig.folder.join("starter");
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir(&folder)?;
    shell::read(rig.build.crosswire().arg("init").current_dir(&folder))?;
    let edit = |file: &str, old: &str, new: &str| {
        std::fs::write(folder.join(file), std::fs::read_to_string(folder.join(file))?.replace(old, new))
    };
    edit(
        "crosswire.toml",
        r#"["A", "B"]"#,
        &json!(Vec::from_iter((0..devices).map(|device| format!("D{device}")))).to_string(),
    )?;
    edit(
        "hooks.js",
        "item.textContent);",
        &format!("item.textContent).concat(Array({}).fill('ballast'));", state / 10),
    )?;
    let config = ["chaos".into(), "--config".into(), folder.join("crosswire.toml").display().to_string()];
    Ok(config.into_iter().chain(flags.split_whitespace().map(String::from)).collect())
}

/// `crosswire report` on copies of one cell, evidence and all.
fn report(rig: &Rig, cells: usize) -> Result<Vec<String>> {
    rig.crosswire("one", &["matrix", "--engines", "str0m", "--case", "hello"])?;
    let from = rig.folder.join("one");
    let mut results: Value = serde_json::from_slice(&std::fs::read(from.join("results.json"))?)?;
    let (cell, folder) = (results["cells"][0].take(), rig.folder.join("many"));
    let copy = |number| {
        std::fs::create_dir_all(folder.join(format!("cell-{number}")))?;
        let (mut copy, journal) = (cell.clone(), format!("cell-{number}/journal.txt"));
        std::fs::copy(from.join(cell["journal"].as_str().unwrap_or_default()), folder.join(&journal))?;
        (copy["name"], copy["journal"]) = (format!("cell-{number}").into(), journal.into());
        Ok(copy)
    };
    results["cells"] = (0..cells).map(copy).collect::<Result<Vec<_>>>()?.into();
    std::fs::write(folder.join("results.json"), results.to_string())?;
    Ok(vec!["report".into(), folder.display().to_string()])
}

pub fn run(rig: &mut Rig) -> Result<()> {
    let (_, peak) = measure(rig, &starter_app(rig, 2, 0, "")?)?;
    rig.report(peak < 50.0, format!("the harness's own peak memory in a default chaos run: {peak:.0} MB (target 50)"));

    type Job = fn(&Rig, usize) -> Result<Vec<String>>;
    let jobs: [(&str, usize, Job); 5] = [
        ("steps", 60, |rig, steps| starter_app(rig, 2, 0, &format!("--steps {steps}"))),
        ("seeds", 2, |rig, seeds| starter_app(rig, 2, 0, &format!("--runs {seeds}"))),
        ("devices", 2, |rig, devices| starter_app(rig, devices, 0, "")),
        ("kB of state", 100, |rig, kilobytes| starter_app(rig, 2, kilobytes * 1000, "")),
        ("cells in a report", 500, report),
    ];
    for (what, usual, job) in jobs {
        let (small, large) = (measure(rig, &job(rig, usual)?)?, measure(rig, &job(rig, usual * 10)?)?);
        let line = format!(
            "{usual} {what}: {:.2?}, {:.0} MB; ten times that: {:.2?}, {:.0} MB",
            small.0, small.1, large.0, large.1
        );
        rig.report(large.0 <= small.0 * 10 && large.1 <= small.1 * 10.0, line);
    }

    let mesh = |filter| {
        let out = rig.folder.join("scale");
        shell::read(own_xtask()?.args(["interop", "--profile", "full", "-E", filter, "--out"]).arg(&out))?;
        anyhow::Ok(millis(&cells_in(&out)?[0], "wall_ms"))
    };
    let (small, large) = (mesh("package(cells-browser) & test(mesh::case_1)")?, mesh("test(a_mesh_of_thirty)")?);
    let line = format!("a mesh of 3 members and 3 pairs: {small:.2?}; of 30 members and 435 pairs: {large:.2?}");
    rig.report(large * 3 <= small * 435, line);
    Ok(())
}
