//! What the cells of one lab share, in the suites that pair engines.

use anyhow::Result;

use super::networks::{BuiltNetwork, Network};
use super::pool::{Engine, EnginePool, ROLES};
use crate::config::KnownFailure;
use crate::lab::Lab;

/// A network and its engines, which last for as many cells as are run on them.
pub(crate) struct SharedSetup {
    pub lab: Lab,
    pub built: BuiltNetwork,
    pub pool: EnginePool,
    pub cells: u32,
}

impl SharedSetup {
    pub async fn new(lab: &Lab, network: Network, pool: EnginePool) -> Result<Self> {
        Ok(Self { lab: lab.clone(), built: BuiltNetwork::build(lab, network).await?, pool, cells: 0 })
    }

    /// Retires the engines that a failure may have left stuck, and allows for known failures.
    pub fn conclude(
        &mut self,
        cell: &str,
        engines: [&Engine; 2],
        known: &[KnownFailure],
        outcome: Result<()>,
    ) -> Result<()> {
        self.pool.note_outcome(&outcome);
        let roles = [0, 1].map(|side| (engines[side].name.as_str(), ROLES[side]));
        self.lab.allow_for_known_failures(cell, &roles, known, outcome)
    }
}
