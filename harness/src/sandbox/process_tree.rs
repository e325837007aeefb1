//! The one walk of the machine's processes. xtask compiles this file too, so it uses nothing else of the crate.

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// The processes of one moment, without their threads.
pub struct ProcessTree(System);

impl ProcessTree {
    /// Ids, parents and names only, which is quick.
    pub fn list() -> Self {
        Self::with(ProcessesToUpdate::All, ProcessRefreshKind::nothing())
    }

    pub fn list_with_commands() -> Self {
        let details = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always).with_environ(UpdateKind::Always);
        Self::with(ProcessesToUpdate::All, details)
    }

    fn with(which: ProcessesToUpdate, details: ProcessRefreshKind) -> Self {
        let mut system = System::new();
        system.refresh_processes_specifics(which, true, details.without_tasks());
        Self(system)
    }

    pub fn live(&self) -> impl Iterator<Item = &Process> {
        self.0.processes().values().filter(|process| process.status() != ProcessStatus::Zombie)
    }

    /// `process`, its parent, its parent's parent, and so on.
    pub fn lineage<'a>(&'a self, process: &'a Process) -> impl Iterator<Item = &'a Process> {
        // A listing is not atomic, so a reused id could make a loop.
        std::iter::successors(Some(process), |child| self.0.process(child.parent()?)).take(self.0.processes().len())
    }

    /// The live descendants of `ancestor`, and the members of its session with theirs.
    pub fn below(&self, ancestor: u32) -> impl Iterator<Item = &Process> {
        let ancestor = Pid::from_u32(ancestor);
        let is_its_own =
            move |relative: &Process| relative.pid() == ancestor || relative.session_id() == Some(ancestor);
        self.live().filter(move |process| process.pid() != ancestor && self.lineage(process).any(is_its_own))
    }
}

/// Kills `listed`, unless its id has gone to a new process since the listing.
pub fn kill(listed: &Process) -> bool {
    let now = ProcessTree::with(ProcessesToUpdate::Some(&[listed.pid()]), ProcessRefreshKind::nothing());
    now.live().any(|process| process.start_time() == listed.start_time() && process.kill())
}

/// Calls `some_are_left` until it says no, for some seconds at most. Ending processes takes such rounds, since one can
/// fork between a listing and its signal.
pub fn in_rounds(mut some_are_left: impl FnMut() -> bool) {
    for _ in (0..2500).take_while(|_| some_are_left()) {
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}

/// Kills everything that is [below](ProcessTree::below) `keeper`.
pub fn end_all_below(keeper: u32) {
    in_rounds(|| ProcessTree::list().below(keeper).filter(|process| kill(process)).count() > 0);
}
