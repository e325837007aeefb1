//! The docs against the product. `CROSSWIRE_UPDATE_DOCS=1` rewrites what is made from the types.

use std::path::PathBuf;

use rstest::rstest;
use serde_json::Value;

use crate::{Place, workspace};

fn pages() -> Vec<(PathBuf, String)> {
    let files = std::fs::read_dir(workspace().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = files.filter(|file| file.extension() == Some("md".as_ref())).chain([workspace().join("README.md")]);
    pages.map(|file| (file.clone(), std::fs::read_to_string(file).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// A page's commands run in order in one folder. Of a matrix or a batch of seeds, only the first cell does.
#[rstest]
fn the_commands_run(#[values(0, 1, 2, 3)] share: usize) {
    let mut pages = pages();
    pages.sort();
    let mut ran = 0;
    for (file, page) in pages.into_iter().skip(share).step_by(4) {
        let place = Place::new();
        for line in blocks(&page, "sh").iter().flat_map(|block| block.lines()) {
            let Some(arguments) = line.split(" #").next().unwrap().trim().strip_prefix("crosswire ") else { continue };
            let is_batch = ["matrix", "chaos"].iter().any(|verb| arguments.starts_with(verb))
                && !arguments.contains("--partition")
                && !arguments.contains("--for");
            let outcome =
                place.run(&format!("{arguments}{}", if is_batch { " --partition slice:1/100000" } else { "" }));
            let is_explained =
                ["1 cell: 1 known-failure", "1 cell: 1 unsupported"].iter().any(|ending| outcome.said.contains(ending));
            assert!(
                outcome.code == 0 || is_explained,
                "{}: `{line}` exited with {}:\n{}",
                file.display(),
                outcome.code,
                outcome.said
            );
            ran += 1;
        }
    }
    assert!(ran > 0);
}

#[test]
fn the_links_lead_somewhere() {
    for (file, page) in pages() {
        let targets = page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.starts_with("https://")) {
            assert!(file.with_file_name(target).exists(), "{} links to {target}", file.display());
        }
    }
}

fn keep_in_step(file: &str, update: impl FnOnce(&str) -> String) {
    let file = workspace().join("docs").join(file);
    let present = std::fs::read_to_string(&file).unwrap_or_default();
    let wanted = update(&present);
    if std::env::var_os("CROSSWIRE_UPDATE_DOCS").is_some() {
        std::fs::write(file, wanted).unwrap();
    } else {
        assert!(present == wanted, "{} is out of date; run this test with CROSSWIRE_UPDATE_DOCS=1", file.display());
    }
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

fn kind(schema: &Value) -> String {
    let choices = schema["anyOf"].as_array().or(schema["type"].as_array());
    match (choices, schema["$ref"].as_str(), schema["type"].as_str().or(schema.as_str())) {
        (Some(choices), ..) => Vec::from_iter(choices.iter().map(kind)).join(" or "),
        (_, Some(link), _) => link.rsplit('/').next().unwrap().into(),
        (.., Some("array")) => format!("list of {}", kind(&schema["items"])),
        (.., name) => name.unwrap().into(),
    }
}

fn fields(schema: &Value) -> String {
    let own = schema["properties"].as_object().into_iter().flatten().filter(|(_, field)| field["const"].is_null());
    let own =
        own.map(|(name, field)| format!("`{name}`: {}. {}", kind(field), description(field)).trim_end().to_owned());
    let choices = schema["oneOf"].as_array().map(|choices| Vec::from_iter(choices.iter().map(fields)).join(" Or "));
    Vec::from_iter(own.chain(choices)).join("<br>")
}

fn reference(schema: &Value) -> String {
    let mut text = String::new();
    for (name, tag) in [("Command", "op"), ("Event", "event")] {
        text += &format!("\n### {name}s\n\n| `{tag}` | Meaning | Fields |\n|---|---|---|\n");
        for line in schema["$defs"][name]["oneOf"].as_array().unwrap() {
            let name = line["properties"][tag]["const"].as_str().unwrap();
            text += &format!("| `{name}` | {} | {} |\n", description(line), fields(line));
        }
    }
    text += "\n### Types\n\n| Type | Meaning | Fields or values |\n|---|---|---|\n";
    for (name, part) in
        schema["$defs"].as_object().unwrap().iter().filter(|(name, _)| !["Command", "Event"].contains(&name.as_str()))
    {
        let value = |value: &Value| {
            format!("`{}` {}", value.get("const").unwrap_or(value), description(value)).trim_end().to_owned()
        };
        let values = part["oneOf"]
            .as_array()
            .or(part["enum"].as_array())
            .map(|values| Vec::from_iter(values.iter().map(value)).join("<br>"));
        text += &format!("| {name} | {} | {} |\n", description(part), values.unwrap_or_else(|| fields(part)));
    }
    text
}

#[test]
fn the_schemas_and_the_engine_reference_follow_the_types() {
    const MARK: &str = "<!-- The rest is made from the types. -->\n";
    let [config, engine] = ["schema config", "schema engine"].map(|arguments| Place::new().run(arguments).said);
    let reference = reference(&serde_json::from_str(&engine).unwrap());
    keep_in_step("engine-protocol.md", |page| format!("{}{MARK}{reference}", page.split(MARK).next().unwrap()));
    keep_in_step("config.schema.json", |_| config);
    keep_in_step("engine-protocol.schema.json", |_| engine);
}
