//! The audit finds what a run left, and nothing else.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::{Place, eventually};

fn scratch(place: &Place, name: &str) -> PathBuf {
    place.run("audit").expect(0, &["0 leaks"]);
    place.path().join(format!("crosswire-{}", nix::unistd::geteuid())).join(name)
}

/// A process in a session of its own, with no stdio, whose environment says that a cell started it.
fn daemon(scratch: &PathBuf) -> Child {
    let mut sleep = Command::new("sleep");
    sleep.arg("60").env("CROSSWIRE_SCRATCH", scratch).env("CROSSWIRE_CELL", "planted-cell");
    // SAFETY: `setsid` is async-signal-safe.
    unsafe { sleep.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
    sleep.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

#[test]
fn a_planted_leak_is_named_and_removed() {
    let place = Place::new();
    let scratch = scratch(&place, "run-1");
    std::fs::create_dir_all(scratch.join("A-profile")).unwrap();
    std::fs::write(scratch.join("owner"), "planted-cell").unwrap();
    let mut leak = daemon(&scratch);

    place
        .run("audit")
        .expect(1, &[&format!("planted-cell left process {} (sleep)", leak.id()), "planted-cell left folder"]);
    assert!(leak.wait().unwrap().code().is_none() && !scratch.exists());
    place.run("audit").expect(0, &["0 leaks"]);
}

#[test]
fn a_leak_fails_its_own_run_and_no_other() {
    let place = Place::with_app();
    for (run, code, message) in [("this", 1, "1 leaks"), ("other", 0, "from an earlier run")] {
        let mut leak = daemon(&scratch(&place, "this-1"));
        crate::run(place.command("chaos --steps 8").env("CROSSWIRE_RUN", run))
            .expect(code, &["planted-cell left process", message]);
        assert!(leak.wait().unwrap().code().is_none());
    }
}

#[test]
fn a_run_in_progress_and_the_users_own_browser_are_spared() {
    let place = Place::with_app();
    let root = scratch(&place, "");
    let profile = format!("--user-data-dir={}/mine", place.path().display());
    let mut lookalike =
        Command::new("sh").arg0("chromium").args(["-c", "read _", &profile]).stdin(Stdio::piped()).spawn().unwrap();
    let mut running = place.command("chaos --steps 8 --real-time --settle 1s").stdout(Stdio::null()).spawn().unwrap();
    assert!(eventually(Duration::from_secs(600), || root
        .read_dir()
        .unwrap()
        .flatten()
        .any(|entry| entry.path().is_dir())));

    while running.try_wait().unwrap().is_none() {
        place.run("audit").expect(0, &["0 leaks"]);
    }
    assert!(running.wait().unwrap().success() && lookalike.try_wait().unwrap().is_none());
    lookalike.kill().unwrap();
    lookalike.wait().unwrap();
}
