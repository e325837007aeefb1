//! Keeps a lab's browsers and clock on one core, when there are as many labs as cores.
//!
//! They hand work back and forth thousands of times a second, and waking another core costs more than the work.

use std::sync::{LazyLock, Mutex};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The cores that this process could use before it kept to one.
static ALL: LazyLock<CpuSet> = LazyLock::new(|| sched_getaffinity(THIS_THREAD).unwrap_or_default());
static FREE: LazyLock<Mutex<Vec<usize>>> = LazyLock::new(|| Mutex::new(all_cores().collect()));

fn all_cores() -> impl Iterator<Item = usize> {
    (0..CpuSet::count()).filter(|core| ALL.is_set(*core) == Ok(true))
}

/// A core that no other lab of this process has.
pub(crate) struct Core(pub usize);

impl Core {
    /// `None` unless so many `labs` take up every core. Fewer do better with the free ones.
    pub fn for_one_of(labs: usize) -> Option<Self> {
        let is_worth_it = labs > 1 && labs == all_cores().count();
        is_worth_it.then(|| FREE.lock().expect("no holder panics").pop()).flatten().map(Self)
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        FREE.lock().expect("no holder panics").push(self.0);
    }
}

/// For this thread, and what it starts. A refusal only costs time.
pub(crate) fn keep_to(core: usize) {
    LazyLock::force(&ALL);
    let mut only = CpuSet::new();
    let _ = only.set(core).and_then(|()| sched_setaffinity(THIS_THREAD, &only));
}

/// Has this thread, and what it starts, let its waker finish before it runs, which saves a third of all switches
/// between threads. A refusal only costs time.
pub(crate) fn never_interrupt_the_waker() {
    let parameters = nix::libc::sched_param { sched_priority: 0 };
    // SAFETY: the call only reads `parameters`.
    unsafe { nix::libc::sched_setscheduler(0, nix::libc::SCHED_BATCH, &parameters) };
}

/// Undoes [`keep_to`] for `command`. Servers size their pools by the cores that they see, which must not differ in a replay.
pub(crate) fn give_all_to(command: &mut std::process::Command) {
    let all = *ALL;
    let widen = move || {
        let _ = sched_setaffinity(THIS_THREAD, &all);
        Ok(())
    };
    // SAFETY: `widen` makes one plain system call.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, widen) };
}
