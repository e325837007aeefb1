//! What must hold on each of the example apps.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::chaos::{EXAMPLES, RELAY, YJS, config, replay_of};
use super::{Rig, count, median};
use crate::shell::{self, PACKAGES};

/// An example for which it has held on this build is not checked again.
fn on_each(rig: &mut Rig, name: &str, check: impl Fn(&mut Rig, &str, &str) -> Result<()>) -> Result<()> {
    EXAMPLES.iter().try_for_each(|example| {
        let name = format!("{name}-{}", example.trim_end_matches(".toml").replace('/', "-"));
        rig.unless_held(&name, |rig| check(rig, &name, &config(rig, example, None)?))
    })
}

pub fn healthy(rig: &mut Rig) -> Result<()> {
    on_each(rig, "healthy", |rig, name, config| {
        let passes =
            count(&rig.crosswire(name, &["chaos", "--runs", "300", "--no-shrink", "--config", config])?.0, "pass");
        rig.report(passes == 300, format!("{name}: {passes} of 300 seeds pass"));
        Ok(())
    })
}

pub fn replays(rig: &mut Rig) -> Result<()> {
    rig.unless_held("replays-racing", |rig| {
        let mut test = shell::cargo();
        test.arg("test").args(PACKAGES).args(["--test", "command", "requests_of_one_instant"]);
        let code = shell::run(test.env("CROSSWIRE_REPLAYS", "100"))?;
        rig.report(code == 0, "100 replays of an app that sends several requests in one instant end alike".into());
        Ok(())
    })?;
    on_each(rig, "replays", |rig, name, config| {
        let (first, _) = rig.crosswire(name, &["chaos", "--seed", "11", "--config", config])?;
        let file = rig.folder.join(name).join(first[0]["replay"].as_str().context("the run left no replay file")?);
        let half = |out: &str| -> Result<Vec<Value>> {
            (0..50)
                .map(|_| Ok(rig.crosswire(out, &["replay", &file.to_string_lossy(), "--config", config])?.0.remove(0)))
                .collect()
        };
        let again = std::thread::scope(|scope| {
            let other = scope.spawn(|| half("replays-1"));
            anyhow::Ok([half("replays-2")?, other.join().expect("a run does not panic")?].concat())
        })?;
        let [verdicts, digests] =
            ["verdict", "digest"].map(|field| again.iter().filter(|cell| cell[field] == first[0][field]).count());
        let line =
            format!("{name}: 100 replays give the run's verdict {verdicts} times, and its digest {digests} times");
        rig.report(verdicts == 100 && digests >= 99, line);
        // Later replays have overwritten their evidence.
        for cell in again.iter().filter(|cell| cell["verdict"] != first[0]["verdict"]) {
            rig.note(format!("one gave {}: {}", cell["verdict"], cell["reason"]));
        }
        Ok(())
    })
}

/// The time of a command whose one run must pass.
fn time_of(rig: &Rig, arguments: &[&str]) -> Result<Duration> {
    let (cells, time) = rig.crosswire("one", arguments)?;
    ensure!(count(&cells, "pass") == 1, "{arguments:?} did not pass: {cells:?}");
    Ok(time)
}

pub fn default_run(rig: &mut Rig) -> Result<()> {
    for example in EXAMPLES {
        let config = config(rig, example, None)?;
        let times = (1..=5).map(|seed| time_of(rig, &["chaos", "--seed", &seed.to_string(), "--config", &config]));
        let time = median(times.collect::<Result<_>>()?);
        rig.report(time.as_secs() < 3, format!("a default run of {example}: {time:.1?} (target 3 s)"));
    }
    Ok(())
}

pub fn sleep(rig: &mut Rig) -> Result<()> {
    for example in [RELAY, YJS] {
        let config = config(rig, example, None)?;
        let time_asleep = |ms: u32| {
            let steps =
                json!([{ "do": "sleep", "device": "A" }, { "do": "sleep", "device": "B" }, { "do": "wait", "ms": ms }]);
            let file = replay_of(rig, "130s", steps)?;
            let times = (0..5).map(|_| time_of(rig, &["replay", &file, "--config", &config]));
            anyhow::Ok(median(times.collect::<Result<_>>()?))
        };
        let cost = time_asleep(3_601_000)?.saturating_sub(time_asleep(1000)?);
        rig.report(cost.as_secs() < 1, format!("an hour of sleep in {example} adds {cost:.2?} (target 1 s)"));
    }
    Ok(())
}
