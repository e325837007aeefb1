//! Bad conditions on the machine, and members that overstep. Each works, or gives a prompt and true error.
#![cfg(target_os = "linux")]

use std::process::{Command, Stdio};
use std::time::Duration;

use rstest::rstest;

use crate::{CONFIG, Place, eventually, run};

const CHAOS: &str = "chaos --steps 8 --no-shrink";

/// The command in a mount namespace of its own, after `setup` has run there.
fn after_mounting(place: &Place, setup: &str, arguments: &str) -> Command {
    let inner = place.command(arguments);
    let mut command = Command::new("unshare");
    command
        .args(["-Urm", "sh", "-ec", &format!("{setup}; exec \"$@\""), "sh"])
        .arg(inner.get_program())
        .args(inner.get_args());
    command.current_dir(inner.get_current_dir().unwrap()).env("TMPDIR", place.path()).env_remove("CROSSWIRE_RUN");
    command
}

/// With the tools fetched, and a port that other portable runs don't use.
fn warm_place() -> Place {
    let place = Place::with_app();
    place.write("crosswire.toml", CONFIG.replace("8080", &(32_000 + std::process::id() % 700).to_string()));
    place.run("tool chromium").expect(0, &[]);
    place
}

#[rstest]
#[case::before_it_starts("4k")]
#[case::midway("40k")]
#[case::at_the_end("68k")]
fn a_full_disk_is_an_error(#[case] size: &str) {
    let setup = format!("mkdir out; mount -t tmpfs -o size={size} none out");
    run(&mut after_mounting(&warm_place(), &setup, &format!("{CHAOS} --out out"))).expect(3, &["No space left"]);
}

#[rstest]
fn a_small_dev_shm_will_do(#[values("", "portable")] mode: &str) {
    let place = warm_place();
    let mut command = after_mounting(&place, "mount -t tmpfs -o size=64k none /dev/shm", "chaos --steps 4");
    run(command.env("CROSSWIRE_LAB", mode)).expect(0, &["1 pass"]);
}

#[test]
fn a_read_only_cache_serves_what_it_has() {
    let place = warm_place();
    let setup =
        r#"cache=${CROSSWIRE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/crosswire}; mount -o bind,ro "$cache" "$cache""#;
    run(&mut after_mounting(&place, setup, CHAOS)).expect(0, &["1 pass"]);
    let mut empty = after_mounting(&place, "mkdir cache; mount -t tmpfs -o ro none cache", CHAOS);
    run(empty.env("CROSSWIRE_CACHE", "cache").env_remove("CROSSWIRE_CHROMIUM"))
        .expect(3, &["set CROSSWIRE_CACHE to a writable folder"]);
}

#[rstest]
#[case::stdout("yes flood", 1, "which is not an event")]
#[case::one_endless_line("tr -d '\\n' </dev/zero", 1, "a line of over 4 MiB")]
#[case::stderr(r#"yes "$(printf %3000s)" | head -c 35000000 >&2; printf "\nlast words" >&2"#, 3, "last words")]
fn a_member_that_floods(#[case] script: &str, #[case] code: i32, #[case] message: &str) {
    let place = Place::new();
    place.write("flood.sh", script);
    place.write("crosswire.toml", "version = 1\n[[engine]]\nname = 'flood'\ncommand = ['sh', 'flood.sh']");
    place.run("matrix --engines flood --case hello").expect(code, &[message, "0 leaks"]);
    let files = walkdir::WalkDir::new(place.path()).into_iter().flatten();
    assert!(files.map(|file| file.metadata().unwrap().len()).max() < Some(70 << 20));
}

#[rstest]
fn a_daemon_that_a_service_forks_goes_with_the_run(#[values("", "portable")] mode: &str) {
    let (place, port) = (warm_place(), 33_000 + std::process::id() % 700);
    // Only the cell's folder is the same inside a lab and outside it.
    let held = place.path().join("work/crosswire-out/random-seed-1/held");
    place.write("api.sh", format!("(env -i setsid flock '{}' sleep 1000 >/dev/null 2>&1 &); exec node -e 'net.createServer().listen({port}, `127.0.0.1`)'", held.display()));
    place.write(
        "crosswire.toml",
        format!("{}[[service]]\nname = 'api'\nport = {port}\ncommand = ['sh', 'api.sh']", place.read("crosswire.toml")),
    );
    run(place.command("chaos --steps 4").env("CROSSWIRE_LAB", mode)).expect(0, &["1 pass", "0 leaks"]);
    std::fs::File::open(held).unwrap().try_lock().unwrap();
}

#[test]
fn a_second_run_in_one_folder_is_refused() {
    let place = warm_place();
    let mut first = place.command("chaos --runs 1000 --jobs 1").stdout(Stdio::null()).spawn().unwrap();
    assert!(eventually(Duration::from_secs(60), || place.path().join("work/crosswire-out/random-seed-1").exists()));
    place.run(CHAOS).expect(2, &["another run is writing to crosswire-out"]);
    place.run(&format!("{CHAOS} --out other")).expect(0, &["1 pass"]);
    first.kill().unwrap();
    first.wait().unwrap();
}

#[rstest]
#[case::config(format!("{CONFIG}#{}", "x".repeat(1 << 20)), "chaos", "limit of 1 MiB")]
#[case::nesting(format!("{CONFIG}x = {}", "[".repeat(500_000)), "chaos", "crosswire.toml")]
#[case::devices(format!("{CONFIG}devices = {:?}", Vec::from_iter((0..33).map(|n| n.to_string()))), "chaos", "from 2 to 32")]
#[case::steps(CONFIG.into(), "chaos --steps 100001", "100000")]
#[case::endless_replay(CONFIG.into(), "replay /dev/zero", "larger than the limit")]
fn a_limit_refuses_within_two_cpu_seconds_and_little_memory(
    #[case] config: String,
    #[case] arguments: &str,
    #[case] message: &str,
) {
    let place = Place::with_app();
    place.write("crosswire.toml", config);
    run(&mut after_mounting(&place, "ulimit -t 2; ulimit -d 200000", arguments)).expect(2, &[message]);
}

#[test]
fn a_lab_reaches_no_listener_outside_it() {
    let (place, outside) = (warm_place(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let port = outside.local_addr().unwrap().port();
    let probe = format!(
        "net.connect({port}, '127.0.0.1').on('error', (error) => {{ console.log(error.code); net.createServer().listen(9000); }})"
    );
    place.write(
        "crosswire.toml",
        format!("{CONFIG}[[service]]\nname = 'api'\nport = 9000\ncommand = ['node', '-e', \"{probe}\"]"),
    );
    place.run(CHAOS).expect(0, &["1 pass"]);
    assert!(place.read("crosswire-out/random-seed-1/api.log").contains("ECONNREFUSED"));
    outside.set_nonblocking(true).unwrap();
    assert!(outside.accept().is_err());
}

#[test]
fn a_run_outlives_the_reader_of_its_output() {
    let (place, (reader, writer)) = (warm_place(), std::io::pipe().unwrap());
    drop(reader);
    for arguments in [CHAOS, "completions bash"] {
        let mut command = place.command(arguments);
        assert!(
            command.stdout(writer.try_clone().unwrap()).stderr(writer.try_clone().unwrap()).status().unwrap().success()
        );
    }
    assert_eq!(place.results("crosswire-out")["cells"][0]["verdict"], "pass");
}

#[test]
fn without_namespaces_nothing_runs_until_the_user_chooses() {
    const FORBID: &str = "echo 0 >/proc/sys/user/max_user_namespaces";
    let place = warm_place();
    for arguments in [CHAOS, "matrix --engines str0m --case hello"] {
        run(&mut after_mounting(&place, FORBID, arguments)).expect(3, &["namespaces", "CROSSWIRE_LAB=portable"]);
    }
    run(after_mounting(&place, FORBID, "chaos --steps 4").env("CROSSWIRE_LAB", "portable")).expect(0, &["1 pass"]);
}

#[test]
fn a_tool_that_the_machine_lacks_is_an_error() {
    let place = Place::new();
    let mut matrix = place.command("matrix --engines str0m,firefox --case hello");
    matrix.env("CROSSWIRE_CACHE", place.path().join("cache")).env_remove("CROSSWIRE_FIREFOX").env("PATH", "");
    run(&mut matrix).expect(3, &["no Firefox; install it"]);
    let cells = &place.results("crosswire-out")["cells"];
    assert_ne!(cells[0]["grid"], cells[3]["grid"], "each cell keeps its own place");
}

#[test]
fn signal_fish_never_listens_on_the_machines_network() {
    let place = Place::new();
    run(place.command("matrix --suite session --case mixed-mesh").env("CROSSWIRE_LAB", "portable"))
        .expect(3, &["1 unsupported"]);
}

#[test]
fn where_tracing_is_forbidden_a_run_is_on_real_time() {
    // A seccomp filter that fails `ptrace` with EPERM.
    const SOURCE: &str =
        "#include <linux/filter.h>\n#include <sys/prctl.h>\n#include <sys/syscall.h>\n#include <unistd.h>
        int main(int count, char **words) {
            struct sock_filter code[] = {{0x20}, {0x15, 0, 1, SYS_ptrace}, {6, 0, 0, 0x50001}, {6, 0, 0, 0x7fff0000}};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){4, code});
            execv(words[1], words + 1);
        }";
    let place = warm_place();
    place.write("forbid.c", SOURCE);
    let setup = r#"cc forbid.c -o forbid; set -- ./forbid "$@""#;
    run(&mut after_mounting(&place, setup, "chaos --steps 4")).expect(0, &["1 pass", "forbids tracing"]);
}

#[test]
fn the_end_of_the_tracer_is_an_error_and_no_hang() {
    let place = warm_place();
    let script = "const isTracer = (id) => /^\\d+$/.test(id) && fs.readFileSync(`/proc/${id}/cmdline`, 'utf8').endsWith('tracer\\0');
        setTimeout(() => process.kill(fs.readdirSync('/proc').find(isTracer), 'SIGKILL'), 3000)";
    place.add_node_service("worker", script, "");
    let ran = place.replay("act A 1, wait 5000");
    ran.expect(3, &["tracer has ended"]);
}

#[test]
fn a_large_state_of_small_objects_takes_little_memory() {
    let place = warm_place();
    let state = "Array.from({ length: 1_100_000 }, (_, at) => ({ a: at % 10, b: 1 }))";
    place.write(
        "hooks.js",
        format!(
            "export const act = () => {{}}, state = () => {state}, check = ({{ state }}) => `saw ${{state.length}}`;"
        ),
    );
    let mut run = place.replay_command("act A 1").stdout(Stdio::null()).spawn().unwrap();
    let (own, mut peak_kib) = (std::env::current_exe().unwrap(), 0);
    while run.try_wait().unwrap().is_none() {
        for (id, _) in crate::kills::processes(&place)
            .iter()
            .filter(|(_, command)| command.contains("chaos-cell") || command.starts_with(own.to_str().unwrap()))
        {
            let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
            let peak = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
            peak_kib = peak_kib.max(peak.unwrap_or(0));
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    let journal = place.evidence("journal.txt");
    assert!(
        journal.contains("saw 1100000") && (15_000..300_000).contains(&peak_kib),
        "{peak_kib} KiB: {journal:.2000}"
    );
}
