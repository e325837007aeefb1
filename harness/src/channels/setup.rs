//! Runs a case: builds its network, starts its engines, and checks that the network did what it should.

use std::time::SystemTime;

use anyhow::Result;

use super::cases::{is_clocked, play};
use super::pair::{BOTH, Pair, ROLES};
use crate::config::KnownFailure;
use crate::engine::{BuiltNetwork, Network};
use crate::engine::{Engine, EnginePool};
use crate::journal::Verdict;
use crate::lab::Lab;

/// Runs one of the [`CASES`](crate::channels::CASES).
pub async fn run(lab: &Lab, case: &str, network: Network, offerer: &Engine, answerer: &Engine) -> Result<()> {
    lab.record(|result| result.grid = Some(network.grid_place([&offerer.name, &answerer.name])));
    SharedSetup::new(lab, network, is_clocked(case)).await?.run(case, [offerer, answerer], &[]).await
}

pub(crate) fn cell_name(network: Network, case: &str, [offerer, answerer]: [&Engine; 2]) -> String {
    format!("channels-{network}-{case}-{}-to-{}", offerer.name, answerer.name)
}

/// A network and its engines, which last for as many cells as are run on them.
pub(crate) struct SharedSetup {
    lab: Lab,
    built: BuiltNetwork,
    pool: EnginePool,
    cells: u32,
}

impl SharedSetup {
    pub async fn new(lab: &Lab, network: Network, clocked: bool) -> Result<Self> {
        if clocked {
            lab.fast_forward(SystemTime::now())?;
        }
        Ok(Self {
            lab: lab.clone(),
            built: BuiltNetwork::build(lab, network).await?,
            pool: EnginePool::new(lab),
            cells: 0,
        })
    }

    pub async fn run(&mut self, case: &str, engines: [&Engine; 2], known: &[KnownFailure]) -> Result<()> {
        let outcome = self.try_run(case, engines).await;
        self.pool.note_outcome(&outcome);
        let roles = BOTH.map(|side| (engines[side].name.as_str(), ROLES[side]));
        self.lab.allow_for_known_failures(&cell_name(self.built.network, case, engines), &roles, known, outcome)
    }

    async fn try_run(&mut self, case: &str, engines: [&Engine; 2]) -> Result<()> {
        let (lab, built) = (&self.lab, &self.built);
        // On one switch, a greeting needs no second host, and so no second browser.
        let is_shared =
            case == "hello" && built.network == Network::Lan && engines[0] == engines[1] && engines[0].is_browser();
        let running = self.pool.provide(lab, &engines[..if is_shared { 1 } else { 2 }], &built.hosts).await?;
        let running = BOTH.map(|side| running[side.min(running.len() - 1)].clone());

        self.cells += 1;
        let counted = built.start_afresh(lab).await?;
        let mut pair = Pair::create(lab, built, &mut self.pool.group, running, self.cells).await;
        let outcome = async {
            for (side, needs) in built.network.needs().into_iter().enumerate() {
                needs.iter().try_for_each(|capability| pair.require(side, *capability))?;
            }
            play(case, &mut pair).await?;
            if case != "vanish" {
                pair.check_network().await?;
            }
            built.prove_impairment(lab, counted).await
        };
        let outcome = outcome.await;
        if outcome.as_ref().is_err_and(|error| Verdict::of(error) == Verdict::Fail) {
            pair.save_evidence().await?;
        }
        pair.close().await;
        outcome
    }
}
