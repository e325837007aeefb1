//! Rules of the code base that a compiler does not keep.

use crate::workspace;

/// A module may import from later rows only, and from its own row if that is not the suites'.
const LAYERS: [&[&str]; 6] = [
    &["cli", "report", "cell"],
    &["session", "channels", "audio", "chaos"],
    &["engine"],
    &["browser"],
    &["lab"],
    &["tools", "config", "journal"],
];

#[test]
fn imports_point_down() {
    let (source, mut imports) = (workspace().join("harness/src"), 0);
    let layer_of = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    for file in walkdir::WalkDir::new(&source)
        .into_iter()
        .flatten()
        .filter(|file| file.path().extension() == Some("rs".as_ref()))
    {
        let own =
            file.path().strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let Some(layer) = layer_of(own) else {
            assert!(["lib", "main", "testing"].contains(&own), "{own} is in no layer");
            continue;
        };
        let text = std::fs::read_to_string(file.path()).unwrap();
        assert!(text.lines().count() <= 600 && text.starts_with("//!"), "{file:?} is too long, or has no module doc");
        for other in text.split("crate::").skip(1).filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric()).next())
        {
            let is_allowed =
                layer_of(other).is_none_or(|theirs| theirs > layer || other == own || theirs == layer && layer != 1);
            assert!(is_allowed, "{} imports {other}", file.path().display());
            imports += 1;
        }
    }
    assert!(imports > 100);
}

#[test]
fn the_pins_name_the_locked_versions() {
    let read = |file| std::fs::read_to_string(workspace().join(file)).unwrap();
    let pins: toml::Table = read("harness/src/tools/pins.toml").parse().unwrap();
    let packages: serde_json::Value =
        serde_json::from_str(&read("harness/src/tools/moq-library/package-lock.json")).unwrap();
    for (name, version) in pins["locked"].as_table().unwrap() {
        let is_crate = read("Cargo.lock").contains(&format!("name = \"{name}\"\nversion = {version}\n"));
        assert!(
            is_crate || packages["packages"][format!("node_modules/{name}")]["version"] == version.as_str().unwrap(),
            "{name}"
        );
    }
}

/// rstest wants its values as literals, so the lists stand again in the cells.
#[test]
#[cfg(all(feature = "webrtc", feature = "moq"))]
fn every_case_has_its_cells() {
    for (suite, cases) in [("audio", &crosswire::audio::CASES[..]), ("channels", &crosswire::channels::CASES)] {
        for axis in ["native", "browser"] {
            let cells =
                std::fs::read_to_string(workspace().join(format!("cells-{axis}/tests/cells/{suite}.rs"))).unwrap();
            assert_eq!(cases.iter().find(|case| !cells.contains(&format!("{case:?}"))), None, "on the {axis} axis");
        }
    }
}
