//! The channels and media suites: each case, on each network, for each ordered pair of engines.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::selection::{Selection, Suite, both, choose};
use crate::config::{KnownFailure, Member};
use crate::engine::{Engine, Network};
use crate::journal::GridPlace;
use crate::lab::Lab;
use crate::lab::Launch;
use crate::{channels, media};

/// Cells that share a lab, and so a network and warm engines.
#[derive(Serialize, Deserialize)]
pub(super) struct PairsJob {
    is_media: bool,
    network: Network,
    cells: Vec<Cell>,
}

/// A case, and its offerer and answerer.
type Cell = (String, [Engine; 2]);

pub(super) fn launches(selection: &Selection) -> Result<Vec<Launch>> {
    let built_in = Engine::BUILT_IN.map(|name| (name, Engine::built_in(name)));
    let own = |member: &Member| Engine::program(&member.name, &member.command);
    let engines = selection.members(&built_in, &["webrtc-rs", "chromium"], &selection.config.engines, own)?;
    let names: Vec<String> = Network::value_variants().iter().map(Network::to_string).collect();
    let networks =
        choose("network", &selection.matrix.network, &Vec::from_iter(names.iter().map(String::as_str)), &["lan"])?;
    let is_media = selection.matrix.suite == Suite::Media;
    let cases = selection.cases(if is_media { &media::CASES } else { &channels::CASES })?;
    let cell_name = if is_media { media::cell_name } else { channels::cell_name };

    let mut all = Vec::new();
    for network in networks.iter().flat_map(|name| Network::from_str(name, false)) {
        for pair in engines
            .iter()
            .flat_map(|(_, offerer)| engines.iter().map(|(_, answerer)| [offerer.clone(), answerer.clone()]))
        {
            all.extend(cases.iter().map(|case| (network, case.to_string(), pair.clone())));
        }
    }
    let mut labs = BTreeMap::<_, Vec<_>>::new();
    for (network, case, pair) in selection.matrix.sharing.share(all)? {
        // A lab for each offerer spreads the work over the cores. A greeting is quicker than starting an engine.
        let offerer = engines.iter().position(|(_, engine)| *engine == pair[0]).filter(|_| case != "hello");
        labs.entry((network, offerer, is_media || channels::is_clocked(&case))).or_default().push((case, pair));
    }

    let launch = |((network, ..), cells): ((Network, _, _), Vec<Cell>)| {
        let part = |(case, [from, to]): &Cell| {
            let flags = ["--network", &network.to_string(), "--case", case, "--engines", &both(&from.name, &to.name)];
            let GridPlace { title, row, column } = network.grid_place([&from.name, &to.name]);
            let place = [title.as_str(), &row, &column];
            selection.cell(cell_name(network, case, [from, to]), from.is_browser() || to.is_browser(), place, &flags)
        };
        let parts: Vec<_> = cells.iter().map(part).collect();
        let name = format!("lab-of-{}", parts[0].name);
        selection
            .with_job(Launch { name, parts: parts.clone(), ..parts[0].clone() }, PairsJob { is_media, network, cells })
    };
    labs.into_iter().map(launch).collect()
}

impl PairsJob {
    pub async fn perform(self, lab: &Lab, known: &[KnownFailure]) -> Result<()> {
        let cells = self.cells.iter().map(|(case, engines)| (case, engines.each_ref()));
        if self.is_media {
            let mut setup = media::set_up(lab, self.network).await?;
            for (case, engines) in cells {
                lab.part(
                    &media::cell_name(self.network, case, engines),
                    media::run_on(&mut setup, case, engines, known),
                )
                .await?;
            }
        } else {
            let mut setup = channels::set_up(lab, self.network, channels::is_clocked(&self.cells[0].0)).await?;
            for (case, engines) in cells {
                lab.part(
                    &channels::cell_name(self.network, case, engines),
                    channels::run_on(&mut setup, case, engines, known),
                )
                .await?;
            }
        }
        Ok(())
    }
}
