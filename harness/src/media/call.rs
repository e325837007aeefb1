//! The connections of one cell, with the test as their signaling channel, and what the browsers among them decode.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};

use super::oracle::Frame;
use crate::engine::{
    BuiltNetwork, Capability, EngineCommand, EngineEvent, MediaKind, Pc, PooledEngine, ROLES, Signaling,
};
use crate::journal::{Blame, Verdict};
use crate::lab::{Lab, ProcessGroup};
use crate::net::Wire;
use crate::signals::{Mark, Pcm, SAMPLE_RATE};

/// The ends of the connection under test. In a chain, the source then offers to the offerer's second end.
pub(super) const OFFERER: usize = 0;
pub(super) const ANSWERER: usize = 1;
const SOURCE: usize = 2;

const PATIENCE: Duration = Duration::from_secs(20);

/// What an end has decoded on one section.
#[derive(Default)]
pub(super) struct Decoded {
    pub frames: Vec<Frame>,
    pub samples: Vec<i16>,
}

/// One end of a connection. Its peer is the end whose number differs in the lowest bit.
pub(super) struct End {
    pub engine: PooledEngine,
    /// A place in [`ROLES`].
    pub role: usize,
    pub pc: Pc,
    pub signaling: Signaling,
    pub is_connected: bool,
    pub decoded: BTreeMap<usize, Decoded>,
}

pub(super) struct Call<'a> {
    pub lab: &'a Lab,
    pub built: &'a BuiltNetwork,
    pub ends: Vec<End>,
    /// The end that makes the signals.
    pub source: usize,
    pub sections: Vec<MediaKind>,
    /// How many of the ends their engines know of.
    pub created: usize,
    group: &'a mut ProcessGroup<EngineEvent>,
}

impl<'a> Call<'a> {
    /// `engines` has one for each role that is needed. `serial` numbers the cells of one lab.
    pub fn new(
        lab: &'a Lab,
        built: &'a BuiltNetwork,
        group: &'a mut ProcessGroup<EngineEvent>,
        engines: &[PooledEngine],
        serial: Pc,
    ) -> Self {
        let roles = [OFFERER, ANSWERER, SOURCE, OFFERER].into_iter().take(if engines.len() > SOURCE { 4 } else { 2 });
        let end = |(role, number): (usize, Pc)| End {
            engine: engines[role].clone(),
            role,
            pc: serial * 4 + number,
            signaling: Signaling::default(),
            is_connected: false,
            decoded: BTreeMap::new(),
        };
        let source = engines.iter().position(|engine| engine.capabilities.contains(&Capability::MediaSource));
        Self {
            lab,
            built,
            ends: roles.zip(0..).map(end).collect(),
            source: source.unwrap_or(SOURCE),
            sections: Vec::new(),
            created: 0,
            group,
        }
    }

    pub fn name(&self, end: usize) -> String {
        format!("the {} ({})", ROLES[self.ends[end].role], self.ends[end].engine.engine.name)
    }

    pub fn require(&self, end: usize, capability: Capability) -> Result<()> {
        self.ends[end].engine.require(&self.name(end), capability)
    }

    pub fn wire(&self) -> Result<&'a Wire> {
        self.built.wire.as_ref().context("a lab with namespaces has a wire")
    }

    /// The end of each connection that makes its offers.
    pub fn offerers(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.ends.len()).step_by(2)
    }

    /// A failure of a promise that either stack under test may have broken.
    pub fn failure(&self, promise: &str, reason: String) -> anyhow::Error {
        self.broken_by(&[(OFFERER, promise), (ANSWERER, promise)], reason)
    }

    pub async fn order(&mut self, end: usize, command: impl FnOnce(Pc) -> EngineCommand) {
        let End { engine, pc, .. } = &self.ends[end];
        engine.order(self.lab, self.group, command(*pc)).await;
    }

    /// Takes in events and passes signals on, for at most `limit`. Returns whether `done` became true.
    pub async fn run(&mut self, limit: Duration, done: impl Fn(&[End]) -> bool) -> Result<bool> {
        let (until, members) =
            (self.lab.clock().now() + limit, Vec::from_iter(self.ends.iter().map(|end| end.engine.member)));
        loop {
            for event in Vec::from_iter(members.iter().flat_map(|member| self.group.take_events(*member))) {
                if let Some(end) = self.ends.iter().position(|end| Some(end.pc) == event.pc()) {
                    self.take_in(end, event)?;
                }
            }
            for end in 0..self.ends.len() {
                let peer = self.ends[end ^ 1].pc;
                for command in self.ends[end].signaling.outgoing(peer) {
                    self.order(end ^ 1, |_| command).await;
                }
            }
            if done(&self.ends) {
                return Ok(true);
            }
            if let Some(end) = members.iter().position(|member| self.group.exit(*member).is_some()) {
                return Err(self.broken_by(&[(end, "no-crash")], self.group.describe_exit(members[end])));
            }
            let left = until.saturating_sub(self.lab.clock().now());
            if left.is_zero() || !self.group.listen(left, |group| group.has_news_of(&members)).await? {
                return Ok(false);
            }
        }
    }

    pub async fn until(&mut self, what: &str, promise: &str, done: impl Fn(&[End]) -> bool) -> Result<()> {
        let reason = format!("waited {} s in vain for {what}", PATIENCE.as_secs());
        if self.run(PATIENCE, done).await? { Ok(()) } else { Err(self.failure(promise, reason)) }
    }

    fn broken_by(&self, suspects: &[(usize, &str)], reason: String) -> anyhow::Error {
        let suspects = suspects.iter().map(|(end, promise)| (ROLES[self.ends[*end].role], *promise));
        Verdict::Fail.because(reason).blame(&Vec::from_iter(suspects))
    }

    fn take_in(&mut self, number: usize, event: EngineEvent) -> Result<()> {
        let (end, at) = (&mut self.ends[number], self.lab.clock().now());
        match event {
            EngineEvent::Description { kind, sdp, .. } => end.signaling.on_description(kind, sdp),
            EngineEvent::Candidate { candidate, .. } => end.signaling.on_candidate(candidate),
            EngineEvent::State { state, .. } => end.is_connected = state == "connected",
            EngineEvent::Frame { section, mark, width, .. } => {
                end.decoded.entry(section).or_default().frames.push(Frame { at, mark: Mark::from_bits(mark), width });
            }
            EngineEvent::Sound { section, base64, .. } => {
                end.decoded
                    .entry(section)
                    .or_default()
                    .samples
                    .extend(Pcm::from_base64(&base64, SAMPLE_RATE as u32)?.samples);
            }
            EngineEvent::Error { message, .. } => {
                // It may be right to refuse what its peer has described.
                let suspects = [(number, "no-error"), (number ^ 1, "negotiates")];
                let reason = format!("{} reported an error: {message}", self.name(number));
                return Err(self.broken_by(&suspects, reason));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn save_evidence(&self) -> Result<()> {
        let journal = self.lab.journal();
        for (end, name) in self.ends.iter().zip(["offerer", "answerer", "source", "offerer-to-source"]) {
            journal.save(&format!("{name}.sdp"), end.signaling.descriptions.join("\r\n").as_bytes())?;
        }
        self.built.wire.as_ref().map_or(Ok(()), |wire| journal.save("capture.pcap", &wire.capture()))
    }

    pub async fn close(mut self) {
        for end in 0..self.created {
            self.order(end, |pc| EngineCommand::Close { pc }).await;
        }
    }
}
