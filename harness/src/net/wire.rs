//! A host's cable in user space: it loses, delays and filters frames, and keeps a capture of them.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio_util::task::AbortOnDropHandle;

use super::impairment::{Impairer, Impairment, PacketCounts};
use crate::clock::Clock;

/// The capture keeps the start of a cell, where connections are made, up to this size.
const CAPTURE_LIMIT: usize = 8 << 20;
/// The header of a pcap file of Ethernet frames, as 32-bit words.
const PCAP_HEADER: [u32; 6] = [0xa1b2_c3d4, 0x0004_0002, 0, 0, 65_535, 1];

/// What precedes each frame on the sockets.
const OFFLOAD_HEADER: usize = 10;

/// Takes a frame, its direction and the time.
type Filter = Box<dyn FnMut(&[u8], usize, Duration) -> bool + Send>;

struct State {
    impairer: Impairer,
    filter: Filter,
    filtered: u64,
    capture: Vec<u8>,
}

pub(crate) struct Wire {
    state: Arc<Mutex<State>>,
    _pumps: [AbortOnDropHandle<()>; 2],
}

impl State {
    fn new(seed: u64, impairment: Impairment) -> Self {
        let capture = PCAP_HEADER.iter().flat_map(|word| word.to_le_bytes()).collect();
        Self { impairer: Impairer::new(seed, impairment), filter: Box::new(|_, _, _| true), filtered: 0, capture }
    }

    fn admit(&mut self, direction: usize, frame: &[u8], now: Duration) -> Option<Duration> {
        if self.capture.len() < CAPTURE_LIMIT {
            let header = [now.as_secs() as u32, now.subsec_micros(), frame.len() as u32, frame.len() as u32];
            self.capture.extend(header.iter().flat_map(|word| word.to_le_bytes()));
            self.capture.extend_from_slice(frame);
        }
        if !(self.filter)(frame, direction, now) {
            self.filtered += 1;
            return None;
        }
        self.impairer.delay_of(direction, now)
    }
}

impl Wire {
    /// Joins two interfaces, through their raw sockets.
    pub(super) fn new(clock: &Clock, ends: [File; 2]) -> Result<Self> {
        let state = Arc::new(Mutex::new(State::new(0, Impairment::default())));
        // SAFETY: a `File` owns its descriptor, and keeps it open for as long as it lives.
        let register = |end: File| unsafe { AsyncFd::register_with_interest(end, Interest::READABLE) };
        let [near, far] = ends.map(|end| register(end).map(Arc::new).map_err(std::io::Error::from));
        let (near, far) = (near?, far?);
        let start = |direction, from, to| {
            AbortOnDropHandle::new(tokio::spawn(pump(clock.clone(), state.clone(), direction, from, to)))
        };
        Ok(Self { _pumps: [start(0, near.clone(), far.clone()), start(1, far, near)], state })
    }

    /// Starts afresh: no filter, no counts and an empty capture.
    pub fn reset(&self, seed: u64, impairment: Impairment) {
        *self.state() = State::new(seed, impairment);
    }

    pub fn set_loss(&self, loss: f64) {
        self.state().impairer.impairment.loss = loss;
    }

    /// Takes the place of any filter.
    pub fn tell_of_frames(&self, traffic: Arc<tokio::sync::Notify>) {
        self.filter(move |_| (traffic.notify_waiters(), true).1);
    }

    pub fn impair(&self, impairment: Impairment) {
        self.state().impairer.impairment = impairment;
    }

    /// From now on only the frames that `passes` accepts get through.
    pub fn filter(&self, mut passes: impl FnMut(&[u8]) -> bool + Send + 'static) {
        self.state().filter = Box::new(move |frame, _, _| passes(frame));
    }

    /// Takes the place of any filter. Each `period` begins with a `gap`, for one direction and then for the other.
    pub fn drop_out(&self, gap: Duration, period: Duration) {
        self.state().filter = Box::new(move |_, direction, now| {
            (now + period * direction as u32).as_nanos() % (period * 2).as_nanos() >= gap.as_nanos()
        });
    }

    pub fn counts(&self) -> PacketCounts {
        self.state().impairer.counts
    }

    /// How many frames the filter has stopped.
    pub fn filtered(&self) -> u64 {
        self.state().filtered
    }

    /// A pcap file of the frames that entered, dropped ones too.
    pub fn capture(&self) -> Vec<u8> {
        self.state().capture.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

/// ARP, and multicast other than UDP, such as IGMP and IPv6's router solicitations. The kernel sends these on real
/// time, so they must have no effect on a run.
fn is_the_kernels_own(frame: &[u8]) -> bool {
    const UDP: u8 = 17;
    let is_multicast = frame.first().is_some_and(|first| first & 1 == 1);
    match frame.get(12..14) {
        Some([0x08, 0x06]) => true,
        Some([0x08, 0x00]) => is_multicast && frame.get(23) != Some(&UDP),
        Some([0x86, 0xdd]) => is_multicast && frame.get(20) != Some(&UDP),
        _ => false,
    }
}

async fn pump(
    clock: Clock,
    state: Arc<Mutex<State>>,
    direction: usize,
    from: Arc<AsyncFd<File>>,
    to: Arc<AsyncFd<File>>,
) {
    let mut buffer = vec![0; 1 << 17];
    while let Ok(length) = from.async_io(Interest::READABLE, |mut end| end.read(&mut buffer)).await {
        let frame = &buffer[OFFLOAD_HEADER..length];
        let hold = if is_the_kernels_own(frame) {
            Some(Duration::ZERO)
        } else {
            clock.note_activity();
            state.lock().expect("no holder panics").admit(direction, frame, clock.now())
        };
        match hold {
            None => {}
            Some(Duration::ZERO) => _ = to.get_ref().write(&buffer[..length]),
            Some(hold) => {
                let (clock, to, frame) = (clock.clone(), to.clone(), buffer[..length].to_vec());
                tokio::spawn(async move {
                    clock.sleep_roughly(hold).await;
                    to.get_ref().write(&frame)
                });
            }
        }
    }
}
