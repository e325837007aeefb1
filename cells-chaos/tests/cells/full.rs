//! Cells that are too slow, or whose tools are too large, for every run. `--profile full` adds them.

use crosswire::cell;
use crosswire::chaos::{Plan, Scenario};
use rstest::rstest;
use serde_json::{Value, json};

use crate::calls::{ROOM, outage, reload, steps_tell_a_bug_from_health};
use crate::languages::follows_the_clock;
use crate::{config, in_package, run};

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

#[rstest]
#[case::no_late_joiner("no-late-joiner", reload())]
#[case::no_rejoin("no-rejoin", outage())]
fn a_room(#[case] bug: &str, #[case] steps: Value, #[values(true, false)] is_planted: bool) {
    steps_tell_a_bug_from_health(ROOM, bug, steps, is_planted);
}

#[test]
fn jupyterlab_runs_unedited_through_a_driver() {
    crosswire::tools::pip_install(&in_package("apps/jupyter")).unwrap();
    let config = config("apps/jupyter/crosswire.toml");
    let act = |device, step| json!({ "do": "act", "device": device, "step": step });
    let steps = json!([act("A", 1), { "do": "offline", "device": "B", "sockets": "cut" }, act("A", 2), act("B", 3)]);
    let plan = Plan::new(1, Scenario::Steps(serde_json::from_value(steps).unwrap()));
    cell(async |lab| run(lab, &config, plan).await);
}
