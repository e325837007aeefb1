//! Carries one end's descriptions and candidates to the other, in the style that a case asks for. Pure.

use super::protocol::{Candidate, EngineCommand, Pc, SdpKind, filter_candidates};

/// How candidates travel.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum CandidateStyle {
    /// As the engine gives them, with no end marker.
    #[default]
    AsGiven,
    /// Each on its own after the description, with no end marker.
    Trickle,
    /// Likewise, and then `null`.
    EndWithNull,
    /// Likewise, and then an empty candidate.
    EndWithEmpty,
    /// All inside the description, which waits for the end of gathering.
    Embedded,
}

#[derive(Default)]
pub(crate) struct Signaling {
    pub style: CandidateStyle,
    pub loopback_only: bool,
    /// Replaces each host address with a `.local` name that nobody answers for.
    pub obfuscate: bool,
    /// Nothing leaves while this is set.
    pub held: bool,
    pub descriptions: Vec<String>,
    pub candidates: Vec<Candidate>,
    unsent: Option<(SdpKind, String)>,
    /// Whether the other end has the description that new candidates belong to.
    pub described: bool,
    queue: Vec<Candidate>,
    gathered: bool,
    end_sent: bool,
}

impl Signaling {
    /// A new offer or answer is about to be made, so candidates must wait for it.
    pub fn renegotiate(&mut self) {
        (self.unsent, self.described, self.gathered, self.end_sent) = (None, false, false, false);
        self.queue.clear();
    }

    /// The description that is being held will never be sent. Its candidates may still be the next one's.
    pub fn withdraw(&mut self) {
        self.unsent = None;
    }

    pub fn on_description(&mut self, kind: SdpKind, sdp: String) {
        self.descriptions.push(sdp.clone());
        if self.style == CandidateStyle::AsGiven && !self.obfuscate {
            self.unsent = Some((kind, filter_candidates(&sdp, |candidate| self.admits(candidate))));
            return;
        }
        for line in sdp.lines().filter_map(|line| line.strip_prefix("a=")).filter(|line| line.starts_with("candidate:"))
        {
            self.on_candidate(Some(Candidate { candidate: line.into(), ..Candidate::default() }));
        }
        self.unsent = Some((kind, filter_candidates(&sdp, |_| false).replace("a=end-of-candidates\r\n", "")));
    }

    pub fn on_candidate(&mut self, candidate: Option<Candidate>) {
        let Some(mut candidate) = candidate.filter(|candidate| !candidate.candidate.is_empty()) else {
            self.gathered = true;
            return;
        };
        // Some stacks both trickle a candidate and list it in the description.
        let is_repeated = self.queue.iter().any(|queued| queued.candidate == candidate.candidate);
        self.candidates.push(candidate.clone());
        if is_repeated || !self.admits(&candidate) {
            return;
        }
        if self.obfuscate && candidate.candidate.contains(" typ host") {
            let name = format!(" 1f4712db-ea17-4bcf-a596-{:012}.local ", self.candidates.len());
            candidate.candidate = candidate.candidate.replacen(&format!(" {} ", candidate.address()), &name, 1);
        }
        self.queue.push(candidate);
    }

    fn admits(&self, candidate: &Candidate) -> bool {
        !self.loopback_only || candidate.is_loopback()
    }

    /// What the other end, whose connection is `pc`, can be told now.
    pub fn outgoing(&mut self, pc: Pc) -> Vec<EngineCommand> {
        let mut commands = Vec::new();
        let embeds = self.style == CandidateStyle::Embedded;
        if self.held || embeds && !self.gathered {
            return commands;
        }
        if let Some((kind, mut sdp)) = self.unsent.take() {
            if embeds {
                sdp.extend(self.queue.drain(..).map(|candidate| format!("a={}\r\n", candidate.candidate)));
                sdp += "a=end-of-candidates\r\n";
            }
            self.described = true;
            commands.push(EngineCommand::Accept { pc, kind, sdp });
        }
        if !self.described {
            return commands;
        }
        let current = |name| self.descriptions.last().and_then(|sdp| attribute(sdp, name)).map(String::from);
        let (mid, user) = (current("mid"), current("ice-ufrag"));
        // Those of an offer that was taken back would be refused, and rightly.
        self.queue.retain(|candidate| {
            candidate.username_fragment.as_ref().is_none_or(|own| own.is_empty() || user.as_ref() == Some(own))
        });
        let placed = |candidate| Some(Candidate { sdp_mid: mid.clone(), sdp_m_line_index: Some(0), ..candidate });
        commands.extend(
            self.queue.drain(..).map(|candidate| EngineCommand::Candidate { pc, candidate: placed(candidate) }),
        );
        if self.gathered && !std::mem::replace(&mut self.end_sent, true) {
            match self.style {
                CandidateStyle::EndWithNull => commands.push(EngineCommand::Candidate { pc, candidate: None }),
                CandidateStyle::EndWithEmpty => {
                    commands.push(EngineCommand::Candidate { pc, candidate: placed(Candidate::default()) })
                }
                _ => {}
            }
        }
        commands
    }

    /// Whether gathering is over, and brought nothing that may be passed on.
    pub fn has_nothing_to_offer(&self) -> bool {
        let is_in = |sdp: &String| filter_candidates(sdp, |candidate| self.admits(candidate)).contains("a=candidate:");
        self.gathered
            && !self.candidates.iter().any(|candidate| self.admits(candidate))
            && !self.descriptions.iter().any(is_in)
    }

    pub fn has_begun_gathering(&self) -> bool {
        !self.descriptions.is_empty() && (self.gathered || !self.candidates.is_empty())
    }

    /// Whether gathering is over, and all that it brought has been passed on.
    pub fn is_complete(&self) -> bool {
        self.end_sent
    }
}

/// The value of the first `a=name:` line.
pub(crate) fn attribute<'a>(sdp: &'a str, name: &str) -> Option<&'a str> {
    sdp.lines().find_map(|line| line.strip_prefix("a=")?.strip_prefix(name)?.strip_prefix(':'))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// The commands for a description with one candidate inside, one that came before it, and the end.
    fn relayed(mut signaling: Signaling) -> String {
        let host = |port| format!("candidate:1 1 udp 1 192.0.2.1 {port} typ host");
        signaling.on_candidate(Some(Candidate { candidate: host(1), ..Candidate::default() }));
        let mut commands = signaling.outgoing(1);
        signaling.on_description(SdpKind::Offer, format!("a=mid:0\r\na={}\r\n", host(2)));
        commands.extend(signaling.outgoing(1));
        signaling.on_candidate(None);
        commands.extend([signaling.outgoing(1), signaling.outgoing(1)].concat());
        let words = commands.iter().map(|command| match command {
            EngineCommand::Accept { sdp, .. } => format!("sdp+{}", sdp.matches("a=candidate").count()),
            EngineCommand::Candidate { candidate: Some(candidate), .. } => {
                format!("[{}]", candidate.address().rsplit('.').next().unwrap())
            }
            _ => "null".into(),
        });
        words.collect::<Vec<_>>().join(" ")
    }

    #[rstest]
    #[case(CandidateStyle::AsGiven, "sdp+1 [1]")]
    #[case(CandidateStyle::Trickle, "sdp+0 [1] [1]")]
    #[case(CandidateStyle::EndWithNull, "sdp+0 [1] [1] null")]
    #[case(CandidateStyle::EndWithEmpty, "sdp+0 [1] [1] []")]
    #[case(CandidateStyle::Embedded, "sdp+2")]
    fn each_style_sends_what_it_says(#[case] style: CandidateStyle, #[case] expected: &str) {
        assert_eq!(relayed(Signaling { style, ..Signaling::default() }), expected);
    }

    #[test]
    fn addresses_can_be_hidden_or_withheld() {
        assert_eq!(relayed(Signaling { obfuscate: true, ..Signaling::default() }), "sdp+0 [local] [local]");
        assert_eq!(relayed(Signaling { loopback_only: true, ..Signaling::default() }), "sdp+0");
    }
}
