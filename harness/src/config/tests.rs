//! What a config may say, and what each mistake is told.

use std::path::PathBuf;
use std::time::Duration;

use rstest::rstest;

use super::{Config, parse_duration};

const CLEAN: &str = r#"version = 1
[[service]]
name = "café"
static = "."
port = 8080
[app]
url = "http://localhost:8080/?user={device}"
devices = ["Zoë", "B"]
settle = "120s"
"#;

fn load(bytes: impl AsRef<[u8]>) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("crosswire.toml"), bytes).unwrap();
    std::fs::write(folder.path().join("hooks.js"), "").unwrap();
    let config = Config::load(folder.path().join("crosswire.toml")).map_err(|error| format!("{error:#}"))?;
    Ok(format!("{:?}", Config { file: PathBuf::new(), ..config }))
}

#[rstest]
#[case::bom(format!("\u{feff}{CLEAN}"))]
#[case::crlf(CLEAN.replace('\n', "\r\n"))]
#[case::blank_lines(CLEAN.replace('\n', "  \n\n"))]
#[case::spaced_unit(CLEAN.replace("120s", "120 s"))]
#[case::minutes(CLEAN.replace("120s", "2m"))]
#[case::capital_minutes(CLEAN.replace("120s", "2M"))]
fn a_file_as_people_save_it_reads_like_a_clean_one(#[case] text: String) {
    assert_eq!(load(text).unwrap(), load(CLEAN).unwrap());
}

#[rstest]
#[case::misspelt(CLEAN.replace("settle", "setle"), &["line 9", "did you mean `settle`?"])]
#[case::capitalised(CLEAN.replace("port", "Port"), &["line 5", "did you mean `port`?"])]
#[case::misspelt_action(format!("{CLEAN}[chaos.weights]\nhalf_open = 0"), &["did you mean `half-open`?"])]
#[case::no_unit(CLEAN.replace("\"120s\"", "120"), &["line 9", "quotes and a unit"])]
#[case::pasted_space(CLEAN.replace("port = ", "port =\u{a0}"), &["line 5", "no-break space"])]
#[case::no_version(CLEAN.replace("version = 1", ""), &["start the file with `version = 1`"])]
#[case::later_version(CLEAN.replace("version = 1", "version = 2\nnew = 1"), &["upgrade"])]
#[case::unserved_url(CLEAN.replace(":8080/", ":3000/"), &["localhost:3000", "no [[service]]"])]
#[case::host_with_scheme(CLEAN.replace("port =", "hosts = ['https://a.example']\nport ="), &["café", "bare name"])]
#[case::no_hooks(format!("{CLEAN}hooks = 'gone.js'"), &["`hooks`", "gone.js"])]
#[case::many_devices(CLEAN.replace("\"B\"", &"\"B\",".repeat(32)), &["from 2 to 32"])]
#[case::huge(format!("{CLEAN}#{}", " ".repeat(1 << 20)), &["limit of 1 MiB"])]
fn a_mistake_is_named(#[case] text: String, #[case] expected: &[&str]) {
    let message = load(text).unwrap_err();
    assert!(message.contains("crosswire.toml") && expected.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn another_encoding_is_named() {
    let latin1: Vec<u8> = CLEAN.chars().map(|character| character as u8).collect();
    assert!(load(latin1).unwrap_err().contains("line 3: this is not UTF-8"));
}

proptest::proptest! {
    #![proptest_config(crate::testing::seeded_cases(256))]
    #[test]
    fn seconds_read_the_same_with_or_without_a_space(seconds in 0..86_400u64, unit in "(s|S|sec|seconds)", gap in " ?") {
        assert_eq!(parse_duration(&format!("{seconds}{gap}{unit}")).unwrap(), Duration::from_secs(seconds));
    }
}

#[test]
fn fuzz_a_config() {
    let more = "tabs = 2\nnewcomer = 'C'\nviewport = { width = 390, height = 844 }\nice_hosts = ['stun.example:1']
        [chaos]\nmax_delay = '1s'\n[chaos.weights]\ncut = 1
        [[service]]\nname = 'a'\ncommand = ['a', '{replica}']\nport = 1\nports = [2]\nhosts = ['a.example']
        replicas = 2\nsticky = true\ndurable = true\nready = '/up'\nprepare = [['b', '{data}']]";
    Config::parse(&format!("{CLEAN}{more}")).unwrap();
    crate::testing::fuzz_text(&format!("{CLEAN}{more}"), |text| _ = Config::parse(text).map(|config| config.check()));
}

#[test]
fn fuzz_a_duration() {
    crate::testing::fuzz_text("1 h 2min 30.5S", |text| {
        assert!(parse_duration(text).ok().is_none_or(|duration| duration.as_secs() <= 86_400));
    });
}
