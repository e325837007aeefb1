//! Known failures: third parties' bugs, each pinned to a version, a broken promise and a symptom.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A bug in someone else's stack that is expected to fail in exactly one way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct KnownFailure {
    /// The engine or library at fault.
    pub engine: String,
    /// The start of the version that has the bug. Clients and audio peers tell none, so leave it out for them.
    #[serde(default)]
    pub version: String,
    /// The names of the cells that it fails. `*` stands for any text.
    pub cells: Vec<String>,
    /// The promise that it breaks, as the failed cell's `suspects` name it.
    pub promise: Option<String>,
    /// Text that the failure's reason contains.
    #[serde(default)]
    pub symptom: String,
    /// Why the fault is the stack's, and not the test's.
    pub evidence: String,
}

impl KnownFailure {
    /// Those that ship with Crosswire.
    pub(crate) fn listed() -> &'static [Self] {
        #[derive(Deserialize)]
        struct File {
            #[serde(rename = "known-failure")]
            all: Vec<KnownFailure>,
        }
        static LISTED: LazyLock<File> =
            LazyLock::new(|| toml::from_str(include_str!("known-failures.toml")).expect("the list is valid"));
        &LISTED.all
    }

    /// Whether it is about `cell`, given the version of its engine that ran there, if one did.
    pub(crate) fn covers(&self, cell: &str, version: Option<&String>) -> bool {
        let is_named = self.cells.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(cell));
        is_named && version.map_or("", String::as_str).starts_with(&self.version)
    }
}
