//! Runs hooks in Node, where they reach the pages through the project's own Playwright.

use std::path::Path;

use anyhow::Result;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::hook_runner::{HookReply, HookRequest, HookRunner};
use crate::browser::{DevTools, Page};
use crate::clock::Timers;
use crate::journal::Verdict;
use crate::lab::{Lab, Process};
use crate::tools::Tool;

const SCRIPT: &str = concat!(
    include_str!("random.js"),
    include_str!("json.js"),
    include_str!("hook_caller.js"),
    include_str!("driver.js")
);

/// The last place where Node looks for a package. In a lab it is thrown away.
const STAND_IN_PACKAGE: &str = "/node_modules/crosswire";

pub(super) struct Driver {
    /// It frames its messages as the browser does.
    pipes: DevTools,
    _process: Process,
}

impl Driver {
    /// `file` is relative to `folder`.
    pub fn start(lab: &Lab, folder: &Path, file: &Path) -> Result<Self> {
        // So that `defineDriver` can be imported where Crosswire was not installed through npm.
        if !lab.is_portable() {
            std::fs::create_dir_all(STAND_IN_PACKAGE)?;
            std::fs::write(Path::new(STAND_IN_PACKAGE).join("index.js"), include_str!("../../../npm/index.js"))?;
        }
        // The loader leaves alone what is in a folder of this name.
        let script = lab.folder("node_modules")?.join("crosswire-driver.mjs");
        std::fs::write(&script, SCRIPT)?;
        let mut command = lab.tool(Tool::Node)?.command_with_loader(&lab.tool(Tool::Tsx)?)?;
        // A driver is short-lived and mostly waits, so optimising its code costs more than it saves.
        command.args(["--no-opt", "--min-semi-space-size=16"]);
        let pipes = DevTools::over_pipes_to(command.arg(script).arg(folder.join(file)).current_dir(folder))?;
        let spawn = lab.process("driver", command).timers(Timers::Coarse).vital(Verdict::Error);
        Ok(Self { pipes, _process: spawn.start()? })
    }
}

impl HookRunner for Driver {
    fn call(&self, _: &Page, request: HookRequest) -> BoxFuture<'static, Result<HookReply>> {
        let reply = self.pipes.call_untyped("hook", json!(request));
        Box::pin(async {
            match reply.await {
                Ok(reply) => Ok(serde_json::from_value(reply)?),
                // Its exit raises the alarm, with its last words.
                Err(_) => std::future::pending().await,
            }
        })
    }
}
