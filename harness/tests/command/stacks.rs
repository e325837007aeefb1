//! The keys that describe a production stack, and the faults between its services.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Write};

use rstest::rstest;

use crate::{CONFIG, HOOKS, Place};

const DB: &str = "net.createServer((socket) => socket.on('error', () => {})).listen(5432)";
/// Keeps a connection to the database, and logs what becomes of it.
const CLIENT: &str = "(function connect() {
        const socket = net.connect(5432, 'db').on('connect', () => console.log('connected')).on('error', ({ code }) => console.log(code));
        socket.resume().on('close', () => setTimeout(connect, 1000));
    })()";

fn lines(log: &str, words: &[&str]) -> String {
    let mut found =
        Vec::from_iter(log.lines().filter_map(|line| words.iter().find(|word| line.ends_with(**word)).copied()));
    found.dedup();
    found.join(" ")
}

#[rstest]
#[case::sever("durable = true", "sever worker db", "connected ECONNRESET ECONNREFUSED connected")]
#[case::down("durable = true", "down db", "connected ECONNRESET ECONNREFUSED connected")]
#[case::down_without_a_promise("", "down db", "connected")]
#[case::kill("", "kill db", "connected ECONNREFUSED connected")]
#[case::stop("", "stop db", "connected ECONNREFUSED connected")]
#[case::pause("", "pause db", "connected")]
fn a_client_of_a_database_meets(#[case] keys: &str, #[case] fault: &str, #[case] log: &str) {
    let place = Place::with_app();
    place.add_node_service("db", DB, "port = 5432");
    place.add_node_service("worker", CLIENT, keys);
    place.replay(&format!("act A 1, {fault}, wait 3000")).expect(0, &["1 pass"]);
    assert_eq!(lines(&place.evidence("worker.log"), &["connected", "ECONNRESET", "ECONNREFUSED"]), log);
    let is_skipped = place.evidence("journal.txt").contains("cuts off only devices and `durable` services");
    assert_eq!(is_skipped, fault == "down db" && keys.is_empty());
}

/// Node gives up after the idle time and ten probes, one a second.
#[rstest]
#[case::the_client_has_it("", ".setKeepAlive(true, 5000)", ["", "lost after 15 s"])]
#[case::the_server_has_it(".setKeepAlive(true, 20000)", "", ["lost after 30 s", ""])]
fn keep_alive_ends_a_silent_link_where(#[case] server: &str, #[case] client: &str, #[case] logs: [&str; 2]) {
    let place = Place::with_app();
    let watch = "const watch = (socket, began = Date.now()) =>
        socket.resume().on('error', () => console.log(`lost after ${Math.floor((Date.now() - began) / 5000) * 5} s`));";
    let watch = format!("console.log('started'); {watch}");
    let db = format!("{watch} net.createServer((socket) => watch(socket{server})).listen(5432)");
    place.add_node_service("db", &db, "port = 5432");
    place.add_node_service(
        "worker",
        &format!("{watch} watch(net.connect(5432, 'db'){client}); setInterval(() => {{}}, 1e6)"),
        "",
    );
    let mut replay = place.replay_command("act A 1, sever worker db, wait 60000");
    place.write("steps.json", place.read("steps.json").replace(r#""to":"db""#, r#""to":"db","sockets":"half-open""#));
    crate::run(&mut replay).expect(0, &["1 pass"]);
    let endings =
        ["db.log", "worker.log"].map(|log| lines(&place.evidence(log), &["lost after 15 s", "lost after 30 s"]));
    assert_eq!(endings, logs);
}

#[rstest]
#[case::stop("stop api", "started SIGTERM started")]
#[case::kill("kill api", "started")]
#[case::pause("pause api", "started late")]
fn a_service_meets(#[case] fault: &str, #[case] log: &str) {
    let place = Place::with_app();
    let script = "console.log('started'); process.on('SIGTERM', (name) => (console.log(name), process.exit()));
        let last = Date.now(); setInterval(() => { if (Date.now() - last > 3000) console.log('late'); last = Date.now(); }, 100)";
    place.add_node_service("api", script, "");
    place.replay(&format!("act A 1, {fault}, wait 3000")).expect(0, &["1 pass"]);
    assert_eq!(lines(&place.evidence("api.log"), &["started", "SIGTERM", "late"]), log);
}

const WHO: &str = "http.createServer((_, response) => response.writeHead(200, { 'Access-Control-Allow-Origin': '*', Connection: 'close' }).end(process.env.WHO)).listen(9000)";
const ASK: &str = "export async function check() {
    const copies = new Set();
    for (let round = 0; round < 30; round++) copies.add(await (await fetch('http://localhost:9000')).text());
    return `saw ${copies.size} of the copies`;
}";

#[rstest]
#[case::spread("", "saw 3 of")]
#[case::sticky("sticky = true", "saw 1 of")]
fn connections_to_replicas_are(#[case] keys: &str, #[case] said: &str) {
    let place = Place::with_app();
    place.add_node_service("api", WHO, &format!("port = 9000\nreplicas = 3\nenv.WHO = '{{replica}}'\n{keys}"));
    place.write("hooks.js", format!("{HOOKS}{ASK}"));
    place.replay("act A 1, kill api.1, pause api.2, stop api.3").expect(1, &[said]);
    assert!(
        place.evidence("journal.txt").lines().any(|line| line.contains("skipped") && line.contains("api.3 is stopped"))
    );
}

#[test]
fn prepare_runs_once_and_every_run_starts_from_its_files() {
    let place = Place::with_app();
    place.write("stale", "mine");
    place.add_node_service("db", DB, "port = 5432");
    let script = "const file = process.env.FILE;
        console.log(fs.readFileSync(file, 'utf8'), fs.existsSync('stale'), process.getuid() !== 0);
        fs.appendFileSync(file, ' changed');
        setInterval(() => {}, 1e6)";
    let prepare = r#"["node", "-e", "net.connect(5432).on('connect', () => process.exit())"], ["sh", "-c", "rm stale; printf $(od -An -N4 -tx4 /dev/urandom) >$FILE"]"#;
    place.add_node_service("worker", script, &format!("env.FILE = '{{data}}/seed'\nprepare = [{prepare}]"));
    place.run("chaos --steps 8 --runs 3").expect(0, &["random-seed-3"]);
    let seen = [1, 2, 3].map(|seed| {
        let log = place.read(&format!("crosswire-out/random-seed-{seed}/worker.log"));
        let line = log.lines().find(|line| line.ends_with(" false true")).unwrap_or_else(|| panic!("{log}"));
        line.rsplit([' ', '\t']).nth(2).unwrap().to_owned()
    });
    assert!(seen[0].len() == 8 && seen.iter().all(|line| *line == seen[0]), "{seen:?}");
    assert_eq!(place.read("stale"), "mine");
}

#[rstest]
#[case::a_path("ready = '/health'")]
#[case::a_command("ready = ['test', '-e', 'warm']")]
fn the_next_service_waits_for(#[case] ready: &str) {
    let place = Place::with_app();
    let script = "setTimeout(() => fs.writeFileSync('warm', ''), 9000);
        http.createServer((_, response) => response.writeHead(fs.existsSync('warm') ? 200 : 503).end()).listen(9000)";
    place.add_node_service("api", script, &format!("port = 9000\n{ready}"));
    place.add_node_service("worker", "fs.readFileSync('warm'); setInterval(() => {}, 1e6)", "");
    place.replay("act A 1").expect(0, &["1 pass"]);
}

#[rstest]
#[case::prepare("prepare = [['sh', '-c', 'echo no table; exit 7']]", &["api could not be prepared", "`sh -c 'echo no table; exit 7'`", "exit status: 7", "no table"])]
#[case::become_ready("ready = '/health'", &["api to answer /health", "the status is 500", "`node api.cjs`", "listening"])]
fn a_service_that_fails_to(#[case] keys: &str, #[case] said: &[&str]) {
    let place = Place::with_app();
    let script =
        "http.createServer((_, response) => response.writeHead(500).end()).listen(9000); console.log('listening')";
    place.add_node_service("api", script, &format!("port = 9000\n{keys}"));
    place.run("chaos --runs 3").expect(3, said);
}

#[test]
fn pages_reach_declared_ports_and_services_reach_all() {
    let place = Place::with_app();
    let script =
        "for (const port of [9000, 9001, 9002]) http.createServer((_, response) => response.end()).listen(port)";
    place.add_node_service("api", script, "port = 9000\nports = [9001]");
    place.add_node_service(
        "worker",
        "setInterval(() => fetch('http://api:9002').then(() => console.log('reached')), 1000)",
        "",
    );
    let reaches = "(port) => fetch(`http://localhost:${port}`, { mode: 'no-cors' }).then(() => true, () => false)";
    place.write(
        "hooks.js",
        format!("{HOOKS}export const check = async () => `saw ${{await Promise.all([9001, 9002].map({reaches}))}}`;"),
    );
    place.replay("act A 1").expect(1, &["saw true,false"]);
    assert!(place.evidence("worker.log").contains("reached"));
}

#[test]
fn an_external_service_gets_a_fresh_room_for_each_run() {
    let (place, listener) = (Place::with_app(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (port, (heard, requests)) = (listener.local_addr().unwrap().port(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            Vec::from_iter(head)
                .into_iter()
                .filter(|line| line.starts_with("GET /run"))
                .for_each(|line| _ = heard.send(line));
            let _ = client.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<title>App</title>");
        }
    });
    let config = CONFIG.replace("static = \".\"", "external = true").replace("8080/", "8080/{run}");
    place.write("crosswire.toml", config.replace("8080", &port.to_string()) + "[chaos.weights]\nwait = 0");
    place.run("chaos --steps 3 --runs 2").expect(0, &["2 pass", "real time"]);
    assert_eq!(std::collections::BTreeSet::from_iter(requests.try_iter()).len(), 2);
}

#[test]
fn programs_see_the_same_cores_in_a_batch_as_alone() {
    let place = Place::with_app();
    place.add_node_service("api", "console.log('cores', os.availableParallelism()); setInterval(() => {}, 1e6)", "");
    place.write("hooks.js", format!("{HOOKS}export const check = () => navigator.hardwareConcurrency === 4;"));
    let cores = std::thread::available_parallelism().unwrap();
    place.run(&format!("chaos --steps 1 --runs {cores}")).expect(0, &[&format!("{cores} pass")]);
    let in_a_batch = place.read("crosswire-out/random-seed-1/api.log");
    place.run("chaos --steps 1").expect(0, &["1 pass"]);
    let count = |log: &str| log.lines().find_map(|line| Some(line.split_once("cores ")?.1.to_owned())).unwrap();
    assert_eq!(count(&in_a_batch), count(&place.read("crosswire-out/random-seed-1/api.log")));
}

#[test]
fn a_service_that_never_rests_may_stay_off_the_clock() {
    let place = Place::with_app();
    place.add_node_service("miner", "for (;;);", "clock = false");
    place.replay("act A 1, wait 600000").expect(0, &["1 pass"]);
    assert!(place.results("crosswire-out")["cells"][0]["real_time"].is_null());
}
