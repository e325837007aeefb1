//! A device is the browser that a user has: each feature does there what it does in plain Chromium.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use crosswire::lab::Lab;
use crosswire::tools::Tool;
use crosswire::{Result, cell};

use crate::actions::{probe, start};
use crate::{config, in_package};

type Outcomes = BTreeMap<String, String>;

/// On real time, and with no driver attached.
async fn in_plain_chromium(lab: &Lab) -> Result<Outcomes> {
    const LIMIT: Duration = Duration::from_secs(120);
    let mut node = lab.tool(Tool::Node)?.command();
    node.args(["-e", "import(process.argv[1]).then(() => console.log('listening'))"]);
    node.arg(in_package("tests/features/server.mjs"));
    let mut server = lab.process("plain-server", node).talking().start()?;
    lab.within(LIMIT, server.lines().recv()).await?;

    let chromium = lab.tool(Tool::Chromium)?.command();
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"exec "$@" 2>&1"#, "sh"]).arg(chromium.get_program());
    shell.envs(chromium.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // Without a GPU, WebGL needs the second flag.
    shell.args(["--no-sandbox", "--enable-unsafe-swiftshader", "--headless", "--enable-logging=stderr"]);
    shell.arg("--remote-debugging-port=0").arg(format!("--user-data-dir={}", lab.folder("plain")?.display()));
    shell.arg("http://localhost:8080/index.html#print");
    let mut browser = lab.process("plain", shell).talking().start()?;
    let mut lines = browser.lines();
    let printed = async {
        while let Some(line) = lines.recv().await {
            if let Some((outcomes, _)) = line.split_once("<outcomes>").and_then(|(_, rest)| rest.split_once("</")) {
                return Ok(serde_json::from_str(outcomes)?);
            }
        }
        anyhow::bail!("it has ended")
    };
    lab.wait_for("plain Chromium", LIMIT, printed).await
}

#[test]
fn every_feature_does_what_it_does_in_plain_chromium() {
    cell(async |lab| {
        lab.require_namespaces("a browser with nothing turned off")?;
        let plain = in_plain_chromium(lab).await?;
        let mut app = start(lab, &config("tests/features/crosswire.toml")).await?;
        let device: Outcomes = serde_json::from_value(app.device("A")?.evaluate("tryFeatures()").await?)?;
        let unshared = |ours: &str, theirs: &str| {
            Vec::from_iter(ours.split(' ').filter(|word| !theirs.split(' ').any(|other| other == *word))).join(" ")
        };
        let differences = plain.iter().filter(|(name, outcome)| device[*name] != **outcome);
        let differences = differences
            .map(|(name, outcome)| (name, unshared(outcome, &device[name]), unshared(&device[name], outcome)));
        assert_eq!(Vec::from_iter(differences), [], "feature, plain Chromium, device");
        assert_eq!([&plain["webgl2"], &plain["popUp"], &plain["frames"]], ["255,0,0,255", "36", "3"]);
        assert!(!plain.values().any(|outcome| outcome == "no answer"), "{plain:?}");
        Ok(())
    });
}

/// Plain Chromium has no user to compare with.
#[test]
fn a_dialog_is_accepted_with_its_default_and_leaving_runs_the_handlers() {
    const LISTEN: &str = "for (const name of ['beforeunload', 'pagehide'])
        addEventListener(name, () => (localStorage.seen = `${localStorage.seen ?? ''}${name} `))";
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        let device = app.device("A")?;
        assert_eq!(device.evaluate("`${prompt('Name?', 'guest')} ${confirm('Sure?')}`").await?, "guest true");
        device.evaluate(LISTEN).await?;
        device.reload().await?;
        device.evaluate(LISTEN).await?;
        device.close().await?;
        device.open().await?;
        assert_eq!(device.evaluate("localStorage.seen").await?, "beforeunload pagehide ".repeat(2));
        Ok(())
    });
}
