//! A run of the workspace's own tests, for xtask: their cells become one set of results.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::output::{finish, take_over};
use super::runner::{parse_partition, print_remarkable};
use crate::journal::{CellResult, RUN_ID, Verdict};
use crate::report::{self, Shard};

/// nextest's exit code for a failed test.
const TESTS_FAILED: i32 = 100;
/// Its codes for a bad option, an empty selection, a bad filter and a bad profile.
const MISTAKES: [i32; 4] = [2, 4, 94, 96];

#[derive(clap::Args)]
pub(super) struct TestRun {
    out: PathBuf,
    #[arg(long, value_parser = parse_partition)]
    partition: Option<(usize, usize)>,
    #[arg(last = true, required = true)]
    nextest: Vec<OsString>,
}

impl TestRun {
    pub fn run(self) -> Result<i32> {
        let (out, partition) = (std::path::absolute(self.out)?, self.partition);
        let _lock = take_over(&out)?;
        report::clear(&out)?;
        let mut nextest = Command::new(&self.nextest[0]);
        nextest.args(&self.nextest[1..]).env("CROSSWIRE_OUT", &out).env("CROSSWIRE_RUN", &*RUN_ID);
        let tested = nextest.status().context("can't run nextest")?.code().unwrap_or(3);
        if MISTAKES.contains(&tested) {
            return Ok(2);
        }

        let mut cells = report::collect(&out)?;
        if tested == TESTS_FAILED && cells.iter().all(|cell| cell.verdict.is_acceptable()) {
            cells.push(CellResult {
                name: partition.map_or("tests".into(), |(share, _)| format!("tests-of-shard-{share}")),
                axis: "tests".into(),
                verdict: Verdict::Fail,
                reason: "a test failed outside any cell; nextest's output names it".into(),
                ..CellResult::default()
            });
        }
        print_remarkable(&cells);
        let judged = finish(cells, partition.map(|(share, of)| Shard { suite: "interop".into(), share, of }), &out)?;
        Ok(if judged == 0 && tested != 0 { 3 } else { judged })
    }
}
