//! Audio and video: between stacks, and in the two example calls.

use anyhow::{Result, ensure};

use super::chaos::{batch, config, shrinks};
use super::{Rig, count};

pub fn minute(rig: &mut Rig) -> Result<()> {
    let (cells, time) =
        rig.crosswire("minute", &["matrix", "--suite", "media", "--engines", "chromium", "--case", "minute"])?;
    ensure!(count(&cells, "pass") == 1, "the call did not pass: {cells:?}");
    rig.report(time.as_secs() < 30, format!("a call of 60 s, with every frame counted: {time:.1?} (target 30 s)"));
    Ok(())
}

pub fn pair(rig: &mut Rig) -> Result<()> {
    example(rig, "call", 8.0, ["no-ice-restart", "stale-video"])
}

pub fn room(rig: &mut Rig) -> Result<()> {
    example(rig, "room", 3.0, ["no-late-joiner", "no-rejoin"])
}

fn example(rig: &mut Rig, name: &str, speed: f64, bugs: [&str; 2]) -> Result<()> {
    let healthy = format!("{name}/crosswire.toml");
    for bug in bugs {
        let broken = config(rig, &healthy, Some(("?bug=none", &format!("?bug={bug}"))))?;
        rig.unless_held(bug, |rig| shrinks(rig, bug, &broken, &healthy, (20, 5)))?;
    }
    batch(rig, &healthy, 50, speed)
}
