//! Runs one command, and sees to it that nothing which it started outlives it or its owner.
//!
//! The owner holds the other end of the keeper's stdin; the kernel closes that end however the
//! owner dies. xtask compiles this file too, so it uses nothing else of the crate.

use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use nix::sys::wait::{WaitStatus, waitpid};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

/// Runs `command` and reaps orphans. Returns its exit code, or `None` if the owner went first.
pub fn supervise(mut command: Command) -> io::Result<Option<i32>> {
    #[cfg(target_os = "linux")]
    {
        use std::os::unix::process::CommandExt;

        use nix::sys::{prctl, signal::Signal};
        prctl::set_child_subreaper(true)?;
        // SAFETY: prctl is async-signal-safe. The spawning thread lives as long as the keeper.
        unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
    }
    let child = command.stdin(Stdio::null()).spawn()?.id() as i32;

    let (ended, first_end) = mpsc::channel();
    let owner_gone = ended.clone();
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        owner_gone.send(None)
    });
    std::thread::spawn(move || {
        while let Ok(status) = waitpid(None, None) {
            let _ = match status {
                WaitStatus::Exited(pid, code) if pid.as_raw() == child => ended.send(Some(code)),
                WaitStatus::Signaled(pid, signal, _) if pid.as_raw() == child => ended.send(Some(128 + signal as i32)),
                _ => Ok(()),
            };
        }
    });
    Ok(first_end.recv().unwrap_or(None))
}

/// Kills the descendants of `keeper` and the members of its session, until none is left.
pub fn end_all_kept_by(keeper: u32) {
    let keeper = Pid::from_u32(keeper);
    // A process can fork between the listing and the signal, hence the rounds.
    for _ in 0..500 {
        let system = list(ProcessesToUpdate::All, ProcessRefreshKind::nothing());
        let kept = system.processes().values().filter(|process| {
            let alive = process.pid() != keeper && process.status() != ProcessStatus::Zombie;
            alive
                && lineage(&system, process)
                    .any(|relative| relative.pid() == keeper || relative.session_id() == Some(keeper))
        });
        if kept.filter(|process| process.kill()).count() == 0 {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}

/// Takes a listing of processes, without their threads.
pub fn list(which: ProcessesToUpdate, details: ProcessRefreshKind) -> System {
    let mut system = System::new();
    system.refresh_processes_specifics(which, true, details.without_tasks());
    system
}

/// `process`, its parent, its parent's parent, and so on.
pub fn lineage<'a>(system: &'a System, process: &'a sysinfo::Process) -> impl Iterator<Item = &'a sysinfo::Process> {
    // A listing is not atomic, so a reused id could make a loop.
    std::iter::successors(Some(process), |child| system.process(child.parent()?)).take(system.processes().len())
}
