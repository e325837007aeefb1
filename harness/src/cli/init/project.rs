//! Finds out how to start a Node project, from its Playwright config and its scripts.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use url::Url;

use crate::config::{SIZE_LIMIT, Viewport, read_text};
use crate::tools::Tool;

/// The scripts that may serve the app, likeliest first, and those that may start a backend beside it.
const APP_SCRIPTS: [&str; 4] = ["dev", "start", "serve", "preview"];
const BACKEND_SCRIPTS: [&str; 7] = ["server", "dev:server", "start:server", "backend", "dev:api", "start:api", "api"];

/// Dev servers, each with its usual port.
const DEV_SERVERS: [(&str, u16); 12] = [
    ("vite preview", 4173),
    ("vite", 5173),
    ("react-router dev", 5173),
    ("astro", 4321),
    ("ng serve", 4200),
    ("parcel", 1234),
    ("webpack", 8080),
    ("vue-cli-service", 8080),
    ("http-server", 8080),
    ("react-scripts", 3000),
    ("serve", 3000),
    ("gatsby", 8000),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    scripts: BTreeMap<String, String>,
    dependencies: BTreeMap<String, String>,
    dev_dependencies: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Server {
    /// For a shell.
    pub command: String,
    pub port: Option<u16>,
    pub url: Option<String>,
    pub cwd: Option<String>,
    pub env: BTreeMap<String, String>,
    /// It only serves files to develop with, so breaking it would test nothing of the app.
    pub is_a_dev_server: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Project {
    pub servers: Vec<Server>,
    #[serde(rename = "baseURL")]
    pub base_url: Option<String>,
    pub viewport: Option<Viewport>,
    pub locale: Option<String>,
    pub timezone_id: Option<String>,
    pub permissions: Vec<String>,
    pub test_id_attribute: Option<String>,
    /// The package that it has of Playwright.
    pub playwright: String,
    pub uses_typescript: bool,
    pub remarks: Vec<String>,
}

impl Project {
    pub fn read() -> Result<Self> {
        let text = read_text(Path::new("package.json"), SIZE_LIMIT)?;
        let package: Package = serde_json::from_str(&text).context("package.json")?;
        let files = ["ts", "mts", "js", "mjs", "cjs"].map(|ending| format!("playwright.config.{ending}"));
        let file = files.iter().find(|file| Path::new(file).exists());
        let mut project = file.map(|file| Self::of_playwright_config(file)).transpose()?.unwrap_or_default();
        project.uses_typescript = Path::new("tsconfig.json").exists() || file.is_some_and(|file| file.ends_with("ts"));

        let has =
            |name: &&str| package.dependencies.contains_key(*name) || package.dev_dependencies.contains_key(*name);
        let playwright = ["@playwright/test", "playwright", "playwright-core"].into_iter().find(has);
        if playwright.is_none() {
            project.remarks.push("the driver needs Playwright; run `npm install --save-dev playwright-core`".into());
        }
        project.playwright = playwright.unwrap_or("playwright-core").into();
        if project.servers.is_empty() {
            project.add_servers_from(&package)?;
        }
        let base_port = project.base_url.as_deref().and_then(port_in_url);
        let count = project.servers.len();
        for (place, server) in project.servers.iter_mut().enumerate() {
            let script = package.expand(&server.command);
            let given = server.port.or(server.url.as_deref().and_then(port_in_url));
            server.is_a_dev_server = count > 1 && dev_server_port(&script).is_some();
            server.port = given.or(base_port.filter(|_| place + 1 == count)).or_else(|| port_of(&script));
            if server.port.is_none() {
                let port = server.port.insert(3000 + (count - 1 - place) as u16);
                server.env.insert("PORT".into(), port.to_string());
                project.remarks.push(format!("`{}` is taken to listen on PORT={port}; check that", server.command));
            }
        }
        Ok(project)
    }

    fn of_playwright_config(file: &str) -> Result<Self> {
        let mut node = Tool::Node.provide()?.command_with_loader(&Tool::Tsx.provide()?)?;
        let output = node.args(["--eval", include_str!("playwright_config.js")]).arg(file).output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        let complaint = complaint.lines().find(|line| line.contains("Error")).unwrap_or_default();
        ensure!(output.status.success(), "{file} can't be loaded ({complaint}); run `npm install`, or mend it");
        let text = String::from_utf8_lossy(&output.stdout);
        serde_json::from_str(text.lines().last().unwrap_or_default()).with_context(|| file.to_owned())
    }

    fn add_servers_from(&mut self, package: &Package) -> Result<()> {
        let first_of = |names: &[&'static str]| names.iter().copied().find(|name| package.scripts.contains_key(*name));
        let (app, backend) = (first_of(&APP_SCRIPTS), first_of(&BACKEND_SCRIPTS));
        // Where `dev` only serves the page, `start` is likely to be its backend.
        let serves_only_files = |name: &str| dev_server_port(&package.expand(&format!("npm run {name}"))).is_some();
        let start =
            first_of(&["start"]).filter(|start| !serves_only_files(start) && package.scripts[*start].contains("node"));
        let is_apart =
            |backend: &&str| app.is_none_or(|app| serves_only_files(app) && !package.scripts[app].contains(*backend));
        let scripts = backend.or(start).filter(is_apart).into_iter().chain(app);
        self.servers.extend(scripts.map(|name| Server { command: format!("npm run {name}"), ..Server::default() }));
        ensure!(
            !self.servers.is_empty(),
            "package.json has none of the scripts {}; add the one that serves the app, or a `webServer` to a Playwright config",
            APP_SCRIPTS.join(", ")
        );
        Ok(())
    }
}

impl Package {
    /// `command`, followed by the script that it runs, if it runs one.
    fn expand(&self, command: &str) -> String {
        let scripts = command.split(' ').skip(1).filter_map(|word| self.scripts.get(word));
        scripts.fold(command.into(), |text, script| format!("{text} ; {script}"))
    }
}

fn port_in_url(url: &str) -> Option<u16> {
    Url::parse(url).ok()?.port_or_known_default()
}

fn dev_server_port(script: &str) -> Option<u16> {
    let commands =
        Vec::from_iter(script.split(['&', ';', '"']).map(|command| command.trim().trim_start_matches("npx ")));
    let runs = |program: &str| commands.iter().any(|command| format!("{command} ").starts_with(&format!("{program} ")));
    DEV_SERVERS.iter().find(|(program, _)| runs(program)).map(|(_, port)| *port)
}

/// By the script's flags, by the files that it runs or reads, or else by what its program usually takes.
fn port_of(script: &str) -> Option<u16> {
    let files = script.split(' ').filter(|word| word.ends_with("js") || word.ends_with("ts")).map(String::from);
    let settings = ["ts", "js", "mts", "mjs"].map(|ending| format!("vite.config.{ending}"));
    let settings = settings.into_iter().filter(|_| script.contains("vite"));
    let texts = files.chain(settings).filter_map(|file| read_text(Path::new(&file), SIZE_LIMIT).ok());
    port_in(script).or_else(|| texts.into_iter().find_map(|text| port_in(&text))).or(dev_server_port(script))
}

/// The first number that follows a word such as `port` or `listen`, with no other word between them.
fn port_in(text: &str) -> Option<u16> {
    let words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|word| !word.is_empty()));
    let names_a_port =
        |word: &str| ["port", "--port", "-p", "-l", "listen"].iter().any(|name| word.eq_ignore_ascii_case(name));
    words.windows(2).find_map(|pair| pair[1].parse().ok().filter(|port| *port >= 80 && names_a_port(pair[0])))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("npm run dev ; vite", Some(5173))]
    #[case("npm run dev ; tsc && vite preview", Some(4173))]
    #[case("npm run dev ; vite --port=4000", Some(4000))]
    #[case("npm start ; PORT=9000 node .", Some(9000))]
    #[case("npm run serve ; next dev -p 3100", Some(3100))]
    #[case("npm run serve ; node .", None)]
    fn a_script_tells_its_port(#[case] script: &str, #[case] port: Option<u16>) {
        assert_eq!(port_of(script), port);
    }

    #[test]
    fn fuzz_a_script() {
        crate::testing::fuzz_text("tsc && npx vite preview --port=4000 ; PORT=90 node .", |script| {
            assert!(port_of(script).is_none_or(|port| port >= 80));
        });
    }

    #[test]
    fn so_does_a_server() {
        let sources = ["app.listen(process.env.PORT ?? 8081)", "new Server({ port: 1234 })", "setTimeout(run, 1000)"];
        assert_eq!(sources.map(port_in), [Some(8081), Some(1234), None]);
    }
}
