//! `crosswire matrix`: which cells a selection stands for. Each suite has a file here.

#[cfg(feature = "moq")]
mod audio;
#[cfg(feature = "webrtc")]
mod pairs;
mod run;
mod selection;
#[cfg(feature = "webrtc")]
mod session;

pub(super) use self::run::perform;
pub(super) use self::selection::MatrixArguments;
