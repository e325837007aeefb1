//! Starts a cell, and hands it a sandbox, a clock and a network.
//!
//! Start with [`Lab`], which a cell's body is given. The lab knows no program by name.

mod briefing;
#[cfg(any(feature = "webrtc", feature = "moq"))]
mod cases;
mod cell;
mod handle;
mod known;
mod launch;
mod lent_ports;
mod machine_ports;
mod member_processes;
mod perform;
mod port_bridge;
mod spawn;

pub(crate) use self::briefing::Briefing;
#[cfg(any(feature = "webrtc", feature = "moq"))]
pub(crate) use self::cases::define_cases;
#[doc(hidden)]
pub use self::cell::cell;
pub use self::handle::Lab;
pub(crate) use self::handle::block_on;
pub(crate) use self::launch::{Launch, is_portable_chosen};
pub(crate) use self::lent_ports::PortBorrower;
pub(crate) use self::member_processes::{ProcessGroup, emit, recent};
pub use self::spawn::Spawn;
pub use crate::clock::Clock;
pub use crate::net::{Direction, Link};
pub use crate::sandbox::{Process, Signal, own_command};
