//! Apps that are driven through Playwright.

use anyhow::Result;

use super::Rig;
use super::chaos::batch;

pub fn editor(rig: &mut Rig) -> Result<()> {
    batch(rig, "editor/crosswire.toml", 100, 40.0)
}
