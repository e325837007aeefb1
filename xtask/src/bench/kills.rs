//! Runs that are killed at random moments.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};

use super::{Rig, cells_in, own_xtask};
use crate::process_tree::{ProcessTree, end_all_below};
use crate::shell::{self, Build};

const RUNS: u64 = 200;
const GRACE: Duration = Duration::from_secs(2);

/// Each kind of victim, and how its command line shows it in a chaos run and in a session.
const VICTIMS: [(&str, [&str; 2]); 6] = [
    ("xtask", ["xtask interop"; 2]),
    ("test", ["--nocapture"; 2]),
    ("lab", ["--as-crosswire lab"; 2]),
    ("helper", ["--as-crosswire tracer", "--as-crosswire peer"]),
    ("browser", ["--remote-debugging-pipe"; 2]),
    ("service", ["card-server relay", "bin/signal-fish-server"]),
];

/// The id and command line of each live process below this one.
pub(super) fn descendants() -> Vec<(i32, String)> {
    let tree = ProcessTree::list_with_commands();
    let below = tree.below(std::process::id());
    let mut found: Vec<_> = below
        .map(|process| (process.pid().as_u32() as i32, process.cmd().join(" ".as_ref()).to_string_lossy().into_owned()))
        .collect();
    found.sort();
    found
}

pub fn run(rig: &mut Rig) -> Result<()> {
    // Orphans become our children, so none can hide from the count.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let debug = Build::debug(&shell::PACKAGES)?;
    let (temporary, out) = (tempfile::tempdir()?, rig.folder.join("kills"));
    let temporary = temporary.path();
    let (mut faults, mut hits) = (Vec::new(), 0);
    for seed in 0..RUNS {
        let (victim, marks) = VICTIMS[seed as usize % VICTIMS.len()];
        let [mode, signal, stopped, moment] = [2, 3, 4, 400]
            .map(|range| (seed + range).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(range as u32 + 20) % range);
        let (mode, signal) =
            (["", "portable"][mode as usize], [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGINT][signal as usize]);
        let what = format!("seed {seed}: {signal} to the {victim} in mode {mode:?}");

        // Signal Fish needs namespaces, and half of the other runs are to be on the shared clock.
        let is_a_session = mode.is_empty() && seed % 12 < 6;
        let test = if is_a_session { "test(mesh::case_2)" } else { "test(cut_resets_one_device)" };
        let mark = marks[usize::from(is_a_session)];
        let mut xtask = own_xtask()?;
        xtask.args(["interop", "--axis", "browser", "--axis", "chaos", "-E", test, "--out"]).arg(&out);
        let mut xtask = xtask
            .env("CROSSWIRE_LAB", mode)
            .env("TMPDIR", temporary)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let find = |mark: &str| {
            descendants()
                .into_iter()
                .find(|(_, command)| command.contains(mark))
                .map(|(id, _)| nix::unistd::Pid::from_raw(id))
        };
        let mut target = None;
        while target.is_none() && xtask.try_wait()?.is_none() {
            // Most of xtask's time goes by before any cell starts, so half of its kills wait for one.
            target =
                find(mark).filter(|_| victim != "xtask" || seed % 12 == 0 || find("--remote-debugging-pipe").is_some());
            std::thread::sleep(Duration::from_millis(2));
        }
        std::thread::sleep(Duration::from_millis(moment));
        // A browser that is stopped can't notice that its pipe has closed.
        if let Some(browser) =
            find("--remote-debugging-pipe").filter(|_| stopped == 0 && ["xtask", "test", "lab"].contains(&victim))
        {
            let _ = kill(browser, Signal::SIGSTOP);
        }
        hits += u32::from(
            target.filter(|target| find(mark) == Some(*target)).is_some_and(|target| kill(target, signal).is_ok()),
        );
        let status = xtask.wait()?;

        let ended = Instant::now();
        while !descendants().is_empty() && ended.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(20));
        }
        faults.extend(descendants().first().map(|left| format!("{what} left {left:?}")));
        end_all_below(std::process::id());
        shell::capture(debug.crosswire().arg("audit").env("TMPDIR", temporary))?;
        if shell::capture(debug.crosswire().arg("audit").env("TMPDIR", temporary))?.0 != 0 {
            faults.push(format!("{what}: the second audit still found something"));
        }
        if out.join("results.json").exists() {
            let finished = cells_in(&out).is_ok();
            let journal =
                std::fs::read_to_string(out.join("cells-browser.cells.session.mesh.case_2_browser_pair/journal.txt"))
                    .unwrap_or_default();
            if !finished || is_a_session && status.success() && journal.matches(r#""exiting","code":0"#).count() != 3 {
                faults.push(format!("{what} left results that are broken, or a pass that was not earned"));
            }
        }
    }
    rig.report(
        faults.is_empty() && u64::from(hits) > RUNS / 2,
        format!("{hits} of {RUNS} runs were hit by their signal; faults: {faults:?}"),
    );
    Ok(())
}
