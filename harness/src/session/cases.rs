//! The table of cases, as `crosswire matrix --suite session` runs them.

use anyhow::{Result, ensure};

use super::join_and_leave::{half_open_seat, host_leaves, late_join, mid_handshake_close, reconnect, teardown};
use super::room::Client::{self, Browser, Native};
use super::room::name_of;
use super::scenarios::{crippled_ice, host_star, mdns, mesh, v2_floor};
use crate::config::KnownFailure;
use crate::journal::Verdict;
use crate::lab::{Lab, Signal, define_cases};

define_cases! {
    (lab: &Lab, seats: &mut Seating)
    "mixed-mesh" => mesh(lab, &seats.between([Native, Native], [])),
    "browser-mesh" => mesh(lab, &seats.between([], [Browser, Browser])),
    "mesh-of-eight" => mesh(lab, &seats.between([Native, Browser, Native, Native], [Native, Native, Browser])),
    "star-host" => host_star(lab, &seats.between([], [Native, Browser])),
    "star-spoke" => host_star(lab, &seats.between([Native, Native], [])),
    "crippled-ice" => crippled_ice(lab, &seats.between([Native, Native], [])),
    "v2-floor" => v2_floor(lab, &seats.between([Native], [Native])),
    "late-join" => late_join(lab, &[Native, Native, seats.at(3)]),
    "host-leaves" => host_leaves(lab, &[Native, seats.at(1), Native]),
    "reconnect" => reconnect(lab, &[Native, Native, seats.at(2)]),
    "half-open" => half_open_seat(lab, &[seats.at(0), Native, Native]),
    "mdns" => mdns(lab, &[seats.at(0), Browser, Browser], true),
    "mid-handshake-close" => mid_handshake_close(lab, &seats.at(0)),
    "sigterm" => teardown(lab, &seats.at(0), Signal::SIGTERM),
    "sigkill" => teardown(lab, &seats.at(0), Signal::SIGKILL),
}

/// Places the client under test, and remembers which member of the room it became.
pub(super) struct Seating {
    subject: Client,
    member: usize,
}

impl Seating {
    fn at(&mut self, member: usize) -> Client {
        self.member = member;
        self.subject.clone()
    }

    fn between<const BEFORE: usize, const AFTER: usize>(
        &mut self,
        before: [Client; BEFORE],
        after: [Client; AFTER],
    ) -> Vec<Client> {
        [&before[..], &[self.at(BEFORE)], &after].concat()
    }
}

/// The named `subject` takes the seat that the case is about. The reference clients fill the others.
pub(crate) async fn run(
    lab: &Lab,
    case: &str,
    (name, subject): (&str, Client),
    (cell, known): (&str, &[KnownFailure]),
) -> Result<()> {
    let is_beyond_the_contract = case == "reconnect" && matches!(subject, Client::Program(_));
    ensure!(!is_beyond_the_contract, Verdict::Unsupported.because("reconnecting is not part of the contract's core"));
    let mut seats = Seating { subject, member: 0 };
    let outcome = play(case, lab, &mut seats).await;
    lab.allow_for_known_failures(cell, &[(name, &name_of(seats.member))], known, outcome)
}
