//! Cells with native members only.

mod misbehaving_clients;
mod session;
