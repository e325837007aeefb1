//! The message board: two copies of a server, with real Redis and PostgreSQL.

use crosswire::chaos::{Plan, Scenario, Step};
use crosswire::{Verdict, cell};
use rstest::rstest;
use serde_json::{Value, json};

use crate::{config, run, varied};

const BOARD: &str = "apps/board/crosswire.toml";

fn act(device: &str, step: u32) -> Value {
    json!({ "do": "act", "device": device, "step": step })
}

fn on(action: &str, service: &str) -> Value {
    json!({ "do": action, "service": service })
}

fn sever(to: &str, sockets: &str) -> [Value; 2] {
    ["api.1", "api.2"].map(|from| json!({ "do": "sever", "from": from, "to": to, "sockets": sockets }))
}

/// Whichever copy each device is on, the other copy misses a message, and A ends up there.
fn redis_is_away() -> Value {
    let silent = |from| json!({ "do": "sever", "from": from, "to": "redis", "sockets": "half-open" });
    json!([silent("api.1"), on("stop", "api.2"), on("start", "api.2"), act("A", 1), { "do": "wait", "ms": 20_000 },
        on("pause", "api.1"), act("B", 2), { "do": "wait", "ms": 20_000 }, on("unpause", "api.1"), on("stop", "api.2")])
}

#[rstest]
fn converges_after_random_faults(#[values(1, 2)] seed: u64) {
    let config = config(BOARD);
    cell(async |lab| run(lab, &config, Plan::new(seed, Scenario::Random(60))).await);
}

#[rstest]
#[case::no_catch_up("no-catch-up", redis_is_away())]
#[case::no_reconnect("no-reconnect", json!([on("kill", "db"), act("A", 1)]))]
#[case::no_reconnect_after_down("no-reconnect", json!([on("down", "db"), act("A", 1)]))]
#[case::no_reconnect_after_sever("no-reconnect", json!([sever("db", "cut")[0], sever("db", "cut")[1], act("A", 1)]))]
#[case::memory_sessions("memory-sessions", json!([on("restart", "api.1"), on("restart", "api.2"), act("A", 1)]))]
fn steps_tell_a_bug_from_health(#[case] bug: &str, #[case] steps: Value, #[values(true, false)] is_planted: bool) {
    let config = varied(config(BOARD), "--bug=none", &format!("--bug={}", if is_planted { bug } else { "none" }));
    let steps: Vec<Step> = serde_json::from_value(steps).unwrap();
    cell(async |lab| {
        let outcome = run(lab, &config, Plan::new(1, Scenario::Steps(steps))).await;
        if is_planted { Verdict::Fail.expect(outcome, "") } else { outcome }
    });
}
