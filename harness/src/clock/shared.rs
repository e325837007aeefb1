//! The state of the shared clock, between the controller's tasks and the stepper's thread.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tokio::sync::oneshot;

use super::grid::tick_at;
use super::page::{PAGE_VARIABLE, Page};
use super::stepper;
use crate::sandbox::{Sandbox, namespaces};

pub(super) const LIBRARY_NAME: &str = "crosswire-clock.so";
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/clock.so"));

pub struct SharedClock {
    memory: memmap2::MmapRaw,
    folder: PathBuf,
    agenda: Mutex<Agenda>,
    pub(super) defector: OnceLock<String>,
}

/// What the controller asks of the stepper.
#[derive(Default)]
pub(super) struct Agenda {
    /// By tick, then rank, then serial number. Timers of one tick and rank fire together.
    pub timers: BTreeMap<(u64, u64, u64), oneshot::Sender<()>>,
    serial: u64,
    /// The tick of the last activity.
    pub stirred: u64,
    pub pacers: i32,
    pub tolerated_work: Duration,
    /// The name of each process group, and whether it has to follow the clock.
    pub groups: HashMap<i32, (String, bool)>,
}

impl SharedClock {
    pub fn start(lab: &Sandbox, date: SystemTime) -> Result<Arc<Self>> {
        // The lab's own /dev/shm: `LD_PRELOAD` can't name a path with a space, as TMPDIR may have.
        let folder = tempfile::tempdir_in("/dev/shm")?.keep();
        std::fs::write(folder.join(LIBRARY_NAME), LIBRARY)?;
        // Abseil, in Chromium and Node, needs the CPU's frequency when one of its locks is first contended. If it is
        // not here, it times sleeps to find it, and the page stands still for two seconds. Any figure will do.
        let cpu = Path::new("/sys/devices/system/cpu/cpu0");
        if let Err(error) = namespaces::add_file(cpu, "tsc_freq_khz", "3000000\n", &folder) {
            lab.journal().note("clock", format!("can't publish the CPU's frequency: {error:#}"));
        }
        let file = File::create_new(folder.join("page"))?;
        file.set_len(size_of::<Page>() as u64)?;
        let agenda = Mutex::new(Agenda { tolerated_work: Duration::from_secs(60), ..Agenda::default() });
        let clock =
            Arc::new(Self { memory: memmap2::MmapRaw::map_raw(&file)?, folder, agenda, defector: OnceLock::new() });
        clock.page().epoch.store(date.duration_since(SystemTime::UNIX_EPOCH)?.as_nanos() as u64, SeqCst);
        let (stepped, lab) = (clock.clone(), lab.clone());
        std::thread::Builder::new().name("clock".into()).spawn(move || stepper::run(&stepped, &lab))?;
        Ok(clock)
    }

    pub(super) fn page(&self) -> &Page {
        // SAFETY: the mapping is as large as a `Page`, aligned, and lives as long as `self`. A `Page`
        // is all atomics, so any contents are valid and other processes may write to it.
        unsafe { &*self.memory.as_ptr().cast() }
    }

    pub(super) fn agenda(&self) -> MutexGuard<'_, Agenda> {
        self.agenda.lock().expect("no holder panics")
    }

    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.page().now.load(SeqCst))
    }

    pub async fn timer(&self, delay: Duration, rank: u64) {
        struct Entry<'a>(&'a SharedClock, (u64, u64, u64));
        impl Drop for Entry<'_> {
            fn drop(&mut self) {
                self.0.agenda().timers.remove(&self.1);
            }
        }

        let (fire, fired) = oneshot::channel();
        let _entry = {
            let mut agenda = self.agenda();
            agenda.serial += 1;
            let key = (tick_at((self.now() + delay).as_nanos() as u64), rank, agenda.serial);
            agenda.timers.insert(key, fire);
            Entry(self, key)
        };
        let _ = fired.await;
    }

    pub fn note_activity(&self) {
        self.agenda().stirred = tick_at(self.now().as_nanos() as u64);
    }

    pub fn count_pacers(&self, change: i32) {
        self.agenda().pacers += change;
    }

    pub fn tolerate_work(&self, work: Duration) {
        self.agenda().tolerated_work = work;
    }

    pub fn enrol(&self, command: &mut Command) {
        crate::tools::prepend_paths(command, "LD_PRELOAD", &[self.folder.join(LIBRARY_NAME)]);
        command.env(&*PAGE_VARIABLE.to_string_lossy(), self.folder.join("page"));
    }

    pub fn introduce(&self, group: i32, name: &str, clocked: bool) {
        self.agenda().groups.insert(group, (name.into(), clocked));
    }

    /// Which process was found not to follow the clock, and how.
    pub fn defector(&self) -> Option<String> {
        self.defector.get().cloned()
    }
}
