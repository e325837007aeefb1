//! Broken apps that are easy to pass, and healthy ones that are easy to fail.

use rstest::rstest;

use crate::{HOOKS, Place};

/// An app whose state on each device is the value of that device's expression.
fn with_states(on_a: &str, on_b: &str, more: &str) -> Place {
    let place = Place::with_app();
    let hooks = format!(
        "let seat, acted; export const init = ({{ device }}) => void (seat = device), act = () => void (acted = true);
        class Box {{ #inside; constructor(inside) {{ this.#inside = inside; }} }}
        export const state = () => [seat === 'A' ? {on_a} : {on_b}];\n{more}"
    );
    place.write("hooks.js", hooks);
    place
}

#[rstest]
#[case::nan("NaN", "null", 1, "A has {\"$js\":\"NaN\"}")]
#[case::infinities("Infinity", "-Infinity", 1, "the states differ")]
#[case::undefined("undefined", "null", 1, "the states differ")]
#[case::the_last_digit("0.30000000000000004", "0.3000000000000001", 1, "0.30000000000000004")]
#[case::large_integers("2n ** 70n", "2n ** 70n + 1n", 1, "the states differ")]
#[case::a_look_alike("NaN", "({ $js: 'NaN' })", 1, "the states differ")]
#[case::private_fields("new Box(1)", "new Box(2)", 3, "a Box whose fields are private")]
#[case::a_subclass_of_map(
    "new (class Own extends Map { fallback = 0 })([[1, 1]])",
    "new (class Own extends Map { fallback = 0 })()",
    3,
    "returned a Map"
)]
#[case::functions("() => 1", "() => 2", 3, "returned a function")]
#[case::the_order_of_keys("({ a: NaN, b: 1 })", "({ b: 1, a: NaN })", 0, "1 pass")]
fn states_are_compared_rightly_or_refused(#[case] a: &str, #[case] b: &str, #[case] code: i32, #[case] said: &str) {
    with_states(a, b, "").replay("wait 100").expect(code, &[said]);
}

#[rstest]
#[case::sees_exact_values(
    "export const check = ({ state: [[a, b]] }) => a === 0.1 + 0.7 && Number.isNaN(b);",
    0,
    "hooks: init, act, state, check"
)]
#[case::returns_nan("export const check = () => NaN;", 1, "check() returned NaN")]
#[case::returns_zero("export const check = () => 0;", 1, "check() returned 0")]
#[case::is_a_method("export default new (class { check() { return 'heard'; } })();", 1, "heard")]
#[case::is_misspelt_in_a_default_export("export default { chek: () => 'lost' };", 3, "did you mean `check`?")]
#[case::is_not_exported("function check() { return 'lost'; }", 3, "`export` it")]
fn a_check_that(#[case] check: &str, #[case] code: i32, #[case] said: &str) {
    with_states("[0.1 + 0.7, NaN]", "[0.1 + 0.7, NaN]", check).replay("wait 100").expect(code, &[said]);
}

#[rstest]
#[case::crashes("throw new Error('broken')", 1, "under its supervisor")]
#[case::is_restarted_for_a_changed_file(
    "fs.existsSync('once') || ['once', __filename].forEach((file) => fs.appendFileSync(file, ' '))",
    0,
    "1 pass"
)]
fn a_server_under_a_watcher_that(#[case] later: &str, #[case] code: i32, #[case] said: &str) {
    let place = Place::with_app();
    place.add_node_service(
        "api",
        &format!("http.createServer().listen(9000); setTimeout(() => {{ {later} }}, 5000)"),
        "port = 9000",
    );
    place.write("crosswire.toml", place.read("crosswire.toml").replace("'node', ", "'node', '--watch', "));
    place.replay("act A 1, wait 8000").expect(code, &[said]);
}

#[test]
fn a_fault_with_nothing_to_break_is_counted_as_skipped() {
    let place = Place::with_app();
    place.add_node_service("api", "http.createServer((_, response) => response.setHeader('Access-Control-Allow-Origin', '*').write('.')).listen(9000)", "port = 9000");
    place.write(
        "index.html",
        "<script>fetch('http://localhost:9000').then((response) => (window.kept = response))</script>",
    );
    place.replay("act A 1, cut A, cut A").expect(0, &["1 pass"]);
    assert!(place.evidence("journal.txt").contains("there was no connection to break"));
    let faults = &place.results("crosswire-out")["cells"][0]["faults"];
    assert_eq!(*faults, serde_json::json!({ "applied": 1, "skipped": 1 }));
}

#[test]
fn down_on_a_backend_that_cuts_nobody_off_is_skipped() {
    let place = Place::with_app();
    place.add_node_service("db", "net.createServer().listen(5432)", "port = 5432");
    place.replay("act A 1, down db, wait 1000, up db").expect(0, &["1 pass"]);
    assert!(place.evidence("journal.txt").contains("skipped"), "{}", place.evidence("journal.txt"));
    assert_eq!(place.results("crosswire-out")["cells"][0]["faults"]["applied"], 0);
}

/// An app whose `check` gives what `expression` comes to in a page, which sees `server` on port 9000.
fn page_sees(server: &str, keys: &str, expression: &str) -> Place {
    let place = Place::with_app();
    place.add_node_service("api", server, &format!("port = 9000\n{keys}"));
    place.write("hooks.js", format!("{HOOKS}export const check = async () => `saw ${{await ({expression})}}.`;"));
    place
}

#[test]
fn a_slow_body_from_a_service_on_real_time_is_waited_for() {
    let server = "http.createServer((_, response) => {
        response.setHeader('Access-Control-Allow-Origin', '*').write('head ');
        setTimeout(() => response.end('tail'), 1000);
    }).listen(9000)";
    let fetch =
        "fetch('http://localhost:9000', { signal: AbortSignal.timeout(5000) }).then((response) => response.text())";
    page_sees(server, "clock = false", fetch).replay("act A 1").expect(1, &["saw head tail."]);
}

#[test]
fn a_production_name_carries_more_than_six_streams() {
    let server = "http.createServer((_, response) => response.setHeader('Access-Control-Allow-Origin', '*').write('.')).listen(9000)";
    let fetch = "Promise.all(Array.from({ length: 20 }, (_, at) => fetch(`https://api.example/${at}`))).then((all) => all.length)";
    page_sees(server, "hosts = ['api.example']", fetch).replay("act A 1").expect(1, &["saw 20."]);
}

#[test]
fn a_self_signed_localhost_is_accepted() {
    let server = "const der = (file) => fs.readFileSync(file), { X509Certificate, createPrivateKey } = require('crypto');
        const key = createPrivateKey({ key: der('key.der'), format: 'der', type: 'pkcs8' }).export({ format: 'pem', type: 'pkcs8' });
        const answer = (_, response) => response.setHeader('Access-Control-Allow-Origin', '*').end('secret');
        require('https').createServer({ key, cert: new X509Certificate(der('cert.der')).toString() }, answer).listen(9000)";
    let place = page_sees(server, "", "fetch('https://localhost:9000').then((response) => response.text())");
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    place.write("cert.der", made.cert.der());
    place.write("key.der", made.signing_key.serialize_der());
    place.replay("act A 1").expect(1, &["saw secret."]);
}

#[test]
fn an_act_is_a_gesture_of_the_user() {
    let place = Place::with_app();
    let check = "export const check = ({ acts }) => `saw ${acts}`;";
    place.write(
        "hooks.js",
        format!("export const act = () => navigator.userActivation.isActive, state = () => 1;{check}"),
    );
    place.replay("act A 1").expect(1, &["saw true"]);
}

#[test]
fn a_single_page_app_is_reloaded_on_its_own_route() {
    let place = Place::with_app();
    place.write("index.html", "<title>App</title><script>history.pushState(0, '', '/rooms/7')</script>");
    place.write("hooks.js", "export const act = () => {}, state = () => [document.title, location.pathname];");
    place.replay("reload A").expect(0, &["1 pass"]);
    assert!(place.evidence("journal.txt").contains("GET /rooms/7 -> 200"));
}

#[rstest]
#[case::while_it_opens(1000, "saw closed")]
#[case::once_it_is_open(0, "saw open")]
fn a_web_socket_that_goes_silent(#[case] delay: u32, #[case] said: &str) {
    let place = Place::with_app();
    let server = r#"const accept = (key) => require('crypto').createHash('sha1').update(`${key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`).digest('base64');
        const answer = (key) => `HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept(key)}\r\n\r\n`;
        http.createServer().listen(9000).on('upgrade', ({ headers }, socket) => setTimeout(() => socket.write(answer(headers['sec-websocket-key'])), DELAY))"#;
    place.add_node_service("api", &server.replace("DELAY", &delay.to_string()), "port = 9000");
    let hooks = "export const act = () => void (window.socket = new WebSocket('ws://localhost:9000')), state = () => 1;
        export const check = () => `saw ${['opening', 'open', 'closing', 'closed'][socket.readyState]}.`;";
    place.write("hooks.js", hooks);
    place.replay("act A 1, half-open A, wait 61000").expect(1, &[&format!("{said}.")]);
}

#[test]
fn a_page_whose_import_met_an_outage_is_loaded_again() {
    let place = Place::with_app();
    let headers = "{ 'Access-Control-Allow-Origin': '*', 'Content-Type': 'text/javascript' }";
    let server = format!("http.createServer((_, response) => response.writeHead(200, {headers}).end()).listen(9000)");
    place.add_node_service("api", &server, "port = 9000");
    place.write("index.html", "<script type=module>await import('http://localhost:9000'); window.isUp = true</script>");
    place.write("hooks.js", format!("{HOOKS}export const ready = () => window.isUp;"));
    place.replay("act A 1, down api, reload A, wait 1000").expect(0, &["1 pass"]);
}

#[test]
fn a_junit_failure_has_a_body() {
    let place = with_states("1", "2", "");
    place.replay("wait 100").expect(1, &[]);
    let xml = place.read("crosswire-out/junit.xml");
    let body = xml.split_once("<failure").and_then(|(_, rest)| rest.split_once("</failure>")).unwrap().0;
    assert!(body.split_once('>').unwrap().1.contains("A has 1 and B has 2"), "{xml}");
}

#[rstest]
fn the_hot_reload_socket_of_next_is_spared(#[values("_next/hmr", "_next/webpack-hmr")] path: &str) {
    let place = Place::with_app();
    let server =
        "http.createServer((_, response) => response.setHeader('Access-Control-Allow-Origin', '*').write('.'))";
    place.add_node_service("dev", &format!("{server}.listen(9000)"), "port = 9000");
    let read = "then((response) => response.text()).catch(() => (window.lost = true))";
    place.write("index.html", format!("<script>fetch('http://localhost:9000/{path}').{read}</script>"));
    place.write("hooks.js", format!("{HOOKS}export const check = () => (window.lost ? 'it was cut' : undefined);"));
    place.replay("act A 1, cut A").expect(0, &["1 pass"]);
}
