//! `crosswire doctor`: tries what runs need, and says how to mend what does not work.

use std::time::{Duration, SystemTime};

use anstream::println;
use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::output::lock_folder;
use super::runner::RunOptions;
use crate::browser::{BrowserOptions, PATIENCE, ScriptPage};
use crate::config::Config;
use crate::journal::{Verdict, one_line};
use crate::lab::Lab;
use crate::lab::{Briefing, Launch, is_portable_chosen};
use crate::net::Attachment;
use crate::sandbox::Scratch;
use crate::tools::Tool;

/// What a renderer wants, by experience. Docker's default is 64 MB.
const ENOUGH_SHARED_MEMORY: u128 = 512 << 20;

/// Gives whether text left any ink on a canvas.
const DRAW_TEXT: &str = "const pen = new OffscreenCanvas(40, 20).getContext('2d');
    pen.fillText(document.body.textContent = 'Text', 0, 15);
    document.body.offsetHeight > 0 && pen.getImageData(0, 0, 40, 20).data.some(Boolean)";

/// The checks that run in a lab.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Trial {
    Browser,
    Namespaces,
    Clock,
}

/// Returns 1 if nothing can run. What only limits some cells is a warning.
pub(super) async fn run(options: RunOptions) -> Result<i32> {
    let namespaces = attempt(Trial::Namespaces).await;
    if namespaces.is_err() && !is_portable_chosen()? {
        say("namespaces", "FAILED", namespaces);
        return Ok(1);
    }
    let browser = attempt(Trial::Browser).await;
    let code = i32::from(browser.is_err());
    say("browser", "FAILED", browser);
    say("namespaces", "warning", namespaces);
    say("clock", "warning", attempt(Trial::Clock).await);
    say("/dev/shm", "warning", shared_memory());
    let helpers = [
        (Tool::Ip, "labs"),
        (Tool::Nft, "the NAT and udp-blocked networks"),
        (Tool::Coturn, "the NAT and udp-blocked networks"),
        (Tool::Firefox, "the firefox engine"),
        (Tool::Node, "Node services and Chromium's audio cells"),
        (Tool::SignalFish, "the session suite"),
    ];
    for (tool, purpose) in helpers {
        say(tool.name(), "warning", helper(tool, purpose));
    }
    let file = options.config_file();
    // A config for the matrix has no app.
    let has_no_app =
        options.config.is_none() && !file.exists() || Config::load(file).is_ok_and(|config| config.app.is_none());
    if code != 0 || has_no_app { Ok(code) } else { check_app(&options).await }
}

/// Starts the config's app, and calls each hook once.
async fn check_app(options: &RunOptions) -> Result<i32> {
    let batch = super::chaos::batch(options, false, 1)?;
    let _lock = lock_folder(&batch.out)?;
    let result = batch.checkup()?.run().await;
    for note in &result.notes {
        match note.split_once('\n') {
            Some((subject, text)) => say(subject, "", Ok(text.into())),
            None => say("app", "warning", Err(anyhow!("{note}"))),
        }
    }
    if result.verdict != Verdict::Pass {
        say("app", "FAILED", Err(anyhow!("{}\nSee {}", result.reason, batch.out.join(&result.journal).display())));
    }
    Ok(i32::from(result.verdict != Verdict::Pass))
}

fn say(name: &str, trouble: &str, outcome: Result<String>) {
    let (status, text) = outcome.map_or_else(|error| (trouble, format!("{error:#}")), |text| ("ok", text));
    let lines: Vec<_> = text.lines().map(one_line).collect();
    println!("{status:8}{name:20}{}", lines.join(&format!("\n{:28}", "")));
}

fn shared_memory() -> Result<String> {
    let Ok(space) = nix::sys::statvfs::statvfs("/dev/shm") else {
        return Ok("there is none, and none is needed".into());
    };
    let free = u128::from(space.blocks_available()) * u128::from(space.fragment_size());
    let remark = if free < ENOUGH_SHARED_MEMORY {
        ", which is little; labs mount their own, and portable mode uses TMPDIR"
    } else {
        ""
    };
    Ok(format!("{} MiB free{remark}", free >> 20))
}

fn helper(tool: Tool, purpose: &str) -> Result<String> {
    if let Some(program) = tool.find()? {
        return Ok(program.path.display().to_string());
    }
    let fetcher = match tool {
        Tool::Node => None,
        Tool::SignalFish => Some("cargo"),
        _ => Some("apt-get"),
    };
    match fetcher.filter(|fetcher| which::which(fetcher).is_err()) {
        Some(fetcher) => Err(anyhow!("needed for {purpose}, and there is no {fetcher} to fetch it. {}", tool.remedy())),
        None => Ok(format!("will be fetched when it is needed for {purpose}")),
    }
}

async fn attempt(trial: Trial) -> Result<String> {
    let out = Scratch::new("doctor")?;
    let launch = Launch::of_command("doctor-cell", serde_json::to_vec(&trial)?);
    let result = Launch { name: "doctor".into(), out: out.path().join("out"), ..launch }.run().await;
    ensure!(result.verdict == Verdict::Pass, result.reason);
    Ok(result.notes.concat())
}

/// The other half of [`attempt`], inside the lab.
pub(super) fn perform() -> Result<i32> {
    let (briefing, trial) = Briefing::with_job()?;
    briefing.perform(Verdict::Error, async |lab| {
        let finding = try_out(lab, trial).await?;
        lab.record(|result| result.notes.push(finding));
        Ok(())
    })
}

async fn try_out(lab: &Lab, trial: Trial) -> Result<String> {
    Ok(match trial {
        Trial::Browser => {
            let page = ScriptPage::start(lab, "doctor", BrowserOptions::default()).await?;
            let drawn = lab.wait_for("Chromium to draw text", PATIENCE, page.page.evaluate(DRAW_TEXT)).await;
            ensure!(
                drawn.is_ok_and(|ink| ink == true),
                "Chromium can't draw text; install a font, such as fonts-dejavu-core"
            );
            let tools = lab.record(|result| result.tools.clone());
            let origin = tools.get("chromium-origin").map(|origin| format!(", from {origin}, not the pinned one"));
            format!("Chromium {}{}", tools[Tool::Chromium.name()], origin.unwrap_or_default())
        }
        Trial::Namespaces => {
            lab.require_namespaces("Running cells side by side, on networks of their own,")?;
            lab.network()
                .attach(Attachment { wired: true, ..Attachment::default() })
                .await
                .map(|_| "each cell gets a private lab".into())?
        }
        Trial::Clock => {
            lab.require_namespaces("Without the shared clock, chaos runs on real time. It")?;
            lab.fast_forward(SystemTime::now())?;
            if let Some(reason) = lab.record(|result| result.real_time.clone()) {
                anyhow::bail!("chaos will run on real time: {reason}");
            }
            let page = ScriptPage::start(lab, "doctor", BrowserOptions::default()).await?;
            let minute = page.page.evaluate("new Promise((resolve) => setTimeout(resolve, 60_000))");
            lab.wait_for("a page's timer", Duration::from_secs(70), minute).await?;
            "Chromium follows the shared clock".into()
        }
    })
}
