//! What hooks need of the place where they run, and the first such place: the page itself.

use anyhow::Result;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::browser::{Page, Thrown};
use crate::journal::excerpt;

/// One call of a hook.
#[derive(Serialize)]
pub(super) struct HookRequest<'a> {
    pub hook: &'a str,
    pub argument: Value,
    pub device: &'a str,
    /// The run's `shared` object, as text.
    pub shared: String,
    /// For a driver: where the device's browser is, the page's id there, and what relative addresses start from.
    pub endpoint: &'a str,
    pub target: &'a str,
    pub base: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct HookReply {
    /// JSON text; `null` if the hook gave undefined, and `false` if it could not run.
    pub result: Value,
    pub shared: Option<String>,
    pub thrown: Option<String>,
    /// The page went away in mid-call.
    pub has_left: bool,
    /// What was thrown says that the page did not do in time what the hook waited for.
    pub is_time_out: bool,
}

pub(super) trait HookRunner: Send + Sync {
    fn call(&self, page: &Page, request: HookRequest) -> BoxFuture<'static, Result<HookReply>>;
}

pub(super) struct InPage;

impl HookRunner for InPage {
    fn call(&self, page: &Page, request: HookRequest) -> BoxFuture<'static, Result<HookReply>> {
        let script = format!("globalThis.crosswireHook?.({}) ?? {{ result: false }}", json!(request));
        let reply = page.evaluate_as(&script, ["act", "setup"].contains(&request.hook));
        Box::pin(async {
            Ok(match reply.await {
                Ok(reply) => serde_json::from_value(reply)?,
                Err(error) if error.is::<Thrown>() => {
                    HookReply { thrown: Some(explain(&error.to_string())), ..HookReply::default() }
                }
                // If it crashed, the next wait says so.
                Err(_) => HookReply { has_left: true, ..HookReply::default() },
            })
        })
    }
}

fn explain(thrown: &str) -> String {
    const OWN_FUNCTIONS: [&str; 6] = ["call", "callHook", "answerRequest", "preparePage", "encode", "toJson"];
    let thrown = excerpt(thrown, 1000).replace("<anonymous>:", "hooks, line ");
    let is_theirs = |line: &&str| {
        let function = line.trim_start().strip_prefix("at ").map(|frame| frame.trim_start_matches("async "));
        !function.and_then(|frame| frame.split(' ').next()).is_some_and(|name| OWN_FUNCTIONS.contains(&name))
    };
    let hint = match thrown.starts_with("ReferenceError") {
        true => "\nHooks see the DOM and `window`, but not the variables of the app's modules",
        false => "",
    };
    Vec::from_iter(thrown.lines().take_while(is_theirs)).join("\n") + hint
}
