//! Cells whose tools are too large to fetch for every run. `--profile full` adds them.

use crosswire::cell;
use rstest::rstest;

use crate::languages::follows_the_clock;
use crate::{config, in_package};

#[rstest]
fn a_server_in(#[values("node", "python", "rust", "bun", "deno", "java", "erlang")] language: &str) {
    if language == "python" {
        crosswire::tools::pip_install(&in_package("apps/languages/python")).unwrap();
    }
    let config = config(&format!("apps/languages/{language}/crosswire.toml"));
    cell(async |lab| follows_the_clock(lab, &config).await);
}

#[rstest]
fn a_server_run_through(#[values("tsx", "wrangler")] tool: &str) {
    let config = config(&format!("apps/languages/{tool}/crosswire.toml"));
    cell(async |lab| follows_the_clock(lab, &config).await);
}
