//! The suites of the matrix against their baselines. For WebRTC, that is two Playwright peers which
//! open a data channel and exchange one message.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Rig, cells_in, count, median, millis, own_xtask, timed};
use crate::shell::{self, workspace};

const ROUNDS: usize = 9;

fn baseline(rig: &Rig) -> Result<Duration> {
    let folder = workspace().join("xtask/baseline");
    rig.install_packages(&folder)?;
    let [node, chromium, ip] = ["node", "chromium", "ip"].map(|tool| rig.build.tool(tool));
    let (chromium, mut command) = (chromium?, Command::new("unshare"));
    // A browser from the distribution's packages has its libraries beside it in the cache.
    let libraries =
        chromium.ancestors().nth(2).unwrap_or(&chromium).join(format!("{}-linux-gnu", std::env::consts::ARCH));
    command.env("LD_LIBRARY_PATH", format!("{0}:{0}/pulseaudio", libraries.display()));
    command.arg("-Urn").args([folder.join("run.sh"), node?, chromium, ip?]);
    Ok(Duration::from_nanos(shell::read(&mut command)?.trim().parse()?))
}

/// The medians of the baseline and of the whole command, run in turns.
fn side_by_side(rig: &Rig, arguments: &[&str]) -> Result<(Duration, Duration)> {
    let (mut theirs, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        theirs.push(baseline(rig)?);
        let (cells, time) = rig.crosswire("cells", arguments)?;
        ensure!(count(&cells, "pass") == cells.len(), "a cell did not pass: {cells:?}");
        ours.push(time);
    }
    Ok((median(theirs), median(ours)))
}

pub fn mixed_mesh(rig: &mut Rig) -> Result<()> {
    rig.build.tool("signal-fish")?;
    let (theirs, ours) = side_by_side(rig, &["matrix", "--suite", "session", "--case", "mixed-mesh"])?;
    rig.ratio("the mixed mesh of three, whole command, against the Playwright baseline", theirs, ours, 3.0);
    Ok(())
}

pub fn hello(rig: &mut Rig) -> Result<()> {
    let (theirs, one) = side_by_side(rig, &["matrix", "--engines", "chromium", "--case", "hello"])?;
    rig.ratio("hello in Chromium, whole command, against the Playwright baseline", theirs, one, 4.0);
    // On one core, so that the added cells can't hide behind the first.
    let (theirs, nine) =
        side_by_side(rig, &["matrix", "--engines", "chromium,webrtc-rs,str0m", "--case", "hello", "--jobs", "1"])?;
    rig.ratio(
        "each of 8 further hello cells, against the Playwright baseline",
        theirs,
        nine.saturating_sub(one) / 8,
        10.0,
    );
    Ok(())
}

/// Amethyst's scenarios I1 to I15 in order: our case, and the fewest seconds of audio that theirs sends.
/// The last three need a browser.
const AUDIO_SCENARIOS: [(&str, u64); 15] = [
    ("tone", 5),
    ("late-join", 5),
    ("mute", 4),
    ("stereo", 5),
    ("hot-swap", 5),
    ("three-listeners", 5),
    ("publisher-reconnect", 5),
    ("unknown-track", 0),
    ("loss-1", 5),
    ("long-groups-of-5", 60),
    ("warm-up", 2),
    ("goaway", 0),
    ("long-groups-of-50", 65),
    ("warm-up", 10),
    ("version-moq-lite-04", 0),
];

pub fn audio(rig: &mut Rig) -> Result<()> {
    rig.build.tool("moq-library")?;
    let run = |peer, scenarios: &[(&str, u64)]| {
        let cases = Vec::from_iter(scenarios.iter().map(|(case, _)| *case)).join(",");
        let (cells, time) =
            rig.crosswire("audio", &["matrix", "--suite", "audio", "--engines", peer, "--case", &cases])?;
        ensure!(count(&cells, "pass") == scenarios.len(), "a cell did not pass: {cells:?}");
        Ok(time)
    };
    let (native, browser) = AUDIO_SCENARIOS.split_at(12);
    let times = (0..3).map(|_| Ok(run("native", native)? + run("chromium", browser)?)).collect::<Result<_>>()?;
    let audio = Duration::from_secs(AUDIO_SCENARIOS.iter().map(|(_, seconds)| seconds).sum());
    rig.ratio("one cell for each of I1 to I15, against the length of their audio", audio, median(times), 10.0);
    Ok(())
}

/// The cells of the default run, with nothing left to build or fetch.
pub fn interop(rig: &mut Rig) -> Result<()> {
    let run = || timed(|| shell::read(own_xtask()?.args(["interop", "--out"]).arg(rig.folder.join("interop"))));
    let (_, (_, warm)) = (run()?, run()?);
    let sixty = 60 * median((0..ROUNDS).map(|_| baseline(rig)).collect::<Result<_>>()?);
    rig.ratio("a warm `cargo xtask interop`, against 60 runs of the Playwright baseline", sixty, warm, 1.0);
    Ok(())
}

/// One cell of each suite: through the command, as a test that calls the library, and through xtask.
pub fn interfaces(rig: &mut Rig) -> Result<()> {
    let cards = super::chaos::config(rig, super::chaos::RELAY, None)?;
    let cells: [(&[&str], &str); 4] = [
        (&["matrix", "--engines", "chromium", "--case", "hello"], "test(other_pairs::case_1_chromium_to_chromium)"),
        (&["matrix", "--suite", "session", "--case", "mixed-mesh"], "package(cells-browser) & test(mesh::case_1)"),
        (
            &["matrix", "--suite", "audio", "--engines", "chromium", "--case", "tone"],
            "test(/chromium_to_chromium.*tone/)",
        ),
        (&["chaos", "--config", &cards], "test(random_faults::case_1_relay::seed_1)"),
    ];
    let out = rig.folder.join("interfaces");
    for (arguments, filter) in cells {
        let (mut command, mut library, mut xtask) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..3 {
            command.push(rig.crosswire("cells", arguments)?.1);
            xtask.push(timed(|| shell::read(own_xtask()?.args(["interop", "-E", filter, "--out"]).arg(&out)))?.1);
            library.push(cells_in(&out)?.iter().map(|cell| millis(cell, "wall_ms")).sum());
        }
        let [command, library, xtask] = [command, library, xtask].map(median);
        let line = format!("{filter}: {command:.2?} by the command, {library:.2?} in a test, {xtask:.2?} by xtask");
        rig.report(library < command * 2, line);
    }
    Ok(())
}
