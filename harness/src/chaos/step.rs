//! The steps of a chaos run, and which of them make sense when. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::lab::Direction;

/// One thing that happens. `docs/chaos.md` says what each does to a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
#[allow(missing_docs, reason = "the fields name the target")]
pub enum Step {
    /// One user action. `step` is its number for the hook, and picks its random stream.
    Act { device: String, step: u32 },
    /// Time passes.
    Wait { ms: u32 },
    /// The window is minimised.
    Hide { device: String },
    /// The window is restored.
    Show { device: String },
    /// The page is hidden and gets `pagehide`, but lives on.
    Pagehide { device: String },
    /// A hidden page is frozen.
    Freeze { device: String },
    /// A frozen page runs again, still hidden.
    Resume { device: String },
    /// The device loses its network.
    Offline { device: String, sockets: Sockets },
    /// The network returns.
    Online { device: String },
    /// No device can reach the service.
    Down { service: String },
    /// The service can be reached again.
    Up { service: String },
    /// The open connections go silent for good.
    HalfOpen { device: String },
    /// One direction of the open connections goes silent for good.
    OneWay { device: String, dropped: Direction },
    /// The open connections are reset.
    Cut { device: String },
    /// The tab is closed.
    Close { device: String },
    /// The renderer is killed.
    Crash { device: String },
    /// The app is opened in a new tab.
    Open { device: String },
    /// The page is reloaded.
    Reload { device: String },
    /// The service's process is ended and started again.
    Restart { service: String },
}

/// What going offline does to the connections that are open.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sockets {
    /// They are reset.
    Cut,
    /// They go silent.
    HalfOpen,
}

impl Step {
    /// The device that the step is aimed at, if any.
    pub fn device(&self) -> Option<&str> {
        use Step::*;
        match self {
            Act { device, .. }
            | Hide { device }
            | Show { device }
            | Pagehide { device }
            | Freeze { device }
            | Resume { device } => Some(device),
            Offline { device, .. }
            | Online { device }
            | HalfOpen { device }
            | OneWay { device, .. }
            | Cut { device } => Some(device),
            Close { device } | Crash { device } | Open { device } | Reload { device } => Some(device),
            Wait { .. } | Down { .. } | Up { .. } | Restart { .. } => None,
        }
    }

    /// The service that the step is aimed at, if any.
    pub(super) fn service(&self) -> Option<&str> {
        match self {
            Self::Down { service } | Self::Up { service } | Self::Restart { service } => Some(service),
            _ => None,
        }
    }
}

/// One line of a story.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let predicate = match self {
            Self::Wait { ms } => return write!(f, "{} s pass", f64::from(*ms) / 1000.0),
            Self::Act { device, step } => return write!(f, "{device} acts (step {step})"),
            Self::Hide { .. } => " is hidden",
            Self::Show { .. } => " is shown",
            Self::Pagehide { .. } => " is hidden and gets pagehide",
            Self::Freeze { .. } => " is frozen",
            Self::Resume { .. } => " resumes",
            Self::Offline { sockets: Sockets::Cut, .. } => " goes offline, and its sockets are cut",
            Self::Offline { .. } => " goes offline, and its sockets are left half-open",
            Self::Online { .. } => " comes back online",
            Self::Down { .. } => " becomes unreachable",
            Self::Up { .. } => " is reachable again",
            Self::HalfOpen { .. } => "'s sockets go half-open",
            Self::OneWay { dropped: Direction::Up, .. } => "'s sockets drop what it sends",
            Self::OneWay { .. } => "'s sockets drop what is sent to it",
            Self::Cut { .. } => "'s sockets are cut",
            Self::Close { .. } => " is closed",
            Self::Crash { .. } => " crashes",
            Self::Open { .. } => " is opened",
            Self::Reload { .. } => " is reloaded",
            Self::Restart { .. } => " is restarted",
        };
        write!(f, "{}{predicate}", self.device().or(self.service()).unwrap_or_default())
    }
}

/// Whom steps can be aimed at.
#[derive(Clone, Debug, Default)]
pub struct Cast {
    /// The devices.
    pub devices: Vec<String>,
    /// The services that may go down or be restarted.
    pub services: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Page {
    Visible,
    Hidden,
    Frozen,
    Closed,
}

/// The faults that are in force.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Situation {
    pages: BTreeMap<String, Page>,
    offline: BTreeSet<String>,
    services_up: BTreeMap<String, bool>,
}

impl Situation {
    pub fn calm(cast: &Cast) -> Self {
        let pages = cast.devices.iter().map(|device| (device.clone(), Page::Visible)).collect();
        Self {
            pages,
            offline: BTreeSet::new(),
            services_up: cast.services.iter().map(|service| (service.clone(), true)).collect(),
        }
    }

    pub fn allows(&self, step: &Step) -> bool {
        use Page::*;
        let page = step.device().and_then(|device| self.pages.get(device)).copied();
        let is_up = step.service().and_then(|service| self.services_up.get(service)).copied();
        let is_offline = step.device().is_some_and(|device| self.offline.contains(device));
        match step {
            Step::Wait { .. } => true,
            Step::Act { .. } | Step::Hide { .. } | Step::Pagehide { .. } | Step::Reload { .. } => page == Some(Visible),
            Step::Show { .. } | Step::Freeze { .. } => page == Some(Hidden),
            Step::Resume { .. } => page == Some(Frozen),
            Step::Open { .. } => page == Some(Closed),
            Step::Close { .. } | Step::Crash { .. } => page.is_some_and(|page| page != Closed),
            Step::HalfOpen { .. } | Step::OneWay { .. } | Step::Cut { .. } => {
                page.is_some_and(|page| page != Closed) && !is_offline
            }
            Step::Offline { .. } => page.is_some() && !is_offline,
            Step::Online { .. } => is_offline,
            Step::Down { .. } | Step::Restart { .. } => is_up == Some(true),
            Step::Up { .. } => is_up == Some(false),
        }
    }

    /// Takes `step` if it makes sense now, and says whether it did.
    pub fn take(&mut self, step: &Step) -> bool {
        if !self.allows(step) {
            return false;
        }
        let name = step.device().or(step.service()).unwrap_or_default().to_owned();
        match step {
            Step::Hide { .. } | Step::Pagehide { .. } | Step::Resume { .. } => {
                _ = self.pages.insert(name, Page::Hidden);
            }
            Step::Show { .. } | Step::Open { .. } => _ = self.pages.insert(name, Page::Visible),
            Step::Freeze { .. } => _ = self.pages.insert(name, Page::Frozen),
            Step::Close { .. } | Step::Crash { .. } => _ = self.pages.insert(name, Page::Closed),
            Step::Offline { .. } => _ = self.offline.insert(name),
            Step::Online { .. } => _ = self.offline.remove(&name),
            Step::Down { .. } | Step::Up { .. } => _ = self.services_up.insert(name, matches!(step, Step::Up { .. })),
            _ => {}
        }
        true
    }

    /// Each fault that lasts until it is undone, with whom it is on.
    pub fn faults(&self) -> BTreeSet<(String, &'static str)> {
        let pages = self.pages.iter().filter_map(|(device, page)| match page {
            Page::Visible => None,
            Page::Hidden => Some((device, "hidden")),
            Page::Frozen => Some((device, "frozen")),
            Page::Closed => Some((device, "closed")),
        });
        let offline = self.offline.iter().map(|device| (device, "offline"));
        let down = self.services_up.iter().filter(|(_, is_up)| !**is_up).map(|(service, _)| (service, "down"));
        pages.chain(offline).chain(down).map(|(who, fault)| (who.clone(), fault)).collect()
    }

    pub fn all_visible(&self) -> bool {
        self.pages.values().all(|page| *page == Page::Visible)
    }

    /// The steps that undo every fault: the network first, so that pages can load.
    pub fn undoing(&self) -> Vec<Step> {
        let ups = self.services_up.keys().map(|service| Step::Up { service: service.clone() });
        let for_each_device = |step: fn(String) -> Step| self.pages.keys().cloned().map(step);
        let candidates = ups
            .chain(for_each_device(|device| Step::Online { device }))
            .chain(for_each_device(|device| Step::Resume { device }))
            .chain(for_each_device(|device| Step::Show { device }))
            .chain(for_each_device(|device| Step::Open { device }));
        self.clone().sensible(candidates)
    }

    /// Those of `steps` that make sense, starting from here.
    pub fn sensible(mut self, steps: impl IntoIterator<Item = Step>) -> Vec<Step> {
        steps.into_iter().filter(|step| self.take(step)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::schedule::tests::cast;
    use super::*;

    #[test]
    fn faults_stand_until_they_are_undone() {
        let (mut situation, a) = (Situation::calm(&cast()), || "A".to_owned());
        assert!(situation.all_visible() && situation.faults().is_empty());
        let offline = Step::Offline { device: a(), sockets: Sockets::Cut };
        let steps =
            [Step::Hide { device: a() }, Step::Freeze { device: a() }, offline, Step::Down { service: "sync".into() }];
        assert!(steps.iter().all(|step| situation.take(step)));

        let faults = [("A", "frozen"), ("A", "offline"), ("sync", "down")].map(|(who, fault)| (who.to_owned(), fault));
        assert_eq!(situation.faults(), faults.into());
        assert!(!situation.all_visible());
        assert!(!steps.iter().chain([&Step::Cut { device: a() }]).any(|step| situation.allows(step)));
    }
}
