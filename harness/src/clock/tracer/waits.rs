//! Timed waits. Each becomes the same wait without a time-out, which the tracer interrupts when lab time has come.

use std::io;

use nix::libc;

use super::calls::Timeout;
use super::machine::Registers;
use super::time::Unit;
use super::tracee::Tracee;
use crate::clock::shared_memory::SharedPage;

/// The results with which the kernel has a call made again after a signal: if the handler allows it, always, unless
/// a handler ran, or from where it left off.
const RESTART_IF_ALLOWED: i64 = -512;
const RESTART_ALWAYS: i64 = -513;
const RESTART_UNLESS_HANDLED: i64 = -514;
const RESTART_IN_PLACE: i64 = -516;

#[derive(Clone, Copy)]
pub struct TimedWait {
    pub deadline: u64,
    number: i64,
    arguments: [u64; 6],
    timeout: Timeout,
    /// The error that it gives when its time is up, or 0.
    error: i32,
    is_select: bool,
}

impl TimedWait {
    /// `None` for a wait that the kernel will end at once, with or without an error.
    pub fn of(
        thread: Tracee,
        registers: &Registers,
        (timeout, error, is_select): (Timeout, i32, bool),
        page: &SharedPage,
    ) -> Option<Self> {
        let arguments = registers.arguments();
        let time = |index: usize, unit: Unit| unit.decode(thread.read(arguments[index])?);
        let (time, is_absolute) = match timeout {
            Timeout::Millis(index) => (u64::from(arguments[index] as u32) * 1_000_000, false),
            Timeout::After(index) => (time(index, Unit::Nanos)?, false),
            Timeout::At(index) => (time(index, Unit::Nanos)?, true),
            Timeout::Remaining(index, unit) => (time(index, unit)?, false),
            Timeout::Sleep(index, flags) => {
                (time(index, Unit::Nanos)?, flags.is_some_and(|flags| arguments[flags] & 1 == 1))
            }
        };
        let deadline = page.deadline(time, is_absolute);
        (time > 0).then_some(Self { deadline, number: registers.number(), arguments, timeout, error, is_select })
    }

    pub fn is_same_call(&self, other: &Self) -> bool {
        (self.number, self.arguments) == (other.number, other.arguments)
    }

    /// Lets the thread into the wait, and has it stop again at its end.
    pub fn begin(&self, thread: Tracee, mut registers: Registers) -> io::Result<()> {
        let (mut arguments, mut number) = (self.arguments, self.number);
        match self.timeout {
            Timeout::Millis(index) => arguments[index] = u64::MAX,
            Timeout::After(index) | Timeout::At(index) | Timeout::Remaining(index, _) => arguments[index] = 0,
            Timeout::Sleep(..) => (arguments, number) = ([0; 6], libc::SYS_ppoll),
        }
        registers.set_arguments(arguments);
        thread.replace_call(registers, number)?;
        thread.resume_for_one_call()
    }

    /// Gives the thread its registers back, with the right result. Returns whether a signal cut the wait short.
    pub fn end(&self, thread: Tracee, now: u64) -> io::Result<bool> {
        let mut registers = thread.registers()?;
        let (result, left) = (registers.result(), self.deadline.saturating_sub(now));
        let interruptions =
            [-i64::from(libc::EINTR), RESTART_IF_ALLOWED, RESTART_ALWAYS, RESTART_UNLESS_HANDLED, RESTART_IN_PLACE];
        let was_interrupted = interruptions.contains(&result);
        match self.timeout {
            Timeout::Remaining(index, unit) => thread.write(self.arguments[index], &unit.encode(left)),
            Timeout::Sleep(index, flags) if left > 0 && flags.is_none_or(|flags| self.arguments[flags] & 1 == 0) => {
                thread.write(self.arguments[index + 1], &Unit::Nanos.encode(left));
            }
            _ => {}
        }
        if self.is_select && was_interrupted && left == 0 {
            let empty = vec![0u64; (self.arguments[0] as u32).min(1 << 20).div_ceil(64) as usize];
            self.arguments[1..4].iter().for_each(|set| thread.write(*set, &empty));
        }
        registers.set_number(self.number);
        registers.set_arguments(self.arguments);
        registers.set_result(match result {
            _ if was_interrupted && left == 0 => -i64::from(self.error),
            // As for a call with a time-out. This also hides the signals that wake a thread only because it is traced.
            _ if was_interrupted && result != RESTART_ALWAYS => RESTART_UNLESS_HANDLED,
            _ => result,
        });
        thread.set_registers(registers)?;
        Ok(was_interrupted && left > 0)
    }
}
