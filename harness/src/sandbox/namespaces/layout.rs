//! What the owner of a sandbox decides about its files, and how it hears of a refusal.

use std::path::PathBuf;

/// The exit code which says that this machine refuses the namespaces.
pub const REFUSED: i32 = 97;

/// In the scratch folder: the layer of each covered folder, at that folder's own path.
pub const LAYERS: &str = ".layers";

/// The folders that get special care. Writes anywhere else go to a throw-away layer.
#[derive(clap::Args)]
pub struct Layout {
    /// Becomes an empty folder in memory.
    pub scratch: PathBuf,
    /// Writes to these reach the disk.
    #[arg(long)]
    pub real: Vec<PathBuf>,
    /// The user's programs work in these.
    #[arg(long)]
    pub project: Vec<PathBuf>,
}
