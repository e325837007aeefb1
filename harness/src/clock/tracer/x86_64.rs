//! What the tracer needs to know of x86-64.

use nix::libc::{self, user_regs_struct};

use super::time::{DATE_CLOCKS, LAB_CLOCKS, SPIN_CALL, SPIN_READS};
use crate::clock::shared_memory::{PART, UPTIME};

/// The functions of the vDSO, in the order of their replacements below.
pub const TIME_FUNCTIONS: [&str; 3] = ["__vdso_clock_gettime", "__vdso_gettimeofday", "__vdso_time"];
pub const CALL_INSTRUCTION: &[u8] = &[0x0f, 0x05];
/// The number of a call is one of the registers.
pub const NUMBER_REGISTER_SET: Option<i32> = None;

// Each function begins at a multiple of 128 bytes. The last gives lab time in `rax`, and counts the read.
std::arch::global_asm!(
    r"
    .pushsection .rodata
    .balign 128
    .globl crosswire_reading_code
crosswire_reading_code:
2:  cmp edi, 31
    ja 3f
    mov eax, {lab_clocks}
    bt eax, edi
    jnc 3f
    call 7f
    mov ecx, {date_clocks}
    mov rdx, {uptime}
    bt ecx, edi
    cmovc rdx, [rip + 2b + {part} + 8]
    add rax, rdx
    xor edx, edx
    mov ecx, 1000000000
    div rcx
    mov [rsi], rax
    mov [rsi + 8], rdx
    xor eax, eax
    ret
3:  mov eax, {clock_gettime}
    syscall
    ret

    .balign 128
    test rsi, rsi
    jz 4f
    mov qword ptr [rsi], 0
4:  test rdi, rdi
    jz 5f
    call 7f
    add rax, [rip + 2b + {part} + 8]
    xor edx, edx
    mov ecx, 1000
    div rcx
    xor edx, edx
    mov ecx, 1000000
    div rcx
    mov [rdi], rax
    mov [rdi + 8], rdx
5:  xor eax, eax
    ret

    .balign 128
    call 7f
    add rax, [rip + 2b + {part} + 8]
    xor edx, edx
    mov ecx, 1000000000
    div rcx
    test rdi, rdi
    jz 6f
    mov [rdi], rax
6:  ret

    .balign 128
7:  mov rax, [rip + 2b + {part}]
    lea rdx, [rip + 2b + 2 * {part}]
    cmp rax, [rdx]
    je 8f
    mov [rdx], rax
    mov dword ptr [rdx + 8], 0
8:  inc dword ptr [rdx + 8]
    cmp dword ptr [rdx + 8], {spin_reads}
    jb 9f
    mov dword ptr [rdx + 8], 0
    mov eax, {spin_call}
    syscall
    jmp 7b
9:  ret
    .balign 128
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

/// `movabs rax, to; jmp rax`, which fits the 16 bytes that functions are aligned to.
pub fn jump(_from: u64, to: u64) -> Option<Vec<u8>> {
    Some([&[0x48, 0xb8][..], &to.to_le_bytes(), &[0xff, 0xe0]].concat())
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Registers(user_regs_struct);

impl Registers {
    pub fn number(&self) -> i64 {
        self.0.orig_rax as i64
    }

    pub fn set_number(&mut self, number: i64) {
        self.0.orig_rax = number as u64;
    }

    pub fn arguments(&self) -> [u64; 6] {
        [self.0.rdi, self.0.rsi, self.0.rdx, self.0.r10, self.0.r8, self.0.r9]
    }

    pub fn set_arguments(&mut self, arguments: [u64; 6]) {
        [self.0.rdi, self.0.rsi, self.0.rdx, self.0.r10, self.0.r8, self.0.r9] = arguments;
    }

    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    pub fn set_result(&mut self, result: i64) {
        self.0.rax = result as u64;
    }

    pub fn stack(&self) -> u64 {
        self.0.rsp
    }

    /// Has the thread go on at `address`, where it finds the instruction for the call `number`.
    pub fn prepare_call(&mut self, address: u64, number: i64) {
        (self.0.rip, self.0.rax) = (address, number as u64);
    }
}
