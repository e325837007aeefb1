//! Apps that are driven through Playwright.

use anyhow::Result;

use super::Rig;
use super::chaos::{EDITOR, batch};

pub fn editor(rig: &mut Rig) -> Result<()> {
    batch(rig, EDITOR, 100, 40.0)
}
