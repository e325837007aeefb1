//! The `crosswire` command, run as users run it.

mod audit;
mod cache;
mod chaos_mistakes;
mod docs;
mod drivers;
mod explaining;
mod files;
mod first_release;
mod hardships;
mod house_rules;
mod kills;
mod results;
mod search;
mod stacks;
mod starting_out;
mod verdicts;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

/// A folder to work in, with its own temporary files, so that no other test's audit looks into it.
struct Place(tempfile::TempDir);

struct Ran {
    code: i32,
    /// Stdout, then stderr.
    said: String,
}

impl Place {
    fn new() -> Self {
        let place = Self(tempfile::Builder::new().prefix("é ").tempdir().unwrap());
        std::fs::create_dir_all(place.path().join("work")).unwrap();
        place
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let file = self.path().join("work").join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join("work").join(name)).unwrap()
    }

    fn results(&self, out: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(&format!("{out}/results.json"))).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = crosswire::lab::own_command().unwrap();
        command.args(arguments.split(' ')).current_dir(self.path().join("work")).env("TMPDIR", self.path());
        command.env_remove("CROSSWIRE_RUN").env_remove("CROSSWIRE_COMMAND").env_remove("NEXTEST_RUN_ID");
        command
    }

    fn run(&self, arguments: &str) -> Ran {
        run(&mut self.command(arguments))
    }
}

/// The checkout, also when the test runs from an archive.
fn workspace() -> std::path::PathBuf {
    Path::new(&std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into())).with_file_name("")
}

fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    Ran {
        code: output.status.code().unwrap_or(-1),
        said: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
    }
}

impl Ran {
    #[track_caller]
    fn expect(&self, code: i32, parts: &[&str]) {
        assert!(
            self.code == code && parts.iter().all(|part| self.said.contains(part)),
            "expected exit {code} with {parts:?}, got {}:\n{}",
            self.code,
            self.said
        );
    }
}

/// For what no event tells a test of, such as another process's children.
fn eventually(limit: Duration, condition: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !condition() && started.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(5));
    }
    condition()
}

const CONFIG: &str = r#"version = 1
[[service]]
name = "site"
static = "."
port = 8080
[app]
url = "http://localhost:8080/"
settle = "2s"
"#;

/// Two pages that agree from the start, and on which acting has an effect that wears off.
const HOOKS: &str = "let until = 0;\nexport function act() { until = Date.now() + 1000; }\nexport function state() { return Date.now() < until; }\n";

impl Place {
    fn with_app() -> Self {
        let place = Self::new();
        place.write("crosswire.toml", CONFIG);
        place.write("hooks.js", HOOKS);
        place.write("index.html", "<!doctype html><title>App</title>");
        place
    }
}

impl Place {
    /// Adds a service that runs `script` in Node, and has these further `keys`.
    fn add_node_service(&self, name: &str, script: &str, keys: &str) {
        self.write(
            &format!("{name}.cjs"),
            format!(
                "const {{ fs, http, net, os }} = new Proxy({{}}, {{ get: (_, name) => require(name) }});\n{script}"
            ),
        );
        self.add_to_config(&format!("[[service]]\nname = '{name}'\ncommand = ['node', '{name}.cjs']\n{keys}"));
    }

    fn add_to_config(&self, text: &str) {
        self.write("crosswire.toml", format!("{}\n{text}", self.read("crosswire.toml")));
    }

    /// `steps` has such as `act A 1, sever api db`: each action with the values of its fields.
    fn replay_command(&self, steps: &str) -> Command {
        let step = |words: &str| match Vec::from_iter(words.split(' '))[..] {
            ["wait", ms] => json!({ "do": "wait", "ms": ms.parse::<u32>().unwrap() }),
            ["act", device, step] => json!({ "do": "act", "device": device, "step": step.parse::<u32>().unwrap() }),
            [action, from, to] => json!({ "do": action, "from": from, "to": to }),
            [action, device @ ("A" | "B")] => json!({ "do": action, "device": device }),
            [action, service] => json!({ "do": action, "service": service }),
            _ => panic!("{words} is no step"),
        };
        let steps = Vec::from_iter(steps.split(", ").map(step));
        let replay =
            json!({ "version": 1, "seed": 1, "start": "2027-01-01T00:00:00Z", "settle": "5s", "steps": steps });
        self.write("steps.json", replay.to_string());
        self.command("replay steps.json")
    }

    fn replay(&self, steps: &str) -> Ran {
        run(&mut self.replay_command(steps))
    }

    /// A file from the evidence of [`Place::replay`].
    fn evidence(&self, file: &str) -> String {
        self.read(&format!("crosswire-out/replay-seed-1/{file}"))
    }
}
