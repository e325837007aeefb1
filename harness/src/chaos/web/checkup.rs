//! For `crosswire doctor`: starts the app, calls each hook once, and notes what it saw.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::app::App;
use crate::chaos::history::History;
use crate::chaos::judge::{self, StateText};
use crate::chaos::step::Step;
use crate::chaos::subject::Subject;
use crate::config::Config;
use crate::journal::{Verdict, excerpt};
use crate::lab::Lab;

/// The first line of each note is its subject.
pub(crate) async fn check_up(lab: &Lab, config: &Config) -> Result<()> {
    let saw = |subject: &str, what: String| lab.journal().remark(format!("{subject}\n{}", excerpt(&what, 300)));
    let shown = |state: &Option<StateText>| state.as_ref().map_or("not ready", StateText::get).to_owned();
    lab.fast_forward(SystemTime::now())?;
    let mut app = App::start(lab, config, 1).await?;
    let (names, hooks) = (app.cast().devices, app.devices[0].hooks.clone());
    saw(
        "services",
        format!("started: {}", Vec::from_iter(config.services.iter().map(|service| &*service.name)).join(", ")),
    );
    saw("hooks", lab.record(|result| result.hooks.join(", ")));
    for device in &app.devices {
        saw(
            if hooks.has("setup") { "setup, ready" } else { "ready" },
            format!("{} is on {}", device.name, device.url()),
        );
    }
    let (first, before) = (&names[0], app.state_text(&names[0]).await?);
    saw("state", format!("{first} has {}", shown(&before)));
    app.apply(&Step::Act { device: first.clone(), step: 1 }).await?;
    saw("act", format!("{first} returned {}", app.acts[0].as_ref().map_or("nothing".into(), Value::to_string)));

    let mut states = Vec::new();
    let has_spread = async || {
        states.clear();
        for name in &names {
            states.push(app.state_text(name).await?);
        }
        Ok(judge::agreed(&states).is_some() && (states[0] != before || !hooks.has("state")))
    };
    lab.poll(config.app()?.settle.min(Duration::from_secs(60)), has_spread).await?;
    names
        .iter()
        .zip(&states)
        .for_each(|(name, state)| saw("state", format!("after the act, {name} has {}", shown(state))));
    let differ = || {
        Verdict::Fail
            .because(format!("with no fault at all, the states differ: {}", judge::first_difference(&names, &states)))
    };
    let agreed = judge::agreed(&states).ok_or_else(differ)?;
    for (hook, complaint) in
        [("invariant", app.invariant(first).await?), ("check", app.check_text(agreed, &History::default()).await?)]
    {
        ensure!(
            complaint.is_none(),
            Verdict::Fail.because(format!("with no fault at all, {hook}() says: {}", complaint.unwrap_or_default()))
        );
        hooks.has(hook).then(|| saw(hook, "has no complaint".into()));
    }
    if hooks.has("log") {
        saw("log", app.devices[0].json_hook("log", Value::Null).await?.unwrap_or_default().to_string());
    }
    if config.app()?.call {
        app.call_complaint(Duration::from_secs(30))
            .await?
            .map_or(Ok(()), |complaint| Err(Verdict::Fail.because(complaint)))?;
        saw("call", "every device plays the picture and sound of every other".into());
    }
    ensure!(
        states[0] != before || config.app()?.call,
        Verdict::Inconclusive.because("the act changed no state; check `act` and `state`")
    );
    Ok(())
}
