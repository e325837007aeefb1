//! Seeing why a run failed: its messages, its snapshots, and DevTools.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use rstest::rstest;

use crate::Place;
use crate::results::look_at_report;

const SERVER: &str = "const words = []; http.createServer(({ url }, response) => {
    if (url.length > 1) words.push(url.slice(1)), console.log('stored', url);
    response.writeHead(200, { 'Access-Control-Allow-Origin': '*', 'Access-Control-Allow-Headers': 'authorization' }).end(JSON.stringify(words));
}).listen(9000)";

/// It shows a word at once, and never sends it again.
fn forgetful_app(origin: &str) -> Place {
    let place = Place::with_app();
    place.add_node_service("api", SERVER, "port = 9000\nhosts = ['api.example']");
    let hooks = format!(
        "const words = new Set(), headers = {{ Authorization: 'Bearer very-secret-token' }};
        const ask = (word, options) => fetch(`{origin}/${{word}}`, options).then((response) => response.json());
        export const init = () => setInterval(() => ask('', {{ headers }}).then((all) => all.forEach((word) => words.add(word))), 1000);
        export const act = ({{ device, step }}) => void (words.add(device + step), console.error('very-secret-token'), ask(device + step));
        export const state = () => [...words].sort();"
    );
    place.write("hooks.js", hooks);
    place
}

#[rstest]
fn a_failure_names_the_lost_message_and_no_secret(
    #[values("http://localhost:9000", "https://api.example")] origin: &str,
) {
    let place = forgetful_app(origin);
    place
        .replay("act A 1, wait 2000, half-open A, act A 2")
        .expect(1, &["A to api, HTTP request: GET /A2 [lost: A's sockets go half-open]"]);
    let report = place.read("crosswire-out/report.html");
    assert!(report.contains("stored /A1") && report.contains("[hidden]") && !report.contains("very-secret-token"));
}

#[test]
fn the_report_charts_the_messages_and_marks_the_lasting_difference() {
    let place = forgetful_app("http://localhost:9000");
    place.replay("act A 1, wait 2000, half-open A, act A 2").expect(1, &[]);
    let script = "all('.cell.fail')[0].click();
        const texts = (query) => all(query).map((element) => element.textContent);
        const found = [texts('.row.lost code')[0], texts('.lasting'), all('.tabs img').length, all('.span.half-open').length];
        all('.controls [type=checkbox]')[0].click();
        return `saw ${found}, ${all('.row.delivered').length}, ${all('a[download]')[0].href.slice(0, 5)}`;";
    look_at_report(&place, script, "saw GET /A2,4,2,1, 0, data:");
}

#[test]
fn a_replay_stops_for_devtools_with_the_clock_held() {
    let place = Place::with_app();
    let mut command = place.replay_command("act A 1, act B 2");
    let mut replay = command.args(["--inspect", "2"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(replay.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.find_map(|line| line.strip_prefix("  B: http://").map(String::from)).unwrap();
    let mut devtools = std::net::TcpStream::connect(&address).unwrap();
    write!(devtools, "GET /json HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    let pages = BufReader::new(devtools.take(1 << 16)).lines().map(Result::unwrap);
    assert!(pages.into_iter().any(|line| line.contains("http://localhost:8080/")));
    assert!(!place.evidence("journal.txt").contains("step 2"));

    writeln!(replay.stdin.take().unwrap()).unwrap();
    assert!(lines.any(|line| line.contains("1 pass")) && replay.wait().unwrap().success());
    let times = Vec::from_iter(
        place
            .evidence("journal.txt")
            .lines()
            .filter(|line| line.contains("\tstep "))
            .map(|line| line[..9].trim().parse::<f64>().unwrap()),
    );
    assert!(times[1] - times[0] < 0.21, "{times:?}");
}
