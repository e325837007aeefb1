//! `cargo xtask dist`: the release archive and the npm packages for this platform. It publishes nothing.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::flags::Dist;
use crate::shell::{self, Build, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Ubuntu 22.04 has glibc 2.35.
const NEWEST_GLIBC: u32 = 35;
/// As Node names them.
const PLATFORMS: [&str; 2] = ["linux-x64", "linux-arm64"];
const TEXTS: [&str; 3] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"];

impl Dist {
    pub fn run(self) -> Result<i32> {
        ensure!(OS == "linux", "releases are for Linux only");
        let build = Build::release()?;
        let (program, out, stage) = (build.0.join("crosswire"), build.0.with_file_name("dist"), tempfile::tempdir()?);
        check_glibc(&program)?;
        let _ = fs::remove_dir_all(&out);
        fs::create_dir_all(&out)?;
        let filled = |folder: &str, files: &[(&Path, &str)]| {
            let (folder, texts) = (stage.path().join(folder), TEXTS.map(|name| workspace().join(name)));
            for (from, name) in files.iter().copied().chain(texts.iter().map(AsRef::as_ref).zip(TEXTS)) {
                fs::create_dir_all(folder.join(name).with_file_name(""))?;
                fs::copy(from, folder.join(name))?;
            }
            anyhow::Ok(folder)
        };

        let name = format!("crosswire-{VERSION}-{ARCH}-unknown-linux-gnu");
        filled(&name, &[(&program, "crosswire")])?;
        let mut tar = Command::new("tar");
        tar.args(["--owner=0", "--group=0", "-czf"]).arg(out.join(format!("{name}.tar.gz")));
        shell::read(tar.arg(&name).current_dir(stage.path()))?;

        let path = format!("{}:{}", build.tool("node")?.with_file_name("").display(), std::env::var("PATH")?);
        let pack = |folder: &Path, mut manifest: Value| {
            manifest["version"] = VERSION.into();
            manifest["license"] = env!("CARGO_PKG_LICENSE").into();
            manifest["description"] =
                "Breaks a real-time web app the way phones do, and checks that its devices still agree".into();
            fs::write(folder.join("package.json"), format!("{manifest:#}\n"))?;
            let mut npm = Command::new("npm");
            shell::read(
                npm.args(["pack", "--silent", "--pack-destination"]).arg(&out).current_dir(folder).env("PATH", &path),
            )
        };
        let cpu = if ARCH == "x86_64" { "x64" } else { "arm64" };
        let own = json!({ "name": format!("@crosswire/linux-{cpu}"), "os": ["linux"], "cpu": [cpu], "preferUnplugged": true });
        pack(&filled("platform", &[(&program, "bin/crosswire")])?, own)?;

        let names = ["bin/crosswire", "binary.js", "index.js", "index.d.ts"];
        let sources = names.map(|name| workspace().join("harness/npm").join(name));
        let main = json!({
            "name": "crosswire",
            "bin": { "crosswire": "bin/crosswire" },
            "main": "index.js",
            "types": "index.d.ts",
            "optionalDependencies": Value::from_iter(PLATFORMS.map(|platform| (format!("@crosswire/{platform}"), VERSION))),
        });
        pack(&filled("main", &Vec::from_iter(sources.iter().map(AsRef::as_ref).zip(names)))?, main)?;
        fs::read_dir(&out)?.flatten().for_each(|file| println!("{}", file.path().display()));
        Ok(0)
    }
}

fn check_glibc(program: &Path) -> Result<()> {
    let versions = shell::read(Command::new("readelf").arg("--version-info").arg(program))?;
    let minor = |rest: &str| rest.split(|character: char| !character.is_ascii_digit()).next()?.parse::<u32>().ok();
    let needed = versions.split("GLIBC_2.").skip(1).filter_map(minor).max().unwrap_or(0);
    ensure!(
        needed <= NEWEST_GLIBC,
        "built here, the program needs glibc 2.{needed}; build it on Ubuntu 22.04 or Debian 12"
    );
    Ok(())
}
