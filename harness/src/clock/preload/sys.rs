//! What the library needs of glibc and the kernel, on x86-64 and AArch64.

use core::arch::asm;
use core::ffi::{CStr, c_char, c_void};

pub const SECOND: u64 = 1_000_000_000;
pub const EINTR: i32 = 4;
pub const EINVAL: i32 = 22;

const X86: bool = cfg!(target_arch = "x86_64");
pub const SYS_FUTEX: i64 = if X86 { 202 } else { 98 };
pub const SYS_CLOCK_GETTIME: i64 = if X86 { 228 } else { 113 };
const SYS_GETTID: i64 = if X86 { 186 } else { 178 };
const SYS_SIGPROCMASK: i64 = if X86 { 14 } else { 135 };
const SYS_OPENAT: i64 = if X86 { 257 } else { 56 };
const SYS_MMAP: i64 = if X86 { 9 } else { 222 };
const SYS_CLOSE: i64 = if X86 { 3 } else { 57 };

#[link(name = "c")]
unsafe extern "C" {
    pub fn abort() -> !;
    pub fn getenv(name: *const c_char) -> *const c_char;
    pub safe fn getpid() -> i32;
    pub fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    pub safe fn __errno_location() -> *mut i32;
    fn dlsym(handle: isize, name: *const c_char) -> *mut c_void;
    fn dlvsym(handle: isize, name: *const c_char, version: *const c_char) -> *mut c_void;
}

/// A `timespec`, or a `timeval` if the fraction counts microseconds.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Time {
    pub seconds: i64,
    pub fraction: i64,
}

impl Time {
    pub const ZERO: Self = Self { seconds: 0, fraction: 0 };

    pub fn from_nanos(nanos: u64) -> Self {
        Self { seconds: (nanos / SECOND) as i64, fraction: (nanos % SECOND) as i64 }
    }

    pub fn nanos(self) -> u64 {
        (self.seconds.max(0) as u64).saturating_mul(SECOND).saturating_add(self.fraction.max(0) as u64)
    }
}

/// The function that one of ours replaces, as a pointer of the given type.
macro_rules! original {
    ($name:ident: fn($($argument:ty),*) -> $result:ty) => {{
        use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
        static FOUND: AtomicPtr<core::ffi::c_void> = AtomicPtr::new(core::ptr::null_mut());
        if FOUND.load(Relaxed).is_null() {
            let name = core::ffi::CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes());
            FOUND.store($crate::sys::next_definition(name), Relaxed);
        }
        core::mem::transmute::<*mut core::ffi::c_void, unsafe extern "C" fn($($argument),*) -> $result>(FOUND.load(Relaxed))
    }};
}
pub(crate) use original;

pub unsafe fn next_definition(name: &CStr) -> *mut c_void {
    const RTLD_NEXT: isize = -1;
    // Before glibc 2.36, `dlsym` gives the obsolete version of this one.
    if X86 && name == c"pthread_cond_timedwait" {
        return dlvsym(RTLD_NEXT, name.as_ptr(), c"GLIBC_2.3.2".as_ptr());
    }
    dlsym(RTLD_NEXT, name.as_ptr())
}

/// A system call that bypasses glibc, whose `syscall` we replace. An error is a negative number.
pub unsafe fn raw(number: i64, [a, b, c, d, e, f]: [i64; 6]) -> i64 {
    let result;
    #[cfg(target_arch = "x86_64")]
    asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
        in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
    #[cfg(target_arch = "aarch64")]
    asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d,
        in("x4") e, in("x5") f, options(nostack));
    result
}

/// Turns the result of [`raw`] into C's: -1, with the error in `errno`.
pub unsafe fn with_errno(result: i64) -> i64 {
    if !(-4095..0).contains(&result) {
        return result;
    }
    *__errno_location() = -result as i32;
    -1
}

pub unsafe fn thread_id() -> usize {
    raw(SYS_GETTID, [0; 6]) as usize
}

pub unsafe fn unblock(signal: i32) {
    const SIG_UNBLOCK: i64 = 1;
    let set = 1u64 << (signal - 1);
    raw(SYS_SIGPROCMASK, [SIG_UNBLOCK, &raw const set as i64, 0, 8, 0, 0]);
}

pub unsafe fn map_shared(path: *const c_char, length: usize) -> Option<*mut c_void> {
    const AT_FDCWD: i64 = -100;
    const READ_WRITE_CLOEXEC: i64 = 0o2000002;
    const PROT_READ_WRITE: i64 = 3;
    const MAP_SHARED: i64 = 1;
    let file = if path.is_null() { -1 } else { raw(SYS_OPENAT, [AT_FDCWD, path as i64, READ_WRITE_CLOEXEC, 0, 0, 0]) };
    if file < 0 {
        return None;
    }
    let address = raw(SYS_MMAP, [0, length as i64, PROT_READ_WRITE, MAP_SHARED, file, 0]);
    raw(SYS_CLOSE, [file, 0, 0, 0, 0, 0]);
    (address > 0).then_some(address as *mut c_void)
}
