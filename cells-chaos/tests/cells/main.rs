//! Seeded fault runs on the example apps, and the proof that each fault does what it says.

mod actions;
mod board;
mod calls;
mod cards;
mod clock;
mod conditions;
mod editor;
mod full;
mod languages;
mod libraries;
mod web_platform;

use std::path::{Path, PathBuf};

use crosswire::Result;
use crosswire::chaos::{self, Plan};
use crosswire::config::Config;
use crosswire::lab::Lab;

/// From the running test, so that both also hold when it runs from an archive.
fn located(variable: &str, at_build: &str) -> PathBuf {
    std::env::var_os(variable).map_or(at_build.into(), PathBuf::from)
}

fn card_server() -> PathBuf {
    located("NEXTEST_BIN_EXE_card_server", env!("CARGO_BIN_EXE_card-server"))
}

fn in_package(path: &str) -> PathBuf {
    located("CARGO_MANIFEST_DIR", env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A config of this package, with its npm packages installed. Call it before the cell.
fn config(path: &str) -> Config {
    let file = in_package(path);
    if file.with_file_name("package-lock.json").exists() {
        crosswire::tools::npm_install(file.parent().unwrap()).unwrap();
    }
    let mut config = Config::load(file).unwrap();
    for program in config.services.iter_mut().filter_map(|service| service.command.first_mut()) {
        if Path::new(program) == "card-server" {
            *program = card_server().display().to_string();
        }
    }
    config
}

/// The same app, with `old` replaced by `new` in its URL and its commands.
fn varied(mut config: Config, old: &str, new: &str) -> Config {
    let words = config.services.iter_mut().flat_map(|service| &mut service.command);
    words.chain([&mut config.app.as_mut().unwrap().url]).for_each(|text| *text = text.replace(old, new));
    config
}

/// On real time each of these runs would take minutes.
async fn run(lab: &Lab, config: &Config, plan: Plan) -> Result<()> {
    lab.require_namespaces("the shared clock")?;
    chaos::run(lab, config, &plan).await
}

#[test]
#[should_panic(expected = "called twice in one test")]
fn a_second_cell_in_one_test_is_refused() {
    crosswire::cell(async |_| Ok(()));
    crosswire::cell(async |_| panic!("the first body would run in place of this one"));
}
