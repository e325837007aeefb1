//! Stops a replay, so that the user can look at its devices with DevTools.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::device::Device;
use crate::lab::Lab;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Inspection {
    /// The step before which it stops. With `None`, or if the run fails earlier, it stops at the end.
    pub step: Option<usize>,
    /// Where the lab's owner waits for the ports.
    pub folder: PathBuf,
}

impl Inspection {
    /// Returns when the user has had enough.
    pub(super) async fn hold(self, lab: &Lab, devices: &[Device]) -> Result<()> {
        let port =
            |device: &Device| Ok((device.name.clone(), device.host.clone(), device.browser.debugging_address()?.0));
        let ports = devices.iter().map(port).collect::<Result<_>>()?;
        lab.clock().hold(true);
        let outcome = lab.lend_ports(&self.folder, ports).await;
        lab.clock().hold(false);
        outcome
    }
}
