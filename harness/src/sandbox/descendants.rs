//! The processes that a process has started, followed even after it has ended.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sysinfo::{Process, ProcessStatus};

use super::process_tree::ProcessTree;

/// The processes that were below one process at some moment, each by its id and the time of its start.
pub(crate) struct Descendants(Vec<(sysinfo::Pid, u64)>);

impl Descendants {
    pub fn of(ancestor: u32) -> Self {
        Self(ProcessTree::list().below(ancestor).map(|process| (process.pid(), process.start_time())).collect())
    }

    /// With `ancestor` itself.
    pub fn family_of(ancestor: u32) -> Self {
        let tree = ProcessTree::list();
        let family = tree.live().filter(|process| process.pid().as_u32() == ancestor).chain(tree.below(ancestor));
        Self(family.map(|process| (process.pid(), process.start_time())).collect())
    }

    /// Something about each of those that still run, whoever their parent is now.
    pub fn each<T>(&self, about: impl Fn(&Process) -> T) -> Vec<T> {
        ProcessTree::list()
            .live()
            .filter(|process| self.0.contains(&(process.pid(), process.start_time())))
            .map(about)
            .collect()
    }

    /// The names of those that still run.
    pub fn survivors(&self) -> Vec<String> {
        self.each(|process| process.name().to_string_lossy().into_owned())
    }

    /// Returns how many there were.
    pub fn signal(&self, signal: Signal) -> usize {
        self.each(|process| kill(Pid::from_raw(process.pid().as_u32() as i32), signal)).len()
    }

    pub fn are_stopped(&self) -> Vec<bool> {
        self.each(|process| matches!(process.status(), ProcessStatus::Stop | ProcessStatus::Tracing))
    }
}
