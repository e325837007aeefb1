//! What a row of the table of actions can say about a step. Pure.

use crate::config::Action;

/// A fault that lasts until another step undoes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Fault {
    Hidden,
    Frozen,
    Closed,
    Offline,
    Down,
    Stopped,
    Paused,
    Severed,
    Slow,
    Asleep,
    Refused,
    /// A further tab is open. The calm leaves it so.
    TabOpen,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

/// The faults under which a page is not in front of its user.
pub(super) const UNSEEN: &[Fault] = &[Fault::Hidden, Fault::Frozen, Fault::Closed, Fault::Asleep];

/// The faults under which a page can't run a hook.
pub(super) const UNABLE: &[Fault] = &[Fault::Frozen, Fault::Closed, Fault::Asleep];

/// The faults under which a copy of a service does no work.
pub(super) const AWAY: &[Fault] = &[Fault::Stopped, Fault::Paused];

/// Whom a step can be aimed at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Aim {
    Nobody,
    Device,
    /// A device's first tab, which has the device's name, or a further one that is open.
    Tab,
    /// A tab other than a device's first.
    FurtherTab,
    DeviceAndService,
    Service,
    /// One copy of a service that is a program.
    Replica,
    /// A copy of one service, and a copy of another that it may connect to.
    Link,
}

/// When a step makes sense, and what it changes.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub aim: Aim,
    /// How often it is drawn, unless the config says otherwise.
    pub weight: u16,
    /// Its target must have this, which it then ends.
    pub undoes: Option<Fault>,
    /// Its target must have none of these.
    pub unless: &'static [Fault],
    pub begins: Option<Fault>,
    /// It also ends these, if they hold.
    pub replaces: &'static [Fault],
    /// Unless it has a weight of its own, it is drawn only for what is `durable`.
    pub needs_durable: bool,
    /// Unless it has a weight of its own, it is off where one of these is.
    pub off_with: &'static [Action],
    /// It starts a program, which may rightly give up if the services before it are away.
    pub needs_backends: bool,
    /// It breaks something, and so is turned on in only some runs.
    pub is_fault: bool,
    /// What it sets off is worth aiming the next step into.
    pub causes_traffic: bool,
}

impl Rule {
    pub const fn on(aim: Aim, weight: u16) -> Self {
        Self {
            aim,
            weight,
            undoes: None,
            unless: &[],
            begins: None,
            replaces: &[],
            needs_durable: false,
            off_with: &[],
            needs_backends: false,
            is_fault: false,
            causes_traffic: false,
        }
    }

    pub const fn fault(aim: Aim, weight: u16) -> Self {
        Self { is_fault: true, ..Self::on(aim, weight) }
    }

    pub const fn causes_traffic(self) -> Self {
        Self { causes_traffic: true, ..self }
    }

    pub const fn undoes(self, fault: Fault) -> Self {
        Self { undoes: Some(fault), ..self }
    }

    pub const fn unless(self, unless: &'static [Fault]) -> Self {
        Self { unless, ..self }
    }

    pub const fn begins(self, fault: Fault) -> Self {
        Self { begins: Some(fault), ..self }
    }

    pub const fn replaces(self, replaces: &'static [Fault]) -> Self {
        Self { replaces, ..self }
    }

    pub const fn needs_durable(self) -> Self {
        Self { needs_durable: true, ..self }
    }

    pub const fn off_with(self, off_with: &'static [Action]) -> Self {
        Self { off_with, ..self }
    }

    pub const fn needs_backends(self) -> Self {
        Self { needs_backends: true, ..self }
    }
}

/// What decides the fields of a drawn step, other than its target.
#[derive(Clone, Copy, Default)]
pub(super) struct Draw {
    /// The step's place in the run, from 1.
    pub number: u32,
    pub bits: u64,
    /// How long a wait would be here.
    pub wait_ms: u32,
}

impl Draw {
    pub fn either<T>(self, one: T, other: T) -> T {
        if self.bits >> 63 == 0 { one } else { other }
    }
}
