//! Runs a case: builds its network, starts its engines, and checks that the network did what it should.

use std::time::SystemTime;

use anyhow::Result;

use super::call::Call;
use super::cases::play;
use crate::config::KnownFailure;
use crate::engine::{Capability, Engine, EnginePool, Network, SharedSetup};
use crate::journal::Verdict;
use crate::lab::Lab;
use crate::signals::MEDIA_BEAT_MS;

/// Runs one of the [`CASES`](crate::media::CASES).
pub async fn run(lab: &Lab, case: &str, network: Network, offerer: &Engine, answerer: &Engine) -> Result<()> {
    lab.record(|result| result.grid = Some(network.grid_place([&offerer.name, &answerer.name])));
    run_on(&mut set_up(lab, network).await?, case, [offerer, answerer], &[]).await
}

pub(crate) fn cell_name(network: Network, case: &str, [offerer, answerer]: [&Engine; 2]) -> String {
    format!("media-{network}-{case}-{}-to-{}", offerer.name, answerer.name)
}

pub(crate) async fn set_up(lab: &Lab, network: Network) -> Result<SharedSetup> {
    // On real time, a busy machine would drop frames.
    lab.require_namespaces("counting frames on the shared clock")?;
    lab.fast_forward(SystemTime::now())?;
    lab.clock().use_even_grid(MEDIA_BEAT_MS);
    SharedSetup::new(lab, network, EnginePool::new(lab).quiet()).await
}

pub(crate) async fn run_on(
    setup: &mut SharedSetup,
    case: &str,
    engines: [&Engine; 2],
    known: &[KnownFailure],
) -> Result<()> {
    let outcome = try_run(setup, case, engines).await;
    setup.conclude(&cell_name(setup.built.network, case, engines), engines, known, outcome)
}

async fn try_run(setup: &mut SharedSetup, case: &str, engines: [&Engine; 2]) -> Result<()> {
    let (lab, built) = (&setup.lab, &setup.built);
    let hosts = [0, 1, 0].map(|side| built.hosts[side].clone());
    let mut running = setup.pool.provide(lab, &engines, &hosts).await?;
    let has = |capability| running.iter().filter(|engine| engine.capabilities.contains(&capability)).count();
    if has(Capability::MediaSource) == 0 && has(Capability::Media) == 2 {
        running = setup.pool.provide(lab, &[engines[0], engines[1], &Engine::built_in("chromium")], &hosts).await?;
    }
    setup.cells += 1;
    let counted = built.start_afresh(lab).await?;
    let mut call = Call::new(lab, built, &mut setup.pool.group, &running, setup.cells);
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
