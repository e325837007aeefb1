//! Runs a case: builds its network, starts its engines, and checks that the network did what it should.

use std::time::SystemTime;

use anyhow::Result;

use super::cases::{is_clocked, play};
use super::pair::{BOTH, Pair};
use crate::config::KnownFailure;
use crate::engine::{Engine, EnginePool, Network, SharedSetup};
use crate::journal::Verdict;
use crate::lab::Lab;

/// Runs one of the [`CASES`](crate::channels::CASES).
pub async fn run(lab: &Lab, case: &str, network: Network, offerer: &Engine, answerer: &Engine) -> Result<()> {
    lab.record(|result| result.grid = Some(network.grid_place([&offerer.name, &answerer.name])));
    run_on(&mut set_up(lab, network, is_clocked(case)).await?, case, [offerer, answerer], &[]).await
}

pub(crate) fn cell_name(network: Network, case: &str, [offerer, answerer]: [&Engine; 2]) -> String {
    format!("channels-{network}-{case}-{}-to-{}", offerer.name, answerer.name)
}

pub(crate) async fn set_up(lab: &Lab, network: Network, clocked: bool) -> Result<SharedSetup> {
    if clocked {
        lab.fast_forward(SystemTime::now())?;
    }
    SharedSetup::new(lab, network, EnginePool::new(lab)).await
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
    // On one switch, a greeting needs no second host, and so no second browser.
    let is_shared =
        case == "hello" && built.network == Network::Lan && engines[0] == engines[1] && engines[0].is_browser();
    let running = setup.pool.provide(lab, &engines[..if is_shared { 1 } else { 2 }], &built.hosts).await?;
    let running = BOTH.map(|side| running[side.min(running.len() - 1)].clone());

    setup.cells += 1;
    let counted = built.start_afresh(lab).await?;
    let mut pair = Pair::create(lab, built, &mut setup.pool.group, running, setup.cells).await;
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
