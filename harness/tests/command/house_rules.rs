//! Rules of the code base that a compiler does not keep.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::workspace;

/// A module may import from later rows only, and from its own row if that is not the suites'.
const LAYERS: [&[&str]; 10] = [
    &["lib", "main", "reentry"],
    &["cli", "report"],
    SUITES,
    &["engine", "stack", "signals"],
    &["browser"],
    &["lab"],
    &["net", "clock"],
    &["sandbox"],
    &["tools", "config", "journal"],
    &["random", "testing"],
];
const SUITES: &[&str] = &["session", "channels", "media", "audio", "chaos"];

/// The text of each file of the crate, by the path of its module.
fn modules() -> BTreeMap<PathBuf, String> {
    let source = workspace().join("harness/src");
    let files = walkdir::WalkDir::new(&source).into_iter().flatten().map(walkdir::DirEntry::into_path);
    let named = files.filter(|file| file.extension() == Some("rs".as_ref())).map(|file| {
        let module = file.strip_prefix(&source).unwrap().with_extension("");
        let module = if module.ends_with("mod") { module.parent().unwrap().into() } else { module };
        (module, std::fs::read_to_string(file).unwrap())
    });
    named.collect()
}

/// The modules that the code of `own` names. A module counts as naming its children.
fn imports<'a>(own: &Path, modules: &'a BTreeMap<PathBuf, String>) -> BTreeSet<&'a PathBuf> {
    // A macro's paths are its caller's imports, and `machine` stands for one of two files.
    let code = modules[own].replace("$crate::", "").replace("super::machine::", "super::x86_64::");
    let code = code.split("mod tests {").next().unwrap().lines();
    let code = Vec::from_iter(code.filter(|line| !line.trim_start().starts_with("//"))).join(" ");
    let mut named = Vec::from_iter(modules.keys().filter(|other| other.parent() == Some(own)).cloned());
    for (start, base) in [("crate::", Path::new("")), ("super::", own.parent().unwrap())] {
        for rest in code.split(start).skip(1) {
            let (path, rest) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).unwrap());
            let group = rest.strip_prefix('{').map_or("", |group| group.split('}').next().unwrap());
            named.extend(group.split(',').map(|name| base.join(format!("{path}{}", name.trim()).replace("::", "/"))));
        }
    }
    let defining = named.iter().filter_map(|path| path.ancestors().find_map(|module| modules.get_key_value(module)));
    defining.map(|(module, _)| module).filter(|module| *module != own && !module.ends_with("tests")).collect()
}

#[test]
fn imports_point_down() {
    let (modules, mut count) = (modules(), 0);
    let room = |module: &Path| module.iter().next().unwrap().to_str().unwrap().to_owned();
    let layer =
        |module: &Path| LAYERS.iter().position(|layer| layer.contains(&&*room(module))).expect("it has a layer");
    for (own, text) in &modules {
        assert!(text.lines().count() <= 600 && text.starts_with("//!"), "{own:?} is too long, or has no module doc");
        for other in imports(own, &modules).into_iter().filter(|other| room(other) != room(own)) {
            let is_allowed = layer(other) > layer(own) || layer(other) == layer(own) && LAYERS[layer(own)] != SUITES;
            assert!(is_allowed, "{own:?} imports {other:?}");
            count += 1;
        }
    }
    assert!(count > 100);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let modules = modules();
    let mut left = BTreeMap::from_iter(modules.keys().map(|own| (own, imports(own, &modules))));
    // A file is on no circle if it imports none of those that are left, or none of them imports it.
    while let Some(free) = left.keys().copied().find(|own| {
        left[own].iter().all(|other| !left.contains_key(other)) || left.values().all(|others| !others.contains(own))
    }) {
        left.remove(free);
    }
    assert!(left.is_empty(), "{:?}", left.keys());
}

#[test]
fn the_pins_name_the_locked_versions() {
    let read = |file| std::fs::read_to_string(workspace().join(file)).unwrap();
    let pins: toml::Table = read("harness/src/tools/pins.toml").parse().unwrap();
    let lockfiles = ["harness/src/tools/moq-library/package-lock.json", "harness/src/tools/tsx/package-lock.json"];
    let lockfiles = lockfiles.map(|file| serde_json::from_str::<serde_json::Value>(&read(file)).unwrap());
    for (name, version) in pins["locked"].as_table().unwrap() {
        let is_crate = read("Cargo.lock").contains(&format!("name = \"{name}\"\nversion = {version}\n"));
        let is_in = |file: &serde_json::Value| {
            file["packages"][format!("node_modules/{name}")]["version"] == version.as_str().unwrap()
        };
        assert!(is_crate || lockfiles.iter().any(is_in), "{name}");
    }
}

#[test]
#[cfg(all(feature = "webrtc", feature = "moq"))]
fn the_docs_describe_every_case() {
    let refusal = crate::Place::new().run("matrix --suite session --case none").said;
    let session = Vec::from_iter(refusal.trim_end().rsplit("choose from ").next().unwrap().split(", "));
    let suites = [
        ("audio", &crosswire::audio::CASES[..]),
        ("matrix", &crosswire::channels::CASES),
        ("calls", &crosswire::media::CASES),
        ("sessions", &session),
    ];
    for (page, cases) in suites {
        let text = std::fs::read_to_string(workspace().join(format!("docs/{page}.md"))).unwrap();
        assert_eq!(
            Vec::from_iter(cases.iter().filter(|case| !text.contains(&format!("`{case}`")))),
            [&""; 0],
            "{page}.md"
        );
    }
}

#[rstest::rstest]
fn a_workflow_pins_its_toolchain_hears_a_failing_pipe_and_saves_its_tools_after_a_failure(
    #[values("docs/workflow.yml", ".github/workflows/ci.yml", ".github/workflows/release.yml")] file: &str,
) {
    let text = std::fs::read_to_string(workspace().join(file)).unwrap();
    assert!(text.contains("RUSTUP_TOOLCHAIN: ") && text.contains("shell: bash"));
    // The action of that name saves only after a success.
    assert!(!text.contains("actions/cache@"));
}

/// Only the harness may give that verdict, and only for what a member lacks.
#[test]
fn no_cell_is_unsupported_for_what_the_machine_lacks() {
    let folders =
        ["cells-native", "cells-browser", "cells-chaos"].map(|name| workspace().join(name).join("tests/cells"));
    for file in folders.iter().flat_map(|folder| std::fs::read_dir(folder).unwrap()).map(|file| file.unwrap().path()) {
        assert!(!std::fs::read_to_string(&file).unwrap().contains("Unsupported.because"), "{}", file.display());
    }
}

#[test]
fn the_pinned_chromium_is_the_download_that_puppeteer_makes() {
    let folder = workspace().join("harness/tests/puppeteer");
    crosswire::tools::npm_install(&folder).unwrap();
    let node = crate::Place::new().command("tool node").output().unwrap().stdout;
    let mut script = std::process::Command::new(String::from_utf8(node).unwrap().trim());
    let theirs = script.arg(folder.join("download-url.mjs")).output().unwrap().stdout;

    let pins = std::fs::read_to_string(workspace().join("harness/src/tools/pins.toml")).unwrap();
    let pins: toml::Table = pins.parse().unwrap();
    let [host, path, version] = ["host", "path", "version"].map(|key| pins["chromium"][key].as_str().unwrap());
    let ours = format!("{host}/{path}\n").replace("{version}", version).replace("{platform}", "linux64");
    assert_eq!(ours, String::from_utf8(theirs).unwrap());
}
