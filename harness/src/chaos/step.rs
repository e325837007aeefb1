//! The table of actions: each kind of step, when it makes sense, and its line in a story. Pure.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::step_rule::Aim::{Device, DeviceAndService, FurtherTab, Link, Nobody, Replica, Service, Tab};
use super::step_rule::Fault::*;
use super::step_rule::{AWAY, Draw, Rule, UNSEEN};
use crate::config::Action;
use crate::net::Direction;

/// A row has a variant of [`Action`], the fields that name its target, and its other fields with how each is drawn.
/// Then come its rule and its line in a story.
macro_rules! actions {
    (
        $draw:ident;
        $($(#[$doc:meta])* $action:ident($($target:ident),*) { $($(#[$attribute:meta])* $field:ident: $kind:ty = $drawn:expr),* } $rule:expr, $story:expr;)*
    ) => {
        /// One thing that happens. `docs/chaos.md` says what each does.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
        #[allow(missing_docs, reason = "the fields name the target")]
        pub enum Step {
            $($(#[$doc])* $action { $($target: String,)* $($(#[$attribute])* $field: $kind,)* },)*
        }

        /// In the order of the draw, on which the steps of a seed depend.
        pub(super) const RULES: &[(Action, Rule)] = &[$((Action::$action, $rule)),*];

        impl Step {
            /// `target` has a name for each of the action's target fields.
            pub(super) fn drawn(action: Action, target: &[String], $draw: Draw) -> Self {
                let mut names = target.iter().cloned();
                match action {
                    $(Action::$action => Self::$action { $($target: names.next().unwrap_or_default(),)* $($field: $drawn,)* },)*
                }
            }

            pub(super) fn action(&self) -> Action {
                match self {
                    $(Self::$action { .. } => Action::$action,)*
                }
            }

            pub(super) fn rule(&self) -> Rule {
                match self {
                    $(Self::$action { .. } => $rule,)*
                }
            }

            pub(super) fn target(&self) -> Vec<String> {
                match self {
                    $(Self::$action { $($target,)* .. } => vec![$($target.clone()),*],)*
                }
            }
        }

        /// One line of a story.
        impl fmt::Display for Step {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$action { $($target,)* $($field,)* } => f.write_str(&$story),)*
                }
            }
        }

        impl Step {
            /// The device that the step is aimed at, if any.
            pub fn device(&self) -> Option<&str> {
                let first = match self {
                    $(Self::$action { $($target,)* .. } => None$(.or(Some($target.as_str())))*,)*
                };
                first.filter(|_| matches!(self.rule().aim, Device | Tab | FurtherTab | DeviceAndService))
            }

            pub(super) fn first_target_mut(&mut self) -> Option<&mut String> {
                match self {
                    $(Self::$action { $($target,)* .. } => None$(.or(Some($target)))*,)*
                }
            }
        }
    };
}

actions! {
    draw;
    /// One user action. `step` is its number for the hook, and picks its random stream.
    Act(device) { step: u32 = draw.number }
        Rule::on(Tab, 30).unless(UNSEEN).causes_traffic(), format!("{device} acts (step {step})");
    /// Time passes.
    Wait() { ms: u32 = draw.wait_ms } Rule::on(Nobody, 5), format!("{} s pass", f64::from(*ms) / 1000.0);
    /// The window is minimised.
    Hide(device) {} Rule::fault(Tab, 3).unless(UNSEEN).begins(Hidden), format!("{device} is hidden");
    /// The window is restored.
    Show(device) {} Rule::on(Tab, 5).undoes(Hidden), format!("{device} is shown");
    /// The page is hidden and gets `pagehide`, but lives on.
    Pagehide(device) {} Rule::fault(Tab, 1).unless(UNSEEN).begins(Hidden), format!("{device} is hidden and gets pagehide");
    /// A hidden page is frozen.
    Freeze(device) {} Rule::fault(Tab, 3).undoes(Hidden).begins(Frozen), format!("{device} is frozen");
    /// A frozen page runs again, still hidden.
    Resume(device) {} Rule::on(Tab, 5).undoes(Frozen).begins(Hidden).causes_traffic(), format!("{device} resumes");
    /// The device loses its network.
    Offline(device) { sockets: Sockets = draw.either(Sockets::Cut, Sockets::HalfOpen) }
        Rule::fault(Device, 4).unless(&[Offline]).begins(Offline),
        format!("{device} goes offline, and its sockets are {}", sockets.fate());
    /// The network returns.
    Online(device) {} Rule::on(Device, 6).undoes(Offline).causes_traffic(), format!("{device} comes back online");
    /// No device can reach the service.
    Down(service) {} Rule::fault(Service, 3).unless(&[Down]).begins(Down), format!("{service} becomes unreachable");
    /// The service can be reached again.
    Up(service) {} Rule::on(Service, 6).undoes(Down).causes_traffic(), format!("{service} is reachable again");
    /// The open connections go silent for good.
    HalfOpen(device) {} Rule::fault(Device, 3).unless(&[Closed, Offline]), format!("{device}'s sockets go half-open");
    /// One direction of the open connections goes silent for good.
    OneWay(device) { dropped: Direction = draw.either(Direction::Up, Direction::Down) }
        Rule::fault(Device, 2).unless(&[Closed, Offline]),
        format!("{device}'s sockets drop what {}", if *dropped == Direction::Up { "it sends" } else { "is sent to it" });
    /// The open connections are reset.
    Cut(device) {} Rule::fault(Device, 4).unless(&[Closed, Offline]).causes_traffic(), format!("{device}'s sockets are cut");
    /// The tab is closed.
    Close(device) {} Rule::fault(Device, 2).unless(&[Closed]).replaces(UNSEEN).begins(Closed), format!("{device} is closed");
    /// The renderer is killed.
    Crash(device) {} Rule::fault(Device, 1).unless(&[Closed]).replaces(UNSEEN).begins(Closed), format!("{device} crashes");
    /// The app is opened in a new tab.
    Open(device) {} Rule::on(Device, 6).undoes(Closed), format!("{device} is opened");
    /// The page is reloaded.
    Reload(device) {} Rule::fault(Tab, 2).unless(UNSEEN), format!("{device} is reloaded");
    /// The service's process is ended and started again.
    Restart(service) {} Rule::fault(Replica, 3).unless(&[Down, Stopped, Paused]).needs_durable().needs_backends().causes_traffic(),
        format!("{service} is restarted");
    /// The service is ended by SIGTERM, and stays away. Its files stay.
    Stop(service) {} Rule::fault(Replica, 2).unless(AWAY).begins(Stopped).needs_durable(), format!("{service} is stopped");
    /// Likewise, by SIGKILL.
    Kill(service) {} Rule::fault(Replica, 4).unless(AWAY).begins(Stopped).needs_durable(), format!("{service} is killed");
    /// The service is started again.
    Start(service) {} Rule::on(Replica, 8).undoes(Stopped).needs_backends().causes_traffic(), format!("{service} is started");
    /// The service's processes stop where they are.
    Pause(service) {} Rule::fault(Replica, 1).unless(AWAY).begins(Paused).off_with(&[Action::Down]), format!("{service} is paused");
    /// They go on.
    Unpause(service) {} Rule::on(Replica, 6).undoes(Paused), format!("{service} goes on");
    /// The connections from one service to another break, and new ones fail.
    Sever(from, to) { #[serde(default)] sockets: Sockets = draw.either(Sockets::Cut, Sockets::HalfOpen) }
        Rule::fault(Link, 8).unless(&[Severed]).begins(Severed).needs_durable(),
        format!("{from} loses {to}, and their sockets are {}", sockets.fate());
    /// New connections from the one to the other work again.
    Mend(from, to) {} Rule::on(Link, 6).undoes(Severed), format!("{from} can reach {to} again");
    /// The delay on the device's link rises.
    Slow(device) { #[serde(default = "longest_delay")] delay_ms: u32 = longest_delay() >> (draw.bits % 4) }
        Rule::fault(Device, 2).unless(&[Slow]).begins(Slow),
        format!("{device}'s link slows to {} s each way", f64::from(*delay_ms) / 1000.0);
    /// The delay is as before.
    Fast(device) {} Rule::on(Device, 4).undoes(Slow), format!("{device}'s link is fast again");
    /// The whole device stops, and its connections die without a word.
    Sleep(device) {} Rule::fault(Device, 3).begins(Asleep).off_with(&[Action::HalfOpen, Action::Freeze]),
        format!("{device} goes to sleep");
    /// It runs again, and its clock has moved on.
    Wake(device) {} Rule::on(Device, 8).undoes(Asleep), format!("{device} wakes");
    /// The device gets another address, and its connections go silent.
    Roam(device) {} Rule::fault(Device, 2).unless(&[Offline]).off_with(&[Action::HalfOpen]), format!("{device} changes networks");
    /// The device's new requests to the service are answered with an error.
    Refuse(device, service) { #[serde(default = "unavailable")] status: u16 = draw.either(502, unavailable()) }
        Rule::fault(DeviceAndService, 4).unless(&[Refused]).begins(Refused).off_with(&[Action::Down]),
        format!("{service} answers {device} with {status}");
    /// They get through again.
    Accept(device, service) {} Rule::on(DeviceAndService, 5).undoes(Refused).causes_traffic(), format!("{service} accepts {device} again");
    /// The app is opened in a further tab of the same browser.
    NewTab(device) {} Rule::on(FurtherTab, 6).unless(&[TabOpen]).begins(TabOpen), format!("{device} is opened");
    /// That tab is closed.
    CloseTab(device) {} Rule::on(FurtherTab, 1).undoes(TabOpen).replaces(UNSEEN), format!("{device} is closed");
    /// Every fault is undone, and the devices must come to agree before the run goes on.
    Checkpoint() {} Rule::on(Nobody, 2), "all is calm until the devices agree";
}

fn longest_delay() -> u32 {
    8000
}

fn unavailable() -> u16 {
    503
}

/// What losing a network does to the connections that are open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sockets {
    /// They are reset.
    #[default]
    Cut,
    /// They go silent.
    HalfOpen,
}

impl Sockets {
    fn fate(self) -> &'static str {
        if self == Self::Cut { "cut" } else { "left half-open" }
    }
}
