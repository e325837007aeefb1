//! What keeps a cell apart from the machine: namespaces, throw-away files, supervised processes and the audit.
//!
//! Start with [`Sandbox`]. Nothing here knows of networks or of time.

mod audit;
mod copy;
#[cfg(target_os = "linux")]
pub(crate) mod cores;
mod descendants;
#[cfg(target_os = "linux")]
mod descriptors;
mod handle;
pub(crate) mod init;
pub(crate) mod keeper;
pub(crate) mod namespaces;
#[cfg(target_os = "linux")]
mod overlay_rename;
mod own_command;
mod process;
pub(crate) mod process_tree;
#[cfg(target_os = "linux")]
mod root;
mod scratch;
#[cfg(target_os = "linux")]
pub(crate) mod seccomp;
mod snapshot;

pub(crate) use self::audit::{Leak, audit};
pub(crate) use self::descendants::Descendants;
#[cfg(target_os = "linux")]
pub(crate) use self::descriptors::{borrow_file, descriptors_of_sockets, process_handle};
pub(crate) use self::handle::{NAMESPACES_REMEDY, Sandbox};
pub use self::own_command::own_command;
pub(crate) use self::own_command::{SELF_MARK, mark, skip_the_mark};
pub(crate) use self::process::{LINE_LIMIT, ProcessSpec};
pub use self::process::{Process, Signal};
pub(crate) use self::scratch::{CELL_VARIABLE, SCRATCH_VARIABLE, Scratch};
