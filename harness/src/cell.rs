//! Turns a test into a cell.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::journal::{CellResult, Verdict};
use crate::lab::launch::{self, Briefing, Launch};
use crate::lab::{self, Lab};

/// Runs `body` in a lab of its own, and fails the calling test unless the verdict is acceptable.
///
/// The test's executable is started again inside the lab, where the same test calls this again. So
/// call it once in a test, and make what comes before it safe to repeat. A panic in `body` is a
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
    let axis = package.trim_start_matches("cells-");
    let out = match std::env::var_os("CROSSWIRE_OUT") {
        Some(out) => out.into(),
        None => std::env::current_exe()?
            .ancestors()
            .nth(3)
            .context("the test is not in a build folder")?
            .join("crosswire-out"),
    };
    let round = std::env::var("NEXTEST_STRESS_CURRENT").ok().filter(|round| round != "none");
    let launch = Launch {
        name: [cell_name(&package, test)?].into_iter().chain(round).collect::<Vec<_>>().join("-"),
        axis: axis.into(),
        out: out.clone(),
        arguments: [test, "--exact", "--include-ignored", "--nocapture", "--quiet"].map(Into::into).into(),
        rerun: Some(format!("cargo nextest run -p {package} -E 'test(={test})'")),
        ..Launch::default()
    };
    let run = async {
        tokio::select! {
            result = launch.run() => Ok((result, out)),
            () = launch::orphaned() => anyhow::bail!("the test runner is gone"),
        }
    };
    lab::block_on(run)?
}

/// Cells run side by side, each in a folder of this name, so no two tests may share one.
fn cell_name(package: &str, test: &str) -> Result<String> {
    if let Some(axis) = package.strip_prefix("cells-").filter(|axis| ["native", "browser", "chaos"].contains(axis)) {
        return Ok(without_numbering(axis, test));
    }
    let file = std::env::current_exe()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let target = file.rsplit_once('-').map_or(&*file, |(target, _hash)| target);
    Ok(format!("{package}.{target}.{}", test.replace("::", ".")))
}

/// For this workspace's rstest cases: `mesh::case_2_mixed` on the browser axis is `browser-mesh-mixed`.
fn without_numbering(axis: &str, test: &str) -> String {
    let parts = test.split("::").map(|part| {
        let words: Vec<_> = part.split('_').filter(|word| !word.is_empty()).collect();
        let number = words.iter().position(|word| word.parse::<u32>().is_ok()).filter(|at| *at == 1 && words.len() > 2);
        words[number.map_or(0, |at| at + 1)..].join("-")
    });
    [axis.to_owned()].into_iter().chain(parts).collect::<Vec<_>>().join("-").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::cell_name;

    #[test]
    fn a_users_tests_keep_their_numbers() {
        let name = |package, test| cell_name(package, test).unwrap();
        assert_eq!(name("app", "sync::after_2_restarts"), "app.crosswire.sync.after_2_restarts");
        assert_eq!(name("cells-game", "after_2_restarts"), "cells-game.crosswire.after_2_restarts");
        assert_eq!(name("cells-browser", "mesh::case_2_mixed"), "browser-mesh-mixed");
    }
}
