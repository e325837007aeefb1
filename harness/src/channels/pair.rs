//! Two peer connections with the test as their signaling channel, and the waits that cases are made of.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::engines::Running;
use super::networks::Ground;
use super::signaling::{Signaling, Style};
use crate::engine::{Capability, Command, Event, Payload, Pc, Settings};
use crate::journal::{Verdict, excerpt, fail, require};
use crate::lab::{Lab, Troupe, Wire};

pub(super) const OFFERER: usize = 0;
pub(super) const ANSWERER: usize = 1;
pub(super) const BOTH: [usize; 2] = [OFFERER, ANSWERER];

/// Long enough for several retransmissions with their back-off.
pub(super) const PATIENCE: Duration = Duration::from_secs(40);

/// What one connection has reported.
#[derive(Default)]
pub(super) struct End {
    pub ice: String,
    /// Every state so far.
    pub states: Vec<String>,
    pub open: BTreeMap<String, Option<Settings>>,
    pub closed: Vec<String>,
    pub inbox: BTreeMap<String, VecDeque<Payload>>,
    pub errors: VecDeque<String>,
    pub path: Option<(String, String)>,
    pub signaling: Signaling,
}

pub(super) struct Pair<'a> {
    pub lab: &'a Lab,
    pub ground: &'a Ground,
    pub ends: [End; 2],
    /// An engine's refusal is a result, and not yet a failure.
    pub errors_expected: bool,
    troupe: &'a mut Troupe<Event>,
    engines: [Running; 2],
    pcs: [Pc; 2],
}

impl<'a> Pair<'a> {
    /// `serial` numbers the cells of one lab.
    pub async fn create(
        lab: &'a Lab,
        ground: &'a Ground,
        troupe: &'a mut Troupe<Event>,
        engines: [Running; 2],
        serial: Pc,
    ) -> Pair<'a> {
        let shares_host = engines[OFFERER].member == engines[ANSWERER].member;
        let mut pair = Self {
            lab,
            ground,
            ends: Default::default(),
            errors_expected: false,
            troupe,
            engines,
            pcs: [serial * 2 + 1, serial * 2 + 2],
        };
        for side in BOTH {
            let (address, ice_servers) =
                (ground.hosts[if shares_host { 0 } else { side }].address(), ground.ice_servers[side].clone());
            pair.ends[side].signaling.loopback_only = lab.is_portable();
            pair.order(side, |pc| Command::Create { pc, address, ice_servers }).await;
        }
        pair
    }

    pub fn name(&self, side: usize) -> String {
        format!("the {} ({})", ["offerer", "answerer"][side], self.engines[side].engine.name)
    }

    pub fn can(&self, side: usize, capability: Capability) -> bool {
        self.engines[side].capabilities.contains(&capability)
    }

    /// Ends the cell as `unsupported` unless `side` has the capability.
    pub fn require(&self, side: usize, capability: Capability) -> Result<()> {
        ensure!(
            self.can(side, capability),
            Verdict::Unsupported.because(format!("{} lacks {}", self.name(side), json!(capability)))
        );
        Ok(())
    }

    pub fn wire(&self) -> Result<&'a Wire> {
        self.lab.require_namespaces("breaking a path")?;
        Ok(self.ground.wire.as_ref().expect("a lab with namespaces has a wire"))
    }

    pub fn set_style(&mut self, style: Style) {
        self.ends.iter_mut().for_each(|end| end.signaling.style = style);
    }

    pub async fn order(&mut self, side: usize, command: impl FnOnce(Pc) -> Command) {
        let (member, line) = (
            self.engines[side].member,
            serde_json::to_string(&command(self.pcs[side])).expect("commands are plain data"),
        );
        self.lab.note(self.troupe.name(member), format!("< {}", excerpt(&line, 1500)));
        self.lab.clock().stir();
        self.troupe.tell(member, &line).await;
    }

    pub async fn make_channel(&mut self, side: usize, label: &str, settings: Settings, negotiated: Option<u16>) {
        self.order(side, |pc| Command::Channel { pc, label: label.into(), settings, negotiated, first_message: None })
            .await;
    }

    pub async fn send(&mut self, side: usize, label: &str, payload: Payload) {
        self.order(side, |pc| Command::Send { pc, label: label.into(), payload }).await;
    }

    /// Takes in events and passes signals on, for at most `limit`. Returns whether `done` became true.
    pub async fn run(&mut self, limit: Duration, done: impl Fn(&[End; 2]) -> bool) -> Result<bool> {
        let (end, members) = (self.lab.clock().now() + limit, self.engines.each_ref().map(|engine| engine.member));
        loop {
            for event in members.map(|member| self.troupe.take_events(member)).concat() {
                // Anything else is from a connection of an earlier cell.
                if let Some(side) = self.pcs.iter().position(|pc| Some(*pc) == event.pc()) {
                    self.take_in(side, event)?;
                }
            }
            for side in BOTH {
                for command in self.ends[side].signaling.outgoing(self.pcs[1 - side]) {
                    self.order(1 - side, |_| command).await;
                }
            }
            if done(&self.ends) {
                return Ok(true);
            }
            if let Some(dead) = members.into_iter().find(|member| self.troupe.exit(*member).is_some()) {
                fail!("{}", self.troupe.obituary(dead));
            }
            let has_news = |troupe: &Troupe<Event>| {
                members.iter().any(|member| !troupe.events(*member).is_empty() || troupe.exit(*member).is_some())
            };
            let left = end.saturating_sub(self.lab.clock().now());
            if left.is_zero() || !self.troupe.listen(left, has_news).await? {
                return Ok(false);
            }
        }
    }

    fn take_in(&mut self, side: usize, event: Event) -> Result<()> {
        let end = &mut self.ends[side];
        match event {
            Event::Description { kind, sdp, .. } => end.signaling.on_description(kind, sdp),
            Event::Candidate { candidate, .. } => end.signaling.on_candidate(candidate),
            Event::Ice { state, .. } => end.ice = state,
            Event::State { state, .. } => end.states.push(state),
            Event::Open { label, settings, .. } => _ = end.open.insert(label, settings),
            Event::Message { label, payload, .. } => end.inbox.entry(label).or_default().push_back(payload),
            Event::Closed { label, .. } => end.closed.push(label),
            Event::Path { local, remote, .. } => end.path = Some((local, remote)),
            Event::Error { message, .. } if self.errors_expected => end.errors.push_back(message),
            Event::Error { message, .. } => {
                fail!("stopped at {}: {} reported an error: {message}", self.layer(), self.name(side))
            }
            Event::Hello { .. } => {}
        }
        if self.lab.is_portable() && self.ends[side].signaling.has_nothing_to_offer() {
            self.lab.require_namespaces(&format!("{}, which gathers nothing on loopback,", self.name(side)))?;
        }
        Ok(())
    }

    /// The lowest layer that is not up at both ends.
    fn layer(&self) -> &'static str {
        let both = |is_up: fn(&End) -> bool| self.ends.iter().all(is_up);
        match () {
            () if !both(|end| end.signaling.described) => "signaling",
            () if !both(|end| ["connected", "completed"].contains(&end.ice.as_str()) || end.is_connected()) => "ICE",
            () if self.ends.iter().any(|end| end.states.last().is_some_and(|state| state == "failed")) => "DTLS",
            () if both(|end| !end.is_connected()) => "DTLS",
            // Some stacks say `connected` only once SCTP is up.
            () if !both(End::is_connected) => "DTLS or SCTP",
            () if !both(|end| !end.open.is_empty()) => "SCTP",
            () => "data",
        }
    }

    pub async fn until(&mut self, what: &str, done: impl Fn(&[End; 2]) -> bool) -> Result<()> {
        if self.run(PATIENCE, done).await? {
            return Ok(());
        }
        let describe = |side: usize| {
            let End { ice, states, open, .. } = &self.ends[side];
            format!(
                "{} has ICE {ice:?}, state {:?} and {} open channel(s)",
                self.name(side),
                states.last().map_or("new", String::as_str),
                open.len()
            )
        };
        let clock = if self.lab.clock().is_shared() { ". The wait was on the shared clock" } else { "" };
        fail!(
            "stopped at {}: waited {} s for {what}; {}; {}{clock}",
            self.layer(),
            PATIENCE.as_secs(),
            describe(OFFERER),
            describe(ANSWERER)
        )
    }

    pub async fn until_open(&mut self, label: &str) -> Result<()> {
        let has_closed = |end: &End| end.closed.iter().any(|closed| closed == label);
        let is_over =
            |ends: &[End; 2]| ends.iter().all(|end| end.open.contains_key(label)) || ends.iter().any(has_closed);
        self.until(&format!("channel {label:?} to open at both ends"), is_over).await?;
        match self.ends.iter().position(has_closed) {
            Some(side) => {
                fail!("stopped at {}: {} closed {label:?} before it opened at both ends", self.layer(), self.name(side))
            }
            None => Ok(()),
        }
    }

    /// Waits for the next message that `side` gets on `label`, which must be `expected`.
    pub async fn expect(&mut self, side: usize, label: &str, expected: &Payload) -> Result<()> {
        let what = format!("{} to reach {} on {label:?}", describe(expected), self.name(side));
        self.until(&what, |ends| ends[side].count(label) > 0).await?;
        let got = self.ends[side].inbox.get_mut(label).and_then(VecDeque::pop_front).expect("waited for above");
        require!(got == *expected, "stopped at data: expected {what}, but {} came", describe(&got));
        Ok(())
    }

    /// One message each way.
    pub async fn greet(&mut self, label: &str) -> Result<()> {
        let greeting = |side: usize| Payload::Text(format!("hello from {side} ☃"));
        for side in BOTH {
            self.send(side, label, greeting(side)).await;
        }
        for side in BOTH {
            self.expect(side, label, &greeting(1 - side)).await?;
        }
        Ok(())
    }

    /// Asks an engine for its selected pair. Returns whether it had one.
    async fn ask_for_path(&mut self, side: usize, limit: Duration) -> Result<bool> {
        (self.ends[side].path, self.errors_expected) = (None, true);
        self.order(side, |pc| Command::Path { pc }).await;
        self.run(limit, |ends| ends[side].path.is_some() || !ends[side].errors.is_empty()).await?;
        self.errors_expected = false;
        self.ends[side].errors.clear();
        Ok(self.ends[side].path.is_some())
    }

    /// Data may flow before a pair is nominated, and no event tells when one is.
    pub async fn learn_paths(&mut self) -> Result<()> {
        let end = self.lab.clock().now() + PATIENCE;
        for side in BOTH {
            while self.can(side, Capability::Path) && !self.ask_for_path(side, PATIENCE).await? {
                require!(
                    self.lab.clock().now() < end,
                    "stopped at ICE: {} never told of a selected pair",
                    self.name(side)
                );
                self.run(Duration::from_millis(200), |_| false).await?;
            }
        }
        Ok(())
    }

    pub async fn save_evidence(&mut self) -> Result<()> {
        for side in BOTH {
            if self.can(side, Capability::Path) {
                let _ = self.ask_for_path(side, Duration::from_secs(1)).await;
            }
        }
        let journal = self.lab.journal();
        for (end, role) in self.ends.iter().zip(["offerer", "answerer"]) {
            journal.save(&format!("{role}.sdp"), end.signaling.descriptions.join("\r\n").as_bytes())?;
            let facts = json!({ "candidates": end.signaling.candidates, "selected_pair": end.path, "ice": end.ice, "states": end.states });
            journal.save(&format!("{role}-ice.json"), format!("{facts:#}").as_bytes())?;
        }
        self.ground.wire.as_ref().map_or(Ok(()), |wire| journal.save("capture.pcap", &wire.capture()))
    }

    pub async fn close(mut self) {
        for side in BOTH {
            self.order(side, |pc| Command::Close { pc }).await;
        }
    }
}

impl End {
    pub fn is_connected(&self) -> bool {
        self.states.last().is_some_and(|state| state == "connected")
    }

    /// The messages that wait on `label`.
    pub fn count(&self, label: &str) -> usize {
        self.inbox.get(label).map_or(0, VecDeque::len)
    }
}

pub(super) fn describe(payload: &Payload) -> String {
    match payload {
        Payload::Text(text) => {
            format!("a text of {} bytes ({:?})", text.len(), text.chars().take(16).collect::<String>())
        }
        Payload::Base64(text) => format!("a binary message of {} bytes", text.trim_end_matches('=').len() * 3 / 4),
    }
}
