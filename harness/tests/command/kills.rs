//! However a run dies, its processes go with it. `cargo xtask soak kills` does this at scale.
#![cfg(target_os = "linux")]

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rstest::rstest;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::{Place, eventually};

/// The live processes that work in `place` or name it, oldest first.
fn processes(place: &Place) -> Vec<(Pid, String)> {
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::everything().without_tasks());
    let ours = system.processes().values().filter(|process| {
        let is_named =
            process.cmd().iter().any(|word| word.to_string_lossy().contains(&*place.path().to_string_lossy()));
        process.status() != ProcessStatus::Zombie
            && (is_named || process.cwd().is_some_and(|cwd| cwd.starts_with(place.path())))
    });
    let mut found: Vec<_> = ours
        .map(|process| {
            (
                Pid::from_raw(process.pid().as_u32() as i32),
                process.cmd().join(" ".as_ref()).to_string_lossy().into_owned(),
            )
        })
        .collect();
    found.sort();
    found
}

#[rstest]
fn nothing_outlives(
    #[values("matrix --suite", "crosswire lab", "crosswire peer browser")] victim: &str,
    #[values("", "portable")] mode: &str,
) {
    let place = Place::new();
    let mut command = place.command("matrix --suite session --case browser-mesh");
    let mut run = command.env("CROSSWIRE_LAB", mode).stdout(Stdio::null()).spawn().unwrap();
    let find = |mark: &str| processes(&place).into_iter().find(|(_, command)| command.contains(mark)).map(|(id, _)| id);
    let browser = std::cell::Cell::new(None);
    assert!(eventually(Duration::from_secs(900), || browser
        .get()
        .or_else(|| find("--remote-debugging-pipe").inspect(|id| browser.set(Some(*id))))
        .is_some()));

    // Stopped, it can't notice that its pipe has closed; and the run can't finish before the kill.
    kill(browser.get().unwrap(), Signal::SIGSTOP).unwrap();
    kill(find(victim).unwrap(), Signal::SIGKILL).unwrap();
    assert!(!run.wait().unwrap().success());
    assert!(eventually(Duration::from_secs(2), || processes(&place).is_empty()), "{:?}", processes(&place));
    place.run("audit");
    place.run("audit").expect(0, &["0 leaks"]);
}

#[test]
fn ctrl_c_keeps_the_results_so_far() {
    let place = Place::with_app();
    let mut run = place.command("chaos --steps 8 --runs 1000 --jobs 1").stdout(Stdio::null()).spawn().unwrap();
    assert!(eventually(Duration::from_secs(900), || place.path().join("work/crosswire-out/random-seed-2").exists()));
    kill(Pid::from_raw(run.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(3));
    let results = place.results("crosswire-out");
    assert_eq!((&results["cells"][0]["verdict"], &results["leaks"]), (&"pass".into(), &serde_json::json!([])));
    assert_eq!(processes(&place), []);
}
