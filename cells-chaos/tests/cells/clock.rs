//! What follows the shared clock, and what happens when something does not.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use crosswire::chaos::{Leave, Plan, Scenario};
use crosswire::lab::Lab;
use crosswire::tools::Tool;
use crosswire::{Result, cell};
use rstest::rstest;

use crate::actions::{probe, seen, start};
use crate::config;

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
    const HEADERS: &str = "errno fcntl poll pthread semaphore signal stdio stdlib sys/epoll sys/socket sys/stat \
        sys/syscall sys/time sys/timerfd sys/wait threads time unistd";
    let program = lab.folder("c")?.join(name);
    let headers: String = HEADERS.split(' ').map(|header| format!("#include <{header}.h>\n")).collect();
    std::fs::write(program.with_extension("c"), format!("#define _GNU_SOURCE\n{headers}{source}"))?;
    assert!(Command::new("cc").arg(flag).arg(program.with_extension("c")).arg("-o").arg(&program).status()?.success());
    Ok(program)
}

/// Each waits for an hour in its own way, in a static binary with no environment. `hour` and `end` are that as a
/// length and as a date, and `once` as a timer.
#[rstest]
#[case::a_raw_sleep("syscall(SYS_nanosleep, &hour, 0)")]
#[case::a_sleep_until_a_date("clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &end, 0)")]
#[case::poll("poll(0, 0, 3600000)")]
#[case::select("select(0, 0, 0, 0, &(struct timeval){3600})")]
#[case::epoll("epoll_wait(epoll_create1(0), &(struct epoll_event){}, 1, 3600000)")]
#[case::a_c11_condition("cnd_t c; mtx_t m; cnd_init(&c); mtx_init(&m, 0); mtx_lock(&m); cnd_timedwait(&c, &m, &end)")]
#[case::a_semaphore("sem_t s; sem_init(&s, 0, 0); sem_timedwait(&s, &end)")]
#[case::a_wait_for_a_signal("sigtimedwait(&alarms, 0, &hour)")]
#[case::an_alarm("alarm(3600); sigwaitinfo(&alarms, 0)")]
#[case::an_interval_timer(
    "setitimer(ITIMER_REAL, &(struct itimerval){{1800}, {1800}}, 0); sigwaitinfo(&alarms, 0); sigwaitinfo(&alarms, 0)"
)]
#[case::a_posix_timer(
    "timer_t t; timer_create(CLOCK_MONOTONIC, 0, &t); timer_settime(t, 0, &once, 0); sigwaitinfo(&alarms, 0)"
)]
#[case::a_raw_timerfd(
    "long t = syscall(SYS_timerfd_create, CLOCK_MONOTONIC, 0); syscall(SYS_timerfd_settime, t, 0, &once, 0); read(t, &t, 8)"
)]
#[case::a_sockets_time_out(
    "int s[2]; socketpair(AF_UNIX, SOCK_STREAM, 0, s); setsockopt(*s, SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof hour); read(*s, s, 1)"
)]
#[case::a_sleep_that_a_signal_cuts_in_two(
    "signal(SIGCHLD, (sighandler_t)getpid); if (!fork()) _exit(sleep(900)); while (nanosleep(&hour, &hour))"
)]
#[case::the_other_path_when_io_uring_is_refused(
    "if (syscall(425, 1, (char[120]){}) < 0 && errno == ENOSYS) sleep(3600)"
)]
#[case::a_wait_for_a_file_to_age(
    r#"struct stat f; sleep(1800); int d = creat("/tmp/file", 0600); write(d, "x", 1); sleep(900); fstat(d, &f); sleep(f.st_mtime + 1800 - time(0))"#
)]
fn a_c_program_follows_in(#[case] wait: &str) {
    let source = format!(
        r#"int main() {{
            struct timespec hour = {{3600}}, end;
            struct itimerspec once = {{{{}}, hour}};
            sigset_t alarms;
            sigemptyset(&alarms), sigaddset(&alarms, SIGALRM), sigprocmask(SIG_BLOCK, &alarms, 0);
            clock_gettime(CLOCK_REALTIME, &end);
            end.tv_sec += 3600;
            {wait};
            printf("%ld\n", time(0) - end.tv_sec + 3600);
        }}"#
    );
    cell(async |lab| {
        let mut command = Command::new("env");
        command.arg("-i").arg(compile(lab, "waiter", "-static", &source)?);
        waits_an_hour(lab, command).await
    });
}

#[test]
fn an_apps_timers_are_exact_long_after_anything_happened() {
    const TIMERS: &str = "let count = 0, began = Date.now();
        globalThis.done = new Promise((resolve) => setInterval(() => ++count === 400 && resolve(Date.now() - began), 50))";
    let is_exact = |took: u64| (20_000..20_500).contains(&took);
    cell(async |lab| {
        lab.require_namespaces("the shared clock")?;
        let mut app = start(lab, &probe()).await?;
        let mut node = lab.tool(Tool::Node)?.command();
        node.args(["-e", &format!("{TIMERS}; done.then((took) => console.log(`${{took}}`))")]);
        let mut server = lab.process("server", node).talking().start()?;
        let in_the_page = app.device("A")?.evaluate(&format!("{{ {TIMERS} }} done")).await?;
        let in_node = lab.within(HOUR, server.lines().recv()).await?.flatten().unwrap_or_default();
        assert!(is_exact(in_the_page.as_u64().unwrap()) && is_exact(in_node.parse()?), "{in_the_page}, {in_node}");
        Ok(())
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

/// The clock looks at no other thread after a timer that has woken none.
#[rstest]
#[case::a_lock("sem_post(&turn)", "sem_wait(&turn)")]
#[case::a_pipe(r#"write(ends[1], "x", 1)"#, "read(ends[0], &(char){0}, 1)")]
fn time_stands_still_for_a_thread_that_a_timer_has_woken(#[case] wake: &str, #[case] wait: &str) {
    let source = format!(
        "sem_t turn; int ends[2]; volatile long ticks;
        void *work(void *_) {{
            for (int round = 1; round <= 200; round++) {{
                {wait};
                for (volatile int count = 0; count < 500000; count++);
                if (ticks != round) exit(1);
            }}
            exit(0);
        }}
        int main() {{
            sem_init(&turn, 0, 0), pipe(ends), pthread_create(&(pthread_t){{0}}, 0, work, 0);
            for (;;) usleep(10000), ticks++, {wake};
        }}"
    );
    cell(async |lab| {
        lab.require_namespaces("the shared clock")?;
        let program = compile(lab, "ticker", "-pthread", &source)?;
        lab.fast_forward(SystemTime::now())?;
        let process = lab.process("ticker", Command::new(program)).start()?;
        let status = lab.within(HOUR, process.exited()).await?;
        assert!(status.is_some_and(|status| status.success()), "{status:?}");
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
