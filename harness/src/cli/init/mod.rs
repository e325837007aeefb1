//! `crosswire init`: writes a config for the app in this folder, or for a tiny one of its own.

mod command;
mod project;
mod templates;

pub(super) use self::command::run;
