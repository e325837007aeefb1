//! What the tracer needs to know of AArch64.

use nix::libc::{self, user_regs_struct};

use super::time::{DATE_CLOCKS, LAB_CLOCKS, SPIN_CALL, SPIN_READS};
use crate::clock::shared_memory::{PART, UPTIME};

/// The functions of the vDSO, in the order of their replacements below.
pub const TIME_FUNCTIONS: [&str; 2] = ["__kernel_clock_gettime", "__kernel_gettimeofday"];
pub const CALL_INSTRUCTION: &[u8] = &0xd400_0001u32.to_le_bytes();
/// `NT_ARM_SYSTEM_CALL`. Once a call has begun, `x8` no longer decides its number.
pub const NUMBER_REGISTER_SET: Option<i32> = Some(0x404);

// Each function begins at a multiple of 128 bytes. The last gives lab time in `x9` and the epoch in `x10`, counts the
// read, and returns to `x15`.
std::arch::global_asm!(
    r"
    .pushsection .rodata
    .balign 128
    .globl crosswire_reading_code
crosswire_reading_code:
2:  cmp w0, #31
    b.hi 4f
    mov w9, #{lab_clocks}
    lsr w9, w9, w0
    tbz w9, #0, 4f
    adr x15, 3f
    b 7f
3:  mov w11, #{date_clocks}
    lsr w11, w11, w0
    ldr x12, 22f
    tst w11, #1
    csel x10, x10, x12, ne
    add x9, x9, x10
    ldr x11, 23f
    udiv x12, x9, x11
    msub x13, x12, x11, x9
    stp x12, x13, [x1]
    mov x0, #0
    ret
4:  mov x8, #{clock_gettime}
    svc #0
    ret

    .balign 128
    cbz x1, 5f
    str xzr, [x1]
5:  cbz x0, 24f
    adr x15, 6f
    b 7f
6:  add x9, x9, x10
    ldr x11, 23f
    udiv x12, x9, x11
    msub x13, x12, x11, x9
    mov x11, #1000
    udiv x13, x13, x11
    stp x12, x13, [x0]
24: mov x0, #0
    ret

    .balign 128
7:  adr x11, 2b
    add x11, x11, #{part}
    ldp x9, x10, [x11]
    add x11, x11, #{part}
    ldp x12, x13, [x11]
    cmp x9, x12
    csinc x13, xzr, x13, ne
    stp x9, x13, [x11]
    mov x12, #{spin_reads}
    cmp x13, x12
    b.lo 8f
    str xzr, [x11, #8]
    mov x14, x0
    mov x8, #{spin_call}
    svc #0
    mov x0, x14
    b 7b
8:  br x15
    .balign 8
22: .quad {uptime}
23: .quad 1000000000
    .balign 512
    .popsection
    ",
    part = const PART,
    date_clocks = const DATE_CLOCKS,
    lab_clocks = const LAB_CLOCKS,
    uptime = const UPTIME,
    spin_reads = const SPIN_READS,
    spin_call = const SPIN_CALL,
    clock_gettime = const libc::SYS_clock_gettime,
);

/// `bti c; b to`. A new mapping lies just below the vDSO, well within a branch's reach.
pub fn jump(from: u64, to: u64) -> Option<Vec<u8>> {
    let words = Some(to.wrapping_sub(from + 4) as i64 / 4).filter(|words| words.abs() < 1 << 25)?;
    Some([0xd503_245f, 0x1400_0000 | words as u32 & 0x03ff_ffff].map(u32::to_le_bytes).concat())
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Registers(user_regs_struct);

impl Registers {
    pub fn number(&self) -> i64 {
        self.0.regs[8] as i64
    }

    /// `x8` must stay as the program left it, for a restart of the call.
    pub fn set_number(&mut self, _number: i64) {}

    pub fn arguments(&self) -> [u64; 6] {
        std::array::from_fn(|index| self.0.regs[index])
    }

    pub fn set_arguments(&mut self, arguments: [u64; 6]) {
        self.0.regs[..6].copy_from_slice(&arguments);
    }

    pub fn result(&self) -> i64 {
        self.0.regs[0] as i64
    }

    /// It takes the place of the first argument.
    pub fn set_result(&mut self, result: i64) {
        self.0.regs[0] = result as u64;
    }

    pub fn stack(&self) -> u64 {
        self.0.sp
    }

    /// Has the thread go on at `address`, where it finds the instruction for the call `number`.
    pub fn prepare_call(&mut self, address: u64, number: i64) {
        (self.0.pc, self.0.regs[8]) = (address, number as u64);
    }
}
