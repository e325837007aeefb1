//! The card game: healthy, and with each of its planted bugs.

use std::time::Duration;

use crosswire::chaos::{Leave, Plan, Scenario, Sockets, Step};
use crosswire::{Verdict, cell};
use rstest::rstest;

use crate::actions::start;
use crate::{card_server, config, in_package, run, varied};

const RELAY: &str = "apps/cards/crosswire.toml";
const MAILBOX: &str = "apps/cards/mailbox.toml";

fn away(leave: Leave) -> Plan {
    Plan { settle: Some(Duration::from_secs(45)), ..Plan::new(1, Scenario::Away(Some(leave))) }
}

fn a_move_after(fault: Step) -> Plan {
    Plan::new(1, Scenario::Steps(vec![fault, Step::Act { device: "A".into(), step: 1 }]))
}

#[rstest]
#[case::relay(RELAY)]
#[case::mailbox(MAILBOX)]
fn converges_after_random_faults(#[case] file: &str, #[values(1, 2)] seed: u64) {
    cell(async |lab| run(lab, &config(file), Plan::new(seed, Scenario::Random(60))).await);
}

#[rstest]
#[case::relay(RELAY)]
#[case::mailbox(MAILBOX)]
fn converges_after_being_away(
    #[case] file: &str,
    #[values(Leave::Hide, Leave::Freeze, Leave::Close, Leave::Offline, Leave::HalfOpen, Leave::Pagehide)] leave: Leave,
) {
    cell(async |lab| run(lab, &config(file), away(leave)).await);
}

/// Each fails where the healthy game passes, and in the way that its bug predicts.
#[rstest]
#[case::no_liveness_relay(RELAY, "no-liveness", away(Leave::HalfOpen), "A has nothing and B has")]
#[case::no_liveness_mailbox(MAILBOX, "no-liveness", a_move_after(Step::HalfOpen { device: "A".into() }), "B has nothing")]
#[case::pagehide_relay(RELAY, "pagehide", away(Leave::Pagehide), "A has nothing and B has")]
#[case::pagehide_mailbox(MAILBOX, "pagehide", away(Leave::Pagehide), "A has nothing and B has")]
#[case::no_catch_up(RELAY, "no-catch-up", away(Leave::Close), "A has nothing and B has")]
#[case::lost_move(RELAY, "lost-move", a_move_after(Step::Offline { device: "A".into(), sockets: Sockets::Cut }), "lost the move")]
fn a_planted_bug_is_caught(#[case] file: &str, #[case] bug: &str, #[case] plan: Plan, #[case] reason: &str) {
    let config = varied(config(file), "?", &format!("?bug={bug}&"));
    cell(async |lab| Verdict::Fail.expect(run(lab, &config, plan).await, reason));
}

/// The same bugs stay hidden from a fault that does not touch them.
#[rstest]
#[case::no_liveness("no-liveness", Leave::Pagehide)]
#[case::pagehide("pagehide", Leave::HalfOpen)]
#[case::no_catch_up("no-catch-up", Leave::Hide)]
fn a_planted_bug_needs_its_own_fault(#[case] bug: &str, #[case] leave: Leave) {
    cell(async |lab| run(lab, &varied(config(RELAY), "?", &format!("?bug={bug}&")), away(leave)).await);
}

#[test]
fn a_tab_plays_the_game() {
    cell(async |lab| {
        let mut app = start(lab, &config(RELAY)).await?;
        app.device("B")?.half_open();
        app.device("A")?.with_tab(|tab| tab.wait_for_element("#hand button:enabled")?.click().map(drop)).await?;
        assert_eq!(app.device("B")?.state().await?, Some(serde_json::json!([])));

        lab.clock().sleep(Duration::from_secs(30)).await;
        let seen = app.device("B")?.with_tab(|tab| tab.wait_for_element("#table li")?.get_inner_text()).await?;
        assert_eq!(seen, "1: A plays 1");
        Ok(())
    });
}

/// Through the command: a failure, its story, and the shrunk replay before and after the fix.
#[test]
fn a_failure_is_shrunk_and_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let write_config = |bug: &str| {
        let text = std::fs::read_to_string(in_package(RELAY)).unwrap().replace("/?", &format!("/?bug={bug}&"));
        let placed = |name: &str| format!("{:?}", in_package("apps/cards").join(name));
        let text = text.replace("\"public\"", &placed("public")).replace("\"hooks.js\"", &placed("hooks.js"));
        let text = text.replace("\"card-server\"", &format!("{:?}", card_server()));
        std::fs::write(folder.path().join("crosswire.toml"), text).unwrap();
    };
    let crosswire = |arguments: &str| {
        let output =
            crosswire::lab::own_command().unwrap().args(arguments.split(' ')).current_dir(&folder).output().unwrap();
        (output.status.code(), String::from_utf8_lossy(&output.stdout).into_owned())
    };

    write_config("pagehide");
    let (code, said) = crosswire("chaos --leave pagehide --settle 3s");
    if said.contains("on real time") {
        return cell(async |lab| lab.require_namespaces("shrinking").and(Err(Verdict::Fail.because(said))));
    }
    assert_eq!(code, Some(1), "{said}");
    assert!(
        said.contains("A is hidden and gets pagehide") && said.contains("fails in 3 steps") && said.contains("5 of 5"),
        "{said}"
    );
    let again = said.lines().rev().find_map(|line| line.trim().strip_prefix("again: crosswire ")).unwrap();
    assert_eq!(crosswire(again).0, Some(1));
    write_config("none");
    assert_eq!(crosswire(again).0, Some(0));
}

/// This seed's one step is an act of B, and it is A's turn.
#[test]
fn a_draw_that_changes_nothing_is_played_on() {
    cell(async |lab| run(lab, &config("apps/cards/crosswire.toml"), Plan::new(4, Scenario::Random(1))).await);
}
