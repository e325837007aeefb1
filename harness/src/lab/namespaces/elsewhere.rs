//! Without namespaces every lab is portable, and never asks for the rest.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

pub fn run(_scratch: &Path, _body: Command) -> Result<Option<i32>> {
    eprintln!("only Linux has namespaces");
    Ok(Some(crate::lab::init::NO_NAMESPACES))
}

pub fn drop_privileges() {}

pub fn new_network() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn enter_network(_network: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn overlay(_folder: &Path, _layer: &Path, _evidence: &Path) -> Result<()> {
    Err(io::Error::from(io::ErrorKind::Unsupported).into())
}

pub fn open_interface(_name: &str) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}
