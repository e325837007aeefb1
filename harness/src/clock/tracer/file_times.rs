//! The times of files. The kernel stamps them with real time, and `stat` is made to show the lab's date of that moment.

use std::collections::{HashMap, HashSet};
use std::mem::offset_of;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use nix::libc;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use nix::time::{ClockId, clock_gettime};

use super::time::Unit;
use super::tracee::Tracee;

/// An instant of lab time in which files were changed.
#[derive(Clone, Copy)]
struct Moment {
    /// No stamp from it is later than this real time.
    real_end: u64,
    date: u64,
}

pub struct FileTimes {
    /// Stamps before this are not the lab's.
    real_start: u64,
    /// Those that had a call which the tracer stops at, in order.
    moments: Vec<Moment>,
    is_changing: bool,
    /// Writing is too frequent to stop at, so each file that is opened for it is watched.
    watcher: Inotify,
    watched: HashMap<WatchDescriptor, u64>,
    /// By inode, the last write.
    writes: HashMap<u64, Moment>,
    /// Times that programs have set themselves, which are lab dates already.
    given: HashSet<u64>,
}

fn real(clock: ClockId) -> u64 {
    clock_gettime(clock).map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

impl FileTimes {
    pub fn new() -> nix::Result<Self> {
        let (moments, is_changing, watched, writes, given) = Default::default();
        let watcher = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        Ok(Self {
            real_start: real(ClockId::CLOCK_REALTIME_COARSE),
            moments,
            is_changing,
            watcher,
            watched,
            writes,
            given,
        })
    }

    /// For a thread that is stopped before it changes a file. Stamps lag by some milliseconds, so this may wait.
    pub fn before_change(&mut self) {
        while self.moments.last().is_some_and(|last| {
            (0..20_000_000).contains(&last.real_end.wrapping_sub(real(ClockId::CLOCK_REALTIME_COARSE)))
        }) {
            std::thread::sleep(Duration::from_micros(200));
        }
        self.is_changing = true;
    }

    /// `times` is the argument of `utimensat`.
    pub fn before_setting(&mut self, thread: Tracee, times: u64) {
        self.before_change();
        self.given.extend(
            thread.read::<[[i64; 2]; 2]>(times).into_iter().flatten().filter_map(|time| Unit::Nanos.decode(time)),
        );
    }

    pub fn watch(&mut self, thread: Tracee, descriptor: i64) {
        let path = format!("/proc/{}/fd/{descriptor}", thread.0);
        if let Some(file) = std::fs::metadata(&path).ok().filter(std::fs::Metadata::is_file) {
            self.watched
                .extend(self.watcher.add_watch(&*path, AddWatchFlags::IN_MODIFY).map(|watch| (watch, file.ino())));
        }
    }

    fn note_writes(&mut self, date: u64) {
        while let Some(Ok(events)) = (!self.watched.is_empty()).then(|| self.watcher.read_events()) {
            let moment = Moment { real_end: real(ClockId::CLOCK_REALTIME), date };
            for event in events {
                match event.mask.contains(AddWatchFlags::IN_IGNORED) {
                    true => _ = self.watched.remove(&event.wd).map(|inode| self.writes.remove(&inode)),
                    false => self.writes.extend(self.watched.get(&event.wd).map(|inode| (*inode, moment))),
                }
            }
        }
    }

    /// Call it before the clock moves on from `date`.
    pub fn end_moment(&mut self, date: u64) {
        self.note_writes(date);
        if std::mem::take(&mut self.is_changing) {
            self.moments.push(Moment { real_end: real(ClockId::CLOCK_REALTIME), date });
        }
    }

    /// Rewrites the answer that a call of `stat`, or of `statx`, has left at `answer`.
    pub fn translate(&mut self, thread: Tracee, answer: u64, is_statx: bool, date: u64) {
        // The places of the inode and of the last write and change, and then those of the other times.
        let (inode, of_writes, others): (_, _, &[usize]) = match is_statx {
            true => (32, [112, 96], &[64, 80]),
            false => (
                offset_of!(libc::stat, st_ino),
                [offset_of!(libc::stat, st_mtime), offset_of!(libc::stat, st_ctime)],
                &[offset_of!(libc::stat, st_atime)],
            ),
        };
        let Some(words) = thread.read::<[i64; 16]>(answer) else { return };
        let lab_span = self.real_start..=real(ClockId::CLOCK_REALTIME);
        for place in of_writes.iter().chain(others) {
            let stamp = Unit::Nanos.decode([words[place / 8], words[place / 8 + 1] & 0xffff_ffff]);
            let Some(stamp) = stamp.filter(|stamp| lab_span.contains(stamp) && !self.given.contains(stamp)) else {
                continue;
            };
            self.note_writes(date);
            let written = self
                .writes
                .get(&(words[inode / 8] as u64))
                .filter(|write| of_writes.contains(place) && stamp <= write.real_end);
            let moment = written.or(self.moments.get(self.moments.partition_point(|moment| moment.real_end < stamp)));
            thread.write(answer + *place as u64, &Unit::Nanos.encode(moment.map_or(date, |moment| moment.date)));
        }
    }
}
