//! The table of actions: each kind of step, when it makes sense, and its line in a story. Pure.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::rule::Aim::{self, Device, Link, Nobody, Replica, Service};
use super::rule::Fault::*;
use super::rule::{AWAY, Draw, Rule, UNSEEN};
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
                first.filter(|_| self.rule().aim == Aim::Device)
            }
        }
    };
}

actions! {
    draw;
    /// One user action. `step` is its number for the hook, and picks its random stream.
    Act(device) { step: u32 = draw.number }
        Rule::on(Device, 30).unless(UNSEEN), format!("{device} acts (step {step})");
    /// Time passes.
    Wait() { ms: u32 = (draw.bits % 80 + 1) as u32 * 100 }
        Rule::on(Nobody, 6), format!("{} s pass", f64::from(*ms) / 1000.0);
    /// The window is minimised.
    Hide(device) {} Rule::on(Device, 4).unless(UNSEEN).begins(Hidden), format!("{device} is hidden");
    /// The window is restored.
    Show(device) {} Rule::on(Device, 5).undoes(Hidden), format!("{device} is shown");
    /// The page is hidden and gets `pagehide`, but lives on.
    Pagehide(device) {} Rule::on(Device, 2).unless(UNSEEN).begins(Hidden), format!("{device} is hidden and gets pagehide");
    /// A hidden page is frozen.
    Freeze(device) {} Rule::on(Device, 3).undoes(Hidden).begins(Frozen), format!("{device} is frozen");
    /// A frozen page runs again, still hidden.
    Resume(device) {} Rule::on(Device, 4).undoes(Frozen).begins(Hidden), format!("{device} resumes");
    /// The device loses its network.
    Offline(device) { sockets: Sockets = draw.either(Sockets::Cut, Sockets::HalfOpen) }
        Rule::on(Device, 2).unless(&[Offline]).begins(Offline),
        format!("{device} goes offline, and its sockets are {}", sockets.fate());
    /// The network returns.
    Online(device) {} Rule::on(Device, 3).undoes(Offline), format!("{device} comes back online");
    /// No device can reach the service.
    Down(service) {} Rule::on(Service, 1).unless(&[Down]).begins(Down), format!("{service} becomes unreachable");
    /// The service can be reached again.
    Up(service) {} Rule::on(Service, 2).undoes(Down), format!("{service} is reachable again");
    /// The open connections go silent for good.
    HalfOpen(device) {} Rule::on(Device, 2).unless(&[Closed, Offline]), format!("{device}'s sockets go half-open");
    /// One direction of the open connections goes silent for good.
    OneWay(device) { dropped: Direction = draw.either(Direction::Up, Direction::Down) }
        Rule::on(Device, 1).unless(&[Closed, Offline]),
        format!("{device}'s sockets drop what {}", if *dropped == Direction::Up { "it sends" } else { "is sent to it" });
    /// The open connections are reset.
    Cut(device) {} Rule::on(Device, 1).unless(&[Closed, Offline]), format!("{device}'s sockets are cut");
    /// The tab is closed.
    Close(device) {} Rule::on(Device, 1).unless(&[Closed]).replaces(UNSEEN).begins(Closed), format!("{device} is closed");
    /// The renderer is killed.
    Crash(device) {} Rule::on(Device, 1).unless(&[Closed]).replaces(UNSEEN).begins(Closed), format!("{device} crashes");
    /// The app is opened in a new tab.
    Open(device) {} Rule::on(Device, 3).undoes(Closed), format!("{device} is opened");
    /// The page is reloaded.
    Reload(device) {} Rule::on(Device, 1).unless(UNSEEN), format!("{device} is reloaded");
    /// The service's process is ended and started again.
    Restart(service) {} Rule::on(Replica, 1).unless(&[Down, Stopped, Paused]).needs_durable().needs_backends(),
        format!("{service} is restarted");
    /// The service is ended by SIGTERM, and stays away. Its files stay.
    Stop(service) {} Rule::on(Replica, 1).unless(AWAY).begins(Stopped).needs_durable(), format!("{service} is stopped");
    /// Likewise, by SIGKILL.
    Kill(service) {} Rule::on(Replica, 1).unless(AWAY).begins(Stopped).needs_durable(), format!("{service} is killed");
    /// The service is started again.
    Start(service) {} Rule::on(Replica, 8).undoes(Stopped).needs_backends(), format!("{service} is started");
    /// The service's processes stop where they are.
    Pause(service) {} Rule::on(Replica, 1).unless(AWAY).begins(Paused).off_with(&[Action::Down]), format!("{service} is paused");
    /// They go on.
    Unpause(service) {} Rule::on(Replica, 6).undoes(Paused), format!("{service} goes on");
    /// The connections from one service to another break, and new ones fail.
    Sever(from, to) { #[serde(default)] sockets: Sockets = draw.either(Sockets::Cut, Sockets::HalfOpen) }
        Rule::on(Link, 2).unless(&[Severed]).begins(Severed).needs_durable(),
        format!("{from} loses {to}, and their sockets are {}", sockets.fate());
    /// New connections from the one to the other work again.
    Mend(from, to) {} Rule::on(Link, 6).undoes(Severed), format!("{from} can reach {to} again");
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
