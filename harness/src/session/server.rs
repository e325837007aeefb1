//! The real signaling server, unmodified, with no STUN or TURN.

use anyhow::Result;
use serde_json::json;

use crate::lab::{Lab, Process};
use crate::tools::Tool;

/// The game that the server plans as a host star. All others get a mesh.
pub(super) const STAR_GAME: &str = "star";

pub(super) struct Server {
    pub port: u16,
    process: Process,
}

impl Server {
    /// Returns at once, so that members can start meanwhile.
    pub fn spawn(lab: &Lab) -> Result<Self> {
        lab.require_namespaces("Signal Fish, which listens on every interface,")?;
        let config = json!({
            "security": { "enforce_app_id_allowlist": false, "require_metrics_auth": false, "cors_origins": "*", "max_connections_per_ip": 1000 },
            // With the default list it hands out a public STUN server, even with TURN off.
            "turn": { "enabled": false, "stun_urls": [] },
            "session": { "default_topology": "mesh", "game_topology_mappings": { STAR_GAME: "host" } },
            "rate_limit": { "max_signals": 100_000 },
            "server": { "drain_grace_secs": 0 },
        });
        let port = lab.network().free_port()?;
        let mut command = lab.tool(Tool::SignalFish)?.command();
        for (inherited, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SIGNAL_FISH"))
        {
            command.env_remove(inherited);
        }
        command.env("SIGNAL_FISH_CONFIG_JSON", config.to_string()).env("SIGNAL_FISH__PORT", port.to_string());
        // It would merge a `config.json` from the working folder.
        command.current_dir(lab.folder("server")?);
        let process = lab.process("server", command).quiet().tool(Tool::SignalFish).start()?;
        Ok(Self { port, process })
    }

    pub async fn ready(&self, lab: &Lab) -> Result<()> {
        lab.wait_for_port(&self.process, self.port).await
    }
}
