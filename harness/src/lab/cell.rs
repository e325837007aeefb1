//! Turns a test into a cell.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::briefing::Briefing;
use super::handle::{Lab, block_on};
use super::launch::Launch;
use crate::journal::{CellResult, GridPlace, Verdict};

/// Runs `body` in a lab of its own, and fails the calling test unless the verdict is acceptable.
///
/// The test's executable is started again inside the lab, where the same test calls this again. So
/// make what comes before it safe to repeat, and give each cell a test of its own. A panic in `body` is a
/// `fail`. The evidence goes to `crosswire-out` in the build folder.
///
/// ```no_run
/// #[test]
/// fn a_shell_runs_in_the_lab() {
///     crosswire::cell(async |lab| {
///         let shell = lab.process("shell", std::process::Command::new("true")).start()?;
///         assert!(shell.exited().await.success());
///         Ok(())
///     });
/// }
/// ```
#[allow(clippy::test_attr_in_doctest, reason = "only a test can be a cell")]
pub fn cell(body: impl AsyncFnOnce(&Lab) -> Result<()>) {
    if let Some(briefing) = Briefing::received() {
        briefing.perform(Verdict::Fail, body);
    }
    // Each test has a thread of its own.
    thread_local!(static HAS_RUN: Cell<bool> = const { Cell::new(false) });
    assert!(!HAS_RUN.replace(true), "crosswire::cell was called twice in one test; give each cell a test of its own");
    let (result, out) = launch_this_test().unwrap_or_else(|error| panic!("{error:#}"));
    let report = format!("{}: {}\nevidence: {}", result.verdict, result.reason, out.join(&result.journal).display());
    assert!(result.verdict.is_acceptable(), "{report}");
    println!("{report}");
}

fn launch_this_test() -> Result<(CellResult, PathBuf)> {
    let thread = std::thread::current();
    let test = thread
        .name()
        .filter(|name| *name != "main")
        .context("crosswire::cell must be called on a test's own thread")?;
    let package = std::env::var("CARGO_PKG_NAME").unwrap_or("cells".into());
    let out = match std::env::var_os("CROSSWIRE_OUT") {
        Some(out) => out.into(),
        None => std::env::current_exe()?
            .ancestors()
            .nth(3)
            .context("the test is not in a build folder")?
            .join("crosswire-out"),
    };
    let round = std::env::var("NEXTEST_STRESS_CURRENT").ok().filter(|round| round != "none");
    let module = test.split_once("::").map_or("", |(module, _)| module);
    let launch = Launch {
        name: [cell_name(&package, test)?].into_iter().chain(round).collect::<Vec<_>>().join("-"),
        axis: package.clone(),
        project: std::env::current_dir().into_iter().collect(),
        out: out.clone(),
        arguments: [test, "--exact", "--include-ignored", "--nocapture", "--quiet"].map(Into::into).into(),
        rerun: Some(format!("cargo nextest run -p {package} -E 'test(={test})'")),
        grid: Some(GridPlace { title: "tests".into(), row: module.into(), column: package.clone() }),
        ..Launch::default()
    };
    let run = async {
        tokio::select! {
            result = launch.run() => Ok((result, out)),
            () = orphaned() => anyhow::bail!("the test runner is gone"),
        }
    };
    block_on(run)?
}

/// Cells run side by side, each in a folder of this name, so no two tests may share one.
fn cell_name(package: &str, test: &str) -> Result<String> {
    let file = std::env::current_exe()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let target = file.rsplit_once('-').map_or(&*file, |(target, _hash)| target);
    Ok(format!("{package}.{target}.{}", test.replace("::", ".")))
}

/// Resolves once this process's parent has died. No portable event tells of that.
async fn orphaned() {
    let parent = std::os::unix::process::parent_id();
    while std::os::unix::process::parent_id() == parent {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::cell_name;

    #[test]
    fn a_cell_is_named_after_its_package_its_target_and_its_test() {
        let name = |package, test| cell_name(package, test).unwrap();
        assert_eq!(name("app", "sync::after_2_restarts"), "app.crosswire.sync.after_2_restarts");
        assert_eq!(name("cells-browser", "mesh::case_2"), "cells-browser.crosswire.mesh.case_2");
    }
}
