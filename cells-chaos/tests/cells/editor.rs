//! A real editor, through a Playwright driver.

use std::time::Duration;

use crosswire::cell;
use crosswire::chaos::{Plan, Scenario};
use crosswire::tools::Tool;
use rstest::rstest;

use crate::{config, run};

const EDITOR: &str = "apps/editor/crosswire.toml";

#[rstest]
fn passes_with_real_key_presses(#[values(1, 2)] seed: u64) {
    let config = config(EDITOR);
    cell(async |lab| run(lab, &config, Plan::new(seed, Scenario::Random(60))).await);
}

#[test]
fn its_page_object_also_serves_an_ordinary_playwright_test() {
    let config = config(EDITOR);
    cell(async |lab| {
        lab.require_namespaces("a port and files of its own")?;
        let (mut playwright, chromium) = (lab.tool(Tool::Node)?.command(), lab.tool(Tool::Chromium)?.command());
        playwright.args(["node_modules/@playwright/test/cli.js", "test"]).current_dir(config.folder());
        playwright.envs(chromium.get_envs().filter_map(|(name, value)| Some((name, value?))));
        playwright.env("CHROMIUM", chromium.get_program());
        let test = lab.process("playwright", playwright).start()?;
        let status = lab.within(Duration::from_secs(120), test.exited()).await?;
        assert!(status.is_some_and(|status| status.success()), "{status:?}{}", test.last_words());
        Ok(())
    });
}
