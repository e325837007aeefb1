//! Time and the harness's own memory, at the usual size of a job and at a large one.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::chaos::replay_of;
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

/// The time and the peak memory of a command whose cells must all get `verdict`.
fn measure(rig: &Rig, arguments: &[String], verdict: &str) -> Result<(Duration, f64)> {
    std::thread::scope(|scope| {
        let run = scope.spawn(|| rig.crosswire("scale", &Vec::from_iter(arguments.iter().map(String::as_str))));
        let mut peak = 0f64;
        while !run.is_finished() {
            peak = peak.max(memory(rig));
            std::thread::sleep(Duration::from_millis(50));
        }
        let (cells, time) = run.join().expect("a run does not panic")?;
        ensure!(count(&cells, verdict) == cells.len(), "not every cell of {arguments:?} is a {verdict}");
        Ok((time, peak))
    })
}

/// A file of the app, a text in it, and what takes that text's place.
type Edit = (&'static str, &'static str, String);

fn devices(count: usize) -> Edit {
    (
        "crosswire.toml",
        r#"["A", "B"]"#,
        json!(Vec::from_iter((0..count).map(|device| format!("D{device}")))).to_string(),
    )
}

fn state(megabytes: usize) -> Edit {
    let filler = format!("item.textContent).concat(Array({}).fill('ballast'));", megabytes * 100_000);
    ("hooks.js", "item.textContent);", filler)
}

fn replicas(count: usize) -> Edit {
    ("crosswire.toml", "# durable = true", format!("replicas = {count} #"))
}

/// The app that `init` writes, with an edit. Returns `command` with the flag that names its config.
fn starter_app(rig: &Rig, edit: Option<Edit>, command: &str) -> Result<Vec<String>> {
    let folder = rig.folder.join("starter");
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir(&folder)?;
    shell::read(rig.build.crosswire().arg("init").current_dir(&folder))?;
    if let Some((file, old, new)) = edit {
        let text = std::fs::read_to_string(folder.join(file))?;
        ensure!(text.contains(old), "the {file} that `init` writes no longer has `{old}`");
        std::fs::write(folder.join(file), text.replace(old, &new))?;
    }
    let config = ["--config".into(), folder.join("crosswire.toml").display().to_string()];
    Ok(command.split(' ').map(String::from).chain(config).collect())
}

/// A run with no steps.
fn calm_run(rig: &Rig, edit: Edit) -> Result<Vec<String>> {
    let file = replay_of(rig, "130s", json!([]))?;
    Ok([starter_app(rig, Some(edit), "replay")?, vec![file]].concat())
}

/// A run that fails, and so is recorded for the report, after `count` requests and responses.
fn messages(rig: &Rig, count: usize) -> Result<Vec<String>> {
    let check = format!(
        "export async function check() {{
          const post = async (_, at) => (await fetch(`https://sync.example.com/${{at}}`, {{ method: 'POST' }})).text();
          for (let sent = 0; sent < {count}; sent += 200) await Promise.all(Array.from({{ length: 100 }}, post));
          return 'planted';
        }}
        function unused("
    );
    calm_run(rig, ("hooks.js", "export function check(", check))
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
    let (_, peak) = measure(rig, &starter_app(rig, None, "chaos")?, "pass")?;
    rig.report(peak < 50.0, format!("the harness's own peak memory in a default chaos run: {peak:.0} MB (target 50)"));

    type Job = fn(&Rig, usize) -> Result<Vec<String>>;
    let jobs: [(&str, [usize; 2], &str, Job); 7] = [
        ("steps", [60, 600], "pass", |rig, steps| starter_app(rig, None, &format!("chaos --steps {steps}"))),
        ("seeds", [2, 20], "pass", |rig, seeds| starter_app(rig, None, &format!("chaos --runs {seeds}"))),
        ("devices", [2, 20], "pass", |rig, count| starter_app(rig, Some(devices(count)), "chaos")),
        ("replicas", [1, 5], "pass", |rig, count| calm_run(rig, replicas(count))),
        ("MB of state", [1, 10], "pass", |rig, megabytes| starter_app(rig, Some(state(megabytes)), "chaos")),
        ("messages in a report", [1000, 10_000], "fail", messages),
        ("cells in a report", [500, 5000], "pass", report),
    ];
    for (what, [usual, many], verdict, job) in jobs {
        let (small, large) = (measure(rig, &job(rig, usual)?, verdict)?, measure(rig, &job(rig, many)?, verdict)?);
        let line =
            format!("{usual} {what}: {:.2?}, {:.0} MB; {many}: {:.2?}, {:.0} MB", small.0, small.1, large.0, large.1);
        let growth = (many / usual) as u32;
        rig.report(large.0 <= small.0 * growth && large.1 <= (small.1 * f64::from(growth)).min(300.0), line);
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
