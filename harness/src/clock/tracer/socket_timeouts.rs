//! Time-outs that are set on a socket, and not given to a call.
//!
//! Stopping at every read and write would be slow. So once any is set, the tracer looks at the threads that are blocked.

use std::collections::BTreeMap;

use nix::libc::*;
use nix::sys::socket::{getsockopt, sockopt};

use super::time::Unit;
use super::tracee::{Tracee, parse_call};
use crate::sandbox::borrow_file;

const RECEIVING: [i64; 7] = [SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_accept, SYS_accept4];
const SENDING: [i64; 5] = [SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendmmsg];

#[derive(Default)]
pub struct SocketTimeouts {
    pub are_in_use: bool,
    /// For each blocked thread: how much it had run, which tells one wait from the next, and that wait's deadline.
    blocked: BTreeMap<Tracee, (String, Option<u64>)>,
}

impl SocketTimeouts {
    /// Takes each thread, with its process, that is asleep in no ordinary place.
    pub fn look(&mut self, sleepers: impl Iterator<Item = (Tracee, i32)>, now: u64) {
        let mut before = std::mem::take(&mut self.blocked);
        for (thread, process) in sleepers {
            let work = thread.describe("schedstat");
            let known = before.remove(&thread).filter(|(then, _)| *then == work);
            self.blocked
                .insert(thread, known.unwrap_or_else(|| (work, timeout_of(thread, process).map(|time| now + time))));
        }
    }

    pub fn deadlines(&self) -> impl Iterator<Item = (Tracee, u64)> {
        self.blocked.iter().filter_map(|(thread, (_, deadline))| Some((*thread, (*deadline)?)))
    }
}

fn timeout_of(thread: Tracee, process: i32) -> Option<u64> {
    let (number, [descriptor, ..]) = parse_call(&thread.describe("syscall"))?;
    let socket = || borrow_file(process, descriptor as i32).ok();
    let time = match number {
        _ if RECEIVING.contains(&number) => getsockopt(&socket()?, sockopt::ReceiveTimeout),
        _ if SENDING.contains(&number) => getsockopt(&socket()?, sockopt::SendTimeout),
        _ => return None,
    };
    Unit::Micros.decode(time.ok().map(|time| [time.tv_sec(), time.tv_usec()])?).filter(|time| *time > 0)
}
