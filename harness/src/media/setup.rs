//! Runs a case: builds its network, starts its engines, and checks that the network did what it should.

use std::time::SystemTime;

use anyhow::Result;

use super::call::Call;
use super::cases::play;
use crate::config::KnownFailure;
use crate::engine::{BuiltNetwork, Capability, Engine, EnginePool, Network, ROLES};
use crate::journal::Verdict;
use crate::lab::Lab;
use crate::signals::MEDIA_BEAT_MS;

/// Runs one of the [`CASES`](crate::media::CASES).
pub async fn run(lab: &Lab, case: &str, network: Network, offerer: &Engine, answerer: &Engine) -> Result<()> {
    lab.record(|result| result.grid = Some(network.grid_place([&offerer.name, &answerer.name])));
    SharedSetup::new(lab, network).await?.run(case, [offerer, answerer], &[]).await
}

pub(crate) fn cell_name(network: Network, case: &str, [offerer, answerer]: [&Engine; 2]) -> String {
    format!("media-{network}-{case}-{}-to-{}", offerer.name, answerer.name)
}

/// A network and its engines, which last for as many cells as are run on them.
pub(crate) struct SharedSetup {
    lab: Lab,
    built: BuiltNetwork,
    pool: EnginePool,
    cells: u32,
}

impl SharedSetup {
    pub async fn new(lab: &Lab, network: Network) -> Result<Self> {
        // On real time, a busy machine would drop frames.
        lab.require_namespaces("counting frames on the shared clock")?;
        lab.fast_forward(SystemTime::now())?;
        lab.clock().use_even_grid(MEDIA_BEAT_MS);
        Ok(Self {
            lab: lab.clone(),
            built: BuiltNetwork::build(lab, network).await?,
            pool: EnginePool::new(lab).quiet(),
            cells: 0,
        })
    }

    pub async fn run(&mut self, case: &str, engines: [&Engine; 2], known: &[KnownFailure]) -> Result<()> {
        let outcome = self.try_run(case, engines).await;
        self.pool.note_outcome(&outcome);
        let roles = [0, 1].map(|side| (engines[side].name.as_str(), ROLES[side]));
        self.lab.allow_for_known_failures(&cell_name(self.built.network, case, engines), &roles, known, outcome)
    }

    async fn try_run(&mut self, case: &str, engines: [&Engine; 2]) -> Result<()> {
        let (lab, built) = (&self.lab, &self.built);
        let hosts = [0, 1, 0].map(|side| built.hosts[side].clone());
        let mut running = self.pool.provide(lab, &engines, &hosts).await?;
        let has = |capability| running.iter().filter(|engine| engine.capabilities.contains(&capability)).count();
        if has(Capability::MediaSource) == 0 && has(Capability::Media) == 2 {
            running = self.pool.provide(lab, &[engines[0], engines[1], &Engine::built_in("chromium")], &hosts).await?;
        }
        self.cells += 1;
        let counted = built.start_afresh(lab).await?;
        let mut call = Call::new(lab, built, &mut self.pool.group, &running, self.cells);
        let outcome = async {
            play(case, &mut call).await?;
            built.prove_impairment(lab, counted).await
        };
        let outcome = outcome.await;
        if outcome.as_ref().is_err_and(|error| Verdict::of(error) == Verdict::Fail) {
            call.save_evidence()?;
        }
        call.close().await;
        outcome
    }
}
