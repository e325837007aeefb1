//! The channels suite: any WebRTC stack against any other, across real NATs and bad links.
//!
//! [`run`] takes a case by name, a [`Network`], and an [`Engine`] for each end.

mod data_cases;
mod engines;
mod ice_cases;
mod networks;
mod pair;
mod signaling;

use std::time::SystemTime;

use anyhow::{Result, bail};

pub use self::engines::Engine;
use self::engines::Pool;
use self::networks::Ground;
pub use self::networks::Network;
use self::pair::{BOTH, Pair};
use self::signaling::Style;
use crate::config::KnownFailure;
use crate::engine::Settings;
use crate::journal::Verdict;
use crate::lab::Lab;

/// The names of the cases. `docs/matrix.md` says what each must show.
pub const CASES: [&str; 19] = [
    "hello",
    "first-message",
    "sizes",
    "ordered-loss",
    "unordered-loss",
    "partial-loss",
    "negotiated",
    "many-channels",
    "close-reuse",
    "bulk",
    "trickle",
    "no-trickle",
    "end-null",
    "end-empty",
    "mdns",
    "ice-restart",
    "glare",
    "idle",
    "vanish",
];

/// Runs one of the [`CASES`].
pub async fn run(lab: &Lab, case: &str, network: Network, offerer: &Engine, answerer: &Engine) -> Result<()> {
    Bench::new(lab, network, is_clocked(case)).await?.run(case, [offerer, answerer], &[]).await
}

/// The shared clock makes time-outs quick, and independent of load. `bulk` measures real time, and
/// `hello` shows what works with nothing but the stacks themselves.
pub(crate) fn is_clocked(case: &str) -> bool {
    !["hello", "bulk"].contains(&case)
}

pub(crate) fn cell_name(network: Network, case: &str, [offerer, answerer]: [&Engine; 2]) -> String {
    format!("channels-{network}-{case}-{}-to-{}", offerer.name, answerer.name)
}

/// A network and its engines, which last for as many cells as are run on them.
pub(crate) struct Bench {
    lab: Lab,
    ground: Ground,
    pool: Pool,
    cells: u32,
}

impl Bench {
    pub async fn new(lab: &Lab, network: Network, clocked: bool) -> Result<Self> {
        if clocked {
            lab.fast_forward(SystemTime::now())?;
        }
        Ok(Self { lab: lab.clone(), ground: Ground::build(lab, network).await?, pool: Pool::new(lab), cells: 0 })
    }

    pub async fn run(&mut self, case: &str, engines: [&Engine; 2], known: &[KnownFailure]) -> Result<()> {
        let outcome = self.try_run(case, engines).await;
        if outcome.as_ref().is_err_and(|error| Verdict::of(error) != Verdict::Unsupported) {
            self.pool.distrust();
        }
        self.lab.allow_for_known_failures(&cell_name(self.ground.network, case, engines), known, outcome)
    }

    async fn try_run(&mut self, case: &str, engines: [&Engine; 2]) -> Result<()> {
        let (lab, ground) = (&self.lab, &self.ground);
        // On one switch, a greeting needs no second host, and so no second browser.
        let is_shared =
            case == "hello" && ground.network == Network::Lan && engines[0] == engines[1] && engines[0].is_browser();
        let running = self.pool.provide(lab, &engines[..if is_shared { 1 } else { 2 }], &ground.hosts).await?;
        let running = BOTH.map(|side| running[side.min(running.len() - 1)].clone());

        self.cells += 1;
        ground.wire.iter().for_each(|wire| wire.reset(1, ground.network.impairment()));
        let counted = ground.firewall_count(lab).await?;
        let mut pair = Pair::create(lab, ground, &mut self.pool.troupe, running, self.cells).await;
        let outcome = async {
            for (side, needs) in ground.network.needs().into_iter().enumerate() {
                needs.iter().try_for_each(|capability| pair.require(side, *capability))?;
            }
            play(&mut pair, case).await?;
            if case != "vanish" {
                pair.check_network().await?;
            }
            ground.prove_impairment(lab, counted).await
        };
        let outcome = outcome.await;
        if outcome.as_ref().is_err_and(|error| Verdict::of(error) == Verdict::Fail) {
            pair.save_evidence().await?;
        }
        pair.close().await;
        outcome
    }
}

async fn play(pair: &mut Pair<'_>, case: &str) -> Result<()> {
    match case {
        "hello" => pair.hello().await,
        "first-message" => pair.first_message().await,
        "sizes" => pair.sizes().await,
        "ordered-loss" => pair.under_loss(Settings::RELIABLE).await,
        "unordered-loss" => pair.under_loss(Settings { ordered: false, ..Settings::RELIABLE }).await,
        "partial-loss" => pair.under_loss(Settings::UNRELIABLE).await,
        "negotiated" => pair.negotiated().await,
        "many-channels" => pair.many_channels().await,
        "close-reuse" => pair.close_and_reuse().await,
        "bulk" => pair.bulk().await,
        "trickle" => pair.signalled(Style::Trickle).await,
        "no-trickle" => pair.signalled(Style::Embedded).await,
        "end-null" => pair.signalled(Style::EndWithNull).await,
        "end-empty" => pair.signalled(Style::EndWithEmpty).await,
        "mdns" => pair.mdns().await,
        "ice-restart" => pair.ice_restart().await,
        "glare" => pair.glare().await,
        "idle" => pair.idle().await,
        "vanish" => pair.vanish().await,
        _ => bail!("there is no case {case:?}; choose from {}", CASES.join(", ")),
    }
}
