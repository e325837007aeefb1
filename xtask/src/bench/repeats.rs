//! The tests, many times over.

use anyhow::Result;

use super::{Rig, cells_in, own_xtask, under_load};
use crate::shell::{self, PACKAGES};

const FUZZ_CASES: &str = "100000";

pub fn when_idle(rig: &mut Rig) -> Result<()> {
    rounds(rig, "idle", 20)
}

pub fn when_busy(rig: &mut Rig) -> Result<()> {
    under_load(|| rounds(rig, "busy", 10))
}

/// Every default cell, `count` times. Each round keeps its own results.
fn rounds(rig: &mut Rig, load: &str, count: u32) -> Result<()> {
    (1..=count).map(|round| format!("{load}-{round}")).try_for_each(|name| {
        rig.unless_held(&name, |rig| {
            let out = rig.folder.join(&name);
            let (code, _) = shell::capture(own_xtask()?.args(["interop", "--out"]).arg(&out))?;
            let line = format!("{name}: {} cells, and exit {code}; see {}", cells_in(&out)?.len(), out.display());
            rig.report(code == 0, line);
            Ok(())
        })
    })
}

pub fn fuzz(rig: &mut Rig) -> Result<()> {
    let mut tests = shell::cargo();
    let code =
        shell::run(tests.arg("test").args(PACKAGES).args(["--lib", "fuzz_"]).env("CROSSWIRE_FUZZ_CASES", FUZZ_CASES))?;
    rig.report(code == 0, format!("{FUZZ_CASES} damaged inputs for each parser"));
    Ok(())
}
