//! Takes the `export`s out of an ES module, which leaves the body of a function. Pure.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use tree_sitter::{Node, Parser};

const DEFAULT: &str = "crosswireDefault";

pub(super) struct Module {
    /// Has each line where the module has it.
    pub body: String,
    /// Each exported name, with the variable that holds it.
    pub exports: Vec<(String, String)>,
    /// Declared at the top, and neither exported nor mentioned again.
    pub unused_functions: Vec<String>,
}

impl Module {
    /// A syntax error stays in the body, for the browser to explain.
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_javascript::LANGUAGE.into())?;
        let tree = parser.parse(text, None).context("the parser gave up")?;
        let source = |node: Node| text[node.byte_range()].to_owned();
        let (mut body, mut exports, mut functions) = (String::new(), Vec::new(), Vec::new());
        let mut edited_up_to = 0;
        for statement in children(tree.root_node()) {
            let field = |name| statement.child_by_field_name(name);
            if statement.kind() == "import_statement"
                || statement.kind() == "export_statement" && field("source").is_some()
            {
                let line = statement.start_position().row + 1;
                bail!(
                    "line {line}: hooks can't `import` at the top; use the page's globals, or `await import(…)` inside a hook"
                );
            }
            if statement.kind() != "export_statement" {
                let is_function = |node: &Node| node.kind().contains("function");
                let values = children(statement)
                    .into_iter()
                    .filter(|part| part.child_by_field_name("value").iter().any(is_function));
                let declared = [statement].into_iter().filter(is_function).chain(values);
                functions.extend(declared.filter_map(|node| node.child_by_field_name("name")).map(source));
                continue;
            }
            let is_default = children(statement).iter().any(|part| part.kind() == "default");
            let (kept, opening) = match (field("declaration"), field("value")) {
                (Some(declaration), _) => {
                    let names = declared_names(declaration).into_iter().map(source);
                    exports.extend(names.map(|name| (if is_default { "default".into() } else { name.clone() }, name)));
                    (declaration.byte_range(), String::new())
                }
                (_, Some(value)) => {
                    exports.push(("default".into(), DEFAULT.into()));
                    (value.byte_range(), format!("const {DEFAULT} = "))
                }
                _ => {
                    for specifier in children(statement).into_iter().flat_map(children) {
                        let [local, alias] =
                            ["name", "alias"].map(|name| specifier.child_by_field_name(name).map(source));
                        exports.extend(
                            local.map(|local| (alias.unwrap_or(local.clone()).replace(['"', '\''], ""), local)),
                        );
                    }
                    (statement.end_byte()..statement.end_byte(), String::new())
                }
            };
            let breaks = "\n".repeat(text[statement.start_byte()..kept.start].matches('\n').count());
            body.extend([
                &text[edited_up_to..statement.start_byte()],
                ";",
                &breaks,
                &opening,
                &text[kept.clone()],
                ";",
            ]);
            edited_up_to = kept.end;
        }
        body += &text[edited_up_to..];

        let mut mentions = HashMap::<_, usize>::new();
        let mut unvisited = vec![tree.root_node()];
        while let Some(node) = unvisited.pop() {
            unvisited.extend(children(node));
            if ["identifier", "shorthand_property_identifier"].contains(&node.kind()) {
                *mentions.entry(&text[node.byte_range()]).or_default() += 1;
            }
        }
        functions.retain(|name| mentions.get(name.as_str()) == Some(&1));
        Ok(Self { body, exports, unused_functions: functions })
    }
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

/// The variables that a declaration makes, also through patterns such as `{ act, read: state }`.
fn declared_names(declaration: Node<'_>) -> Vec<Node<'_>> {
    let (mut names, mut unvisited) = (Vec::new(), vec![declaration]);
    while let Some(node) = unvisited.pop() {
        match (node.kind(), ["name", "left", "value"].iter().find_map(|field| node.child_by_field_name(field))) {
            ("identifier" | "shorthand_property_identifier_pattern", _) => names.push(node),
            (_, Some(binding)) => unvisited.push(binding),
            _ => unvisited.extend(children(node).into_iter().rev()),
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("export async function act({ step }) { let x; }", "act=act")]
    #[case("export const state = (a) => a, check = 1", "state=state check=check")]
    #[case("export const { act, read: state = other, ...rest } = make(x);", "act=act state=state rest=rest")]
    #[case("export { act, // one, {edit}\n read as state, a as 'b' };", "act=act state=read b=a")]
    #[case("export default\n{ act }", "default=crosswireDefault")]
    #[case("export default class Hooks {}", "default=Hooks")]
    #[case("const text = `\nexport function act() {}`; // export { state }", "")]
    fn each_form_of_export_gives_its_names(#[case] text: &str, #[case] names: &str) {
        let module = Module::parse(text).unwrap();
        assert_eq!(
            Vec::from_iter(module.exports.iter().map(|(name, local)| format!("{name}={local}"))).join(" "),
            names
        );
        assert!(Module::parse(&module.body).unwrap().exports.is_empty());
    }

    #[test]
    fn a_function_that_nothing_uses_is_noticed() {
        let module = Module::parse(
            "function a() {}\nconst b = () => c(), c = () => {}, d = 1, e = () => {};\nexport default { e };",
        );
        assert_eq!(module.unwrap().unused_functions, ["a", "b"]);
    }

    #[test]
    fn fuzz_a_module() {
        crate::testing::fuzz_text(
            "export { é as act, /* a */ state // b\n };\nexport default async function check() {}",
            |text| {
                assert!(
                    Module::parse(text)
                        .ok()
                        .is_none_or(|module| module.body.matches('\n').count() == text.matches('\n').count())
                );
            },
        );
    }
}
