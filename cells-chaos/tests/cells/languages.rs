//! One app, whose server holds each item back for 20 s on a timer. Go is here, and the other languages in `full`.

use std::time::Duration;

use crosswire::chaos::{Plan, Scenario};
use crosswire::{Result, lab::Lab};
use serde_json::json;

use crate::actions::start;

/// Shows that the server's timer fires in app time, and then that the app bears a random run.
pub async fn follows_the_clock(lab: &Lab, config: &crosswire::config::Config) -> Result<()> {
    const LIST: &str =
        "fetch('http://localhost:9000/').then((response) => response.text()).then((list) => list.trim())";
    lab.require_namespaces("the shared clock")?;
    let mut app = start(lab, config).await?;
    app.device("A")?.act(0).await?;
    for (wait_ms, list) in [(19_900, ""), (200, "A0")] {
        lab.clock().sleep(Duration::from_millis(wait_ms)).await;
        assert_eq!(app.device("B")?.evaluate(LIST).await?, json!(list));
    }
    Plan::new(1, Scenario::Random(60)).run_on(lab, &mut app, Duration::from_secs(130), &Default::default()).await?;
    assert!(lab.clock().is_shared());
    Ok(())
}

#[test]
fn a_static_go_binary() {
    let config = crate::config("apps/languages/go/crosswire.toml");
    crosswire::cell(async |lab| follows_the_clock(lab, &config).await);
}
