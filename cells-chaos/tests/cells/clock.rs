//! What follows the shared clock, and what happens when something does not.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use crosswire::chaos::{self, Leave, Plan, Scenario};
use crosswire::lab::Lab;
use crosswire::tools::Tool;
use crosswire::{Result, Verdict, cell};
use rstest::rstest;

use crate::actions::{probe, seen, start};
use crate::{config, varied};

const HOUR: Duration = Duration::from_secs(3600);

/// Checks that `command`, which waits for an hour in all and prints how long that took, agrees with the lab.
async fn waits_an_hour(lab: &Lab, command: Command) -> Result<()> {
    lab.require_namespaces("the shared clock")?;
    lab.fast_forward(SystemTime::now())?;
    assert!(lab.clock().is_shared(), "the program was taken off the clock");
    let mut process = lab.process("program", command).talking().start()?;
    let said = lab.within(HOUR * 2, process.lines().recv()).await?.flatten();
    assert!(
        said.as_ref().is_some_and(|seconds| (3600..3610).contains(&seconds.parse().unwrap_or(0))),
        "{said:?}{}",
        process.last_words()
    );
    assert!((HOUR..HOUR + Duration::from_secs(10)).contains(&lab.clock().now()));
    Ok(())
}

#[test]
fn node_follows() {
    const SCRIPT: &str = "const began = Date.now();
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1800e3);
        setTimeout(() => console.log(String(Math.floor((Date.now() - began) / 1000))), 1800e3)";
    cell(async |lab| {
        let mut node = lab.tool(Tool::Node)?.command();
        node.args(["-e", SCRIPT]);
        waits_an_hour(lab, node).await
    });
}

#[test]
fn python_follows() {
    const SCRIPT: &str = "import asyncio, select, socket, threading, time
began = time.time()
time.sleep(720)
threading.Event().wait(720)
select.select([], [], [], 720)
asyncio.run(asyncio.sleep(720))
quiet, other = socket.socketpair()
quiet.settimeout(720)
try: quiet.recv(1)
except OSError: print(int(time.time() - began))";
    cell(async |lab| {
        if Command::new("python3").arg("--version").output().is_err() {
            return Err(Verdict::Unsupported.because("there is no python3 on PATH"));
        }
        let mut python = Command::new("python3");
        python.args(["-c", SCRIPT]);
        waits_an_hour(lab, python).await
    });
}

/// Page-only fake clocks miss each of these.
#[rstest]
#[case::the_network_process("socket.close(); new Promise((done) => (socket.onclose = done))", 60)]
#[case::an_abort_signal("new Promise((done) => (AbortSignal.timeout(20e3).onabort = done))", 20)]
#[case::a_busy_loop("for (const end = Date.now() + 50; Date.now() < end; ); Promise.resolve()", 0)]
fn chromium_follows(#[case] wait: &str, #[case] seconds: u64) {
    cell(async |lab| {
        lab.require_namespaces("the shared clock")?;
        let mut app = start(lab, &probe()).await?;
        app.device("A")?.half_open();
        app.device("A")?
            .evaluate(&format!("began = Date.now(); {wait}.then(() => (took = Date.now() - began)); 0"))
            .await?;
        lab.clock().sleep(Duration::from_secs(70)).await;
        assert_eq!(seen(lab, &mut app, "A", "Math.floor(took / 1000)").await?, seconds);
        assert!(lab.clock().is_shared());
        Ok(())
    });
}

fn compile(lab: &Lab, name: &str, flag: &str, source: &str) -> Result<PathBuf> {
    let program = lab.folder("c")?.join(name);
    let headers = ["stdlib", "sys/syscall", "sys/wait", "unistd"].map(|header| format!("#include <{header}.h>\n"));
    std::fs::write(program.with_extension("c"), headers.concat() + source)?;
    assert!(Command::new("cc").arg(flag).arg(program.with_extension("c")).arg("-o").arg(&program).status()?.success());
    Ok(program)
}

/// The relay runs as the child of a C program that keeps its own time in some way.
#[rstest]
#[case::a_static_binary("-static", "wait(0)", "none")]
#[case::a_static_binary_in_a_broken_app("-static", "wait(0)", "pagehide")]
#[case::a_wait_that_bypasses_libc("-O0", "syscall(SYS_nanosleep, (long[]){999, 0}, 0)", "none")]
#[case::a_kernel_timer("-O0", "alarm(999); wait(0)", "none")]
fn real_time_takes_over_from(#[case] flag: &str, #[case] idle: &str, #[case] bug: &str) {
    cell(async |lab| {
        lab.require_namespaces("the shared clock")?;
        let source = format!("int main(int n, char **v) {{ if (!fork()) execv(v[1], v + 1); {idle}; }}");
        let program = compile(lab, "own-time", flag, &source)?;
        let mut config = varied(config("apps/cards/crosswire.toml"), "?", &format!("?bug={bug}&"));
        config.services[0].command.insert(0, program.display().to_string());

        let steps =
            vec![chaos::Step::Pagehide { device: "B".into() }, chaos::Step::Act { device: "A".into(), step: 1 }];
        let plan = Plan { settle: Some(Duration::from_secs(2)), ..Plan::new(1, Scenario::Steps(steps)) };
        let outcome = chaos::run(lab, &config, &plan).await;
        // On the shared clock, whatever this says is void, and the cell starts again.
        assert!(!lab.clock().is_shared());
        if bug == "none" { outcome } else { Verdict::Fail.expect(outcome, "the states differ") }
    });
}

#[test]
fn a_service_may_stay_on_real_time() {
    let mut config = config("apps/cards/mailbox.toml");
    config.services[0].clock = false;
    cell(async |lab| {
        crate::run(lab, &config, Plan::new(1, Scenario::Away(Some(Leave::Close)))).await?;
        assert!(lab.clock().is_shared());
        Ok(())
    });
}

/// Such a thread can wake another and be gone before the clock has ever listed it.
#[test]
fn time_stands_still_while_short_lived_threads_work() {
    cell(async |lab| {
        lab.require_namespaces("the shared clock")?;
        lab.fast_forward(std::time::SystemTime::now())?;
        let work = async {
            // Lets the deadline be set.
            tokio::task::yield_now().await;
            for _ in 0..20_000 {
                std::thread::spawn(|| ()).join().unwrap();
            }
        };
        lab.within(Duration::from_secs(60), work).await?;
        assert_eq!(lab.clock().now(), Duration::ZERO);
        Ok(())
    });
}

/// The kernel shows a parent as asleep while it reaps. That takes long if the child has much in `/proc`.
#[test]
fn no_time_passes_while_a_child_is_reaped() {
    let source = r#"
        int main() {
            for (int round = 0; round < 20; round++) {
                if (fork() == 0) {
                    for (int file = 0; file < 900; file++) dup(0);
                    system("ls -lR /proc/$PPID/ >/dev/null 2>&1");
                    _exit(0);
                }
                wait(0);
            }
        }"#;
    cell(async |lab| {
        lab.require_namespaces("the shared clock")?;
        let program = compile(lab, "reaper", "-O0", source)?;
        lab.fast_forward(SystemTime::now())?;
        let process = lab.process("reaper", Command::new(program)).start()?;
        let status = lab.within(HOUR, process.exited()).await?;
        assert_eq!(lab.clock().now(), Duration::ZERO);
        assert!(status.is_some_and(|status| status.success()), "{status:?}");
        Ok(())
    });
}

/// A lock backs off only when the machine is busy, so that must cost no time. A loop that polls must.
#[rstest]
#[case::a_back_off(20, false)]
#[case::a_poll(200, true)]
fn very_short_sleeps(#[case] count: u32, #[case] take_time: bool) {
    let source = format!("int main() {{ sleep(1); for (int i = 0; i < {count}; i++) usleep(10); }}");
    cell(async |lab| {
        lab.require_namespaces("the shared clock")?;
        let program = compile(lab, "sleeper", "-O0", &source)?;
        lab.fast_forward(SystemTime::now())?;
        let process = lab.process("sleeper", Command::new(program)).start()?;
        lab.within(HOUR, process.exited()).await?;
        assert_eq!(lab.clock().now() > Duration::from_millis(1256), take_time);
        Ok(())
    });
}

/// Abseil would measure it, by sleeping, at a moment that depends on the machine's load.
#[test]
fn the_frequency_of_the_cpu_is_published() {
    cell(async |lab| {
        lab.require_namespaces("the shared clock")?;
        lab.fast_forward(SystemTime::now())?;
        let read = |file| std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/{file}"));
        assert!(read("tsc_freq_khz")?.trim().parse::<u64>()? > 0 && !read("topology/core_id")?.is_empty());
        Ok(())
    });
}
