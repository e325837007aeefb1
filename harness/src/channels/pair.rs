//! Two peer connections with the test as their signaling channel, and the waits that cases are made of.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::engine::BuiltNetwork;
use crate::engine::PooledEngine;
use crate::engine::{CandidateStyle, Signaling};
use crate::engine::{Capability, EngineCommand, EngineEvent, Payload, Pc, Settings};
use crate::journal::{Blame, Verdict};
use crate::lab::{Lab, ProcessGroup};
use crate::net::Wire;

pub(super) const OFFERER: usize = 0;
pub(super) const ANSWERER: usize = 1;
pub(super) const BOTH: [usize; 2] = [OFFERER, ANSWERER];

pub(super) const ROLES: [&str; 2] = [crate::engine::ROLES[OFFERER], crate::engine::ROLES[ANSWERER]];

/// Long enough for several retransmissions with their back-off.
pub(super) const PATIENCE: Duration = Duration::from_secs(40);

/// What one connection has reported.
#[derive(Default)]
pub(super) struct ConnectionEnd {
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
    pub built: &'a BuiltNetwork,
    pub ends: [ConnectionEnd; 2],
    /// An engine's refusal is a result, and not yet a failure.
    pub errors_expected: bool,
    group: &'a mut ProcessGroup<EngineEvent>,
    engines: [PooledEngine; 2],
    pcs: [Pc; 2],
}

impl<'a> Pair<'a> {
    /// `serial` numbers the cells of one lab.
    pub async fn create(
        lab: &'a Lab,
        built: &'a BuiltNetwork,
        group: &'a mut ProcessGroup<EngineEvent>,
        engines: [PooledEngine; 2],
        serial: Pc,
    ) -> Pair<'a> {
        let shares_host = engines[OFFERER].member == engines[ANSWERER].member;
        let mut pair = Self {
            lab,
            built,
            ends: Default::default(),
            errors_expected: false,
            group,
            engines,
            pcs: [serial * 2 + 1, serial * 2 + 2],
        };
        for side in BOTH {
            let (address, ice_servers) =
                (built.hosts[if shares_host { 0 } else { side }].address(), built.ice_servers[side].clone());
            pair.ends[side].signaling.loopback_only = lab.is_portable();
            pair.order(side, |pc| EngineCommand::Create { pc, address, ice_servers, video_codec: None }).await;
        }
        pair
    }

    pub fn name(&self, side: usize) -> String {
        format!("the {} ({})", ROLES[side], self.engines[side].engine.name)
    }

    pub fn can(&self, side: usize, capability: Capability) -> bool {
        self.engines[side].capabilities.contains(&capability)
    }

    /// Ends the cell as `unsupported` unless `side` has the capability.
    pub fn require(&self, side: usize, capability: Capability) -> Result<()> {
        self.engines[side].require(&self.name(side), capability)
    }

    pub fn wire(&self) -> Result<&'a Wire> {
        self.lab.require_namespaces("breaking a path")?;
        Ok(self.built.wire.as_ref().expect("a lab with namespaces has a wire"))
    }

    pub fn set_style(&mut self, style: CandidateStyle) {
        self.ends.iter_mut().for_each(|end| end.signaling.style = style);
    }

    pub async fn order(&mut self, side: usize, command: impl FnOnce(Pc) -> EngineCommand) {
        self.engines[side].order(self.lab, self.group, command(self.pcs[side])).await;
    }

    pub async fn make_channel(&mut self, side: usize, label: &str, settings: Settings, negotiated: Option<u16>) {
        self.order(side, |pc| EngineCommand::Channel {
            pc,
            label: label.into(),
            settings,
            negotiated,
            first_message: None,
        })
        .await;
    }

    pub async fn send(&mut self, side: usize, label: &str, payload: Payload) {
        self.order(side, |pc| EngineCommand::Send { pc, label: label.into(), payload }).await;
    }

    /// Takes in events and passes signals on, for at most `limit`. Returns whether `done` became true.
    pub async fn run(&mut self, limit: Duration, done: impl Fn(&[ConnectionEnd; 2]) -> bool) -> Result<bool> {
        let (end, members) = (self.lab.clock().now() + limit, self.engines.each_ref().map(|engine| engine.member));
        loop {
            for event in members.map(|member| self.group.take_events(member)).concat() {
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
            if let Some(side) = members.iter().position(|member| self.group.exit(*member).is_some()) {
                return Err(broke(side, "no-crash", self.group.describe_exit(members[side])));
            }
            let left = end.saturating_sub(self.lab.clock().now());
            if left.is_zero() || !self.group.listen(left, |group| group.has_news_of(&members)).await? {
                return Ok(false);
            }
        }
    }

    fn take_in(&mut self, side: usize, event: EngineEvent) -> Result<()> {
        let end = &mut self.ends[side];
        match event {
            EngineEvent::Description { kind, sdp, .. } => end.signaling.on_description(kind, sdp),
            EngineEvent::Candidate { candidate, .. } => end.signaling.on_candidate(candidate),
            EngineEvent::Ice { state, .. } => end.ice = state,
            EngineEvent::State { state, .. } => end.states.push(state),
            EngineEvent::Open { label, settings, .. } => _ = end.open.insert(label, settings),
            EngineEvent::Message { label, payload, .. } => end.inbox.entry(label).or_default().push_back(payload),
            EngineEvent::Closed { label, .. } => end.closed.push(label),
            EngineEvent::Path { local, remote, .. } => end.path = Some((local, remote)),
            EngineEvent::Error { message, .. } if self.errors_expected => end.errors.push_back(message),
            EngineEvent::Error { message, .. } => {
                let reason = format!("stopped at {}: {} reported an error: {message}", self.layer(), self.name(side));
                return Err(broke(side, "no-error", reason));
            }
            EngineEvent::Hello { .. } | EngineEvent::Frame { .. } | EngineEvent::Sound { .. } => {}
        }
        if self.lab.is_portable() && self.ends[side].signaling.has_nothing_to_offer() {
            self.lab.require_namespaces(&format!("{}, which gathers nothing on loopback,", self.name(side)))?;
        }
        Ok(())
    }

    /// The lowest layer that is not up at both ends.
    fn layer(&self) -> &'static str {
        let both = |is_up: fn(&ConnectionEnd) -> bool| self.ends.iter().all(is_up);
        match () {
            () if !both(|end| end.signaling.described) => "signaling",
            () if !both(|end| ["connected", "completed"].contains(&end.ice.as_str()) || end.is_connected()) => "ICE",
            () if self.ends.iter().any(|end| end.states.last().is_some_and(|state| state == "failed")) => "DTLS",
            () if both(|end| !end.is_connected()) => "DTLS",
            // Some stacks say `connected` only once SCTP is up.
            () if !both(ConnectionEnd::is_connected) => "DTLS or SCTP",
            () if !both(|end| !end.open.is_empty()) => "SCTP",
            () => "data",
        }
    }

    pub async fn until(&mut self, what: &str, done: impl Fn(&[ConnectionEnd; 2]) -> bool) -> Result<()> {
        if self.run(PATIENCE, done).await? {
            return Ok(());
        }
        let describe = |side: usize| {
            let ConnectionEnd { ice, states, open, .. } = &self.ends[side];
            format!(
                "{} has ICE {ice:?}, state {:?} and {} open channel(s)",
                self.name(side),
                states.last().map_or("new", String::as_str),
                open.len()
            )
        };
        let clock = if self.lab.clock().is_shared() { ". The wait was on the shared clock" } else { "" };
        let reason = format!(
            "stopped at {}: waited {} s for {what}; {}; {}{clock}",
            self.layer(),
            PATIENCE.as_secs(),
            describe(OFFERER),
            describe(ANSWERER)
        );
        let failure = Verdict::Fail.because(reason);
        Err(if self.layer() == "data" { failure } else { failure.blame(&ROLES.map(|role| (role, "connects"))) })
    }

    pub async fn until_open(&mut self, label: &str) -> Result<()> {
        let has_closed = |end: &ConnectionEnd| end.closed.iter().any(|closed| closed == label);
        let is_over = |ends: &[ConnectionEnd; 2]| {
            ends.iter().all(|end| end.open.contains_key(label)) || ends.iter().any(has_closed)
        };
        self.until(&format!("channel {label:?} to open at both ends"), is_over).await?;
        match self.ends.iter().position(has_closed) {
            Some(side) => {
                let (layer, name) = (self.layer(), self.name(side));
                let reason = format!("stopped at {layer}: {name} closed {label:?} before it opened at both ends");
                Err(Verdict::Fail.because(reason).blame(&ROLES.map(|role| (role, "opens-channels"))))
            }
            None => Ok(()),
        }
    }

    /// Waits for the next message that `side` gets on `label`, which must be `expected`.
    pub async fn expect(&mut self, side: usize, label: &str, expected: &Payload) -> Result<()> {
        let what = format!("{} to reach {} on {label:?}", describe(expected), self.name(side));
        let suspects = [(ROLES[1 - side], "sends"), (ROLES[side], "receives")];
        self.until(&what, |ends| ends[side].count(label) > 0).await.blame(&suspects)?;
        let got = self.ends[side].inbox.get_mut(label).and_then(VecDeque::pop_front).expect("waited for above");
        let wrong = || Verdict::Fail.because(format!("stopped at data: expected {what}, but {} came", describe(&got)));
        ensure!(got == *expected, wrong().blame(&suspects));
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
        self.order(side, |pc| EngineCommand::Path { pc }).await;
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
                let silence = format!("stopped at ICE: {} never told of a selected pair", self.name(side));
                ensure!(self.lab.clock().now() < end, broke(side, "connects", silence));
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
        for (end, role) in self.ends.iter().zip(ROLES) {
            journal.save(&format!("{role}.sdp"), end.signaling.descriptions.join("\r\n").as_bytes())?;
            let facts = json!({ "candidates": end.signaling.candidates, "selected_pair": end.path, "ice": end.ice, "states": end.states });
            journal.save(&format!("{role}-ice.json"), format!("{facts:#}").as_bytes())?;
        }
        self.built.wire.as_ref().map_or(Ok(()), |wire| journal.save("capture.pcap", &wire.capture()))
    }

    pub async fn close(mut self) {
        for side in BOTH {
            self.order(side, |pc| EngineCommand::Close { pc }).await;
        }
    }
}

impl ConnectionEnd {
    pub fn is_connected(&self) -> bool {
        self.states.last().is_some_and(|state| state == "connected")
    }

    /// The messages that wait on `label`.
    pub fn count(&self, label: &str) -> usize {
        self.inbox.get(label).map_or(0, VecDeque::len)
    }
}

/// The failure of a promise that only `side` can have broken.
pub(super) fn broke(side: usize, promise: &str, reason: String) -> anyhow::Error {
    Verdict::Fail.because(reason).blame(&[(ROLES[side], promise)])
}

pub(super) fn describe(payload: &Payload) -> String {
    match payload {
        Payload::Text(text) => {
            format!("a text of {} bytes ({:?})", text.len(), text.chars().take(16).collect::<String>())
        }
        Payload::Base64(text) => format!("a binary message of {} bytes", text.trim_end_matches('=').len() * 3 / 4),
    }
}
