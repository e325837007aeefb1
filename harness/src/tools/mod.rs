//! The pinned tool cache: where each third-party program comes from.

mod apt;
mod download;
mod entry;
mod locked_install;
mod npm;
mod pins;
mod pip;
mod program;
mod progress;
mod sources;
mod tool;

pub(crate) use self::pins::locked_version;
pub use self::pip::pip_install;
pub use self::program::Program;
pub use self::sources::npm_install;
pub(crate) use self::tool::MissingTool;
pub use self::tool::Tool;
