//! Every option of `cargo xtask`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

xflags::xflags! {
    cmd xtask {
        /// Run the cells, fetching what they need, and then the leak audit.
        cmd interop {
            /// native, browser or chaos; all three if not given.
            repeated --axis axis: Axis
            /// Run one share of the cells: slice:M/N.
            optional --partition slice: String
            /// Run only the cells that match this nextest filter.
            optional -E, --filter filter: String
            /// Run each cell this many times.
            optional --stress-count count: u32
            /// The nextest profile: default, or full for the whole product of the matrix.
            optional --profile name: String
            /// Run from what `cargo xtask archive` made, and build nothing.
            optional --archive folder: PathBuf
            /// Where results go [default: crosswire-out].
            optional --out folder: PathBuf
        }
        /// Run every test of the workspace, then the leak audit.
        cmd test {}
        /// Build the cells once, for shards that have no build folder.
        cmd archive {
            /// Where the archive goes [default: crosswire-archive].
            optional --out folder: PathBuf
        }
        /// Write the release archive and the npm packages to target/dist. Nothing is published.
        cmd dist {}
        /// Fill the cache if need be, and print the browser's path.
        cmd chromium {}
        /// Find and remove the processes and folders that finished runs have left.
        cmd audit {}
        /// Measure speed side by side with the baselines, on an optimised build.
        cmd bench {
            /// The benchmarks to run; all if not given.
            repeated name: String
        }
        /// Run the long checks of reliability. Those that have held on this build are not repeated.
        cmd soak {
            /// The checks to run; all if not given.
            repeated name: String
        }
        /// Used by xtask itself: run a command, and end all that it started once stdin closes.
        cmd keep {
            repeated command: OsString
        }
    }
}

#[derive(Debug)]
pub struct Axis(pub &'static str);

impl Axis {
    pub const ALL: [&str; 3] = ["native", "browser", "chaos"];
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|axis| axis.eq_ignore_ascii_case(name));
        known.map(Self).ok_or_else(|| format!("there is no axis `{name}`; choose from {}", Self::ALL.join(", ")))
    }
}
