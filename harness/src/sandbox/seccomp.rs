//! Filters that pick out a few system calls, and let all others through.

use std::io;

use nix::libc::{self, sock_filter};

/// The kernel's `AUDIT_ARCH` of this build. Calls of any other kind, such as a 32-bit program's, are let through.
const OWN_ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

/// Something about one argument of a call, counted from 0.
#[derive(Clone, Copy)]
pub(crate) enum Condition {
    /// A pointer is not null.
    IsGiven(u32),
    /// An `int` is above 0.
    IsPositive(u32),
    /// An `int` has this value in its low seven bits. Flags stand above them.
    Is(u32, u32),
    /// An `int` is from 0 to 127.
    IsSmall(u32),
    /// An `int` has one of these bits.
    HasAny(u32, u32),
}

pub(crate) struct Filter(Vec<sock_filter>);

impl Filter {
    /// Each rule is the number of a call, what its arguments must meet, and the `SECCOMP_RET_*` action to take then.
    pub fn new(rules: impl IntoIterator<Item = (libc::c_long, Vec<Condition>, u32)>) -> Self {
        let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
        let jump = |test, value, if_true, if_false| step(libc::BPF_JMP | test, value, if_true, if_false);
        let give = |action| step(libc::BPF_RET, action, 0, 0);
        // The offsets are those of `seccomp_data`, on a little-endian machine.
        let (number, architecture, argument) = (0, 4, |index: u32| 16 + 8 * index);

        let mut program =
            vec![load(architecture), jump(libc::BPF_JEQ, OWN_ARCHITECTURE, 1, 0), give(libc::SECCOMP_RET_ALLOW)];
        for (call, conditions, action) in rules {
            // Built from its end, so that each test knows how far away the next rule is.
            let mut rule = vec![give(action)];
            for condition in conditions {
                let rest = rule.len() as u8;
                let test = match condition {
                    Condition::Is(index, value) => {
                        let low_bits = step(libc::BPF_ALU | libc::BPF_AND, 127, 0, 0);
                        vec![load(argument(index)), low_bits, jump(libc::BPF_JEQ, value, 0, rest)]
                    }
                    Condition::IsSmall(index) => vec![load(argument(index)), jump(libc::BPF_JSET, !127, rest, 0)],
                    Condition::HasAny(index, bits) => vec![load(argument(index)), jump(libc::BPF_JSET, bits, 0, rest)],
                    Condition::IsPositive(index) => vec![
                        load(argument(index)),
                        jump(libc::BPF_JEQ, 0, rest + 1, 0),
                        jump(libc::BPF_JSET, 1 << 31, rest, 0),
                    ],
                    Condition::IsGiven(index) => vec![
                        load(argument(index)),
                        jump(libc::BPF_JEQ, 0, 0, 2),
                        load(argument(index) + 4),
                        jump(libc::BPF_JEQ, 0, rest, 0),
                    ],
                };
                rule.splice(..0, test);
            }
            program.extend([load(number), jump(libc::BPF_JEQ, call as u32, 0, rule.len() as u8)]);
            program.extend(rule);
        }
        program.push(give(libc::SECCOMP_RET_ALLOW));
        Self(program)
    }

    /// Applies the filter to the calling thread and all that it starts. Async-signal-safe.
    pub fn install(&self, flags: libc::c_ulong) -> io::Result<libc::c_long> {
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // Older kernels would otherwise turn on a slow defence against speculation, which is meant for sandboxes.
        let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` points to its instructions, which the kernel copies.
        let result = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
        Ok(nix::Error::result(result)?)
    }
}
