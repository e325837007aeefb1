//! The user's hooks, of either kind: loading them, and checking what they export.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::driver::Driver;
use super::hook_runner::{HookRunner, InPage};
use super::module::Module;
use crate::browser::{Page, Thrown};
use crate::config::{App, SIZE_LIMIT, read_text};

const NAMES: [&str; 8] = ["init", "setup", "ready", "act", "state", "check", "invariant", "log"];

pub(super) struct Hooks {
    /// A function that runs the module, and passes its exports to its argument.
    pub loader: String,
    /// Whether `init` may still be at work when it returns.
    pub init_may_wait: bool,
    pub runner: Box<dyn HookRunner>,
    pub is_a_driver: bool,
    /// How long a hook may take.
    pub patience: Duration,
    /// The run's `shared` object, as text.
    pub shared: Mutex<String>,
    /// Whether a fault may explain that a driver waited in vain: to read a state, and to act.
    pub has_met_a_fault: AtomicBool,
    pub must_act: AtomicBool,
    are_optional: bool,
    file_name: String,
    found: OnceLock<Vec<String>>,
}

/// Something that the module exports, as a page sees it.
#[derive(Deserialize)]
pub(super) struct Export {
    name: String,
    /// The export whose member it is, if it is not one itself.
    holder: Option<String>,
    is_function: bool,
}

/// Turns an ES module into a function that can run before a page's own scripts. A real module is always evaluated
/// later than those, and a content security policy may forbid it.
pub(super) async fn compile(page: &Page, app: &App, folder: &Path) -> Result<Hooks> {
    let hooks = Hooks::new(InPage, app);
    if app.has_no_hooks(folder) {
        return Ok(hooks);
    }
    let text = read_text(&folder.join(&app.hooks), SIZE_LIMIT)?.replace("\r\n", "\n");
    let file_name = &hooks.file_name;
    let module = Module::parse(&text).map_err(|error| anyhow::anyhow!("{file_name}, {error}"))?;
    let fields: String = module.exports.iter().map(|(name, local)| format!("{}: {local},", json!(name))).collect();
    let loader = format!(
        "(async function (crosswireDone) {{ \"use strict\";\n{}\n;crosswireDone({{ {fields} }}); }})",
        module.body
    );

    let params = json!({ "expression": loader, "sourceURL": "", "persistScript": false });
    if let Some(details) = page.session.call_untyped("Runtime.compileScript", params).await?.get("exceptionDetails") {
        // The loader's first line is ours, so its line numbers from 0 are the file's from 1.
        let line = details["lineNumber"].as_u64().unwrap_or_default().min(text.lines().count() as u64);
        bail!("{file_name}, line {line}: {}", Thrown::from_details(details));
    }
    ensure!(
        !module.unused_functions.iter().any(|name| name == "check"),
        "{file_name} has a `check` that nothing calls; `export` it"
    );
    let init_may_wait = text.contains("init") && ["await", "Promise", ".then"].iter().any(|sign| text.contains(sign));
    Ok(Hooks { loader, init_may_wait, ..hooks })
}

impl Hooks {
    fn new(runner: impl HookRunner + 'static, app: &App) -> Self {
        Self {
            loader: "(async (done) => done({}))".into(),
            init_may_wait: false,
            runner: Box::new(runner),
            is_a_driver: false,
            patience: Duration::from_secs(30),
            shared: Mutex::new("{}".into()),
            has_met_a_fault: false.into(),
            must_act: false.into(),
            are_optional: app.call,
            file_name: app.hooks_file().file_name().unwrap_or_default().display().to_string(),
            found: OnceLock::new(),
        }
    }

    pub fn of_driver(driver: Driver, app: &App) -> Self {
        // Longer than Playwright's own time-outs, whose errors say more.
        Self { is_a_driver: true, patience: Duration::from_secs(120), ..Self::new(driver, app) }
    }

    pub fn shared(&self) -> String {
        self.shared.lock().expect("no holder panics").clone()
    }

    pub fn has(&self, hook: &str) -> bool {
        self.found.get().is_some_and(|found| found.iter().any(|name| name == hook))
    }

    /// Returns the names of the hooks among `exports`. A `check` that is never called would pass anything, so whatever
    /// looks like a hook and is none is an error.
    pub fn accept(&self, exports: Vec<Export>) -> Result<&[String]> {
        let file = &self.file_name;
        let is_heard = |export: &&Export| export.holder.as_ref().is_none_or(|holder| holder == "default");
        let is_found =
            |hook: &&str| exports.iter().filter(is_heard).any(|export| export.name == *hook && export.is_function);
        for Export { name, holder, is_function } in &exports {
            match (NAMES.iter().filter(|hook| !is_found(hook)).find(|hook| resembles(name, hook)), holder.as_deref()) {
                (Some(&"check"), Some(holder)) if holder != "default" && name == "check" && *is_function => {
                    bail!("{file} has `check` inside `{holder}`, where it is not called; export it by itself")
                }
                (Some(hook), None) | (Some(hook @ &"check"), Some("default")) if name == hook => {
                    bail!("{file} exports `{hook}`, which is not a function")
                }
                // An object's own helpers may well be called `read` or `states`.
                (Some(hook), Some("default"))
                    if !is_function || !["check", "invariant"].contains(hook) && !name.eq_ignore_ascii_case(hook) => {}
                (Some(hook), None | Some("default")) => {
                    bail!("{file} exports `{name}`, which is not a hook; did you mean `{hook}`?")
                }
                _ => {}
            }
        }
        let found = Vec::from_iter(NAMES.into_iter().filter(is_found).map(String::from));
        if let Some(missing) = ["act", "state"].into_iter().find(|required| !is_found(required) && !self.are_optional) {
            bail!("{file} exports {found:?}; it must also `export function {missing}`");
        }
        Ok(self.found.get_or_init(|| found))
    }
}

fn resembles(name: &str, hook: &str) -> bool {
    strsim::damerau_levenshtein(&name.to_lowercase(), hook) <= usize::from(hook.len() > 3)
}
