//! Each mistake in a config or in the hooks gets a message that names it, and never a pass.

use rstest::rstest;

use crate::{CONFIG, HOOKS, Place};

const CHAOS: &str = "chaos --steps 8 --no-shrink";

#[rstest]
#[case::clean(CONFIG.into(), HOOKS.into())]
#[case::as_windows_saves_it(
    format!("\u{feff}# café\n{CONFIG}").replace('\n', "\r\n").replace("2s", "2 s"),
    format!("\u{feff}const naïve = '😀'; {HOOKS}").replace('\n', "\r\n")
)]
#[case::default_export(CONFIG.into(), HOOKS.replace("export ", "") + "export default { act, state };")]
#[case::one_declaration(
    CONFIG.into(),
    "let until = 0, check = 'no hook'; function log() { throw 1; }\nexport const act = () => { until = Date.now() + 1000; }, state = () => Date.now() < until;".into()
)]
fn a_sound_app_passes(#[case] config: String, #[case] hooks: String) {
    let place = Place::with_app();
    place.write("crosswire.toml", config);
    place.write("hooks.js", hooks);
    place.run(CHAOS).expect(0, &["1 pass"]);
    let journal = place.read("crosswire-out/random-seed-1/journal.txt");
    assert!(
        journal.contains("GET / -> 200") && journal.ends_with("PASS final states: {\"A\":false,\"B\":false}\n"),
        "{journal}"
    );
}

#[rstest]
#[case::throws(
    "until = Date.now() + 1000;",
    "throw new Error('no such button');",
    "act() hook, or the hooks' own start, threw Error: no such button"
)]
#[case::reaches_for_a_variable("until = Date.now() + 1000;", "store.add();", "(hooks, line 2:")]
#[case::never_returns("until = Date.now() + 1000;", "return new Promise(() => {});", "act() hook did not return")]
#[case::never_yields("until = Date.now() + 1000;", "for (;;);", "act() hook")]
#[case::undefined_state("return Date.now() < until;", "", "state() hook returned undefined")]
#[case::a_map_as_state("return Date.now() < until;", "return new Map([[1, until]]);", "returned a Map")]
#[case::huge_state("return Date.now() < until;", "return 'x'.repeat(17 << 20);", "over 16 MiB")]
#[case::no_effect("Date.now() < until", "1", "no action ever changed any state")]
#[case::syntax_error("function state() {", "function state( {", "hooks.js, line 3: SyntaxError")]
#[case::not_exported("export function state", "function state", "must also `export function state`")]
#[case::misspelt("let until", "export const chek = () => 'lost';\nlet until", "did you mean `check`?")]
#[case::imports("let until", "import './other.js';\nlet until", "line 1: hooks can't `import`")]
#[case::never_ready("let until", "export const ready = () => false;\nlet until", "ready() hook was still not true")]
fn a_hook_that(#[case] old: &str, #[case] new: &str, #[case] message: &str) {
    let place = Place::with_app();
    place.write("hooks.js", HOOKS.replace(old, new));
    place.run(CHAOS).expect(3, &[message]);
}

#[rstest]
#[case::exits(r#"["sh", "-c", "echo no database >&2; exit 4"]"#, &["api ended with exit status: 4", "no database"])]
#[case::never_listens(r#"["sleep", "1000"]"#, &["in vain for api to listen on port 9000", "check its `port`"])]
#[case::does_not_exist(r#"["no-such-server"]"#, &["is `no-such-server` installed"])]
fn a_service_that(#[case] command: &str, #[case] message: &[&str]) {
    let place = Place::with_app();
    place.write("crosswire.toml", format!("{CONFIG}[[service]]\nname = 'api'\nport = 9000\ncommand = {command}"));
    place.run(CHAOS).expect(3, message);
}

#[rstest]
#[case::misspelt_key("settle", "setle", 2, &["crosswire.toml", "line 8", "did you mean `settle`?"])]
#[case::string_for_a_list("static = \".\"", "command = \"npm start\"", 2, &["line 4", "write a list"])]
#[case::missing_page("8080/", "8080/gone.html", 3, &["could not load http://localhost:8080/gone.html", "404"])]
fn a_config_with_a(#[case] old: &str, #[case] new: &str, #[case] code: i32, #[case] message: &[&str]) {
    let place = Place::with_app();
    place.write("crosswire.toml", CONFIG.replace(old, new));
    place.run(CHAOS).expect(code, message);
}

#[test]
fn a_failure_leaves_its_evidence_and_the_command_to_repeat_it() {
    let place = Place::with_app();
    place.write("hooks.js", "let n = 0;\nexport const act = ({ step }) => console.log('acted', (n += step));\nexport const state = () => ({ n });\nexport const log = () => 'mine';");
    place.write("index.html", "<script>fetch('http://localhost:8041/'); missing();</script>");
    place.run(CHAOS).expect(
        1,
        &[
            "at state.n, A has",
            "was refused localhost:8041",
            "page error: ReferenceError: missing",
            "again: crosswire replay crosswire-out/random-seed-1/replay.json",
        ],
    );
    let evidence = |file: &str| place.path().join("work/crosswire-out/random-seed-1").join(file);
    assert!(std::fs::read(evidence("B.png")).unwrap().starts_with(b"\x89PNG"));
    for (file, part) in
        [("states.diff", "+++ B"), ("A-app.log", "mine"), ("journal.txt", "console.log: acted"), ("A.log", "effect: ")]
    {
        assert!(std::fs::read_to_string(evidence(file)).unwrap().contains(part), "{file} lacks {part:?}");
    }
    assert!(place.read("crosswire-out/random-seed-1/journal.txt").lines().last().unwrap().starts_with("FAIL "));
    place.run("replay crosswire-out/random-seed-1/replay.json").expect(1, &["at state.n, A has"]);
}

#[test]
fn null_is_a_state_like_any_other() {
    let place = Place::with_app();
    let check = "export const check = ({ state, acts }) => `saw ${state} and ${acts[0]}`;";
    place.write("hooks.js", format!("export const act = () => null, state = () => null;\n{check}"));
    place.run(CHAOS).expect(1, &["saw null and null"]);
}

#[test]
fn a_replay_spares_the_file_that_it_reads() {
    let place = Place::with_app();
    place.run(CHAOS).expect(0, &[]);
    place.run("replay crosswire-out/random-seed-1/replay.json").expect(0, &[]);
    let file = "crosswire-out/replay-seed-1/replay.json";
    let edited = place.read(file).replace(r#""steps": ["#, r#""steps": [{ "do": "open", "device": "A" },"#);
    place.write(file, &edited);
    place.run(&format!("replay {file}")).expect(0, &[]);
    assert_eq!(place.read(file), edited);
}

#[test]
fn agreement_that_is_undone_later_is_no_pass() {
    let place = Place::with_app();
    let late = "export const init = ({ device }) => device === 'B' && setTimeout(() => (until = Infinity), 8000);";
    place.write("hooks.js", format!("{HOOKS}{late}"));
    place.replay("act A 1, wait 4000").expect(1, &["A has false and B has true"]);
    assert!(place.evidence("journal.txt").contains("states agree"));
}

#[test]
fn a_page_that_reloads_itself_is_reported() {
    let place = Place::with_app();
    place.write("index.html", "<script>if (!sessionStorage.once) setTimeout(() => { sessionStorage.once = 1; location.reload(); }, 300)</script>");
    place.run(CHAOS).expect(0, &["A loaded a page by itself"]);
}

#[rstest]
#[case::plainly("")]
#[case::while_a_daemon_holds_its_pipes("child_process.spawn('sleep', ['999'], { detached: true, stdio: 'inherit' });")]
fn a_service_that_dies_in_the_run_fails_it(#[case] first: &str) {
    let place = Place::with_app();
    place.write("hooks.js", format!("{HOOKS}export const log = () => 'mine';"));
    let server = format!(
        "{first} net.createServer((s) => s.on('error', () => {{}})).listen(9000); setTimeout(() => process.exit(9), 8000)"
    );
    place.write(
        "crosswire.toml",
        format!("{CONFIG}[[service]]\nname = 'api'\nport = 9000\ncommand = ['node', '-e', \"{server}\"]")
            .replace("2s", "9s"),
    );
    place.run(CHAOS).expect(1, &["api ended with exit status: 9"]);
    assert_eq!(place.read("crosswire-out/random-seed-1/A-app.log"), "mine");
}

#[rstest]
#[case::in_a_lab("")]
#[case::in_portable_mode("portable")]
fn runs_share_no_state_and_leave_the_files_as_they_were(#[case] mode: &str) {
    let place = Place::with_app();
    let [port, site] = [0, 1].map(|offset| 31_000 + offset + std::process::id() % 500 * 2);
    let script = format!(
        "! test -e made && ! test -e '{{data}}/made' && touch made '{{data}}/made' && rm hooks.js.old && exec node -e 'net.createServer((s) => s.destroy()).listen({port})'"
    );
    let config = format!(
        "{CONFIG}[[service]]\nname = 'api'\nport = {port}\ncommand = ['sh', '-c', \"{script}\"]\n[chaos.weights]\nwait = 0\noffline = 0"
    );
    place.write("crosswire.toml", config.replace("8080", &site.to_string()));
    place.write("hooks.js.old", "mine");
    crate::run(place.command("chaos --steps 4 --runs 2").env("CROSSWIRE_LAB", mode)).expect(0, &["2 pass"]);
    assert!(place.read("hooks.js.old") == "mine" && !place.path().join("work/made").exists());
}

#[test]
fn portable_mode_refuses_a_port_that_is_in_use() {
    let (place, taken) = (Place::with_app(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    place.write("crosswire.toml", CONFIG.replace("8080", &taken.local_addr().unwrap().port().to_string()));
    crate::run(place.command(CHAOS).env("CROSSWIRE_LAB", "portable")).expect(3, &["already in use"]);
}
