//! What search can do to a run, and each check with an app that fails it and a look-alike that passes.
#![cfg(target_os = "linux")]

use rstest::rstest;
use serde_json::{Value, json};

use crate::{Place, Ran, run, workspace};

/// Keeps a list, and tells each event stream of every change. `/echo` only answers.
const SERVER: &str = "const [list, streams] = [[], new Set()];
    const tell = (stream) => stream.write(`data: ${JSON.stringify(list)}\\n\\n`);
    http.createServer(({ url }, response) => {
        response.setHeader('Access-Control-Allow-Origin', '*');
        if (url.startsWith('/add/')) list.push(url.slice(5)), streams.forEach(tell);
        if (url !== '/events') return response.end(url);
        streams.add(response.writeHead(200, { 'Content-Type': 'text/event-stream' }).on('close', () => streams.delete(response)));
        tell(response);
    }).listen(9000)";

const PAGE: &str = "var list = [], api = 'http://localhost:9000', stream;
    var ask = (path) => fetch(api + path, { cache: 'no-store' });
    var listen = () => (stream = Object.assign(new EventSource(api + '/events'), { onmessage: ({ data }) => (list = JSON.parse(data)) }));
    var send = (item) => void ask('/add/' + item).catch(() => {});
    listen();";

const HOOKS: &str =
    "export const act = ({ device, step }) => (send(device + step), device + step), state = () => list;";

/// The list app, with more script for its page and more hooks.
fn app(script: &str, hooks: &str) -> Place {
    let place = Place::with_app();
    place.add_node_service("api", SERVER, "port = 9000\nhosts = ['api.example']");
    place.write("index.html", format!("<script>{PAGE}\n{script}</script>"));
    place.write("hooks.js", format!("{HOOKS}\n{hooks}"));
    place
}

fn act(device: &str, step: u32) -> Value {
    json!({ "do": "act", "device": device, "step": step })
}

fn on(action: &str, device: &str) -> Value {
    json!({ "do": action, "device": device })
}

fn wait(ms: u32) -> Value {
    json!({ "do": "wait", "ms": ms })
}

impl Place {
    /// Replays `steps` with every check.
    fn play(&self, devices: Value, steps: Value) -> Ran {
        let replay = json!({ "version": 1, "seed": 1, "start": "2027-01-01T00:00:00Z", "settle": "40s", "devices": devices,
            "checks": ["invariant", "storm", "pile-up", "alive", "newcomer"], "steps": steps });
        self.write("steps.json", replay.to_string());
        self.run("replay steps.json")
    }

    fn promise(&self, keys: &str) {
        self.write("crosswire.toml", self.read("crosswire.toml").replace("[app]", &format!("[app]\n{keys}")));
    }
}

#[rstest]
#[case::the_request(json!({ "ms": 50 }), "saw  false")]
#[case::the_reply(json!({ "crossings": 1 }), "saw A1 false")]
#[case::nothing(json!({ "crossings": 3 }), "saw A1 true")]
fn a_fault_that_is_aimed_loses(#[case] after: Value, #[case] said: &str) {
    let script = "var answered = false; send = (item) => ask('/add/' + item).then(() => (answered = true), () => {})";
    let place = app(script, "export const check = ({ state }) => `saw ${state} ${answered}`;");
    let silence = json!({ "do": "half-open", "device": "A", "after": after });
    // A connection is left from the first request, and the last step takes A to the server's list.
    place.write(
        "hooks.js",
        place.read("hooks.js").replace(
            "(send(device + step), device + step)",
            "void (step == 0 ? ask('/echo') : step == 1 ? send('A1') : listen())",
        ),
    );
    place
        .play(json!({ "A": { "delay_ms": 100 } }), json!([act("A", 0), wait(1000), act("A", 1), silence, act("A", 2)]))
        .expect(1, &[said]);
}

#[test]
fn a_wrong_clock_shows_in_pages_and_workers() {
    let check = "export async function check() {
        const inWorker = await new Promise((resolve) => (new Worker(URL.createObjectURL(new Blob(['postMessage(Date.now())']))).onmessage = ({ data }) => resolve(data)));
        const dates = [inWorker, new Date(), performance.timeOrigin + performance.now(), Temporal.Now.instant().epochMilliseconds, Date.parse(Date())];
        return `saw ${dates.map((date) => new Date(date).getUTCFullYear())} ${new Date(5).getTime()} ${new (class extends Date {})() instanceof Date}`;
    }";
    app("", check)
        .play(json!({ "A": { "skew_ms": -170_000 } }), json!([]))
        .expect(1, &["saw 2026,2026,2026,2026,2026 5 true"]);
}

#[rstest]
fn refuse_answers_in_the_services_place(#[values("http://localhost:9000", "https://api.example")] api: &str
) {
    let script = format!(
        "var seen = []; send = () => fetch('{api}/echo').then(({{ status }}) => seen.push(status), () => seen.push('failed'))"
    );
    let place = app(&script, "export const check = () => `saw ${seen}`;");
    let to = |action| json!({ "do": action, "device": "A", "service": "api" });
    // As from a load balancer, the answer has no header that lets another origin read it.
    place.play(json!({}), json!([to("refuse"), act("A", 1), to("accept"), act("A", 2)])).expect(1, &["saw failed,200"]);
    assert!(place.evidence("journal.txt").contains("GET /echo -> 503"));
}

#[test]
fn roam_changes_the_address_with_no_offline_event() {
    let script = "var events = []; ononline = onoffline = ({ type }) => events.push(type);";
    let check = "export async function check() {
        const peer = new RTCPeerConnection(), found = new Promise((resolve) => (peer.onicecandidate = ({ candidate }) => resolve(candidate.address)));
        peer.createDataChannel('data'), peer.setLocalDescription();
        return `saw [${events}] ${await found}`;
    }";
    let place = app(script, check);
    let ran = place.play(json!({}), json!([on("roam", "A")]));
    let journal = place.evidence("journal.txt");
    let address = journal.split("its address is ").nth(1).unwrap().lines().next().unwrap();
    ran.expect(1, &[&format!("saw [] {address}")]);
}

#[rstest]
#[case::broken(
    "const before = localStorage.opened; localStorage.opened = 1; if (before) stream.close()",
    1,
    "A tab 2 has nothing"
)]
#[case::healthy("", 0, "1 pass")]
fn all_open_tabs_must_agree(#[case] script: &str, #[case] code: i32, #[case] said: &str) {
    let place = app(script, "");
    place.promise("tabs = 2");
    let in_tab = |action| json!({ "do": action, "device": "A", "tab": 2 });
    let steps = json!([on("new-tab", "A"), in_tab("hide"), in_tab("close-tab"), in_tab("new-tab"), { "do": "act", "device": "A", "tab": 2, "step": 1 }]);
    place.play(json!({}), steps).expect(code, &[said]);
    assert!(place.evidence("journal.txt").contains("act() returned \"A1\""));
}

#[rstest]
#[case::with_a_checkpoint(json!({ "do": "checkpoint" }), 1, "after the calm of a checkpoint")]
#[case::healed_by_the_reload(wait(100), 0, "1 pass")]
fn a_bug_that_a_reload_heals(#[case] middle: Value, #[case] code: i32, #[case] said: &str) {
    app("", "")
        .play(json!({}), json!([on("half-open", "A"), act("B", 1), middle, on("reload", "A")]))
        .expect(code, &[said]);
}

/// The kernel announces a new interface for some seconds of real time.
#[test]
fn only_the_apps_own_traffic_counts_as_a_crossing() {
    let place = app("", "");
    let aimed = json!({ "do": "wait", "ms": 0, "after": { "crossings": 1 } });
    place.play(json!({}), json!(vec![aimed; 20])).expect(0, &[]);
    let app_ms = place.results("crosswire-out")["cells"][0]["app_ms"].as_u64().unwrap();
    assert!(app_ms > 20 * 60_000 + 40_000, "{app_ms} ms");
}

#[rstest]
#[case::deaf("stream.onerror = () => stream.close()", 1, "acted once more")]
#[case::never_its_turn("const real = send; send = (item) => item == 'A1' && real(item)", 0, "1 pass")]
fn devices_that_agree_must_still_be_alive(#[case] script: &str, #[case] code: i32, #[case] said: &str) {
    app(script, "").play(json!({}), json!([act("A", 1), on("cut", "B")])).expect(code, &[said]);
}

#[rstest]
#[case::broken_for_a_moment("state.length == 1", 1, "on B: one is too few")]
#[case::kept("state.length == 99", 0, "1 pass")]
fn an_invariant_is_asked_at_every_step(#[case] is_broken: &str, #[case] code: i32, #[case] said: &str) {
    let hook =
        format!("export const invariant = ({{ state, device }}) => device == 'B' && {is_broken} && 'one is too few';");
    app("", &hook).play(json!({}), json!([act("A", 1), act("A", 2)])).expect(code, &[said]);
}

#[rstest]
#[case::polls_fast_after_a_fault("stream.onerror = () => setInterval(ask, 100, '/echo')", 1, "a storm: A keeps up")]
#[case::reconnects_for_ever(
    "stream.onerror = () => setInterval(() => (stream.close(), listen()), 2000)",
    1,
    "new connections a second"
)]
#[case::never_pauses("stream.onerror = async () => { for (;;) await ask('/echo') }", 1, "without end")]
#[case::never_pauses_with_no_fault(
    "const real = send; send = async (item) => { for (real(item); ; ) await ask('/echo') }",
    1,
    "without end"
)]
#[case::ticks_from_the_first_act_on(
    "const real = send; let ticks; send = (item) => (real(item), (ticks ??= setInterval(ask, 50, '/echo')))",
    0,
    "1 pass"
)]
#[case::opens_a_second_stream("stream.onerror = () => listen()", 1, "a pile-up: A holds 2")]
#[case::always_has_three_streams("listen(), listen()", 0, "1 pass")]
fn a_page_that(#[case] script: &str, #[case] code: i32, #[case] said: &str) {
    app(script, "").play(json!({}), json!([act("A", 1), on("cut", "A")])).expect(code, &[said]);
}

#[rstest]
#[case::waits_for_an_id("broker-ids.toml", 1, "a pile-up")]
#[case::brings_its_own_id("crosswire.toml", 0, "1 pass")]
fn a_peerjs_peer_that(#[case] config: &str, #[case] code: i32, #[case] said: &str) {
    let (place, example) = (Place::new(), workspace().join("cells-chaos/apps/peerjs"));
    crosswire::tools::npm_install(&example).unwrap();
    run(place.command("replay").arg(example.join("late-id.json")).arg("--config").arg(example.join(config)))
        .expect(code, &[said]);
}

#[rstest]
#[case::gets_only_what_is_new(
    "let first = true; const { onmessage } = stream; stream.onmessage = (event) => (first ? (first = false) : onmessage(event))",
    1,
    "after C joined"
)]
#[case::gets_all("", 0, "1 pass")]
fn a_newcomer_that(#[case] script: &str, #[case] code: i32, #[case] said: &str) {
    let place = app(script, "");
    place.promise("newcomer = 'C'");
    place.play(json!({}), json!([act("A", 1)])).expect(code, &[said]);
}

#[test]
fn check_is_told_what_happened() {
    let check = "export const check = ({ atRisk, history, connections }) =>
        `saw ${atRisk}; ${history.map((step) => `${step.do}@${Math.floor(step.time / 1000)}`)}; ${JSON.stringify(connections.A)}`;";
    let steps = json!([act("A", 1), wait(40_000), act("A", 2), on("reload", "A")]);
    app("", check)
        .play(json!({}), steps)
        .expect(1, &[r#"saw A2; act@0,wait@0,act@40,reload@40; {"open":1,"opened":2}"#]);
}

#[test]
fn a_login_that_ran_out_in_a_sleep_is_made_again() {
    let hooks = "export const setup = () => void (localStorage.until = Date.now() + 600e3), ready = () => Date.now() < localStorage.until;";
    let steps = json!([act("A", 1), on("sleep", "A"), on("sleep", "B"), wait(3_600_000)]);
    let renew = "setInterval(() => (stream.close(), listen()), 15e3); ask = (path) => fetch(api + path, { signal: AbortSignal.timeout(999) }).catch(() => ask(path))";
    app(renew, hooks).play(json!({}), steps).expect(0, &["A was not ready after a long time away"]);
}

#[test]
fn requests_of_one_instant_reach_the_server_in_one_order() {
    let script = "send = (item) => { stream.close(), listen(); for (const part of 'abcd') ask(`/add/${item}${part}`) }";
    let place = app(script, "");
    let replays = std::env::var("CROSSWIRE_REPLAYS").map_or(6, |count| count.parse().unwrap());
    let digests = Vec::from_iter((0..replays).map(|_| {
        place.play(json!({}), json!([act("A", 1), act("B", 2)])).expect(0, &[]);
        place.results("crosswire-out")["cells"][0]["digest"].clone()
    }));
    assert!(digests.iter().all(|digest| *digest == digests[0]), "{digests:?}");
}

#[test]
fn a_failure_that_takes_no_fault_points_at_the_hooks() {
    let place = app("send = (item) => list.push(item)", "");
    place.run("chaos --steps 1 --settle 5s").expect(1, &["This takes no fault"]);
}

#[test]
fn a_search_for_a_time_stops_at_the_first_failure_and_says_what_it_covered() {
    let place = app("stream.onerror = () => stream.close()", "");
    let ran = place.run("chaos --for 10m --steps 12");
    ran.expect(1, &["This reproduced in 5 of 5 runs"]);
    assert!(ran.said.lines().last().unwrap().starts_with("covered: "), "{}", ran.said);
    Place::with_app().run("chaos --for 0s --steps 12").expect(0, &["covered: 1 run(s)"]);
}
