//! A lab's network: hosts, the links between them, and the fault proxy.
//!
//! Start with [`LabNetwork`].

mod host;
mod impairment;
#[cfg(target_os = "linux")]
mod keep_alive;
mod network;
mod ports;
mod proxy;
mod recorder;
mod udp;
mod wire;

pub(crate) use self::host::Host;
pub(crate) use self::impairment::Impairment;
pub(crate) use self::network::{Attachment, LabNetwork};
pub(crate) use self::proxy::{Destination, Route};
pub use self::proxy::{Direction, Link};
pub(crate) use self::udp::UdpLink;
pub(crate) use self::wire::Wire;
