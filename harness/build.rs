//! Compiles the clock's preloaded library, which the crate embeds: `cargo install` ships no `.so`.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/clock/preload");
    println!("cargo::rerun-if-changed=src/clock/page.rs");
    println!("cargo::rustc-check-cfg=cfg(shared_clock)");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let target = variable("TARGET");
    if !["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"].contains(&target.as_str()) {
        return;
    }

    // Under `cargo clippy` the wrapper is clippy itself, which so gets to see this code too.
    let mut compilers =
        env::var("RUSTC_WORKSPACE_WRAPPER").into_iter().filter(|path| !path.is_empty()).chain([variable("RUSTC")]);
    let mut rustc = Command::new(compilers.next().expect("rustc is always there"));
    rustc.args(compilers).args([
        "--edition=2024",
        "--crate-type=cdylib",
        "--crate-name=crosswire_clock",
        "--target",
        &target,
    ]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Cstrip=symbols", "-Clto", "src/clock/preload/lib.rs", "-o"]);
    rustc.arg(Path::new(&variable("OUT_DIR")).join("clock.so"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(rustc.status().expect("rustc runs").success(), "the clock's library did not compile");
    println!("cargo::rustc-cfg=shared_clock");
}
