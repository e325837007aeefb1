//! Chooses the files to write, and overwrites none.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anstream::println;
use anyhow::{Context, Result};

use super::project::Project;
use super::templates;
use crate::cli::usage_error::Usage;

const STARTER: [(&str, &str); 5] = [
    ("crosswire.toml", include_str!("starter/crosswire.toml")),
    ("hooks.js", include_str!("starter/hooks.js")),
    ("crosswire-example/server.mjs", include_str!("starter/server.mjs")),
    ("crosswire-example/public/index.html", include_str!("starter/index.html")),
    ("crosswire-example/public/app.js", include_str!("starter/app.js")),
];

pub(crate) fn run() -> Result<i32> {
    if !Path::new("package.json").exists() {
        write(&STARTER)?;
        println!("\nTry `crosswire chaos --runs 3`. Then point crosswire.toml and hooks.js at your own app.");
        return Ok(0);
    }
    let project = Project::read().map_err(Usage::from)?;
    let driver = if project.uses_typescript { "chaos.ts" } else { "chaos.mjs" };
    write(&[("crosswire.toml", &templates::config(&project, driver)), (driver, &templates::driver(&project))])?;
    project.remarks.iter().for_each(|remark| println!("note: {remark}"));
    // Without the package, npx would look for one in the registry.
    let npx = if Path::new("node_modules/.bin/crosswire").exists() { "npx " } else { "" };
    println!("\nTry `{npx}crosswire doctor`, which calls each hook once, and adapt {driver} to your app.");
    println!("Then run `{npx}crosswire chaos --for 60s`.");
    Ok(0)
}

fn write(files: &[(&str, &str)]) -> Result<()> {
    if let Some((name, _)) = files.iter().find(|(name, _)| Path::new(name).symlink_metadata().is_ok()) {
        return Err(
            Usage(format!("{name} exists, so nothing was written; move it, or run this in another folder")).into()
        );
    }
    for (name, text) in files {
        let folder = std::fs::create_dir_all(Path::new(name).with_file_name(""));
        let written = folder.and_then(|()| File::create_new(name)?.write_all(text.as_bytes()));
        written.with_context(|| format!("can't write {name}"))?;
        println!("wrote {name}");
    }
    Ok(())
}
