//! The kernel's isolation, where there is any.

pub(super) mod layout;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod platform;

pub(crate) use self::layout::{Layout, REFUSED};
pub(crate) use self::platform::*;
