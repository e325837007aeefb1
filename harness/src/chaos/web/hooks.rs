//! Turns the user's ES module into a function that can run before a page's own scripts.
//!
//! A real module is always evaluated later than those, and a content security policy may forbid it.
//! The browser's own parser finds each `export`: it is where the text fails to compile as a function.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use crate::browser::{Page, Thrown};
use crate::config::{SIZE_LIMIT, read_text};

const NAMES: [&str; 7] = ["init", "setup", "ready", "act", "state", "check", "log"];
const DEFAULT: &str = "crosswireDefault";

pub(super) struct Hooks {
    /// A function that runs the module, and passes its exports to its argument.
    pub loader: String,
    /// Whether `init` may still be at work when it returns.
    pub init_may_wait: bool,
    exported: Vec<String>,
}

impl Hooks {
    /// What a default export holds is only known once it has run.
    pub fn may_export(&self, hook: &str) -> bool {
        self.exported.iter().any(|name| name == hook || name == "default")
    }
}

pub(super) async fn compile(page: &Page, file: &Path) -> Result<Hooks> {
    let mut text = read_text(file, SIZE_LIMIT)?.replace("\r\n", "\n");
    let name = file.file_name().unwrap_or_default().display();
    let mut exports = BTreeMap::<String, String>::new();
    let mut relaxed = text.clone();
    loop {
        let fields: String =
            exports
                .iter()
                .map(|(exported, local)| {
                    if exported == "default" {
                        format!("...{local},")
                    } else {
                        format!("{}: {local},", json!(exported))
                    }
                })
                .collect();
        let loader = as_function(&text, &fields);
        let Some(details) = &syntax_error(page, &loader).await? else {
            // `export const a = …, check = …` exports `check` too. Such a name clashes with a later `var` of
            // itself, and stops doing so once the exported declarations are `var`s.
            let known = exports.len();
            for hook in NAMES.into_iter().filter(|hook| relaxed != text && text.contains(hook)) {
                let clashes =
                    async |text: &str| syntax_error(page, &as_function(&format!("{text}\n;var {hook};"), "")).await;
                if !exports.contains_key(hook) && clashes(&text).await?.is_some() && clashes(&relaxed).await?.is_none()
                {
                    exports.insert(hook.into(), hook.into());
                }
            }
            if exports.len() > known {
                continue;
            }
            for required in ["act", "state"].into_iter().filter(|_| !exports.contains_key("default")) {
                let found: Vec<_> = exports.keys().collect();
                ensure!(
                    exports.contains_key(required),
                    "{name} exports {found:?}; it must also `export function {required}`"
                );
            }
            if let Some((stray, nearest)) = exports.keys().find_map(|exported| Some((exported, near_miss(exported)?))) {
                bail!("{name} exports `{stray}`, which is not a hook; did you mean `{nearest}`?");
            }
            let hooks = Hooks { loader, init_may_wait: false, exported: exports.into_keys().collect() };
            let is_async = ["await", "Promise", ".then"].iter().any(|sign| text.contains(sign));
            return Ok(Hooks { init_may_wait: is_async && hooks.may_export("init"), ..hooks });
        };

        // The loader's first line is ours, so its line numbers from 0 are the file's from 1.
        let [line, column] =
            ["lineNumber", "columnNumber"].map(|key| details[key].as_u64().unwrap_or_default() as usize);
        let at = offset(&text, line, column);
        let place = format!("{name}, line {}", line.min(text.lines().count()));
        if text[at..].starts_with("import") {
            bail!(
                "{place}: hooks can't `import` at the top; use the page's globals, or `await import(…)` inside a hook"
            );
        }
        let rest =
            text[at..].strip_prefix("export").with_context(|| format!("{place}: {}", Thrown::from_details(details)))?;
        let (length, replacement, found) =
            read_export(rest).with_context(|| format!("{place}: write this as `export function name`"))?;
        exports.extend(found);
        let keyword = ["const", "let"].into_iter().find(|keyword| rest.trim_start().starts_with(keyword));
        if let Some(keyword) = keyword {
            let start = text.len() - rest.trim_start().len();
            relaxed.replace_range(start..start + keyword.len(), &"var  "[..keyword.len()]);
        }
        for text in [&mut text, &mut relaxed] {
            text.replace_range(at..at + "export".len() + length, &replacement);
        }
    }
}

fn as_function(text: &str, fields: &str) -> String {
    format!("(async function (crosswireDone) {{ \"use strict\";\n{text}\n;crosswireDone({{ {fields} }}); }})")
}

async fn syntax_error(page: &Page, script: &str) -> Result<Option<serde_json::Value>> {
    let params = json!({ "expression": script, "sourceURL": "", "persistScript": false });
    Ok(page.session.call_untyped("Runtime.compileScript", params).await?.get("exceptionDetails").cloned())
}

/// The hook that `exported` is probably a misspelling of. A `check` that is never called would pass anything.
fn near_miss(exported: &str) -> Option<&'static str> {
    let is_near =
        |hook: &&str| strsim::damerau_levenshtein(&exported.to_lowercase(), hook) <= usize::from(hook.len() > 3);
    NAMES.into_iter().find(is_near).filter(|_| !NAMES.contains(&exported))
}

/// The byte offset of a line, counted from 1, and a column in UTF-16 units.
fn offset(text: &str, line: usize, column: usize) -> usize {
    let start: usize =
        text.split_inclusive(['\n', '\r', '\u{2028}', '\u{2029}']).take(line.saturating_sub(1)).map(str::len).sum();
    let mut units = 0;
    let within = text[start..].char_indices().find(|(_, character)| {
        units += character.len_utf16();
        units > column
    });
    within.map_or(text.len(), |(at, _)| start + at)
}

type Exports = Vec<(String, String)>;

/// Given what follows `export`: how much of it to replace, with what, and each (exported, local) name.
fn read_export(rest: &str) -> Option<(usize, String, Exports)> {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '$').filter(|word| !word.is_empty())
    }
    if rest.trim_start().starts_with('{') {
        let (length, list) = list_without_comments(rest)?;
        let name = |item| match Vec::from_iter(words(item))[..] {
            [name] => Some((name.to_owned(), name.to_owned())),
            [local, "as", exported] => Some((exported.to_owned(), local.to_owned())),
            _ => None,
        };
        let names = list.split(',').filter(|item| words(item).next().is_some()).map(name).collect::<Option<_>>()?;
        return Some((length, "\n".repeat(rest[..length].matches('\n').count()), names));
    }
    let mut declaration = words(rest).skip_while(|word| *word == "async");
    match declaration.next()? {
        "default" => Some((
            rest.find("default")? + "default".len(),
            format!("const {DEFAULT} ="),
            vec![("default".into(), DEFAULT.into())],
        )),
        "function" | "const" | "let" | "var" | "class" => {
            declaration.next().map(|name| (0, String::new(), vec![(name.into(), name.into())]))
        }
        _ => None,
    }
}

/// The length of `text` up to and with its first `}`, and what of that is not a comment.
fn list_without_comments(text: &str) -> Option<(usize, String)> {
    let (mut rest, mut list) = (text, String::new());
    loop {
        let (code, after) = rest.split_at(rest.find(['}', '/'])?);
        list.extend([code, " "]);
        if after.starts_with('}') {
            return Some((text.len() - after.len() + 1, list));
        }
        let comment = |(start, end)| after.strip_prefix(start)?.split_once(end);
        (_, rest) = [("//", "\n"), ("/*", "*/")].into_iter().find_map(comment)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_export_gives_its_names() {
        let names = |rest| {
            read_export(rest)
                .map(|(_, _, names)| names.iter().map(|(a, b)| format!("{a}={b}")).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(names(" async function act({ step }) {}").unwrap(), "act=act");
        assert_eq!(names(" const state = () => 1").unwrap(), "state=state");
        assert_eq!(names("{ act,\n read as state, };").unwrap(), "act=act state=read");
        assert_eq!(names("{ act, // one, {edit}\n check /* none is lost */ }").unwrap(), "act=act check=check");
        assert_eq!(names("{ act state }"), None);
        assert_eq!(names(" default { act }").unwrap(), "default=crosswireDefault");
        assert_eq!(names(" * from 'x'"), None);
    }

    #[test]
    fn a_misspelt_hook_is_noticed() {
        assert_eq!(
            ["chek", "Check", "check", "helper", "add"].map(near_miss),
            [Some("check"), Some("check"), None, None, None]
        );
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(256))]
        #[test]
        fn a_position_is_found_after_any_text(lines in "([aé😀]{0,5}\n){0,4}", before in "[aé😀]{0,5}") {
            let text = format!("{lines}{before}export");
            assert_eq!(&text[offset(&text, lines.lines().count() + 1, before.encode_utf16().count())..], "export");
        }
    }

    #[test]
    fn fuzz_an_export() {
        crate::testing::fuzz_text("{ é as act, /* a */ state // b\n } default async function check", |text| {
            let rest = &text[offset(text, text.len() % 3, text.len() % 7)..];
            assert!(read_export(rest).is_none_or(|(length, ..)| rest.is_char_boundary(length)));
        });
    }
}
