//! The library that puts a process on the lab's clock, through `LD_PRELOAD`.
//!
//! Every clock reads the shared page. Every timed wait publishes its deadline there and then blocks
//! with no real time-out, until its event comes or the controller moves time past the deadline and
//! signals the thread.
//!
//! This is nearly all of Crosswire's unsafe code. `build.rs` compiles it apart, without `std`: it
//! runs inside allocators and signal handlers, so it neither allocates nor locks.
//!
//! # Safety
//!
//! Each exported function has the signature and the contract of the C function that it replaces.
//! Pointers come from the caller under that contract, and are read, written or passed on as the
//! original would.

#![no_std]
#![allow(unsafe_op_in_unsafe_fn, clippy::missing_safety_doc, reason = "one contract covers all: see above")]

mod clocks;
mod kernel_timers;
#[allow(dead_code, reason = "the controller uses the rest")]
#[path = "../page.rs"]
mod page;
mod sys;
mod waits;

use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use page::{PAGE_VARIABLE, Page, WAKE_SIGNAL};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { sys::abort() }
}

/// Maps the page before `main`, which may clear the environment.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        page();
    }
    at_load
};

/// The shared page. Without one, every function here behaves as the original does.
fn page() -> Option<&'static Page> {
    static PAGE: AtomicPtr<Page> = AtomicPtr::new(core::ptr::null_mut());
    extern "C" fn interrupt_only(_signal: i32) {}

    // SAFETY: the mapping is a whole `Page` and is never unmapped. Another library's constructor may
    // get here before ours; two threads that race merely map it twice.
    unsafe {
        if PAGE.load(Relaxed).is_null() {
            let mapped = sys::map_shared(sys::getenv(PAGE_VARIABLE.as_ptr()), size_of::<Page>())?;
            sys::signal(WAKE_SIGNAL, interrupt_only);
            PAGE.store(mapped.cast(), Relaxed);
        }
        PAGE.load(Relaxed).as_ref()
    }
}
