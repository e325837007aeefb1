//! Runs one command, and sees to it that nothing which it started outlives it or its owner.
//!
//! The owner holds the other end of the keeper's stdin; the kernel closes that end however the
//! owner dies. xtask compiles this file too, so it uses nothing else of the crate.

use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use nix::sys::wait::{WaitStatus, waitpid};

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
