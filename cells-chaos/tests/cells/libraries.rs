//! Other people's libraries and servers, unmodified.

use std::time::Duration;

use crosswire::chaos::{Leave, Plan, Scenario, Sockets, Step};
use crosswire::lab::Direction;
use crosswire::{Verdict, cell};
use rstest::rstest;
use serde_json::json;

use crate::actions::start;
use crate::{config, run, varied};

#[rstest]
#[case::yjs("yjs")]
#[case::sharedb("sharedb")]
#[case::peerjs("peerjs")]
#[case::notes("notes")]
fn converges_after_random_faults(#[case] app: &str) {
    let config = config(&format!("apps/{app}/crosswire.toml"));
    cell(async |lab| run(lab, &config, Plan::new(3, Scenario::Random(60))).await);
}

/// 2.0.4 waits for the dead socket to close, which takes Chromium a minute.
#[rstest]
#[case::too_slow_in_2_0_4("2.0.4", false)]
#[case::in_time_in_2_1_0("2.1.0", true)]
fn y_websocket_heals_a_half_open_socket(#[case] version: &str, #[case] passes: bool) {
    let config = varied(config("apps/yjs/crosswire.toml"), "2.1.0", version);
    cell(async |lab| {
        let plan =
            Plan { settle: Some(Duration::from_secs(45)), ..Plan::new(1, Scenario::Away(Some(Leave::HalfOpen))) };
        let outcome = run(lab, &config, plan).await;
        if passes { outcome } else { Verdict::Fail.expect(outcome, "the states differ 45s after") }
    });
}

/// beta.29 merges the second edit into the unacknowledged first, which the server then takes for a duplicate.
#[rstest]
#[case::diverges_in_beta_29("beta.29", false)]
#[case::converges_in_beta_31("beta.31", true)]
fn sharedb_with_a_lost_acknowledgement(#[case] version: &str, #[case] passes: bool) {
    let config = varied(config("apps/sharedb/crosswire.toml"), "beta.31", version);
    let device = || "A".to_owned();
    let steps = vec![
        Step::OneWay { device: device(), dropped: Direction::Down },
        Step::Act { device: device(), step: 1 },
        Step::Cut { device: device() },
        Step::Act { device: device(), step: 2 },
    ];
    cell(async |lab| {
        let outcome = run(lab, &config, Plan::new(1, Scenario::Steps(steps))).await;
        if passes { outcome } else { Verdict::Fail.expect(outcome, "the states differ") }
    });
}

#[test]
fn offline_stops_webrtc() {
    let config = config("apps/peerjs/crosswire.toml");
    cell(async |lab| {
        let mut app = start(lab, &config).await?;
        lab.clock().sleep(Duration::from_secs(3)).await;
        // With the broker out of reach, only the data channel can carry this.
        app.down("broker").await;
        app.device("A")?.act(1).await?;
        lab.clock().sleep(Duration::from_secs(1)).await;
        assert_eq!(app.device("B")?.state().await?, Some(json!(["A-1"])));

        let cut_off = app.device("A")?.offline(Sockets::Cut).await;
        if lab.is_portable() {
            return Verdict::Inconclusive.expect(cut_off, "uses WebRTC");
        }
        cut_off?;
        app.device("A")?.act(2).await?;
        app.device("B")?.act(3).await?;
        lab.clock().sleep(Duration::from_secs(10)).await;
        assert_eq!(app.device("A")?.state().await?, Some(json!(["A-1", "A-2"])));
        assert_eq!(app.device("B")?.state().await?, Some(json!(["A-1", "B-3"])));
        Ok(())
    });
}

#[test]
fn notes_reopen_offline_and_survive_a_restart() {
    let config = config("apps/notes/crosswire.toml");
    cell(async |lab| {
        let mut app = start(lab, &config).await?;
        let phone = app.device("A")?;
        phone.offline(Sockets::Cut).await?;
        phone.act(1).await?;
        lab.clock().sleep(Duration::from_secs(1)).await;
        phone.crash().await?;
        phone.open().await?;
        // The service worker served the page, and the fault kept the sync worker from sending.
        assert!(phone.until_ready(Duration::from_secs(10)).await?);
        assert_eq!(phone.state().await?, Some(json!(["note 1 (unsent)"])));

        app.device("B")?.close().await?;
        app.device("A")?.online().await?;
        lab.clock().sleep(Duration::from_secs(7)).await;
        app.restart("api").await?;
        app.device("B")?.open().await?;
        lab.clock().sleep(Duration::from_secs(1)).await;
        assert_eq!(app.device("B")?.state().await?, Some(json!(["note 1 (A)"])));
        Ok(())
    });
    assert!(!config.folder().join("notes.db").exists(), "the run wrote to the app's folder");
}
