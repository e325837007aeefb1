//! Delay, sleep and refusal, as a page sees them.

use std::time::Duration;

use crosswire::cell;
use serde_json::json;

use crate::actions::{probe, seen, start};

const ROUND_TRIP: &str = "new Promise((resolve) => {
    const began = performance.now();
    socket.onmessage = () => resolve(Math.round(performance.now() - began));
    socket.send('ping');
})";

#[test]
fn slow_delays_both_ways_and_keeps_the_order_until_fast() {
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        app.device("A")?.slow(Duration::from_secs(1));
        app.device("A")?.evaluate("for (let at = 0; at < 50; at++) setTimeout(() => socket.send(at), at * 5)").await?;
        assert_eq!(seen(lab, &mut app, "B", "heard.length").await?, 0);
        lab.clock().sleep(Duration::from_secs(2)).await;
        assert_eq!(seen(lab, &mut app, "B", "heard.map(Number)").await?, json!(Vec::from_iter(0..50)));

        let slow = app.device("A")?.evaluate(ROUND_TRIP).await?.as_u64().unwrap();
        app.device("A")?.fast();
        let fast = app.device("A")?.evaluate(ROUND_TRIP).await?.as_u64().unwrap();
        assert!((2000..2600).contains(&slow) && fast < 1000, "{slow} ms, and then {fast} ms");
        Ok(())
    });
}

#[test]
fn a_cut_catches_what_is_on_its_way() {
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        app.device("A")?.slow(Duration::from_secs(1));
        app.device("A")?.evaluate("socket.send('lost')").await?;
        lab.clock().sleep(Duration::from_millis(300)).await;
        app.device("A")?.cut().await;
        lab.clock().sleep(Duration::from_secs(2)).await;
        assert_eq!(seen(lab, &mut app, "B", "heard").await?, json!([]));
        Ok(())
    });
}

#[test]
fn a_sleeping_device_runs_nothing_and_wakes_to_a_later_date() {
    cell(async |lab| {
        lab.require_namespaces("the shared clock")?;
        let mut app = start(lab, &probe()).await?;
        app.device("A")?.evaluate("ticks = 0; fellAsleep = Date.now()").await?;
        app.device("A")?.sleep().await?;
        app.device("B")?.sleep().await?;
        lab.clock().sleep(Duration::from_secs(3600)).await;
        app.device("A")?.wake().await?;
        app.device("B")?.wake().await?;
        app.device("B")?.evaluate("socket.send(seat)").await?;
        let look = "[ticks < 10, Math.round((Date.now() - fellAsleep) / 60e3), socket.readyState, heard]";
        assert_eq!(seen(lab, &mut app, "A", look).await?, json!([true, 60, 1, []]));
        Ok(())
    });
}

#[test]
fn a_quiet_page_still_draws_about_one_frame_a_second() {
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        let count = "var frames_drawn = 0; requestAnimationFrame(function draw() { frames_drawn++, requestAnimationFrame(draw) })";
        app.device("A")?.evaluate(count).await?;
        lab.clock().sleep(Duration::from_secs(20)).await;
        let before = app.device("A")?.evaluate("frames_drawn").await?.as_u64().unwrap();
        lab.clock().sleep(Duration::from_secs(20)).await;
        let drawn = app.device("A")?.evaluate("frames_drawn").await?.as_u64().unwrap() - before;
        assert!((10..60).contains(&drawn), "{drawn} frames in 20 s");
        Ok(())
    });
}
