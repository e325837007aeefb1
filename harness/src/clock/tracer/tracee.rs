//! One traced thread: its registers, its memory and its files. Nearly all of the tracer's unsafe code is here.
//!
//! A thread can be killed at any moment, so any of these may fail, and the tracer then hears of its end.

use std::io::{self, IoSlice, IoSliceMut};

use bytemuck::Pod;
use nix::libc::{self, c_long, iovec};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use super::machine::{NUMBER_REGISTER_SET, Registers};

/// How a stop at the start or the end of a call shows in the status of `wait`.
pub const CALL_STOP: i32 = libc::SIGTRAP | 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Tracee(pub i32);

/// The next change of `thread`, or with -1 of any, and its status.
pub fn wait(thread: i32, flags: i32) -> Option<(Tracee, i32)> {
    let mut status = 0;
    // SAFETY: `status` is a live `int`.
    let id = unsafe { libc::waitpid(thread, &mut status, libc::__WALL | flags) };
    (id > 0).then_some((Tracee(id), status))
}

/// The number and the arguments that a thread's `syscall` file gives, while it sleeps in a call.
pub fn parse_call(text: &str) -> Option<(i64, [u64; 6])> {
    let mut words = text.split(' ');
    let (number, mut arguments) = (words.next()?.parse().ok()?, [0; 6]);
    for argument in &mut arguments {
        *argument = u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()?;
    }
    Some((number, arguments))
}

impl Tracee {
    /// For the requests that take no pointer.
    fn request(self, request: c_long, value: i32) -> io::Result<()> {
        // SAFETY: the callers pass only such requests.
        let result =
            unsafe { libc::syscall(libc::SYS_ptrace, request, self.0 as c_long, 0 as c_long, value as c_long) };
        Ok(nix::Error::result(result).map(drop)?)
    }

    pub fn seize(self) -> io::Result<()> {
        let children = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
        let stops = libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
        self.request(libc::PTRACE_SEIZE as _, children | stops | libc::PTRACE_O_EXITKILL)
    }

    pub fn resume(self, signal: i32) -> io::Result<()> {
        self.request(libc::PTRACE_CONT as _, signal)
    }

    /// Lets it run to the next start or end of a call.
    pub fn resume_for_one_call(self) -> io::Result<()> {
        self.request(libc::PTRACE_SYSCALL as _, 0)
    }

    /// Leaves it stopped, as a signal has asked, until SIGCONT comes.
    pub fn stay_stopped(self) -> io::Result<()> {
        self.request(libc::PTRACE_LISTEN as _, 0)
    }

    pub fn interrupt(self) -> io::Result<()> {
        self.request(libc::PTRACE_INTERRUPT as _, 0)
    }

    /// What the filter, or `exec`, has left for the tracer.
    pub fn event_message(self) -> io::Result<u64> {
        Ok(nix::sys::ptrace::getevent(Pid::from_raw(self.0))? as u64)
    }

    /// Fails for a 32-bit program, whose registers are fewer.
    fn exchange<T: Copy>(self, request: c_long, set: i32, value: &mut T) -> io::Result<()> {
        let mut place = iovec { iov_base: std::ptr::from_mut(value).cast(), iov_len: size_of::<T>() };
        // SAFETY: `place` describes `value`, which is plain numbers.
        nix::Error::result(unsafe {
            libc::syscall(libc::SYS_ptrace, request, self.0 as c_long, set as c_long, &mut place)
        })?;
        if place.iov_len == size_of::<T>() { Ok(()) } else { Err(io::Error::other("it is a 32-bit program")) }
    }

    pub fn registers(self) -> io::Result<Registers> {
        // SAFETY: registers are plain numbers.
        let mut registers = unsafe { std::mem::zeroed() };
        self.exchange(libc::PTRACE_GETREGSET as _, libc::NT_PRSTATUS, &mut registers).map(|()| registers)
    }

    pub fn set_registers(self, mut registers: Registers) -> io::Result<()> {
        self.exchange(libc::PTRACE_SETREGSET as _, libc::NT_PRSTATUS, &mut registers)
    }

    /// Turns the call at whose start it is stopped into the call `number`, or with -1 into none.
    pub fn replace_call(self, mut registers: Registers, number: i64) -> io::Result<()> {
        registers.set_number(number);
        self.set_registers(registers)?;
        NUMBER_REGISTER_SET.map_or(Ok(()), |set| self.exchange(libc::PTRACE_SETREGSET as _, set, &mut (number as i32)))
    }

    /// Lets it go on as if the kernel had given `result` for its call.
    pub fn answer(self, mut registers: Registers, result: i64) -> io::Result<()> {
        registers.set_result(result);
        self.replace_call(registers, -1)?;
        self.resume(0)
    }

    /// Returns how many bytes there were.
    pub fn read_bytes(self, address: u64, bytes: &mut [u8]) -> io::Result<usize> {
        let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
        Ok(process_vm_readv(Pid::from_raw(self.0), &mut [IoSliceMut::new(bytes)], &[remote])?)
    }

    pub fn read<T: Pod>(self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        (self.read_bytes(address, bytemuck::bytes_of_mut(&mut value)).ok()? == size_of::<T>()).then_some(value)
    }

    /// Does nothing with a null address, as the kernel does for an optional result.
    pub fn write<T: Pod>(self, address: u64, values: &[T]) {
        let bytes = bytemuck::cast_slice(values);
        if address != 0 {
            let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
            let _ = process_vm_writev(Pid::from_raw(self.0), &[IoSlice::new(bytes)], &[remote]);
        }
    }

    pub fn path(self, file: &str) -> String {
        format!("/proc/{0}/task/{0}/{file}", self.0)
    }

    /// A file of its folder in `/proc`; empty if it has ended.
    pub fn describe(self, file: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(file)).unwrap_or_default()).into_owned()
    }

    /// A field of its `status`.
    pub fn status(self, field: &str) -> Option<String> {
        self.describe("status")
            .lines()
            .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().into()))
    }

    pub fn is_traced(self) -> bool {
        self.status("TracerPid").is_some_and(|id| id != "0")
    }

    pub fn name(self) -> String {
        format!("`{}`", self.describe("comm").trim_end())
    }
}

#[cfg(test)]
mod tests {
    use super::parse_call;

    const WAITING: &str = "232 0x5 0x7ffc 0x10 0xffffffff 0x0 0x0 0x7ffc10 0x7f1020\n";

    #[test]
    fn only_a_thread_in_a_call_has_arguments() {
        assert_eq!(parse_call(WAITING), Some((232, [5, 0x7ffc, 16, 0xffff_ffff, 0, 0])));
        assert_eq!(["running\n", "-1 0x7ffc10 0x7f1020\n", ""].map(parse_call), [None; 3]);
    }

    #[test]
    fn fuzz_a_call() {
        crate::testing::fuzz_text(WAITING, |text| assert!(parse_call(text).is_none() || text.contains("0x")));
    }
}
