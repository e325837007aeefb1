//! Follows who plays whose picture and sound in a call. Pure.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::signals::Mark;

/// Pages look once a second. Media counts as flowing for this long after its last sign.
const MEMORY: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Medium {
    Picture,
    Sound,
}

/// Devices go by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Flow {
    pub sender: u8,
    pub receiver: u8,
    pub medium: Medium,
}

#[derive(Default)]
pub(super) struct CallWatch {
    /// By tab, the marks that it showed at its last look.
    shown: BTreeMap<String, Vec<Mark>>,
    /// When each flow that goes on gave its last sign.
    flowing: BTreeMap<Flow, Duration>,
}

impl Medium {
    pub fn name(self) -> &'static str {
        if self == Self::Picture { "picture" } else { "sound" }
    }
}

impl CallWatch {
    /// One look of a tab of `receiver`. Returns the flows that began.
    pub fn look(&mut self, (tab, receiver): (&str, u8), now: Duration, shown: Vec<Mark>, heard: &[u8]) -> Vec<Flow> {
        let before = self.shown.insert(tab.into(), shown.clone()).unwrap_or_default();
        let moves = |mark: &&Mark| !before.contains(mark) && before.iter().any(|old| old.sender == mark.sender);
        let pictures = shown.iter().filter(moves).map(|mark| (mark.sender, Medium::Picture));
        let signs = pictures.chain(heard.iter().map(|sender| (*sender, Medium::Sound)));
        let flows =
            signs.filter(|(sender, _)| *sender != receiver).map(|(sender, medium)| Flow { sender, receiver, medium });
        flows.filter(|flow| self.flowing.insert(*flow, now).is_none()).collect()
    }

    /// Returns the flows that have ended.
    pub fn expire(&mut self, now: Duration) -> Vec<Flow> {
        self.flowing.extract_if(.., |_, last| now > *last + MEMORY).map(|(flow, _)| flow).collect()
    }

    /// What is missing between the first `count` devices.
    pub fn missing(&self, count: u8) -> Vec<Flow> {
        let pairs = (0..count).flat_map(|receiver| (0..count).map(move |sender| (sender, receiver)));
        let all = pairs.flat_map(|(sender, receiver)| {
            [Medium::Picture, Medium::Sound].map(|medium| Flow { sender, receiver, medium })
        });
        all.filter(|flow| flow.sender != flow.receiver && !self.flowing.contains_key(flow)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What device 0 lacks of device 1 after ten looks.
    fn lack(shown: fn(u16) -> Vec<Mark>, heard: &[u8]) -> Vec<Medium> {
        let mut watch = CallWatch::default();
        for second in 0..10 {
            watch.look(("A", 0), Duration::from_secs(second.into()), shown(second), heard);
            watch.expire(Duration::from_secs(second.into()));
        }
        watch.missing(2).into_iter().filter(|flow| flow.receiver == 0).map(|flow| flow.medium).collect()
    }

    #[test]
    fn only_the_others_moving_picture_and_sound_count() {
        assert_eq!(lack(|number| vec![Mark { sender: 1, number }], &[1]), []);
        assert_eq!(lack(|number| vec![Mark { sender: 1, number: number.min(4) }], &[1]), [Medium::Picture]);
        assert_eq!(lack(|number| vec![Mark { sender: 0, number }], &[0]), [Medium::Picture, Medium::Sound]);
        assert_eq!(lack(|_| Vec::new(), &[]), [Medium::Picture, Medium::Sound]);
    }
}
