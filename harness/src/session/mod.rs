//! The session suite: real Signal Fish rooms of native peers, browsers, and anyone's own client.
//!
//! Each scenario takes the lab and its clients, and fails if any promise of the session is broken.
//! [`Room`] is what they are written with.

pub(crate) mod cases;
mod client;
mod contract;
mod join_and_leave;
mod oracle;
pub(crate) mod peer;
mod room;
mod scenarios;
mod server;
mod socket;
mod transcript;

pub(crate) use self::contract::PeerFlags;
pub use self::contract::{Event, Plan, PlannedPeer};
pub use self::join_and_leave::{half_open_seat, host_leaves, late_join, mid_handshake_close, reconnect, teardown};
pub use self::room::{Client, Member, Room, Topology};
pub use self::scenarios::{crippled_ice, host_star, mdns, mesh, v2_floor};
pub use self::transcript::Transcript;
