//! The effect of each action, as seen from inside the page or across the server.

use std::time::{Duration, SystemTime};

use crosswire::chaos::{App, Sockets};
use crosswire::config::{Config, FrozenSockets};
use crosswire::lab::{Direction, Lab};
use crosswire::{Result, cell};
use rstest::rstest;
use serde_json::{Value, json};

const OPEN: u8 = 1;
const CLOSED: u8 = 3;

pub fn probe() -> Config {
    crate::config("tests/probe/crosswire.toml")
}

pub async fn start(lab: &Lab, config: &Config) -> Result<App> {
    lab.fast_forward(SystemTime::now())?;
    App::start(lab, config, 1).await
}

/// What `expression` is on `device`, a moment from now.
pub async fn seen(lab: &Lab, app: &mut App, device: &str, expression: &str) -> Result<Value> {
    lab.clock().sleep(Duration::from_millis(300)).await;
    app.device(device)?.evaluate(expression).await
}

/// Has each device send its name through the relay, and returns what A and B have heard.
async fn converse(lab: &Lab, app: &mut App) -> Result<Value> {
    for device in ["A", "B"] {
        app.device(device)?.evaluate("socket.send(seat)").await?;
    }
    Ok(json!([seen(lab, app, "A", "heard").await?, seen(lab, app, "B", "heard").await?]))
}

/// How often A's 100 ms timer fires in three seconds.
async fn ticks(lab: &Lab, app: &mut App) -> Result<u64> {
    app.device("A")?.evaluate("ticks = 0").await?;
    for _ in 0..30 {
        lab.clock().sleep(Duration::from_millis(100)).await;
    }
    Ok(app.device("A")?.evaluate("ticks").await?.as_u64().unwrap())
}

#[test]
fn hooks_run_before_the_page_and_under_its_policy() {
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        assert_eq!(seen(lab, &mut app, "B", "seatAtStart").await?, json!(["B", "B"]));
        let (first, again, other) =
            (app.device("A")?.act(7).await?, app.device("A")?.act(7).await?, app.device("A")?.act(8).await?);
        assert_eq!((&first.as_ref().unwrap()[0], &first.as_ref().unwrap()[1]), (&json!("A"), &json!(7)));
        assert!(first == again && first.unwrap()[2] != other.unwrap()[2]);
        Ok(())
    });
}

#[test]
fn hide_throttles_timers_until_show() {
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        app.device("A")?.hide().await?;
        assert_eq!(seen(lab, &mut app, "A", "document.visibilityState").await?, "hidden");
        assert!(ticks(lab, &mut app).await? <= 4);
        app.device("A")?.show().await?;
        assert!(ticks(lab, &mut app).await? >= 10);
        Ok(())
    });
}

#[test]
fn pagehide_leaves_the_page_alive() {
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        app.device("A")?.pagehide().await?;
        assert_eq!(seen(lab, &mut app, "A", "events").await?, json!(["visibilitychange", "pagehide false"]));
        assert_eq!(converse(lab, &mut app).await?, json!([["B"], ["A"]]));
        Ok(())
    });
}

#[rstest]
#[case::sockets_dropped(FrozenSockets::Drop, json!([CLOSED, []]))]
#[case::sockets_kept(FrozenSockets::Keep, json!([OPEN, ["B"]]))]
fn freeze_stops_the_page_until_resume(#[case] sockets: FrozenSockets, #[case] afterwards: Value) {
    cell(async |lab| {
        let mut config = probe();
        config.app.as_mut().unwrap().frozen_sockets = sockets;
        let mut app = start(lab, &config).await?;
        app.device("A")?.hide().await?;
        app.device("A")?.freeze().await?;
        app.device("B")?.evaluate("socket.send(seat)").await?;
        assert_eq!((ticks(lab, &mut app).await?, seen(lab, &mut app, "A", "heard").await?), (0, json!([])));
        app.device("A")?.resume().await?;
        assert_eq!(seen(lab, &mut app, "A", "events").await?, json!(["visibilitychange", "freeze", "resume"]));
        assert_eq!(seen(lab, &mut app, "A", "[socket.readyState, heard]").await?, afterwards);
        Ok(())
    });
}

#[rstest]
#[case::sockets_cut(Sockets::Cut, CLOSED)]
#[case::sockets_half_open(Sockets::HalfOpen, OPEN)]
fn offline_stops_everything_until_online(#[case] sockets: Sockets, #[case] socket_state: u8) {
    const LOOK: &str =
        "fetch('/').then(() => true, () => false).then((reached) => [navigator.onLine, reached, socket.readyState])";
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        app.device("A")?.offline(sockets).await?;
        assert_eq!(seen(lab, &mut app, "A", LOOK).await?, json!([false, false, socket_state]));
        app.device("A")?.online().await?;
        assert_eq!(seen(lab, &mut app, "A", LOOK).await?, json!([true, true, socket_state]));
        assert_eq!(seen(lab, &mut app, "A", "events").await?, json!(["offline", "online"]));
        assert_eq!(converse(lab, &mut app).await?, json!([[], []]), "a dead socket came back");
        Ok(())
    });
}

#[rstest]
#[case::half_open(None, json!([[], []]))]
#[case::one_way_up(Some(Direction::Up), json!([["B"], []]))]
#[case::one_way_down(Some(Direction::Down), json!([[], ["A"]]))]
fn a_socket_goes_silent_and_stays_open(#[case] dropped: Option<Direction>, #[case] heard: Value) {
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        let device = app.device("A")?;
        assert_eq!(dropped.map_or_else(|| device.half_open(), |direction| device.one_way(direction)), 1);
        assert_eq!(converse(lab, &mut app).await?, heard);
        assert_eq!(seen(lab, &mut app, "A", "socket.readyState").await?, OPEN);
        Ok(())
    });
}

#[test]
fn no_close_gets_through_a_half_open_socket() {
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        app.device("A")?.half_open();
        app.restart("relay").await?;
        assert_eq!(seen(lab, &mut app, "A", "socket.readyState").await?, OPEN);
        assert_eq!(seen(lab, &mut app, "B", "socket.readyState").await?, CLOSED);
        assert_eq!(seen(lab, &mut app, "B", "connect().then((socket) => socket.readyState)").await?, OPEN);
        Ok(())
    });
}

#[test]
fn cut_resets_one_device_and_down_all() {
    const RECONNECT: &str = "connect().then((fresh) => [socket.readyState, fresh.readyState])";
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        app.device("A")?.cut().await;
        assert_eq!(seen(lab, &mut app, "A", RECONNECT).await?, json!([CLOSED, OPEN]));
        assert_eq!(seen(lab, &mut app, "B", "socket.readyState").await?, OPEN);
        app.down("relay").await;
        assert_eq!(seen(lab, &mut app, "B", RECONNECT).await?, json!([CLOSED, CLOSED]));
        app.up("relay").await;
        assert_eq!(seen(lab, &mut app, "B", RECONNECT).await?, json!([CLOSED, OPEN]));
        Ok(())
    });
}

#[test]
fn a_service_can_be_spared() {
    cell(async |lab| {
        let mut config = probe();
        config.services[0].faults = false;
        let mut app = start(lab, &config).await?;
        app.device("A")?.offline(Sockets::Cut).await?;
        assert_eq!(converse(lab, &mut app).await?, json!([["B"], ["A"]]));
        Ok(())
    });
}

#[test]
fn storage_outlives_reload_close_and_crash() {
    const LOOK: &str = "[localStorage.loads, localStorage.pagehides, sessionStorage.mark ?? null]";
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        app.device("A")?.evaluate("sessionStorage.mark = 'kept'").await?;
        app.device("A")?.reload().await?;
        assert_eq!(seen(lab, &mut app, "A", LOOK).await?, json!(["2", "1", "kept"]));
        app.device("A")?.close().await?;
        app.device("A")?.open().await?;
        assert_eq!(seen(lab, &mut app, "A", LOOK).await?, json!(["3", "2", null]));
        app.device("A")?.crash().await?;
        app.device("A")?.open().await?;
        assert_eq!(seen(lab, &mut app, "A", LOOK).await?, json!(["4", "2", null]), "a crash runs no handler");
        assert_eq!(seen(lab, &mut app, "B", "localStorage.loads").await?, "1");
        Ok(())
    });
}

#[test]
fn pages_reach_only_the_services_and_their_folders() {
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        let outcome = |url| {
            format!(
                "fetch('{url}', {{ mode: 'no-cors' }}).then((r) => [r.status, ...['cache-control', 'content-type'].map((h) => r.headers.get(h))], () => 'refused')"
            )
        };
        assert_eq!(
            seen(lab, &mut app, "A", &outcome("/probe.js")).await?,
            json!([200, "no-store", "text/javascript; charset=utf-8"])
        );
        assert_eq!(seen(lab, &mut app, "A", &outcome("/..%2fcells/main.rs")).await?[0], 404);
        assert_eq!(seen(lab, &mut app, "A", &outcome("http://elsewhere.invalid/")).await?, "refused");
        Ok(())
    });
}

#[test]
fn each_device_load_and_worker_has_its_own_seeded_stream() {
    cell(async |lab| {
        let mut app = start(lab, &probe()).await?;
        let mut draws = Vec::new();
        for (device, draw) in [("A", "draw()"), ("B", "draw()"), ("A", "drawInWorker()"), ("A", "drawInWorker()")] {
            draws.push(app.device(device)?.evaluate(draw).await?);
        }
        for _ in 0..2 {
            app.device("A")?.reload().await?;
            draws.push(app.device("A")?.evaluate("draw()").await?);
        }
        // Pinned, because a stored replay relies on them.
        let starts: Vec<_> = draws.iter().map(|draw| &draw.as_str().unwrap()[..6]).collect();
        assert_eq!(starts.join(" "), "0.6218 0.4007 0.9218 0.8832 0.8042 0.2674");
        Ok(())
    });
}
