//! The kernel's isolation, where there is any.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod platform;

#[cfg(shared_clock)]
pub(super) use platform::add_file;
pub(super) use platform::{drop_privileges, enter_network, new_network, open_interface, overlay, run};
