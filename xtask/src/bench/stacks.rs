//! Production stacks and other languages on the shared clock.

use anyhow::Result;

use super::Rig;
use super::chaos::{BOARD, batch, config, shrinks};
use crate::shell;

pub fn languages(rig: &mut Rig) -> Result<()> {
    let python = shell::workspace().join("cells-chaos/apps/languages/python");
    shell::read(rig.build.crosswire().arg("pip-install").arg(python))?;
    for tool in ["go", "java", "erlang"] {
        rig.build.tool(tool)?;
    }
    let languages = ["node", "python", "rust", "go", "bun", "deno", "java", "erlang"];
    languages.iter().try_for_each(|language| batch(rig, &format!("languages/{language}/crosswire.toml"), 10, 50.0))
}

pub fn board(rig: &mut Rig) -> Result<()> {
    batch(rig, BOARD, 100, 30.0)?;
    for bug in ["no-catch-up", "no-reconnect", "memory-sessions", "early-ack"] {
        let broken = config(rig, BOARD, Some(("--bug=none", &format!("--bug={bug}"))))?;
        shrinks(rig, &format!("board-{bug}"), &broken, BOARD, (50, 6))?;
    }
    Ok(())
}
