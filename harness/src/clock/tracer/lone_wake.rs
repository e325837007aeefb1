//! Follows a thread that was woken alone in an idle lab, from one system call to the next.
//!
//! Only a call can wake another thread. So if this one falls asleep after none but harmless calls, the lab is idle
//! again, and no other thread need be looked at. That is how most firings of a short interval end.

use nix::libc;

use super::machine::Registers;
use super::tracee::Tracee;

#[derive(Clone, Copy)]
pub struct LoneWake {
    pub thread: Tracee,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    BetweenCalls,
    InAHarmlessCall,
    /// Its result is how many threads it has woken.
    InAFutexWake,
}

impl LoneWake {
    /// For a thread that is still in its wait.
    pub fn of(thread: Tracee) -> Self {
        Self { thread, place: Place::InAHarmlessCall }
    }

    /// Takes in a stop at the start or the end of a call. `None` once the thread may have woken another.
    pub fn past(self, registers: &Registers) -> Option<Self> {
        let place = match self.place {
            Place::BetweenCalls => place_in(registers.number(), registers.arguments()[1] as i32)?,
            Place::InAFutexWake if registers.result() != 0 => return None,
            Place::InAFutexWake | Place::InAHarmlessCall => Place::BetweenCalls,
        };
        Some(Self { place, ..self })
    }
}

fn place_in(call: i64, second_argument: i32) -> Option<Place> {
    use libc::*;
    let is_harmless =
        [SYS_nanosleep, SYS_clock_nanosleep, SYS_epoll_pwait, SYS_ppoll, SYS_pselect6, SYS_gettid, SYS_getpid]
            .contains(&call);
    #[cfg(target_arch = "x86_64")]
    let is_harmless = is_harmless || [SYS_epoll_wait, SYS_poll, SYS_select].contains(&call);
    match (call == SYS_futex).then_some(second_argument & FUTEX_CMD_MASK) {
        Some(FUTEX_WAIT | FUTEX_WAIT_BITSET) => Some(Place::InAHarmlessCall),
        Some(FUTEX_WAKE | FUTEX_WAKE_BITSET) => Some(Place::InAFutexWake),
        _ => is_harmless.then_some(Place::InAHarmlessCall),
    }
}
