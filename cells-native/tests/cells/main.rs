//! Cells with native members only.

mod audio;
mod channels;
mod faulty_engines;
mod misbehaving_clients;
mod session;

use std::ffi::{OsStr, OsString};

/// A shell `script` whose arguments are the whole command of one of Crosswire's own members.
fn wrapped(script: &str, member: [&str; 2]) -> Vec<OsString> {
    let own = crosswire::lab::own_command().unwrap();
    let shell = ["bash", "-c", script, "member"].map(OsStr::new);
    shell
        .into_iter()
        .chain([own.get_program()])
        .chain(own.get_args())
        .chain(member.map(OsStr::new))
        .map(Into::into)
        .collect()
}
