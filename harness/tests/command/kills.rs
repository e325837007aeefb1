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
pub fn processes(place: &Place) -> Vec<(Pid, String)> {
    let mut system = System::new();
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
    #[values("matrix --engines", "crosswire lab", "crosswire engine chromium")] victim: &str,
    #[values("", "portable")] mode: &str,
) {
    let place = Place::new();
    // The engine never hears a command, so the cell lasts until the kill.
    let own = crosswire::lab::own_command().unwrap();
    let own = Vec::from_iter([own.get_program()].into_iter().chain(own.get_args()));
    place.write("deaf.sh", r#"exec "$@" engine chromium < <(sleep 1000)"#);
    let words = format!("{own:?}").replacen('[', r#"["bash", "deaf.sh", "#, 1);
    place.write("crosswire.toml", format!("version = 1\n[[engine]]\nname = 'deaf'\ncommand = {words}"));
    let mut command = place.command("matrix --engines deaf --case hello");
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

/// Another user could drive a browser through a socket that listens on the machine's own network, or its profile.
#[rstest]
fn no_other_user_has_a_way_to_the_browser(#[values("", "portable")] mode: &str) {
    let place = Place::with_app();
    place.write(
        "crosswire.toml",
        crate::CONFIG.replace("8080", &(34_000 + std::process::id() % 700).to_string()).replace("2s", "1h"),
    );
    let mut command = place.command("chaos --steps 1 --real-time");
    let mut run = command.env("CROSSWIRE_LAB", mode).stdout(Stdio::null()).spawn().unwrap();
    let journal = place.path().join("work/crosswire-out/random-seed-1/journal.txt");
    assert!(eventually(Duration::from_secs(900), || std::fs::read_to_string(&journal)
        .is_ok_and(|text| text.contains("calm"))));

    let tables = ["tcp", "tcp6"]
        .map(|table| std::fs::read_to_string(format!("/proc/self/net/{table}")).unwrap_or_default())
        .concat();
    let rows = tables.lines().map(|row| Vec::from_iter(row.split_whitespace()));
    let listeners: Vec<_> = rows.filter(|row| row[3] == "0A").map(|row| format!("socket:[{}]", row[9])).collect();
    let browsers: Vec<_> =
        processes(&place).into_iter().filter(|(_, command)| command.contains("--user-data-dir")).collect();
    let descriptors =
        browsers.iter().flat_map(|(id, _)| std::fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten().flatten());
    let held: Vec<_> =
        descriptors.filter_map(|entry| Some(entry.path().read_link().ok()?.to_str()?.to_owned())).collect();
    let profiles = place.path().join(format!("crosswire-{}", nix::unistd::geteuid())).metadata().unwrap();
    kill(Pid::from_raw(run.id() as i32), Signal::SIGTERM).unwrap();
    run.wait().unwrap();
    assert!(held.iter().any(|held| held.starts_with("socket:")) && !held.iter().any(|held| listeners.contains(held)));
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&profiles) & 0o077, 0);
}

#[test]
fn ctrl_c_keeps_the_results_so_far() {
    let place = Place::with_app();
    let mut run = place.command("chaos --steps 8 --runs 1000 --jobs 1").stdout(Stdio::null()).spawn().unwrap();
    assert!(eventually(Duration::from_secs(900), || place
        .path()
        .join("work/crosswire-out/random-seed-2/A.log")
        .exists()));
    kill(Pid::from_raw(run.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(3));
    let results = place.results("crosswire-out");
    assert_eq!((&results["cells"][0]["verdict"], &results["leaks"]), (&"pass".into(), &serde_json::json!([])));
    assert_eq!(processes(&place), []);
}
