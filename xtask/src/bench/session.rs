//! Whole cells against two Playwright peers that open a data channel and exchange one message.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Rig, count, median};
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
