//! Without namespaces only portable mode works, and that never asks for the rest.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::layout::{Layout, REFUSED};

pub fn run(_layout: &Layout, _body: Command) -> Result<Option<i32>> {
    eprintln!("only Linux has namespaces");
    Ok(Some(REFUSED))
}

pub fn drop_privileges() {}

pub fn new_network() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn enter_network(_network: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn prepend_to_file(_file: &Path, _lines: &str, _spare: &Path) -> Result<()> {
    Err(io::Error::from(io::ErrorKind::Unsupported).into())
}

/// Chromium's sandbox needs none here.
pub fn are_refused() -> bool {
    false
}

pub fn open_interface(_name: &str) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}
