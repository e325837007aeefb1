//! Cases about making, keeping and losing a connection.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::data_cases::MAIN;
use super::pair::{ANSWERER, BOTH, ConnectionEnd, OFFERER, Pair, broke};
use crate::engine::Network;
use crate::engine::{CandidateStyle, attribute};
use crate::engine::{Capability, EngineCommand, Settings};
use crate::journal::{Verdict, require};

/// Twice the 30 s after which consent expires (RFC 7675).
const BEYOND_CONSENT: Duration = Duration::from_secs(60);
const STUN_COOKIE: &[u8] = &[0x21, 0x12, 0xa4, 0x42];

fn contains(frame: &[u8], part: &[u8]) -> bool {
    frame.windows(part.len()).any(|window| window == part)
}

fn user_fragment(end: &ConnectionEnd) -> String {
    end.signaling.descriptions.last().and_then(|sdp| attribute(sdp, "ice-ufrag")).unwrap_or_default().into()
}

fn has_lost_its_peer(end: &ConnectionEnd) -> bool {
    let is_down = |state: &String| ["disconnected", "failed", "closed"].contains(&state.as_str());
    end.states.iter().chain([&end.ice]).any(is_down)
}

impl Pair<'_> {
    /// The connection opens, and still works once every candidate and marker has been delivered.
    pub(super) async fn signalled(&mut self, style: CandidateStyle) -> Result<()> {
        self.set_style(style);
        self.hello().await?;
        self.until("the end of gathering", |ends| ends.iter().all(|end| end.signaling.is_complete())).await?;
        self.greet(MAIN).await
    }

    /// The answerer is given only names that don't resolve, and must learn the address from probes.
    pub(super) async fn mdns(&mut self) -> Result<()> {
        self.lab.require_namespaces("mDNS")?;
        self.ends[OFFERER].signaling.obfuscate = true;
        self.hello().await?;
        self.learn_paths().await?;
        if let Some((_, remote)) = &self.ends[ANSWERER].path {
            require!(remote != "host", "{} can't know a host candidate, but selected one", self.name(ANSWERER));
        }
        Ok(())
    }

    /// Checks under the old credentials never get through again, and data only once new ones have.
    pub(super) async fn ice_restart(&mut self) -> Result<()> {
        let wire = self.wire()?;
        BOTH.into_iter().try_for_each(|side| self.require(side, Capability::IceRestart))?;
        self.hello().await?;
        let old = self.ends.each_ref().map(user_fragment);
        let old_checks = [format!("{}:{}", old[0], old[1]), format!("{}:{}", old[1], old[0])];
        // Requests to STUN and TURN servers pass, so that new candidates can be gathered.
        let is_fresh_stun = move |frame: &[u8]| {
            contains(frame, STUN_COOKIE) && !old_checks.iter().any(|name| contains(frame, name.as_bytes()))
        };
        wire.filter(is_fresh_stun.clone());
        self.lab.journal().fault("network", "the old path is dead", true);
        self.run(Duration::from_secs(8), |ends| ends.iter().any(has_lost_its_peer)).await?;
        ensure!(wire.filtered() > 0, Verdict::Inconclusive.because("the dead path stopped no packet"));

        self.ends.iter_mut().for_each(|end| end.signaling.renegotiate());
        self.order(OFFERER, |pc| EngineCommand::Offer { pc, ice_restart: true }).await;
        self.until("the second answer", |ends| ends[ANSWERER].signaling.descriptions.len() == 2).await?;
        let new = self.ends.each_ref().map(user_fragment);
        for side in BOTH {
            let reason = format!("stopped at ICE: {} kept its credentials through a restart", self.name(side));
            ensure!(new[side] != old[side], broke(side, "restarts-ice", reason));
        }
        let (new_check, mut revived) = (format!("{}:{}", new[1], new[0]), false);
        wire.filter(move |frame| {
            revived |= contains(frame, new_check.as_bytes());
            is_fresh_stun(frame) || revived && !contains(frame, STUN_COOKIE)
        });
        self.greet(MAIN).await
    }

    /// Both ends offer at once. The answerer is the polite one, and takes its offer back.
    pub(super) async fn glare(&mut self) -> Result<()> {
        self.require(ANSWERER, Capability::Rollback)?;
        for (side, label) in [(OFFERER, MAIN), (ANSWERER, "back")] {
            self.ends[side].signaling.held = true;
            self.make_channel(side, label, Settings::RELIABLE, None).await;
            self.order(side, |pc| EngineCommand::Offer { pc, ice_restart: false }).await;
        }
        // Offers cross on a real link, so gathering has begun. Otherwise the verdict would rest on a race with it.
        self.until("both offers, each with a candidate", |ends| {
            ends.iter().all(|end| end.signaling.has_begun_gathering())
        })
        .await?;
        self.ends[ANSWERER].signaling.withdraw();
        self.order(ANSWERER, |pc| EngineCommand::Rollback { pc }).await;
        self.ends.iter_mut().for_each(|end| end.signaling.held = false);
        for label in [MAIN, "back"] {
            self.until_open(label).await?;
            self.greet(label).await?;
        }
        Ok(())
    }

    pub(super) async fn idle(&mut self) -> Result<()> {
        self.hello().await?;
        // Under loss, a stack may rightly call a connection disconnected for a moment.
        let is_lossy = self.built.network == Network::Lossy;
        let dropped = self.run(BEYOND_CONSENT, |ends| !is_lossy && ends.iter().any(has_lost_its_peer)).await?;
        require!(
            !dropped,
            "stopped at ICE: an idle connection dropped; the states were {:?} and {:?}",
            self.ends[0].states,
            self.ends[1].states
        );
        self.greet(MAIN).await
    }

    /// The cable is pulled, and no goodbye gets through.
    pub(super) async fn vanish(&mut self) -> Result<()> {
        let wire = self.wire()?;
        self.hello().await?;
        self.check_network().await?;
        wire.filter(|_| false);
        self.lab.journal().fault("network", "the cable is pulled", true);
        self.ends.iter_mut().for_each(|end| end.states.clear());
        self.run(BEYOND_CONSENT, |ends| ends.iter().all(has_lost_its_peer)).await?;
        for side in BOTH {
            let name = self.name(side);
            let reason = format!("stopped at ICE: {name} did not notice in {BEYOND_CONSENT:?} that its peer was gone");
            ensure!(has_lost_its_peer(&self.ends[side]), broke(side, "notices-loss", reason));
        }
        ensure!(wire.filtered() > 0, Verdict::Inconclusive.because("the pulled cable stopped no packet"));
        self.lab.effect("network", format!("{} frames were stopped", wire.filtered()));
        Ok(())
    }

    /// The path is of the kind that the network forces. On a lossy one, talks until a packet has been lost.
    pub(super) async fn check_network(&mut self) -> Result<()> {
        for _ in (0..500).filter(|_| self.built.network == Network::Lossy) {
            if self.wire()?.counts().dropped > 0 {
                break;
            }
            self.greet(MAIN).await?;
        }
        self.learn_paths().await?;
        let paths = BOTH.into_iter().filter_map(|side| Some((side, self.ends[side].path.as_ref()?)));
        for (side, (local, remote)) in paths {
            self.built.network.check_path(side, local, remote)?;
        }
        Ok(())
    }
}
