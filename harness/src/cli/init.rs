//! `crosswire init`.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anstream::println;
use anyhow::{Context, Result};

use super::usage_error::Usage;

const FILES: [(&str, &str); 5] = [
    ("crosswire.toml", include_str!("starter/crosswire.toml")),
    ("hooks.js", include_str!("starter/hooks.js")),
    ("crosswire-example/server.mjs", include_str!("starter/server.mjs")),
    ("crosswire-example/public/index.html", include_str!("starter/index.html")),
    ("crosswire-example/public/app.js", include_str!("starter/app.js")),
];

pub(super) fn run() -> Result<i32> {
    if let Some((name, _)) = FILES.iter().find(|(name, _)| Path::new(name).symlink_metadata().is_ok()) {
        return Err(
            Usage(format!("{name} exists, so nothing was written; move it, or run this in another folder")).into()
        );
    }
    for (name, text) in FILES {
        let folder = std::fs::create_dir_all(Path::new(name).with_file_name(""));
        let written = folder.and_then(|()| File::create_new(name)?.write_all(text.as_bytes()));
        written.with_context(|| format!("can't write {name}"))?;
        println!("wrote {name}");
    }
    println!("\nTry `crosswire chaos --runs 3`. Then point crosswire.toml and hooks.js at your own app.");
    Ok(0)
}
