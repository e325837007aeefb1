//! `crosswire audio`: the reference publisher and listener. Pacing, grouping and ordering are here,
//! once; a media stack only connects, encodes, decodes and moves frames.

mod browser;
mod media;
mod native;
mod opus;
mod program;

pub(crate) use self::program::run;
