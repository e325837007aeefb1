//! The session scenarios by name, as `crosswire matrix --suite session` runs them.

use anyhow::{Result, bail};

use super::Client::{self, Browser, Native};
use super::*;
use crate::lab::{Lab, Signal};

pub(crate) const NAMES: [&str; 15] = [
    "mixed-mesh",
    "browser-mesh",
    "mesh-of-eight",
    "star-host",
    "star-spoke",
    "crippled-ice",
    "v2-floor",
    "late-join",
    "host-leaves",
    "reconnect",
    "half-open",
    "mdns",
    "mid-handshake-close",
    "sigterm",
    "sigkill",
];

/// `subject` takes the seat that the case is about. The reference clients fill the others.
pub(crate) async fn run(lab: &Lab, name: &str, subject: Client) -> Result<()> {
    match name {
        "mixed-mesh" => mesh(lab, &[Native, Native, subject]).await,
        "browser-mesh" => mesh(lab, &[subject, Browser, Browser]).await,
        "mesh-of-eight" => mesh(lab, &[Native, Browser, Native, Native, subject, Native, Native, Browser]).await,
        "star-host" => host_star(lab, &[subject, Native, Browser]).await,
        "star-spoke" => host_star(lab, &[Native, Native, subject]).await,
        "crippled-ice" => crippled_ice(lab, &[Native, Native, subject]).await,
        "v2-floor" => v2_floor(lab, &[Native, subject, Native]).await,
        "late-join" => late_join(lab, &[Native, Native, subject]).await,
        "host-leaves" => host_leaves(lab, &[Native, subject, Native]).await,
        "reconnect" if matches!(subject, Client::Program(_)) => {
            Err(crate::Verdict::Unsupported.because("reconnecting is not part of the contract's core"))
        }
        "reconnect" => reconnect(lab, &[Native, Native, subject]).await,
        "half-open" => half_open_seat(lab, &[subject, Native, Native]).await,
        "mdns" => mdns(lab, &[subject, Browser, Browser], true).await,
        "mid-handshake-close" => mid_handshake_close(lab, &subject).await,
        "sigterm" => teardown(lab, &subject, Signal::SIGTERM).await,
        "sigkill" => teardown(lab, &subject, Signal::SIGKILL).await,
        _ => bail!("there is no session case {name}"),
    }
}
