//! The workspace's chores: provisioning, axis selection, nextest, the leak audit and benchmarks.

mod bench;
mod dist;
mod flags;
#[path = "../../harness/src/sandbox/keeper.rs"]
mod keeper;
#[path = "../../harness/src/sandbox/process_tree.rs"]
mod process_tree;
mod shell;
mod suite;

use anyhow::Result;

use crate::flags::XtaskCmd;
use crate::shell::{Build, PACKAGES};

fn main() {
    let code = run(flags::Xtask::from_env_or_exit().subcommand).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        3
    });
    std::process::exit(code);
}

fn run(command: XtaskCmd) -> Result<i32> {
    match command {
        XtaskCmd::Interop(interop) => interop.run(),
        XtaskCmd::Test(test) => test.run(),
        XtaskCmd::Archive(archive) => archive.run(),
        XtaskCmd::Dist(dist) => dist.run(),
        XtaskCmd::Chromium(_) => shell::run(Build::debug(&PACKAGES)?.crosswire().args(["tool", "chromium"])),
        XtaskCmd::Audit(_) => shell::run(Build::debug(&PACKAGES)?.crosswire().arg("audit")),
        XtaskCmd::Bench(bench) => bench.run(),
        XtaskCmd::Soak(soak) => soak.run(),
        XtaskCmd::Keep(keep) => shell::keep(&keep.command),
    }
}
