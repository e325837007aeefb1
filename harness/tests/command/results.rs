//! The files that a run leaves, and the merging of shards.

use serde_json::Value;

use crate::{CONFIG, Place};

const HELLO: &str = "matrix --engines webrtc-rs,str0m --case hello";

fn names(results: &Value) -> Vec<String> {
    let mut names: Vec<_> = results["cells"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cell| format!("{} {}", cell["name"], cell["verdict"]))
        .collect();
    names.sort();
    names
}

#[test]
fn shards_merge_to_the_cells_of_a_whole_run() {
    let place = Place::new();
    place.run(&format!("{HELLO} --out whole")).expect(0, &["4 pass", "offerers down"]);
    for share in 1..=3 {
        place.run(&format!("{HELLO} --partition slice:{share}/3 --out {share}")).expect(0, &[]);
    }
    place.run("report 1 2 3 --out .").expect(0, &["4 cells: 4 pass"]);
    let merged = place.results(".");
    assert_eq!(names(&merged), names(&place.results("whole")));
    assert!(place.read(merged["cells"][3]["journal"].as_str().unwrap()).ends_with("PASS\n"));

    place.run("report 1 3").expect(3, &["shard 2/3 of channels is missing"]);
    place.run("report 1 2 3 4").expect(3, &["can't read 4/results.json"]);
    place.run("report 1 2 3 whole").expect(3, &["ran twice: in 1 and in whole"]);
    place.run("report 1 2 3 --out 2").expect(2, &["one of the folders to merge"]);
}

#[test]
fn out_never_loses_a_file_of_the_users() {
    let place = Place::new();
    let cell = "out/channels-lan-hello-str0m-to-str0m";
    let spared = ["out/notes.txt", "out/old/journal.txt", &format!("{cell}/notes.txt")];
    spared.iter().for_each(|file| place.write(file, "mine"));
    for _ in 0..2 {
        place.run(&format!("{HELLO} --out out")).expect(0, &[]);
    }
    assert!(spared.iter().all(|file| place.read(file) == "mine"));

    for (file, code) in [("other/summary.md", 2), ("third/random-seed-1/journal.txt", 3)] {
        let place = Place::with_app();
        place.write(file, "mine");
        for _ in 0..2 {
            place
                .run(&format!("chaos --steps 1 --out {}", file.split('/').next().unwrap()))
                .expect(code, &["did not write"]);
        }
        assert_eq!(place.read(file), "mine");
    }
}

#[test]
fn an_apps_text_stays_text_and_forms_no_path() {
    let place = Place::with_app();
    let service = r#"["sh", "-c", 'printf "bad \377 \033[2J\n"; exec node -e "net.createServer().listen(9000)"']"#;
    let devices = r#"devices = ["../../<b>|\u001b[2J", "]]></script>"]"#;
    place.write(
        "crosswire.toml",
        format!("{CONFIG}{devices}\n[[service]]\nname = '/api'\nport = 9000\ncommand = {service}"),
    );
    let nasty = r"'</script><img src=x>[a](b)`|\x1b[2J\x00\ud800\uffff\n'";
    place.write("hooks.js", format!("let n = 0; export const act = ({{ step }}) => console.log({nasty}, (n += step));\nexport const state = () => {nasty} + n;"));
    let ran = place.run("chaos --steps 6");
    ran.expect(1, &["<b>|"]);

    let [html, xml, markdown] =
        ["report.html", "junit.xml", "summary.md"].map(|file| place.read(&format!("crosswire-out/{file}")));
    for text in [&ran.said, &html, &xml, &markdown] {
        assert!(!text.contains(|character: char| character.is_control() && character != '\n'), "{text}");
    }
    assert!([&html, &xml, &markdown].iter().all(|text| !text.contains("<b>") && !text.contains("<img")));
    assert!(!xml.contains('\u{ffff}') && !markdown.contains("](") && !markdown.contains('`'), "{xml}{markdown}");
    assert!(html.contains("bad \u{fffd}"));
    let files = walkdir::WalkDir::new(place.path()).into_iter().flatten().filter(|file| file.file_type().is_file());
    let logs: Vec<_> =
        files.filter(|file| file.path().extension().is_some_and(|ending| ending == "log" || ending == "png")).collect();
    assert!(
        logs.len() > 4
            && logs.iter().all(|file| file.path().parent().unwrap().ends_with("crosswire-out/random-seed-1")),
        "{logs:?}"
    );
}

/// The report is itself run as an app, so these hooks see it in real Chromium.
pub fn look_at_report(place: &Place, script: &str, expected: &str) {
    place.write(
        "crosswire.toml",
        CONFIG.replace("8080/", "8080/crosswire-out/report.html") + "viewport = { width = 390, height = 800 }",
    );
    let helpers = "const all = (query) => [...document.querySelectorAll(query)];
        const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent('keydown', { key, bubbles: true }));";
    place.write(
        "hooks.js",
        format!(
            "{helpers}\nexport const act = () => {{}}, state = () => 1;\nexport async function check() {{ {script} }}"
        ),
    );
    place.run("chaos --steps 1 --no-shrink --out look").expect(1, &[expected]);
    assert!(!place.read("look/random-seed-1/journal.txt").contains("page error"));
}

#[test]
fn the_report_shows_a_failure_from_the_grid_down() {
    let place = Place::with_app();
    place.write(
        "hooks.js",
        "export const act = ({ step }) => void (localStorage.n = step), state = () => ({ '<i>': localStorage.n });",
    );
    place.run("chaos --steps 30").expect(1, &["shrinking random-seed-1", "fails in 1 step"]);
    let script = "all('.cell.fail')[0].click();
        const opening = all('.run-name')[0].textContent, text = all('dialog[open]')[0].textContent;
        all('.runs button')[1].click();
        const parts = ['This reproduced', 'crosswire replay', '+++ B', 'state.<i>'].map((part) => text.includes(part));
        const drawn = ['.span', '.mark.action', '.mark.connection', '.mark.differ', '.mark.calm', 'img', 'code i'].map((query) => all(`dialog ${query}`).length > 0);
        all('.timeline')[0].focus();
        press('ArrowRight');
        return `saw ${parts} ${drawn} ${all('.chosen').length}; ${opening}; ${all('.run-name')[0].textContent}`;";
    look_at_report(
        &place,
        script,
        "saw true,true,true,true true,true,true,true,true,true,false 1; The shrunk run, of 1 step; The whole run",
    );
}

#[test]
fn the_report_filters_five_thousand_cells_and_obeys_the_keyboard() {
    let place = Place::new();
    let cell = |number: usize| {
        let grid = serde_json::json!({ "title": "lan", "row": (number / 500).to_string(), "column": (number / 50 % 10).to_string() });
        let verdict = if number % 100 == 1 { "fail" } else { "pass" };
        serde_json::json!({ "name": format!("cell-{number:04}"), "axis": "native", "verdict": verdict, "reason": "", "wall_ms": 1, "journal": "", "grid": grid })
    };
    let results =
        serde_json::json!({ "version": 1, "tools": {}, "leaks": [], "cells": Vec::from_iter((0..5000).map(cell)) });
    place.write("big/results.json", results.to_string());
    place.run("report big").expect(1, &["4950 pass, 50 fail"]);
    let script = "const before = all('table .cell').length;
        all('table .cell')[0].focus();
        ['ArrowRight', 'ArrowDown'].forEach(press);
        const reached = document.activeElement.title;
        all('#filters .fail')[0].click();
        const paper = () => getComputedStyle(document.body).backgroundColor, light = paper();
        all('#theme')[0].click();
        return `saw ${before}, ${reached}, ${all('table .cell').length}, ${paper() !== light}`;";
    look_at_report(&place, script, "saw 5000, cell-0501: fail, 50, true");
}

#[test]
fn a_test_that_fails_outside_any_cell_shows_in_the_results() {
    let place = Place::new();
    place.write("tests.sh", "exit 100");
    place.run("run-tests out -- sh tests.sh").expect(1, &["1 cell: 1 fail"]);
    place.run("report out").expect(1, &["outside any cell"]);
}

#[test]
fn the_report_follows_its_address_finds_words_and_fits_a_phone() {
    let place = Place::new();
    place.run(&format!("{HELLO} --network cone-nat")).expect(0, &[]);
    let script = "const dialog = all('dialog')[0], [search] = all('#search'), seen = [];
        const moved = () => new Promise((resolve) => addEventListener('hashchange', () => resolve(dialog.open)));
        location.hash = 'channels-cone-nat-hello-str0m-to-str0m';
        seen.push(await moved(), dialog.scrollWidth <= dialog.clientWidth, all('dialog .copy').length);
        history.back();
        seen.push(await moved(), document.documentElement.scrollWidth <= innerWidth);
        search.value = 'to-str0m  CONE-nat';
        search.oninput();
        return `saw ${seen} ${all('table .cell').length} ${all('#run pre')[0].textContent}`;";
    look_at_report(&place, script, "saw true,true,1,false,true 2 crosswire matrix --engines");
}
