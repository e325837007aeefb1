//! What release 0.1.0 wrote still opens whole.
//!
//! `../release-0.1.0` has the app of its `init`, less the time-out of its requests, and the results of three seeds.

use serde_json::Value;

use crate::{Place, run, workspace};

fn stored_project() -> Place {
    let place = Place::new();
    let mut copy = std::process::Command::new("cp");
    run(copy.arg("-r").arg(workspace().join("harness/tests/release-0.1.0/.")).arg(place.path().join("work")))
        .expect(0, &[]);
    place
}

#[test]
fn its_replay_files_end_as_they_did() {
    let place = stored_project();
    let stored = place.results("results");
    for (cell, code) in stored["cells"].as_array().unwrap().iter().zip([1, 0]) {
        place.run(&format!("replay results/{}", cell["replay"].as_str().unwrap())).expect(code, &[]);
        let again = &place.results("crosswire-out")["cells"][0];
        assert_eq!([&again["reason"], &again["digest"]], [&cell["reason"], &cell["digest"]]);
    }
    place.run("replay results/random-seed-1/shrunk.json").expect(1, &[r#"A has "A-58" and B has nothing"#]);
}

#[test]
fn its_results_lose_nothing_in_a_new_report() {
    let place = stored_project();
    place.run("report results --out merged").expect(1, &["3 cells: 2 pass, 1 fail"]);
    let (stored, merged) = (place.results("results"), place.results("merged"));
    for (old, new) in stored["cells"].as_array().unwrap().iter().zip(merged["cells"].as_array().unwrap()) {
        for (field, value) in old.as_object().unwrap() {
            match (field.as_str(), value, &new[field]) {
                ("journal" | "replay" | "shrunk_replay", Value::String(before), Value::String(after)) => {
                    assert_eq!(place.read(&format!("merged/{after}")), place.read(&format!("results/{before}")));
                }
                (_, before, after) => assert_eq!(after, before, "{field}"),
            }
        }
    }
    assert!(place.read("merged/report.html").contains("sockets go half-open"));
}
