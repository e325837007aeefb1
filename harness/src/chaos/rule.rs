//! What a row of the table of actions can say about a step. Pure.

/// A fault that lasts until another step undoes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Fault {
    Hidden,
    Frozen,
    Closed,
    Offline,
    Down,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

/// The faults under which a page is not in front of its user.
pub(super) const UNSEEN: &[Fault] = &[Fault::Hidden, Fault::Frozen, Fault::Closed];

/// Whom a step can be aimed at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Aim {
    Nobody,
    Device,
    Service,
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
}

impl Rule {
    pub const fn on(aim: Aim, weight: u16) -> Self {
        Self { aim, weight, undoes: None, unless: &[], begins: None, replaces: &[] }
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
}

/// What decides the fields of a drawn step, other than its target.
#[derive(Clone, Copy, Default)]
pub(super) struct Draw {
    /// The step's place in the run, from 1.
    pub number: u32,
    pub bits: u64,
}

impl Draw {
    pub fn either<T>(self, one: T, other: T) -> T {
        if self.bits >> 63 == 0 { one } else { other }
    }
}
